"""What the game loop needs from a learner."""

from collections.abc import Iterable
from typing import Any, Protocol

import numpy as np

from dqn_dynamic.component import Config
from dqn_dynamic.errors import Damaged

Arrays = dict[str, np.ndarray]

# Indices into a census: three running totals, then each SOINN's node count.
DELETIONS, NOMINATED, ACCEPTED, NODES = range(4)
_WIDE = 4096

# Arrays of stored states that have another name today, or None for those that are kept no more.
_OLD_NAMES: dict[str, str | None] = {
    f"features.{name}": None  # the caches of `patches` in version 0.1.0
    for name in (
        *("digits", "origins", "patterns", "memory", "status"),
        *("nonzero.indices", "nonzero.values", "nonzero.length"),
    )
}
# What `patches` gained after version 0.1.0. Under that version's settings they start afresh.
_NEW_IN_PATCHES = ("features.batch", "features.positions", "features.visits", "features.step.")


class Learner(Protocol):
    """A NamedTuple whose first four methods are compiled, or any Python object."""

    @property
    def planes(self) -> np.ndarray:
        """int64[n, 2]: the loop writes a position's first n planes here, before `evaluate`."""

    @property
    def q(self) -> np.ndarray:
        """float32[64]: what `evaluate` found."""

    @property
    def census(self) -> np.ndarray:
        """int64[3 + SOINNs], kept up to date."""

    def begin_episode(self, episode: int, learning_rate: float) -> None: ...

    def evaluate(self, outputs: int) -> None:
        """Fill `q` for a bitboard of outputs. Learns nothing."""

    def keep(self) -> None:
        """The position just evaluated is one to learn from, and the next `learn` is about it."""

    def learn(self, output: int, reward: float, discount: float, best_next: float) -> float:
        """Move an output of the kept position toward reward + discount * best_next.

        Unless the discount is 0, `best_next` is the top value of the position evaluated last.
        Returns the TD error.
        """

    def state(self) -> Arrays:
        """All that changes in training."""

    def restore(self, state: Arrays) -> None: ...

    def model(self) -> Arrays:
        """All that playing needs, in the layout that docs/storage.md describes."""

    def load(self, model: Arrays) -> None: ...


class Hooks(Protocol):
    """Python that a learner's compiled code calls back."""

    def collect(self, start: int, stop: int, earlier_shock: float) -> Arrays: ...

    def saved(self) -> tuple[dict[str, Any], Arrays]: ...

    def restore(self, saved: dict[str, Any], arrays: Arrays) -> None: ...

    def counted(self) -> dict[str, float]: ...


def output_count(config: Config) -> int:
    return 1 if config.effective().get("q.afterstates") else 64


def arrays_in(record: Any, prefix: str = "") -> Arrays:
    """The arrays in nested NamedTuples, by dotted path."""
    found = {}
    for name, value in record._asdict().items():
        # A link holds an address, which is true in one process only. A cache fills again.
        if name in ("link", "cache"):
            continue
        if isinstance(value, np.ndarray) and value.size:
            found[prefix + name] = value
        elif hasattr(value, "_asdict"):
            found |= arrays_in(value, f"{prefix}{name}.")
    return found


def _is_wide_table(array: np.ndarray) -> bool:
    return array.dtype.kind == "i" and array.ndim == 2 and array.shape[1] >= _WIDE


def trimmed(array: np.ndarray) -> np.ndarray:
    """The array to store: a wide table of integers loses the columns of zeros at its end."""
    if not _is_wide_table(array):
        return array
    return array[:, : np.flatnonzero(array.any(0)).max(initial=-1) + 1]


def upgraded(stored: Arrays, fresh: Arrays) -> Arrays:
    """A state that any version stored, under the names that the `fresh` state has today."""
    names = {old: _OLD_NAMES.get(old, old) for old in stored}
    state = {name: stored[old] for old, name in names.items() if name}
    if "features.memory" in stored:
        state |= {name: array for name, array in fresh.items() if name.startswith(_NEW_IN_PATCHES)}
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
        if source.shape != array.shape:
            raise Damaged(f"The stored {name} has the shape {source.shape}, not {array.shape}")
        array[...] = source


def section(arrays: Arrays, prefix: str) -> Arrays:
    return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}


def prefixed(arrays: Arrays, prefix: str) -> Arrays:
    return {prefix + name: array for name, array in arrays.items()}
