"""The SQLite store inside a results folder: made, moved, migrated, and set aside if damaged."""

import shutil
import sqlite3
import subprocess
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock

from dqn_dynamic.store.folder import Say, time_stamp
from dqn_dynamic.system.cache import cache_root

_ARTIFACTS = "mlflow-artifacts"


def database(out: Path) -> Path:
    """The store's file in that results folder."""
    return out / "mlflow.db"


def uri(out: Path) -> str:
    """The store's tracking URI."""
    return _sqlite_uri(database(out.resolve()))


def artifact_root(out: Path) -> str:
    """The URI of the folder that holds its artifacts."""
    return (out.resolve() / _ARTIFACTS).as_uri()


def prepare(out: Path, say: Say, is_thorough: bool) -> None:
    """Leaves a store that this MLflow can use. With `is_thorough`, every page of it is checked."""
    path = database(out.resolve())
    current = _revision(_empty_store())
    with _locked(path):
        if path.exists() and (stored := _revision(path, is_thorough)) != current:
            aside = path.with_name(f"mlflow-{time_stamp()}.db")
            if stored and _migrate(path, aside):
                say(f"{path} is migrated to this version of MLflow. The old one is {aside}.")
            else:
                for suffix in ("", "-journal"):
                    if Path(f"{path}{suffix}").exists():
                        Path(f"{path}{suffix}").replace(f"{aside}{suffix}")
                problem = "is from an incompatible version of MLflow" if stored else "is damaged"
                say(
                    f"{path} {problem}. It is set aside as {aside}. A new one is made from the "
                    "result files, without any notes that you wrote in MLflow."
                )
    create(path)
    _follow_move(out)


def create(path: Path) -> None:
    """Makes an empty store if there is none.

    It is put in place whole and under a lock, because two processes that create one store together,
    or one that dies at it, break it for good.
    """
    _create_once(path, _copy_empty_store)


@contextmanager
def _connected(path: Path) -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(path, timeout=60)) as connection, connection:
        yield connection


def _locked(path: Path) -> FileLock:
    return FileLock(path.with_name(f".{path.name}.lock"))


def _revision(path: Path, is_thorough: bool = False) -> str | None:
    """The revision of a store's schema, or None if it is damaged."""
    try:
        with _connected(path) as connection:
            if is_thorough and connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                return None
            row = connection.execute("SELECT version_num FROM alembic_version").fetchone()
            return row and str(row[0])
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorname in ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR"):
            return None
        raise  # a store that is busy or read-only is not damaged


def _migrate(path: Path, backup: Path) -> bool:
    """On a copy, since SQLite cannot take half a migration back."""
    draft = _draft(path)
    shutil.copyfile(path, draft)
    command = [sys.executable, "-P", "-m", "mlflow", "db", "upgrade", _sqlite_uri(draft)]
    if subprocess.run(command, capture_output=True).returncode:
        draft.unlink()
        return False
    path.rename(backup)
    draft.rename(path)
    return True


def _follow_move(out: Path) -> None:
    """MLflow stores absolute artifact paths, which a copied results folder leaves behind."""
    root = artifact_root(out)
    marker = f"/{_ARTIFACTS}/"
    with _connected(database(out)) as connection:
        locations = connection.execute("SELECT artifact_location FROM experiments").fetchall()
        roots = {path.rpartition(marker)[0] + marker for (path,) in locations if marker in path}
        for old in roots - {f"{root}/"}:
            for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
                connection.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE substr({column}, 1, length(:old)) = :old",
                    {"old": old, "new": f"{root}/"},
                )


def _draft(path: Path) -> Path:
    draft = path.with_name(f".{path.name}.draft")
    for leftover in (draft, Path(f"{draft}-journal")):
        leftover.unlink(missing_ok=True)
    return draft


def _create_once(path: Path, fill: Callable[[Path], None]) -> None:
    if not path.exists():
        with _locked(path):
            if not path.exists():
                fill(draft := _draft(path))
                draft.rename(path)


def _empty_store() -> Path:
    """MLflow takes two seconds to make one, so that is done once for each version."""
    empty = cache_root() / f"mlflow-{version('mlflow')}.db"
    if empty.exists() and not _revision(empty, is_thorough=True):
        empty.unlink(missing_ok=True)
    _create_once(empty, _make_empty_store)
    return empty


def _make_empty_store(draft: Path) -> None:
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    # MLflow remembers its engines by their URIs, and migrates only when it makes one.
    fresh = draft.with_name(f"{draft.name}-{uuid.uuid4().hex}")
    SqlAlchemyStore(_sqlite_uri(fresh), artifact_root(draft.parent)).engine.dispose()
    fresh.rename(draft)


def _copy_empty_store(draft: Path) -> None:
    shutil.copyfile(_empty_store(), draft)
    with _connected(draft) as connection:
        location = f"{artifact_root(draft.parent)}/0"
        connection.execute("UPDATE experiments SET artifact_location = ?", [location])


def _sqlite_uri(path: Path) -> str:
    return "sqlite:///" + str(path).replace("%", "%25").replace("?", "%3F")
