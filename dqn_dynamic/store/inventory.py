"""The trials that a folder holds, in the plan or not, and how each of them ended.

This is the only module that knows format 1. `read_trial` makes its files look like today's.
"""

import math
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

from dqn_dynamic import archive
from dqn_dynamic.archive import Meta
from dqn_dynamic.config.identity import arm_id
from dqn_dynamic.config.plan import Trial
from dqn_dynamic.errors import Damaged, Error
from dqn_dynamic.registry import COMPONENTS, MEASURES, SETTINGS, parse_config
from dqn_dynamic.settings import flatten
from dqn_dynamic.store.folder import SweepFolder
from dqn_dynamic.training.totals import divergence, no_totals, with_episodes

Key = tuple[str, int]  # an arm's id, and a seed
OnDamage = Callable[[Path, Damaged], None]

_NAME = re.compile(r".*-seed(\d+)-([0-9a-f]{16}|[0-9a-f]{18})")
_OUTSIDE_THE_ID = ("variant", "gpu_share")
_EARLY_SHARE = Fraction(1, 5)  # of the episodes, which the early win rate covers
_FORMAT_1_ID_DIGITS = 16
_FORMAT_1_SOURCES = "ecbed435e369099c"  # the hash of version 0.1.0, as it was released


@dataclass(frozen=True)
class Result:
    """A finished trial: its file, its measures, and where and with what it was computed."""

    path: Path
    summary: dict[str, Any]
    provenance: dict[str, Any]

    @classmethod
    def read(cls, path: Path, meta: Meta) -> "Result":
        """The result in a trial's file, whose metadata is `meta`."""
        won = archive.read_array(path, "curves/won")
        early = float(won[: math.ceil(len(won) * _EARLY_SHARE)].mean())
        return cls(path, meta["summary"] | {"early_win_rate": early}, meta["provenance"])

    def value(self, measure: str) -> Any:
        """The measure's value, or what it counts as for a learner that lacks it."""
        return self.summary.get(measure, MEASURES[measure].absent if measure in MEASURES else None)


@dataclass(frozen=True)
class Failure:
    """A trial that diverged, which is a result, or that crashed, which the next launch retries."""

    path: Path
    reason: str
    diverged: bool


Outcome = Result | Failure


def key_of(name: str) -> Key | None:
    """The key in the stem of a trial's file."""
    return (match[2], int(match[1])) if (match := _NAME.fullmatch(name)) else None


def read_trial(path: Path, verify: bool = False) -> Meta:
    """The metadata of a result or a checkpoint. With `verify`, the whole file is checked."""
    meta = archive.read_meta(path, verify)
    if meta["format"] == 1:
        # It had one hash for all components, no totals, and no training state in a result.
        sources = meta["provenance"]["code"]
        version = "1" if sources == _FORMAT_1_SOURCES else sources[:8]
        meta["provenance"]["code"] = " ".join(f"{meta['config'][k]}@{version}" for k in COMPONENTS)
        curves = archive.read_arrays(path, "curves/")
        meta["totals"] = with_episodes(no_totals(), curves)
        meta["has_state"] = "summary" not in meta
        meta["divergence"] = divergence(curves)  # It called such trials finished.
    return meta


def check_holds(trial: Trial, meta: Meta, path: Path, skip: tuple[str, ...] = ()) -> None:
    """Raises Damaged unless `meta` is this trial's, apart from keys that begin as in `skip`."""
    stored = dict(flatten(meta["config"]))
    keys = trial.arm.settings.keys() & SETTINGS.keys() - trial.arm.choices.keys()
    has_other_settings = any(
        stored.get(key, SETTINGS[key].default) != trial.arm.settings[key]
        for key in keys
        if not key.startswith((*_OUTSIDE_THE_ID, *skip))
    )
    has_other_code = trial.arm.code not in ("", meta["provenance"]["code"])  # Format 1 has "".
    if stored["seed"] != trial.seed or has_other_settings or has_other_code:
        raise Damaged(f"{path} does not contain the trial that its name refers to")


def _refuse(path: Path, problem: Damaged) -> None:
    raise Error(f"{problem}. Run the sweep again to recompute it.")


