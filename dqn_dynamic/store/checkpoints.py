"""A trial under way: where it can start from, its checkpoints, and in the end its result.

A checkpoint is the latest snapshot, and beside it a file to which each slice's curves are added.
Neither a slice nor a save costs more as the trial gets longer.
"""

import struct
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dqn_dynamic import archive
from dqn_dynamic.archive import Meta
from dqn_dynamic.config.identity import TRAINING_DIGITS
from dqn_dynamic.config.plan import Trial
from dqn_dynamic.errors import Damaged
from dqn_dynamic.store import format1
from dqn_dynamic.store.curves import Arrays
from dqn_dynamic.store.inventory import Failure, Inventory, Result, check_holds
from dqn_dynamic.training.totals import divergence

DELETIONS = "deletion_record"  # a row for each deletion, which begins with its episode
_HEADER = struct.Struct("<QQ")  # a segment's last episode, and its bytes


@dataclass(frozen=True)
class Start:
    path: Path
    episode: int
    obstacle: str  # why the trial cannot go on from it, if so


class Starts:
    """The stored trials that others can go on from: those with the same training and seed."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory, self._paths = inventory, defaultdict(list)
        for (arm, seed), path in (*inventory.checkpoints.items(), *inventory.results.items()):
            self._paths[arm[:TRAINING_DIGITS], seed].append(path)

    def add(self, trial: Trial, result: Result) -> None:
        self._paths[trial.training].append(result.path)

    def of(self, trial: Trial) -> list[Start]:
        """The best first."""
        found = []
        for path in self._paths.get(trial.training, ()):
            meta = self._inventory.attempt(path, archive.read_meta)
            if meta and meta["episode"] <= trial.arm.config.episodes:
                found.append(Start(path, meta["episode"], _obstacle(trial, meta)))
        own = self._inventory.checkpoints.get(trial.key)
        return sorted(found, key=lambda s: (bool(s.obstacle), -s.episode, s.path != own))


def _obstacle(trial: Trial, meta: Meta) -> str:
    config = trial.arm.config
    if config.q.final_rate_share != 1 and meta["config"]["episodes"] != config.episodes:
        return "a falling learning rate depends on the number of episodes"
    if meta["episode"] < config.episodes and not meta.get("has_state", "summary" not in meta):
        return "version 0.1.0 kept no training state with a result"
    return ""


class Work:
    """All that the driver holds of a trial under way."""

    def __init__(self, trial: Trial, inventory: Inventory, starts: Starts) -> None:
        self.trial, self._inventory, self._folder = trial, inventory, inventory.folder
        self.snapshot, self.episode, self.is_saved = b"", 0, True
        self._segments: list[tuple[int, bytes]] = []
        self._segments_saved = 0
        for start in starts.of(trial):
            if not start.obstacle and inventory.attempt(start.path, self._resume):
                break

    def advance(self, snapshot: bytes, curves: bytes) -> None:
        if snapshot and snapshot != self.snapshot:
            self.snapshot, self.is_saved = snapshot, False
            self.episode = archive.read_meta(snapshot)["episode"]
            self._segments += [(self.episode, curves)] if curves else []

    def save(self) -> None:
        if self.is_saved:
            return
        self._folder.check_in_place()
        path, new = self._folder.checkpoint(self.trial.name), self._segments[self._segments_saved :]
        content = b"".join(_HEADER.pack(episode, len(data)) + data for episode, data in new)
        # The curves go first, so that they always reach at least as far as the snapshot.
        (archive.append if self._segments_saved else archive.write)(_curves_file(path), content)
        archive.write(path, self.snapshot)
        self._segments_saved, self.is_saved = len(self._segments), True
        self._replace_checkpoint(path)

    def finish(self) -> Result:
        self._folder.check_in_place()
        path, meta = self._folder.result(self.trial.name), archive.read_meta(self.snapshot)
        curves = ((f"curves/{name}", array) for name, array in _joined(self._segments))
        archive.write(path, archive.extended(self.snapshot, curves))
        self._replace_checkpoint(None)
        return Result(path, meta["summary"], meta["provenance"])

    def fail(self, reason: str, trace: str, diverged: bool) -> Failure:
        self.save()
        self._folder.check_in_place()
        path, config = self._folder.failure(self.trial.name), self.trial.config.model_dump()
        record = {"config": config, "code": self.trial.arm.code, "reason": reason, "trace": trace}
        archive.write(path, archive.versioned_json(record))
        return Failure(path, reason, diverged)

    def _resume(self, path: Path) -> bool:
        meta = archive.read_meta(path, verify=True)
        check_holds(self.trial, meta, path, skip=("episodes", "evaluation."))
        if divergence(curves := read_records(path)):
            return False
        self.snapshot = path.read_bytes() if meta["format"] > 1 else format1.as_snapshot(path)
        self.episode, self._segments = (
            meta["episode"],
            [(meta["episode"], archive.pack({}, curves))],
        )
        return True

    def _replace_checkpoint(self, path: Path | None) -> None:
        """An earlier one may have another name, from format 1 or from another variant."""
        if (earlier := self._inventory.checkpoints.pop(self.trial.key, None)) and earlier != path:
            remove(earlier)
        if path:
            self._inventory.checkpoints[self.trial.key] = path


def read_curves(path: Path) -> Arrays:
    """Those with a row for each episode."""
    return {name: array for name, array in read_records(path).items() if name != DELETIONS}


def read_records(path: Path) -> Arrays:
    """Of a result, or of a checkpoint as far as its snapshot."""
    meta = archive.read_meta(path)
    if meta["format"] == 1 or path.parent.name != "checkpoints":
        return archive.read_arrays(path, "curves/")
    content = _curves_file(path).read_bytes() if _curves_file(path).exists() else b""
    segments, at, episode = [], 0, 0
    while episode < meta["episode"]:
        if at + _HEADER.size > len(content):
            path.stat()  # or the trial has just ended, and both files are gone
            raise Damaged(f"{path} is damaged (its curves end at episode {episode})")
        episode, size = _HEADER.unpack_from(content, at)
        at += _HEADER.size + size
        segments.append((episode, content[at - size : at]))
    try:
        return {
            name: rows[rows[:, 0] <= meta["episode"]]
            if name == DELETIONS
            else rows[: meta["episode"]]
            for name, rows in _joined(segments)
        }
    except Damaged:
        raise Damaged(f"{path} is damaged (its curves fail their checksum)") from None


def files_of(path: Path) -> list[Path]:
    return [each for each in (path, _curves_file(path)) if each.exists()]


def remove(path: Path) -> None:
    for each in files_of(path):
        each.unlink()


def _curves_file(checkpoint: Path) -> Path:
    return checkpoint.with_suffix(".curves")


def _joined(segments: list[tuple[int, bytes]]) -> Iterator[tuple[str, np.ndarray]]:
    """A curve at a time, since all of a long trial's take hundreds of MB."""
    for name in archive.array_names(segments[0][1]):
        yield name, np.concatenate([archive.read_arrays(data, name)[""] for _, data in segments])
