"""What the game loop needs from a learner, and how a learner's state is stored and read back."""

from collections.abc import Iterable, Mapping
from typing import Any, Protocol

import numpy as np

from dqn_dynamic.archive import Arrays
from dqn_dynamic.compiled.random import Purpose
from dqn_dynamic.component import Config
from dqn_dynamic.errors import Damaged

_WIDE = 4096  # columns, from which a table is worth trimming

# Arrays of stored states that have another name today, or None for those that are kept no more.
_OLD_NAMES: dict[str, str | None] = {
    "features.soinns.doomed": "features.soinns.marked",
    "features.deletion.census": "features.deletion.tally",
    "layer1.owed.indices": "layer1.pending_update.indices",
    "layer1.owed.values": "layer1.pending_update.values",
    "layer1.owed.length": "layer1.pending_update.length",
    **dict.fromkeys(("census", "features.no_nodes")),
    # Version 0.1.0 stored the caches of `patches`.
    **{f"features.{name}": None for name in ("digits", "origins", "patterns", "memory", "status")},
    **{f"features.nonzero.{name}": None for name in ("indices", "values", "length")},
}
# What `patches` gained after version 0.1.0. Under that version's settings they start afresh.
_NEW_IN_PATCHES = ("features.batch", "features.positions", "features.visits", "features.step.")


class Learner(Protocol):
    """A NamedTuple whose first five methods are compiled, or any Python object."""

    @property
    def planes(self) -> np.ndarray:
        """int64[n, 2]: the loop writes a position's first n planes here, before `evaluate`."""

    @property
    def q(self) -> np.ndarray:
        """float32[64]: the values that `evaluate` computed."""

    def begin_episode(self, episode: int, learning_rate: float) -> None:
        """Called before each self-play game, which is counted from 0."""

    def evaluate(self, outputs: int) -> None:
        """Fill `q` for a bitboard of outputs. Learns nothing."""

    def keep(self) -> None:
        """The position just evaluated is one to learn from, and the next `learn` is about it."""

    def learn(self, output: int, reward: float, discount: float, best_next: float) -> float:
        """Move an output of the kept position toward reward + discount * best_next.

        Unless the discount is 0, `best_next` is the top value of the position evaluated last.
        Returns the TD error.
        """

    def write_counters(self, row: np.ndarray) -> None:
        """After each episode, write what `Config.counters` declares into a row of int32 zeros."""

    def hidden_units(self) -> np.ndarray:
        """float32[hidden]: the last hidden layer's activations for the position evaluated last."""

    def state(self) -> Arrays:
        """All that changes in training."""

    def restore(self, state: Arrays) -> None:
        """Take over a stored `state`. Raises `Damaged` if an array is missing or unknown."""

    def model(self) -> Arrays:
        """All that playing needs, in the layout that docs/storage.md describes."""

    def load(self, model: Arrays) -> None:
        """Take over a stored `model`. The learner must be new."""


class Hooks(Protocol):
    """Python that a learner's compiled code calls back."""

    def collect(self, start: int, stop: int, totals: Mapping[str, Any]) -> tuple[Arrays, Arrays]:
        """Raise what a callback raised in episodes `start` to `stop`, or report on them.

        Returns curves with a row for each episode, which go on from the earlier `totals`, and
        tables with a row for each event, which begins with the event's episode.
        """

    def saved(self) -> tuple[dict[str, Any], Arrays]:
        """All that changes in training, as JSON values and as arrays."""

    def restore(self, saved: dict[str, Any], arrays: Arrays) -> None:
        """Take over what `saved` returned."""

    def counted(self) -> dict[str, float]:
        """Measures to add to the trial's summary."""


def square_places(config: Config) -> np.ndarray:
    """int64[64]: where in its planes the learner sees each square, under `task.permutation`."""
    places = np.arange(64)
    if config.task.permutation:
        rng = np.random.default_rng([config.seed, Purpose.PERMUTATION, config.task.permutation])
        squares = np.ravel(config.game_facts().grid)
        places[squares] = rng.permutation(squares)
    return places


def arrays_in(parts: Any, prefix: str = "") -> Arrays:
    """Views of the arrays in nested NamedTuples, by dotted path. Records become int64 rows.

    A field named `link` is left out, since it holds an address that is true in one process only.
    So is one named `cache`, which fills again.
    """
    arrays = {}
    for name, value in parts._asdict().items():
        if name in ("link", "cache"):
            continue
        if isinstance(value, np.ndarray) and value.dtype.names:
            arrays[prefix + name] = value.view(np.int64).reshape(len(value), -1)
        elif isinstance(value, np.ndarray) and value.size:
            arrays[prefix + name] = value
        elif hasattr(value, "_asdict"):
            arrays |= arrays_in(value, f"{prefix}{name}.")
    return arrays


def _is_wide_table(array: np.ndarray) -> bool:
    return array.dtype.kind == "i" and array.ndim == 2 and array.shape[1] >= _WIDE


def trimmed(arrays: Arrays) -> Arrays:
    """The arrays to store: a wide table of integers loses the columns of zeros at its end."""
    return arrays | {
        name: array[:, : np.flatnonzero(array.any(0)).max(initial=-1) + 1]
        for name, array in arrays.items()
        if _is_wide_table(array)
    }


def upgraded(stored: Arrays, fresh: Arrays) -> Arrays:
    """A state that any version stored, under the names that the `fresh` state has today."""
    names = {old: _OLD_NAMES.get(old, old) for old in stored}
    state = {name: stored[old] for old, name in names.items() if name}
    if "features.memory" in stored:
        state |= {name: array for name, array in fresh.items() if name.startswith(_NEW_IN_PATCHES)}
    if "replay.after" in stored:  # Version 0.2.0 read the legal moves from their plane.
        state.setdefault("replay.legal", stored["replay.after"][:, 1:2])
    return state


def check_names(expected: Iterable[str], stored: Iterable[str]) -> None:
    """Raise `Damaged` unless a stored state has exactly the expected arrays."""
    if missing := sorted(set(expected) - set(stored)):
        raise Damaged(f"The stored training state lacks {', '.join(missing)}")
    if unknown := sorted(set(stored) - set(expected)):
        raise Damaged(f"The stored training state has the unknown {', '.join(unknown)}")


def overwrite(destinations: Arrays, sources: Arrays) -> None:
    """Copy stored arrays into those of the same names. Raises `Damaged` unless they all fit."""
    check_names(destinations, sources)
    for name, array in destinations.items():
        source = sources[name]
        width = source.shape[-1]
        if _is_wide_table(array) and width < array.shape[1]:
            rest = array[:, width:]
            if rest.any():  # Reading untouched memory is free, and writing it is not.
                rest[...] = 0
            array = array[:, :width]
        source = source[..., : array.shape[-1]]  # Earlier versions stored longer rows.
        if source.squeeze().shape != array.squeeze().shape:
            raise Damaged(f"The stored {name} has the shape {source.shape}, not {array.shape}")
        array[...] = source


def section(arrays: Arrays, prefix: str) -> Arrays:
    """The arrays whose names begin with the prefix, by the rest of their names."""
    return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}


def prefixed(arrays: Arrays, prefix: str) -> Arrays:
    """The same arrays, with the prefix before each name."""
    return {prefix + name: array for name, array in arrays.items()}
