"""A trial under way: where it can start from, its checkpoints, and in the end its result.

A checkpoint is the latest snapshot. Beside it is a file of *segments*, each of which holds the
curves of one slice. Neither a slice nor a save costs more as the trial gets longer.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from dqn_dynamic import archive
from dqn_dynamic.archive import Meta
from dqn_dynamic.config.identity import TRAINING_DIGITS
from dqn_dynamic.config.plan import Trial
from dqn_dynamic.store.curves import SEGMENT_HEADER, curves_file, read_records, saved_segments
from dqn_dynamic.store.inventory import Failure, Inventory, Result, check_holds, read_trial


@dataclass(frozen=True)
class Start:
    """A stored result or checkpoint with a trial's training and seed, and no more episodes."""

    path: Path
    episode: int
    trial: Trial  # the one that it is for, without the phases that come after it
    obstacle: str  # why the trial cannot go on from it, if so


class Starts:
    """Finds the stored trials that others can go on from."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._paths: dict[tuple[str, int], list[Path]] = defaultdict(list)
        for (arm, seed), path in (*inventory.checkpoints.items(), *inventory.results.items()):
            self._paths[arm[:TRAINING_DIGITS], seed].append(path)

    def add(self, trial: Trial, result: Result) -> None:
        """Notes a result that has just been written."""
        self._paths[trial.training].append(result.path)

    def of(self, trial: Trial) -> list[Start]:
        """The trial's starts, with the best first."""
        starts = []
        for last_episode, arm in trial.arm.beginnings.items():
            beginning = Trial(arm, trial.seed)
            for path in self._paths.get(beginning.training, ()):
                meta = self._inventory.attempt(path, read_trial)
                if meta and meta["episode"] <= last_episode and not meta.get("divergence"):
                    starts.append(Start(path, meta["episode"], beginning, _obstacle(trial, meta)))
        own = self._inventory.checkpoints.get(trial.key)
        return sorted(starts, key=lambda s: (bool(s.obstacle), -s.episode, s.path != own))


def _obstacle(trial: Trial, meta: Meta) -> str:
    config = trial.arm.config
    if config.q.final_rate_share != 1 and meta["config"]["episodes"] != config.episodes:
        return "a falling learning rate is scheduled over all episodes, and their number changed"
    if meta["episode"] < config.episodes and not meta["has_state"]:
        return "version 0.1.0 did not store the state that further training needs"
    return ""


class Checkpoint:
    """A trial's latest snapshot, and its curves so far. It begins at the trial's best start."""

    def __init__(self, trial: Trial, inventory: Inventory, starts: Starts) -> None:
        self.snapshot = b""
        self.episode = 0
        self._trial = trial
        self._inventory = inventory
        self._folder = inventory.folder
        self._path = self._folder.checkpoint(trial.name)
        self._unsaved: list[tuple[int, bytes]] = []  # segments, each after its last episode
        self._saved_episode = 0  # where the segments on disk end
        self._is_saved = True
        for start in starts.of(trial):
            resume = partial(self._resume, start.trial)
            if not start.obstacle and inventory.attempt(start.path, resume):
                break

    def advance(self, snapshot: bytes, curves: bytes) -> None:
        """Takes what a slice handed back."""
        if snapshot and snapshot != self.snapshot:
            self.snapshot = snapshot
            self.episode = archive.read_meta(snapshot)["episode"]
            self._is_saved = False
            if curves:
                self._unsaved.append((self.episode, curves))

    def curves(self) -> bytes:
        """An archive of the curves so far, or nothing before the first episode."""
        return archive.pack({}, self._joined_curves()) if self.episode else b""

    def save(self) -> None:
        """Writes the checkpoint, if the trial has moved on since the last time."""
        if self._is_saved:
            return
        self._folder.check_in_place()
        segments = (SEGMENT_HEADER.pack(end, len(data)) + data for end, data in self._unsaved)
        write = archive.append if self._saved_episode else archive.write
        # The curves go first, so that they always reach at least as far as the snapshot.
        write(curves_file(self._path), b"".join(segments))
        archive.write(self._path, self.snapshot)
        self._unsaved.clear()
        self._saved_episode = self.episode
        self._is_saved = True
        self._replace_checkpoint(self._path)

    def finish(self) -> Result:
        """Writes the result, whose last slice has been taken, and removes the checkpoint."""
        self._folder.check_in_place()
        path = self._folder.result(self._trial.name)
        curves = ((f"curves/{name}", array) for name, array in self._joined_curves())
        archive.write(path, self.snapshot, curves)
        self._replace_checkpoint(None)
        return Result.read(path, archive.read_meta(self.snapshot))

    def fail(self, reason: str, trace: str, diverged: bool) -> Failure:
        """Writes the failure. The checkpoint stays, for a later try to go on from."""
        self.save()
        self._folder.check_in_place()
        path = self._folder.failure(self._trial.name)
        record = {"config": self._trial.config.model_dump(), "code": self._trial.arm.code}
        archive.write(path, archive.versioned_json(record | {"reason": reason, "trace": trace}))
        return Failure(path, reason, diverged)

    def _joined_curves(self) -> Iterator[tuple[str, np.ndarray]]:
        """One curve at a time, since all those of a long trial take hundreds of MB."""

        def segments() -> Iterator[bytes]:
            yield from saved_segments(self._path, self._saved_episode)
            yield from (data for _, data in self._unsaved)

        for name in archive.array_names(next(segments())):
            yield name, np.concatenate([archive.read_array(data, name) for data in segments()])

    def _resume(self, trial: Trial, path: Path) -> bool:
        meta = read_trial(path, verify=True)
        check_holds(trial, meta, path, skip=("episodes", "evaluation."))
        self._unsaved = [(meta["episode"], archive.pack({}, read_records(path)))]
        self.snapshot = read_snapshot(path)
        self.episode = meta["episode"]
        return True

    def _replace_checkpoint(self, path: Path | None) -> None:
        """An earlier one may have another name, such as that of another variant."""
        earlier = self._inventory.checkpoints.pop(self._trial.key, None)
        if earlier and earlier != path:
            remove(earlier)
        if path:
            self._inventory.checkpoints[self._trial.key] = path


def read_snapshot(path: Path) -> bytes:
    """A result or a checkpoint as a trainer takes it: without its curves."""
    names = [name for name in archive.array_names(path) if not name.startswith("curves/")]
    return archive.pack(read_trial(path), {name: archive.read_array(path, name) for name in names})


def files_of(path: Path) -> list[Path]:
    """A trial's file, with the curves beside it if it is a checkpoint."""
    return [file for file in (path, curves_file(path)) if file.exists()]


def remove(path: Path) -> None:
    for file in files_of(path):
        file.unlink()
