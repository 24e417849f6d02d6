"""From per-episode records to the curves that people look at."""

import math
import struct
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dqn_dynamic import archive
from dqn_dynamic.archive import Arrays
from dqn_dynamic.component import MEASURED, Config
from dqn_dynamic.errors import Damaged

# Before each segment of a checkpoint's curves file: its last episode, and its size in bytes.
SEGMENT_HEADER = struct.Struct("<QQ")
DELETIONS = "deletion_record"  # It has a row for each deletion, which begins with its episode.

_AVERAGED = {"won": "win_rate", "td_error": "td_error"}  # a record, and the curve of its means


def sample_steps(config: Config, points: int) -> np.ndarray:
    """At most `points` evenly spaced episode numbers, counted from 1, that end on the last.

    Under `measure_every`, as many again of the episodes that were measured are among them.
    """
    steps = _evenly_spaced(config.episodes, points)
    if period := config.measure_every:
        return np.union1d(steps, period * _evenly_spaced(config.episodes // period, points))
    return steps


def _evenly_spaced(last: int, points: int) -> np.ndarray:
    stride = math.ceil(last / points)
    return np.unique(np.append(np.arange(stride, last, stride), last))


def read_sampled(path: Path, steps: np.ndarray, config: Config) -> Arrays:
    """A trial's curves at some episodes. It holds only a few MB at a time, however long they are.

    Args:
        path: A result, or a checkpoint that has reached the last of the steps.
        steps: Ascending episode numbers, counted from 1, of shape (points,).
        config: The trial's settings, which give the window and the learner's own curves.

    Returns:
        `win_rate`, `td_error`, `seconds`, the learner's curves and those of `measure_every`, each
        of shape (points,). A curve is NaN where it has no value.
    """
    # A point covers the window, or all since the point before, so that no game is left out.
    starts = np.minimum(np.maximum(steps - config.evaluation.window, 0), np.append(0, steps)[:-1])
    picked = defaultdict(list)
    bounds = np.array([starts, steps])
    sums_at_bounds = {name: np.zeros(bounds.shape) for name in _AVERAGED}
    running_sum = dict.fromkeys(_AVERAGED, 0.0)
    episodes_seen: Counter[str] = Counter()
    for name, block in _stored_blocks(path, int(steps[-1])):
        first = episodes_seen[name]
        last = first + len(block)
        episodes_seen[name] = last
        picked[name].append(block[steps[(first < steps) & (steps <= last)] - first - 1])
        if name in _AVERAGED:
            sums = np.cumsum(np.append(running_sum[name], block), dtype=np.float64)
            running_sum[name] = sums[-1]
            is_inside = (first < bounds) & (bounds <= last)
            sums_at_bounds[name][is_inside] = sums[bounds[is_inside] - first]
    rows = {name: np.concatenate(parts) for name, parts in picked.items()}
    curves = {
        _AVERAGED[name]: (at_steps - at_starts) / (steps - starts)
        for name, (at_starts, at_steps) in sums_at_bounds.items()
    }
    curves |= {name: rows[name] for name in rows if name == "seconds" or name.startswith(MEASURED)}
    with np.errstate(invalid="ignore", divide="ignore"):
        return curves | {curve.name: curve.of(rows) for curve in config.curves}


def read_records(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Each record of a result, or of a checkpoint as far as its snapshot, with its name.

    All but DELETIONS have a row for each episode. Together they can take hundreds of MB.
    """
    episode = archive.read_meta(path)["episode"]
    for name in dict.fromkeys(name for name, _ in _stored_blocks(path, 1)):
        rows = np.concatenate([block for _, block in _stored_blocks(path, episode, name)])
        yield name, rows[rows[:, 0] <= episode] if name == DELETIONS else rows[:episode]


def curves_file(checkpoint: Path) -> Path:
    """The file beside a checkpoint that holds its segments."""
    return checkpoint.with_suffix(".curves")


def saved_segments(checkpoint: Path, last_episode: int) -> Iterator[bytes]:
    """The archives of a checkpoint's curves, one for each slice, as far as that episode."""
    if last_episode:
        with curves_file(checkpoint).open("rb") as file:
            episode = 0
            while episode < last_episode:
                episode, size = SEGMENT_HEADER.unpack(file.read(SEGMENT_HEADER.size))
                yield file.read(min(size, 1 << 31))  # A damaged header could ask for any size.


def _stored_blocks(
    path: Path, last_episode: int, name: str = ""
) -> Iterator[tuple[str, np.ndarray]]:
    """The records, or the one with that name, each in blocks in the order of their episodes."""
    if path.parent.name != "checkpoints" or "curves/won" in archive.array_names(path):
        yield from archive.read_blocks(path, "curves/", name)
        return
    try:
        for segment in saved_segments(path, last_episode):
            yield from archive.read_blocks(segment, "", name)
    except (Damaged, FileNotFoundError, struct.error):
        path.stat()  # If the trial has just ended, both files are gone, and neither is damaged.
        raise Damaged(f"{path} is damaged (its curves are cut short or unreadable)") from None
