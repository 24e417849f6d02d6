"""From per-episode records to the curves that people look at."""

import io
import math
import struct
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np

from dqn_dynamic import archive
from dqn_dynamic.component import MEASURED, Config
from dqn_dynamic.errors import Damaged

Arrays = dict[str, np.ndarray]

# Before each segment of a checkpoint's curves file: its last episode, and its size in bytes.
SEGMENT_HEADER = struct.Struct("<QQ")
_AVERAGED = {"won": "win_rate", "td_error": "td_error"}  # a record, and the curve of its means
_BLOCK_BYTES = 2**20


def sample_steps(config: Config, points: int) -> np.ndarray:
    """At most `points` evenly spaced episode numbers, counted from 1, that end on the last.

    Under `measure_every`, as many again of the episodes that were measured are among them.
    """
    steps = _evenly_spaced(config.episodes, points)
    if 0 < (period := config.measure_every) <= config.episodes:
        return np.union1d(steps, period * _evenly_spaced(config.episodes // period, points))
    return steps


def _evenly_spaced(last: int, points: int) -> np.ndarray:
    stride = math.ceil(last / points)
    return np.unique(np.append(np.arange(stride, last, stride), last))


def sampled(records: Arrays, steps: np.ndarray, config: Config) -> Arrays:
    """A trial's curves at some episodes.

    Args:
        records: Arrays of shape (episodes, ...), by name.
        steps: Ascending episode numbers, counted from 1, of shape (points,).
        config: The trial's settings, which give the window and the learner's own curves.

    Returns:
        `win_rate`, `td_error`, `seconds`, the learner's curves and those of `measure_every`, each
        of shape (points,). A curve is NaN where it has no value.
    """
    return _sample_blocks(iter(records.items()), steps, config)


def read_sampled(path: Path, steps: np.ndarray, config: Config) -> Arrays:
    """As `sampled`, from a result or a checkpoint that has reached the last of the steps.

    It holds only a few MB of the records at a time, however long the trial is.
    """
    try:
        return _sample_blocks(_stored_blocks(path, int(steps[-1])), steps, config)
    except (BadZipFile, EOFError, ValueError, struct.error, zlib.error) as error:
        raise Damaged(f"{path} is damaged ({error})") from None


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


def _sample_blocks(
    blocks: Iterator[tuple[str, np.ndarray]], steps: np.ndarray, config: Config
) -> Arrays:
    """Each record may come in several blocks, in the order of their episodes."""
    # A point covers the window, or all since the point before, so that no game is left out.
    starts = np.minimum(np.maximum(steps - config.evaluation.window, 0), np.append(0, steps)[:-1])
    picked = defaultdict(list)
    sums_at_starts = {name: np.zeros(len(steps)) for name in _AVERAGED}
    sums_at_steps = {name: np.zeros(len(steps)) for name in _AVERAGED}
    running_sum = dict.fromkeys(_AVERAGED, 0.0)
    episodes_seen: Counter[str] = Counter()
    for name, block in blocks:
        first = episodes_seen[name]
        last = first + len(block)
        episodes_seen[name] = last
        picked[name].append(block[steps[(first < steps) & (steps <= last)] - first - 1])
        if name in _AVERAGED:
            sums = np.cumsum(np.append(running_sum[name], block), dtype=np.float64)
            running_sum[name] = sums[-1]
            for episodes, kept in ((starts, sums_at_starts[name]), (steps, sums_at_steps[name])):
                is_inside = (first < episodes) & (episodes <= last)
                kept[is_inside] = sums[episodes[is_inside] - first]
    rows = {name: np.concatenate(parts) for name, parts in picked.items()}
    curves = {
        curve: (sums_at_steps[name] - sums_at_starts[name]) / (steps - starts)
        for name, curve in _AVERAGED.items()
    }
    curves |= {name: rows[name] for name in rows if name == "seconds" or name.startswith(MEASURED)}
    with np.errstate(invalid="ignore", divide="ignore"):
        return curves | {curve.name: curve.of(rows) for curve in config.curves}


def _stored_blocks(path: Path, last_episode: int) -> Iterator[tuple[str, np.ndarray]]:
    if path.parent.name != "checkpoints" or "curves/won" in archive.array_names(path):
        yield from _zipped_blocks(path, "curves/")
        return
    if not curves_file(path).exists() and path.exists():
        raise ValueError("its curves are missing")
    for segment in saved_segments(path, last_episode):
        yield from _zipped_blocks(io.BytesIO(segment), "")


def _zipped_blocks(source: Path | io.BytesIO, prefix: str) -> Iterator[tuple[str, np.ndarray]]:
    with ZipFile(source) as members:
        for member in members.namelist():
            if member.startswith(prefix) and member.endswith(".npy"):
                with members.open(member) as file:
                    np.lib.format.read_magic(file)
                    shape, _, dtype = np.lib.format.read_array_header_1_0(file)
                    row_bytes = max(1, dtype.itemsize * math.prod(shape[1:]))
                    block_rows = max(1, _BLOCK_BYTES // row_bytes)
                    for first in range(0, shape[0], block_rows):
                        rows = min(block_rows, shape[0] - first)
                        block = np.frombuffer(file.read(rows * row_bytes), dtype)
                        name = member.removeprefix(prefix).removesuffix(".npy")
                        yield name, block.reshape(rows, *shape[1:])
