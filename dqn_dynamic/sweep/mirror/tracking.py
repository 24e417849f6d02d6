"""Opening an MLflow store safely."""

import os
import shutil
import sqlite3
from collections.abc import Callable
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from filelock import FileLock

from dqn_dynamic.errors import BadInput, redact
from dqn_dynamic.version import cache_root

_SCHEMES = ("http", "https", "sqlite", "postgresql", "mysql", "mssql", "databricks")
_ARTIFACTS = "mlflow-artifacts"

ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    # One call to a dead server would otherwise block for minutes. The mirror retries by itself.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
}


def chosen_uri(given: str | None) -> str | None:
    """None stands for the store inside the results folder."""
    return given or os.environ.get("MLFLOW_TRACKING_URI") or None


def check_uri(uri: str | None) -> None:
    if uri and uri.partition(":")[0].partition("+")[0] not in _SCHEMES:
        raise BadInput(
            f"Cannot use the tracking URI {redact(uri)}. "
            "It should look like http://HOST:5000, postgresql://... or sqlite:///FILE."
        )


def embedded_uri(out: Path) -> str:
    return _sqlite_uri(out.resolve() / "mlflow.db")


def artifact_root(out: Path, uri: str | None) -> str | None:
    """A server stores artifacts itself; with a bare database they go beside the results."""
    is_server = uri and uri.startswith(("http", "databricks"))
    return None if is_server else (out.resolve() / _ARTIFACTS).as_uri()


def open_client(out: Path, uri: str | None) -> Any:
    os.environ.update(ENVIRONMENT)
    from mlflow import MlflowClient

    if not uri:
        _create_once(out.resolve() / "mlflow.db", _copy_empty_store)
        follow_move(out)
    elif uri.startswith("sqlite:///") and not urlsplit(uri).query:
        _create_once(Path(uri.removeprefix("sqlite:///")).resolve(), _copy_empty_store)
    return MlflowClient(uri or embedded_uri(out))


def follow_move(out: Path) -> None:
    """MLflow stores absolute artifact paths, which a copied results folder leaves behind."""
    with closing(sqlite3.connect(out / "mlflow.db", timeout=30)) as database, database:
        root, marker = artifact_root(out, None), f"/{_ARTIFACTS}/"
        for (location,) in database.execute("SELECT artifact_location FROM experiments").fetchall():
            old_root, found, _ = location.rpartition(marker)
            if found and (old := f"{old_root}/{_ARTIFACTS}") != root:
                for table, column in (
                    ("experiments", "artifact_location"),
                    ("runs", "artifact_uri"),
                ):
                    database.execute(
                        f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                        f"WHERE substr({column}, 1, length(:old)) = :old",
                        {"old": f"{old}/", "new": f"{root}/"},
                    )


def _create_once(database: Path, fill: Callable[[Path], None]) -> None:
    """Two processes that create one store together, or one that dies at it, break it for good."""
    if database.exists():
        return
    with FileLock(database.with_name(f".{database.name}.lock")):
        if not database.exists():
            draft = database.with_name(f".{database.name}.draft")
            for leftover in (draft, Path(f"{draft}-journal")):
                leftover.unlink(missing_ok=True)
            fill(draft)
            draft.rename(database)


def _migrate(draft: Path) -> None:
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    SqlAlchemyStore(_sqlite_uri(draft), (draft.parent / _ARTIFACTS).as_uri()).engine.dispose()


def _copy_empty_store(draft: Path) -> None:
    """MLflow takes two seconds to make an empty store, so that is done once for each version."""
    empty = cache_root().absolute() / f"mlflow-{version('mlflow')}.db"
    _create_once(empty, _migrate)
    shutil.copyfile(empty, draft)
    with closing(sqlite3.connect(draft)) as database, database:
        default_location = f"{artifact_root(draft.parent, None)}/0"
        database.execute("UPDATE experiments SET artifact_location = ?", [default_location])


def _sqlite_uri(path: Path) -> str:
    return "sqlite:///" + str(path).replace("%", "%25").replace("?", "%3F")
