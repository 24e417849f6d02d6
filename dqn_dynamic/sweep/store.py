"""A sweep's folder. Its files are the truth; docs/storage.md describes them."""

import os
import platform
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from dqn_dynamic import archive
from dqn_dynamic.archive import Meta
from dqn_dynamic.config.plan import Plan, Trial
from dqn_dynamic.config.schema import flatten
from dqn_dynamic.errors import BadInput, Damaged, Error, suggest

_SUMMARIES = ("trials.csv", "report.html", "figures")
_LOCK_PATIENCE = 0.5  # `status` takes the lock for an instant to see whether it is free

Say = Callable[[str], None]


class SweepFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.name, self.out = path, path.name, path.parent
        self.manifest = path / "sweep.json"
        self.table = path / "trials.csv"
        self.report = path / "report.html"
        self._activity = path / "activity.json"

    def result(self, trial: str) -> Path:
        return self.path / "trials" / f"{trial}.npz"

    def checkpoint(self, trial: str) -> Path:
        return self.path / "checkpoints" / f"{trial}.npz"

    def failure(self, trial: str) -> Path:
        return self.path / "failures" / f"{trial}.json"

    def stored(self, *kinds: Callable[[str], Path]) -> set[str]:
        """The trials that have a `result`, a `checkpoint` or a `failure`, in the plan or not."""
        patterns = (kind("*-seed*-*") for kind in kinds)
        return {path.stem for pattern in patterns for path in pattern.parent.glob(pattern.name)}

    def plan(self) -> Plan:
        try:
            return Plan.from_json(archive.read_json(self.manifest))
        except (KeyError, TypeError, ValueError):
            raise Damaged(f"{self.manifest} is damaged") from None

    def identity(self) -> str:
        """Follows the folder when it is moved or copied, and names its MLflow experiment."""
        return str(archive.read_json(self.path / "identity.json")["id"])

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Be the sweep's only launch. The system frees the lock when a process dies."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.path / ".lock").acquire(timeout=_LOCK_PATIENCE)
        except Timeout:
            raise BadInput(
                f"{self.path} is being run by {self.activity().get('holder')}."
            ) from None
        except OSError as error:
            raise BadInput(f"Cannot write to --out {self.out}: {error.strerror}.") from None
        with lock:
            for partial in self.path.rglob(f".*{archive.PARTIAL_SUFFIX}"):
                partial.unlink(missing_ok=True)
            self.announce({})
            yield

    def is_running(self) -> bool:
        if not (self.path / ".lock").exists():
            return False
        try:
            with FileLock(self.path / ".lock", timeout=0):
                return False
        except Timeout:
            return True
        except OSError:
            return False  # a read-only copy

    def announce(self, running: dict[str, int]) -> None:
        """Tell other terminals who holds the sweep, and each running trial's episode."""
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

    def adopt(self, plan: Plan, say: Say) -> None:
        """Make `plan` the current one. The summaries of a plan that it does not cover are kept."""
        identity = self.path / "identity.json"
        if not self._read(identity, say, lambda _: self.identity()):
            archive.write(identity, archive.versioned_json({"id": uuid.uuid4().hex}))
        previous = self._read(self.manifest, say, lambda _: self.plan())
        earlier = {trial.name for trial in previous.trials} if previous else set()
        if dropped := (earlier - {trial.name for trial in plan.trials}) & self.stored(self.result):
            kept = self.path / "earlier" / _stamp()
            archive.write(kept / self.manifest.name, self.manifest.read_bytes())
            for name in _SUMMARIES:
                if (self.path / name).exists():
                    (self.path / name).rename(kept / name)
            say(f"{len(dropped)} stored trials are not in this plan. Their summary is in {kept}.")
        archive.write(self.manifest, archive.versioned_json(plan.to_json()))
        for trial in self.stored(self.failure):
            self.failure(trial).unlink()

    def finished(self, plan: Plan, say: Say | None = None) -> dict[str, Meta]:
        """The plan's results, by trial. With `say`, damaged files are found and set aside."""
        present, results = self.stored(self.result), {}
        for trial in (trial for trial in plan.trials if trial.name in present):
            if meta := self._trial_meta(self.result(trial.name), trial, say):
                del meta["config"]
                results[trial.name] = meta
        return results

    def resumable(self, trial: Trial, say: Say) -> bytes | None:
        path = self.checkpoint(trial.name)
        return path.read_bytes() if self._trial_meta(path, trial, say) else None

    def _trial_meta(self, path: Path, trial: Trial, say: Say | None) -> Meta | None:
        def read(path: Path) -> Meta:
            meta = archive.read_meta(path, verify=say is not None)
            found = dict(flatten(meta["config"]))
            expected = trial.arm.settings | {"seed": trial.seed}
            if any(found.get(key) != value for key, value in expected.items()):
                raise Damaged(f"{path} holds another trial than its name says")
            return meta

        try:
            return self._read(path, say, read) if say else read(path)
        except Damaged as error:
            raise Error(f"{error}. Run the sweep again to recompute it.") from None

    def _read(self, path: Path, say: Say, read: Callable[[Path], Any]) -> Any:
        try:
            return read(path)
        except FileNotFoundError:
            return None
        except (Damaged, KeyError) as error:
            aside = self.path / "damaged" / f"{_stamp()}-{path.name}"
            aside.parent.mkdir(exist_ok=True)
            path.rename(aside)
            problem = error if isinstance(error, Damaged) else f"{path} is damaged"
            say(f"{problem}. It is set aside as {aside} and will be made again.")
            return None


def _stamp() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:4]}"


def sweep_folders(out: Path, name: str | None = None) -> list[SweepFolder]:
    """The sweeps under `out`, or the one named, with the latest launch last."""
    manifests = sorted(out.glob("*/sweep.json"), key=lambda path: path.stat().st_mtime_ns)
    folders = {path.parent.name: SweepFolder(path.parent) for path in manifests}
    if not folders:
        raise BadInput(f"There are no sweeps in {out}. Run one, or name another folder with --out.")
    if name is None:
        return list(folders.values())
    if (name := Path(name).name) not in folders and (name := Path(name).stem) not in folders:
        raise BadInput(f"There is no sweep {name} in {out}. {suggest(name, folders)}")
    return [folders[name]]


def check_writable(out: Path) -> None:
    existing = next(folder for folder in (out, *out.absolute().parents) if os.path.lexists(folder))
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        raise BadInput(f"Cannot write to --out {out}: {existing} is not a writable folder.")
