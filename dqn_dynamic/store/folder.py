"""A sweep's folder: its paths, and the one launch that may write to it. See docs/storage.md."""

import os
import platform
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from dqn_dynamic import archive
from dqn_dynamic.archive import Meta
from dqn_dynamic.config.plan import Plan
from dqn_dynamic.config.space import TUNING
from dqn_dynamic.errors import BadInput, Damaged, Error, suggest

_LOCK_PATIENCE = 0.5  # `status` takes the lock for an instant to see whether it is free

Say = Callable[[str], None]


class Moved(Error):
    """The folder is no longer where the launch found it."""


class SweepFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.name, self.out = path, path.name, path.parent
        self.manifest = path / "sweep.json"
        self.table = path / "trials.csv"
        self.comparisons = path / "comparisons.csv"
        self.report = path / "report.html"
        self.figures = path / "figures"
        self.questions = path / "questions"
        self.code = path / "code"
        self.ledger, self.tuned = path / "tuning.json", path / "tuned.yaml"
        self.tournament = path / "tournament.npz"
        self.identity_file = path / "identity.json"
        self._activity, self._lock = path / "activity.json", path / ".lock"
        self._claimed: os.stat_result | None = None

    @property
    def tuning(self) -> "SweepFolder":
        return SweepFolder(self.path / TUNING)

    def result(self, trial: str) -> Path:
        return self.path / "trials" / f"{trial}.npz"

    def checkpoint(self, trial: str) -> Path:
        return self.path / "checkpoints" / f"{trial}.npz"

    def failure(self, trial: str) -> Path:
        return self.path / "failures" / f"{trial}.json"

    def plan(self) -> Plan:
        try:
            return Plan.from_json(archive.read_json(self.manifest))
        except (KeyError, TypeError, ValueError):
            raise Damaged(f"{self.manifest} is damaged") from None

    def identity(self) -> str:
        """Follows the folder when it is moved or copied, and names its MLflow experiment."""
        try:
            return str(archive.read_json(self.identity_file)["id"])
        except KeyError:
            raise Damaged(f"{self.identity_file} is damaged") from None

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Be the sweep's only launch. The system frees the lock when a process dies."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self._lock).acquire(timeout=_LOCK_PATIENCE)
        except Timeout:
            raise BadInput(f"{self.path} is being run by {self.activity()['holder']}.") from None
        except OSError as error:
            raise BadInput(f"Cannot write to --out {self.out}: {error.strerror}.") from None
        with lock:
            self._claimed = self.path.stat()
            for partial in self.path.rglob(f".*{archive.PARTIAL_SUFFIX}"):
                partial.unlink(missing_ok=True)
            self.announce({})
            yield

    def check_in_place(self) -> None:
        """Writing on would split the results over two folders."""
        is_there = self.path.exists()
        if self._claimed and not (is_there and os.path.samestat(self._claimed, self.path.stat())):
            raise Moved(
                f"{self.path} was moved or removed while the sweep ran, so it has stopped. "
                "Run the same command with --out at the new place to go on."
            )

    def is_running(self) -> bool:
        if not self._lock.exists():
            return False
        try:
            with FileLock(self._lock, timeout=0):
                return False
        except Timeout:
            return True
        except OSError:
            return False  # a read-only copy

    def announce(self, running: dict[str, int]) -> None:
        """Tell other terminals who holds the sweep, and the episode of each trial under way."""
        holder = f"process {os.getpid()} on {platform.node()}"
        if job := os.environ.get("SLURM_JOB_ID"):
            holder += f" (Slurm job {job})"
        archive.write(
            self._activity, archive.versioned_json({"holder": holder, "running": running})
        )

    def activity(self) -> Meta:
        try:
            return archive.read_json(self._activity)
        except (FileNotFoundError, Damaged):
            return {"holder": "another process", "running": {}}

    def set_aside(self, path: Path, problem: Damaged, say: Say) -> None:
        aside = self.path / "damaged" / f"{time_stamp()}-{path.name}"
        aside.parent.mkdir(exist_ok=True)
        path.rename(aside)
        say(f"{problem}. It is set aside as {aside} and will be made again.")


def time_stamp() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:4]}"


def sweep_folders(out: Path, name: str | Path | None = None) -> list[SweepFolder]:
    """The sweeps under `out`, with the latest launch last, or the one with this name or path."""
    if name is not None:
        given = Path(name).expanduser()
        for path in (out / given.name,) * ("/" not in str(name)) + (given,):
            if (path / "sweep.json").is_file():
                return [SweepFolder(path if path.name not in ("", "..") else path.resolve())]
    manifests = sorted(out.glob("*/sweep.json"), key=lambda path: path.stat().st_mtime_ns)
    folders = {path.parent.name: SweepFolder(path.parent) for path in manifests}
    if not folders:
        raise BadInput(f"There are no sweeps in {out}. Run one, or name another folder with --out.")
    if name is None:
        return list(folders.values())
    if (stem := Path(name).stem) not in folders:  # a sweep's file names its folder too
        raise BadInput(f"There is no sweep {name} in {out}. {suggest(stem, folders)}")
    return [folders[stem]]


def check_writable(out: Path) -> None:
    existing = next(folder for folder in (out, *out.absolute().parents) if os.path.lexists(folder))
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        raise BadInput(f"Cannot write to --out {out}: {existing} is not a writable folder.")
