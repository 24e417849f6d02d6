"""What the game loop needs from a learner."""

from typing import Any, Protocol

import numpy as np

from dqn_dynamic.component import Config

Arrays = dict[str, np.ndarray]

# Indices into a census: three running totals, then each SOINN's node count.
DELETIONS, NOMINATED, ACCEPTED, NODES = range(4)
_WIDE = 4096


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


def trimmed(array: np.ndarray) -> np.ndarray:
    """A large table of integers without its last columns, as far as those hold only zeros."""
    if array.dtype.kind != "i" or array.ndim != 2 or array.shape[1] < _WIDE:
        return array
    return array[:, : np.flatnonzero(array.any(0)).max(initial=-1) + 1]


def overwrite(destinations: Arrays, sources: Arrays) -> None:
    for name, array in destinations.items():
        source = sources[name]
        if source.shape != array.shape and array.dtype.kind == "i":  # it was `trimmed`
            array, rest = array[:, : source.shape[1]], array[:, source.shape[1] :]
            if rest.any():  # reading untouched memory is free, and writing is not
                rest[...] = 0
        array[...] = source[..., : array.shape[-1]]  # it may have more padding


def section(arrays: Arrays, prefix: str) -> Arrays:
    return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}


def prefixed(arrays: Arrays, prefix: str) -> Arrays:
    return {prefix + name: array for name, array in arrays.items()}
