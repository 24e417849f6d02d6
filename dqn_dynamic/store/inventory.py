"""The trials that a folder holds, in the plan or not, and how each of them ended."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dqn_dynamic import archive
from dqn_dynamic.archive import Meta
from dqn_dynamic.config.plan import Trial
from dqn_dynamic.errors import Damaged, Error
from dqn_dynamic.registry import MEASURES, SETTINGS
from dqn_dynamic.settings import flatten
from dqn_dynamic.store import format1
from dqn_dynamic.store.folder import SweepFolder
from dqn_dynamic.training.totals import divergence

Key = tuple[str, int]  # an arm's id, and a seed
OnDamage = Callable[[Path, Damaged], None]

_NAME = re.compile(r".*-seed(\d+)-([0-9a-f]{16}|[0-9a-f]{18})")
_OUTSIDE_THE_ID = ("variant", "gpu_share")


@dataclass(frozen=True)
class Result:
    path: Path
    summary: dict[str, Any]
    provenance: dict[str, Any]

    def value(self, measure: str) -> Any:
        return self.summary.get(measure, MEASURES[measure].absent if measure in MEASURES else None)


@dataclass(frozen=True)
class Failure:
    path: Path
    reason: str
    diverged: bool  # then it is a result; any other failure is tried again by the next launch


Outcome = Result | Failure


def key_of(name: str) -> Key | None:
    return (found[2], int(found[1])) if (found := _NAME.fullmatch(name)) else None


def _refuse(path: Path, problem: Damaged) -> None:
    raise Error(f"{problem}. Run the sweep again to recompute it.")


class Inventory:
    """A file of format 1 is listed twice: by the key in its name, and by its key today."""

    def __init__(
        self, folder: SweepFolder, on_damage: OnDamage = _refuse, verify: bool = False
    ) -> None:
        self.folder, self.on_damage, self._verify = folder, on_damage, verify
        self._versions: dict[Path, tuple[int, int]] = {}
        self._outcomes: dict[Path, Outcome | None] = {}
        self._ids_today: dict[Path, str | None] = {}
        self.refresh()

    def refresh(self) -> bool:
        """Look at the folder again. Returns whether any file has changed."""
        earlier, self._versions = self._versions, {}
        # Checkpoints first, or a trial that ends meanwhile could be missed in both.
        self.checkpoints = self._scan(self.folder.checkpoint(""))
        self.results = self._scan(self.folder.result(""))
        self.failures = self._scan(self.folder.failure(""))
        for path, version in earlier.items():
            if self._versions.get(path) != version:
                self._outcomes.pop(path, None)
        return earlier != self._versions

    def files(self) -> list[Path]:
        return list(self._versions)

    def key_today(self, path: Path) -> Key:
        key = key_of(path.stem)
        assert key
        return self._ids_today.get(path) or key[0], key[1]

    def outcome(self, key: Key, trial: Trial | None = None) -> Outcome | None:
        """With `trial`, a file that holds any other counts as damaged."""
        for files in (self.results, self.failures):
            if path := files.get(key):
                if path not in self._outcomes:
                    self._outcomes[path] = self.attempt(path, lambda p: self._read(p, trial))
                if outcome := self._outcomes[path]:
                    return outcome
        return None

    def add(self, trial: Trial, outcome: Outcome) -> None:
        (self.results if isinstance(outcome, Result) else self.failures)[trial.key] = outcome.path
        self._outcomes[outcome.path] = outcome

    def attempt(self, path: Path, read: Callable[[Path], Any]) -> Any:
        """None for a file that is gone or damaged."""
        try:
            return read(path)
        except FileNotFoundError:
            pass
        except (KeyError, TypeError):
            self.on_damage(path, Damaged(f"{path} is damaged"))
        except Damaged as problem:
            self.on_damage(path, problem)
        return None

    def _scan(self, example: Path) -> dict[Key, Path]:
        found: dict[Key, Path] = {}
        names = sorted(os.listdir(example.parent)) if example.parent.is_dir() else []  # noqa: PTH208
        for name in names:
            if name.endswith(example.name) and (key := key_of(name.removesuffix(example.name))):
                with suppress(FileNotFoundError):  # a checkpoint, of a trial that has just ended
                    status = (path := example.parent / name).stat()
                    self._versions[path] = status.st_mtime_ns, status.st_size
                    found.setdefault(key, path)
        for (arm, seed), path in list(found.items()):
            if len(arm) == format1.ID_DIGITS and path.suffix == ".npz":
                if path not in self._ids_today:
                    self._ids_today[path] = None
                    with suppress(Damaged, KeyError, ValueError):  # told when it is read
                        self._ids_today[path] = format1.id_today(archive.read_meta(path))
                found.setdefault((self._ids_today[path] or arm, seed), path)
        return found

    def _read(self, path: Path, trial: Trial | None) -> Outcome:
        if path.suffix == ".json":
            reason = archive.read_json(path)["reason"]
            return Failure(path, reason, reason.startswith("diverged"))
        meta = archive.read_meta(path, self._verify)
        if trial:
            check_holds(trial, meta, path)
        if meta["format"] > 1:
            return Result(path, meta["summary"], meta["provenance"])
        errors = archive.read_arrays(path, "curves/td_")["error"]
        if reason := divergence({"td_error": errors}):  # format 1 called these finished
            return Failure(path, reason, diverged=True)
        return Result(path, meta["summary"], meta["provenance"] | {"code": format1.code_of(meta)})


def check_holds(trial: Trial, meta: Meta, path: Path, skip: tuple[str, ...] = ()) -> None:
    found = dict(flatten(meta["config"]))
    expected = trial.arm.settings.keys() & SETTINGS.keys() - trial.arm.choices.keys()
    is_other = found["seed"] != trial.seed or any(
        found.get(key, SETTINGS[key].default) != trial.arm.settings[key]
        for key in expected
        if not key.startswith((*_OUTSIDE_THE_ID, *skip))
    )
    if is_other or (meta["format"] > 1 and meta["provenance"]["code"] != trial.arm.code):
        raise Damaged(f"{path} holds another trial than its name says")
