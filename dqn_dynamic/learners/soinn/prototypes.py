"""The nodes' vectors, and their distances to an input.

Inputs are mostly zeros, so distances come from |w|² + |x|² - 2 w·x, where w·x reads only the rows
of a transposed copy that x touches. That copy is stored divided by a per-node scale: shrinking w
then changes one number, and adding x only the touched rows.
"""

from typing import NamedTuple

import numpy as np

from dqn_dynamic.compiled import simd
from dqn_dynamic.compiled.jit import either_method, method
from dqn_dynamic.compiled.simd import LANES, load_like
from dqn_dynamic.compiled.vectors import (
    Sparse,
    add_outer,
    blend,
    dot,
    floats,
    row_width,
    rows_added,
    sparse,
    squared_distance,
)

_MOVES_BETWEEN_COPIES = 64  # bounds the rounding error that the transposed copy gathers
_ROW_SKEW = 16  # rows a power of two apart would compete for the same cache sets


class Input(NamedTuple):
    """A vector of -1, 0 and +1, in both forms."""

    entries: Sparse
    dense: np.ndarray  # float32[width]

    @method
    def clear(self) -> None:
        self.entries.length[0] = 0
        for index in range(len(self.dense)):
            self.dense[index] = 0

    @method
    def put(self, index: int, sign: float) -> None:
        self.entries.push(index, sign)
        self.dense[index] = sign


def empty_input(dimensions: int) -> Input:
    return Input(sparse(dimensions), floats(row_width(dimensions)))


class Prototypes(NamedTuple):
    vectors: np.ndarray  # float32[slots, width]
    norms: np.ndarray  # float32[slots], |w|², or infinity in an empty slot
    transposed: np.ndarray  # float32[dimensions, slots + skew]
    scale: np.ndarray  # float32[slots]
    moves: np.ndarray  # int32[slots], since the last exact copy
    steps: np.ndarray  # float32[slots], how much of x the copy is yet to gain; else zeros

    @either_method
    def at(self, k: int) -> "Prototypes":
        vectors, norms, transposed, scale, moves, steps = self
        return Prototypes(vectors[k], norms[k], transposed[k], scale[k], moves[k], steps[k])

    @method
    def place(self, slot: int, vector: np.ndarray) -> None:
        for index in range(len(self.transposed)):
            self.vectors[slot, index] = self.transposed[index, slot] = vector[index]
        self.norms[slot], self.scale[slot], self.moves[slot] = dot(vector, vector), 1, 0

    @method
    def vacate(self, slot: int) -> None:
        self.norms[slot] = np.inf
        for index in range(len(self.transposed)):
            self.vectors[slot, index] = 0

    @method
    def pull(self, slot: int, x: Input, rate: float) -> None:
        """w += rate * (x - w), once `finish_pulls` has followed."""
        vector = self.vectors[slot]
        blend(vector, 1 - rate, x.dense, rate)
        self.moves[slot] += 1
        if self.moves[slot] == _MOVES_BETWEEN_COPIES:
            self.place(slot, vector)
            return
        self.norms[slot] = dot(vector, vector)
        self.scale[slot] *= np.float32(1 - rate)
        self.steps[slot] = np.float32(rate) / self.scale[slot]

    @method
    def finish_pulls(self, x: Input, extent: int) -> None:
        steps = self.steps[:extent]
        add_outer(self.transposed, x.entries, steps)
        for slot in range(extent):
            steps[slot] = 0

    @method
    def distances_to(self, x: Input, out: np.ndarray) -> float:
        """Squared distances to the first len(out) slots, good to about 1e-5. Returns the least."""
        entries, like, least = x.entries, simd.whole(), simd.splat(np.inf)
        x_norm = simd.splat(entries.length[0])
        for at in range(0, len(out), LANES):
            products = rows_added(like, self.transposed, at, entries)
            lengths = simd.add(load_like(like, self.norms, at), x_norm)
            scaled = simd.multiply(load_like(like, self.scale, at), products)
            distances = simd.multiply_add(-2, scaled, lengths)
            simd.store_like(out, at, distances)
            least = simd.minimum(distances, least)
        return simd.lane_minimum(least)

    @method
    def between(self, slot: int, other: int) -> float:
        return squared_distance(self.vectors[slot], self.vectors[other])


def no_prototypes(count: int, slots: int, dimensions: int) -> Prototypes:
    assert slots % LANES == 0
    norms = floats(count, slots)
    norms[...] = np.inf
    return Prototypes(
        vectors=floats(count, slots, row_width(dimensions)),
        norms=norms,
        transposed=floats(count, dimensions, slots + _ROW_SKEW),
        scale=floats(count, slots),
        moves=np.zeros((count, slots), np.int32),
        steps=floats(count, slots),
    )
