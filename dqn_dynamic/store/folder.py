"""A sweep's folder: its paths, and the one process that may write to it. See docs/storage.md."""

import os
import platform
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from dqn_dynamic import archive
from dqn_dynamic.archive import Meta
from dqn_dynamic.config.plan import PLAN_FILE, TUNED_FILE, TUNING_FOLDER, Plan, plan_from_json
from dqn_dynamic.config.request import sweep_folder
from dqn_dynamic.errors import BadInput, Damaged, Error, suggest

_LOCK_SECONDS = 0.5  # `status` takes the lock for an instant, to see whether it is free.
_BRIEF_SECONDS = 600  # that a `report` or a `clean` is waited for

Say = Callable[[str], None]  # tells the user something


class Moved(Error):
    """The folder is no longer where the launch found it."""


class Busy(BadInput):
    """Another process holds the folder."""


class SweepFolder:
    """The paths in one sweep's folder, which need not exist yet."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = path.name
        self.out = path.parent
        self.manifest = path / PLAN_FILE
        self.table = path / "trials.csv"
        self.comparisons = path / "comparisons.csv"
        self.report = path / "report.html"
        self.figures = path / "figures"
        self.questions = path / "questions"
        self.code = path / "code"
        self.ledger = path / "tuning.json"
        self.tuned = path / TUNED_FILE
        self.tournament = path / "tournament.npz"
        self.matches = path / "matches"
        self.identity_file = path / "identity.json"
        self._activity = path / "activity.json"
        self._lock = path / ".lock"
        self._claimed: os.stat_result | None = None

    @property
    def tuning(self) -> "SweepFolder":
        """The folder of the trials that tuned this sweep."""
        return SweepFolder(self.path / TUNING_FOLDER)

    def result(self, trial: str) -> Path:
        return self.path / "trials" / f"{trial}.npz"

    def checkpoint(self, trial: str) -> Path:
        return self.path / "checkpoints" / f"{trial}.npz"

    def failure(self, trial: str) -> Path:
        return self.path / "failures" / f"{trial}.json"

    def plan(self) -> Plan:
        """The current plan, under the name that the folder has now."""
        try:
            plan = plan_from_json(archive.read_json(self.manifest))
        except (KeyError, TypeError, ValueError):
            raise Damaged(f"{self.manifest} is damaged") from None
        return replace(plan.runnable(), name=self.name)

    def write_plan(self, plan: Plan) -> None:
        archive.write(self.manifest, archive.versioned_json(plan.to_json()))

    def write_style(self, style: str) -> None:
        """Changes the stored plan's figure style, and nothing else in it."""
        stored = archive.read_json(self.manifest) | {"style": style}
        archive.write(self.manifest, archive.versioned_json(stored))

    def identity(self) -> str:
        """The id by which MLflow knows this sweep."""
        try:
            return str(archive.read_json(self.identity_file)["id"])
        except KeyError:
            raise Damaged(f"{self.identity_file} is damaged") from None

    @contextmanager
    def claim(self, is_brief: bool = False) -> Iterator[None]:
        """Makes this process the folder's only writer. The system frees the lock if it dies.

        A holder that `is_brief` runs no trials, and is waited for. Any other raises Busy.
        """
        lock = FileLock(self._lock)
        deadline = time.monotonic() + _BRIEF_SECONDS
        while not lock.is_locked:
            try:
                self.path.mkdir(parents=True, exist_ok=True)
                lock.acquire(timeout=_LOCK_SECONDS)
            except Timeout:
                activity = self.activity()
                if not activity.get("is_brief") or time.monotonic() > deadline:
                    raise Busy(f"{self.path} is being run by {activity['holder']}.") from None
            except OSError as error:
                raise BadInput(f"Cannot write to --out {self.out}: {error.strerror}.") from None
        try:
            self._claimed = self.path.stat()
            self.announce({}, is_brief)
            for partial in self.path.rglob(f".*{archive.PARTIAL_SUFFIX}"):
                partial.unlink(missing_ok=True)
            yield
        finally:
            lock.release()

    def check_in_place(self) -> None:
        """Raises Moved if writing on would split the results over two folders."""
        is_there = self.path.exists()
        if self._claimed and not (is_there and os.path.samestat(self._claimed, self.path.stat())):
            raise Moved(
                f"{self.path} was moved or removed while the sweep ran, so it has stopped. "
                "Run the same command with --out at the new place to go on."
            )

    def is_running(self) -> bool:
        """Whether a sweep or a tournament holds the folder."""
        if not self._lock.exists():
            return False
        try:
            with FileLock(self._lock, timeout=0):
                return False
        except Timeout:
            return not self.activity().get("is_brief")
        except OSError:
            return False  # It is a read-only copy.

    def announce(self, running: dict[str, int], is_brief: bool = False) -> None:
        """Tells other terminals who holds the sweep, and the episode of each trial under way."""
        holder = f"process {os.getpid()} on {platform.node()}"
        if job := os.environ.get("SLURM_JOB_ID"):
            holder += f" (Slurm job {job})"
        activity = {"holder": holder, "running": running, "is_brief": is_brief}
        archive.write(self._activity, archive.versioned_json(activity))

    def activity(self) -> Meta:
        """What the latest holder announced."""
        try:
            return archive.read_json(self._activity)
        except (FileNotFoundError, Damaged):
            return {"holder": "another process", "running": {}}

    def set_aside(self, path: Path, problem: Damaged, say: Say) -> None:
        """Moves a damaged file to `damaged/`, and says so."""
        aside = self.path / "damaged" / f"{time_stamp()}-{path.name}"
        aside.parent.mkdir(exist_ok=True)
        path.rename(aside)
        say(f"{problem}. It is set aside as {aside} and will be made again.")


def time_stamp() -> str:
    """A new name that sorts by time."""
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:4]}"


def sweep_folders(out: Path, name: str | Path | None = None) -> list[SweepFolder]:
    """The sweeps under `out`, with the latest launch last, or the one that `name` names.

    That is a sweep's folder, or a single word that is the name of one under `out`.
    """
    manifests = sorted(out.glob(f"*/{PLAN_FILE}"), key=lambda path: path.stat().st_mtime_ns)
    under_out = {path.parent.name: path.parent for path in manifests}
    if name is None:
        if not under_out:
            raise BadInput(f"There are no sweeps in {out}. Run one, or name a folder with --out.")
        return list(map(SweepFolder, under_out.values()))
    by_path = sweep_folder(Path(name).expanduser()) if name else None
    by_name = under_out.get(str(name))
    if by_path and by_name and not by_path.samefile(by_name):
        raise BadInput(f"{name} could be ./{name} or {by_name}. Type one of those.")
    if path := by_name or by_path:
        return [SweepFolder(path)]
    hint = suggest(Path(name).stem, under_out) if under_out else ""
    raise BadInput(f"{name} is neither a sweep's folder nor the name of one in {out}. {hint}")


def check_writable(out: Path) -> None:
    """Refuses a results folder that could not be made or written to."""
    existing = next(folder for folder in (out, *out.absolute().parents) if os.path.lexists(folder))
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        raise BadInput(f"Cannot write to --out {out}: {existing} is not a writable folder.")