class Inventory:
    """The files of a folder's trials.

    Args:
        folder: The sweep's folder.
        on_damage: What to do about a damaged file. By default it is an error.
        verify: Whether to check all of a result's checksums when it is first read.

    Attributes:
        results, checkpoints, failures: Their paths, by key. A file of format 1 is listed twice: by
            the key in its name, which its own plan has, and by its key today.
    """

    def __init__(
        self, folder: SweepFolder, on_damage: OnDamage = _refuse, verify: bool = False
    ) -> None:
        self.folder = folder
        self._on_damage = on_damage
        self._verify = verify
        self._versions: dict[Path, tuple[int, int]] = {}
        self._outcomes: dict[Path, Outcome | None] = {}
        self._ids_today: dict[Path, str | None] = {}
        self.refresh()

    def refresh(self) -> bool:
        """Looks at the folder again. Returns whether any file has changed."""
        earlier = self._versions
        self._versions = {}
        # Checkpoints come first, or a trial that ends meanwhile could be missed in both.
        self.checkpoints = self._scan(self.folder.checkpoint(""))
        self.results = self._scan(self.folder.result(""))
        self.failures = self._scan(self.folder.failure(""))
        for path, version in earlier.items():
            if self._versions.get(path) != version:
                self._outcomes.pop(path, None)
        return earlier != self._versions

    def files(self) -> list[Path]:
        """Every result, checkpoint and failure, as of the last look."""
        return list(self._versions)

    def key_today(self, path: Path) -> Key:
        """The key that a plan made now would have for this file's trial."""
        key = key_of(path.stem)
        assert key
        return self._ids_today.get(path) or key[0], key[1]

    def outcome(self, key: Key, trial: Trial | None = None) -> Outcome | None:
        """How the trial ended, if it has. With `trial`, a file that holds another is damaged."""
        for files in (self.results, self.failures):
            if path := files.get(key):
                if path not in self._outcomes:
                    self._outcomes[path] = self.attempt(path, lambda p: self._read(p, trial))
                if outcome := self._outcomes[path]:
                    return outcome
        return None

    def add(self, trial: Trial, outcome: Outcome) -> None:
        """Notes a file that has just been written."""
        (self.results if isinstance(outcome, Result) else self.failures)[trial.key] = outcome.path
        self._outcomes[outcome.path] = outcome

    def forget_crashes(self) -> list[Path]:
        """Drops the failures that may not recur. Returns their files."""
        forgotten = []
        for key in list(self.failures):
            outcome = self.outcome(key)
            names_its_code = len(key[0]) != _FORMAT_1_ID_DIGITS
            if not (isinstance(outcome, Failure) and outcome.diverged and names_its_code):
                forgotten.append(self.failures.pop(key))
        return forgotten

    def attempt(self, path: Path, read: Callable[[Path], Any]) -> Any:
        """`read(path)`, or None for a file that is gone or damaged."""
        try:
            return read(path)
        except FileNotFoundError:
            pass
        except (KeyError, TypeError):
            self._on_damage(path, Damaged(f"{path} is damaged"))
        except Damaged as problem:
            self._on_damage(path, problem)
        return None

    def _scan(self, example: Path) -> dict[Key, Path]:
        paths: dict[Key, Path] = {}
        names = sorted(os.listdir(example.parent)) if example.parent.is_dir() else []  # noqa: PTH208
        for name in names:
            if name.endswith(example.name) and (key := key_of(name.removesuffix(example.name))):
                path = example.parent / name
                with suppress(FileNotFoundError):  # A checkpoint goes when its trial ends.
                    status = path.stat()
                    self._versions[path] = status.st_mtime_ns, status.st_size
                    paths.setdefault(key, path)
        for (arm, seed), path in list(paths.items()):
            if len(arm) == _FORMAT_1_ID_DIGITS and path.suffix == ".npz":
                paths.setdefault((self._id_today(path) or arm, seed), path)
        return paths

    def _id_today(self, path: Path) -> str | None:
        if path not in self._ids_today:
            self._ids_today[path] = None
            with suppress(Damaged, KeyError, ValueError):  # That is told when the file is read.
                meta = read_trial(path)
                code = meta["provenance"]["code"]
                self._ids_today[path] = arm_id(parse_config(meta["config"]), code)
        return self._ids_today[path]

    def _read(self, path: Path, trial: Trial | None) -> Outcome:
        if path.suffix == ".json":
            reason = archive.read_json(path)["reason"]
            return Failure(path, reason, reason.startswith("diverged"))
        meta = read_trial(path, self._verify)
        if trial:
            check_holds(trial, meta, path)
        if reason := meta.get("divergence"):
            return Failure(path, reason, diverged=True)
        return Result.read(path, meta)
