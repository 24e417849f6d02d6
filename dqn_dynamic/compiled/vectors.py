"""The linear algebra that training spends its time in.

Every float32 vector and matrix row here is zero-padded to a whole number of blocks.
"""

from typing import Any, NamedTuple

import numpy as np

from dqn_dynamic.compiled import simd
from dqn_dynamic.compiled.bits import first, rest
from dqn_dynamic.compiled.jit import kernel, method
from dqn_dynamic.compiled.simd import LANES, load, multiply_add, splat, store

_CACHE_LINE = 64


def padded(length: int) -> int:
    return -(-length // LANES) * LANES


def floats(*shape: int) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = int(np.prod(shape)) * 4
    raw = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    return raw[start : start + size].view(np.float32).reshape(shape)


class Sparse(NamedTuple):
    """A vector as a list of entries. Entries with the same index add up."""

    indices: np.ndarray  # int32[capacity]
    values: np.ndarray  # float32[capacity]
    length: np.ndarray  # int64[1], the entries in use

    @method
    def push(self, index: int, value: float) -> None:
        self.indices[self.length[0]] = index
        self.values[self.length[0]] = value
        self.length[0] += 1

    @method
    def assign(self, other: "Sparse") -> None:
        self.length[0] = other.length[0]
        for entry in range(other.length[0]):
            self.indices[entry] = other.indices[entry]
            self.values[entry] = other.values[entry]


def sparse(capacity: int) -> Sparse:
    """An empty vector whose indices are preset to 0, 1, 2, ... for users that fill every entry."""
    capacity = padded(capacity)
    return Sparse(np.arange(capacity, dtype=np.int32), floats(capacity), np.zeros(1, np.int64))


@kernel
def _nonzero(block: Any) -> int:
    return ~simd.equal_lanes(block, splat(0))


@kernel
def sum_rows(out: np.ndarray, start: np.ndarray, matrix: np.ndarray, x: Sparse) -> None:
    """out = start + x @ matrix, over as many columns as `out` has."""
    for column in range(0, len(out), LANES):
        block = load(start, column)
        for entry in range(x.length[0]):
            if x.values[entry] != 0:
                row = load(matrix, x.indices[entry] * matrix.shape[1] + column)
                block = multiply_add(splat(x.values[entry]), row, block)
        store(out, column, block)


@kernel
def add_outer(matrix: np.ndarray, x: Sparse, row: np.ndarray) -> None:
    """matrix += outer(x, row)"""
    for column in range(0, len(row), LANES):
        block = load(row, column)
        if not _nonzero(block):
            continue
        for entry in range(x.length[0]):
            if x.values[entry] != 0:
                at = x.indices[entry] * matrix.shape[1] + column
                store(matrix, at, multiply_add(splat(x.values[entry]), block, load(matrix, at)))


@kernel
def add_outer_and_sum_rows(
    out: np.ndarray,
    start: np.ndarray,
    matrix: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    row: np.ndarray,
) -> None:
    """matrix += outer(y, row), then out = start + x @ matrix, in one pass."""
    for column in range(0, len(out), LANES):
        total, block = load(start, column), load(row, column)
        for base in range(0, len(x), LANES):
            touched = _nonzero(load(x, base)) | _nonzero(load(y, base))
            while touched:
                index, touched = np.uint32(base + first(touched)), rest(touched)
                at = index * matrix.shape[1] + column
                updated = multiply_add(splat(y[index]), block, load(matrix, at))
                store(matrix, at, updated)
                total = multiply_add(splat(x[index]), updated, total)
        store(out, column, total)


@kernel
def copy(destination: np.ndarray, source: np.ndarray) -> None:
    for at in range(0, len(source), LANES):
        store(destination, at, load(source, at))


@kernel
def blend(y: np.ndarray, keep: float, x: np.ndarray, add: float) -> None:
    """y = keep * y + add * x"""
    for at in range(0, len(y), LANES):
        kept = multiply_add(splat(keep), load(y, at), splat(0))
        store(y, at, multiply_add(splat(add), load(x, at), kept))


@kernel
def dot(left: np.ndarray, right: np.ndarray) -> float:
    block = splat(0)
    for at in range(0, len(left), LANES):
        block = multiply_add(load(left, at), load(right, at), block)
    return simd.lane_sum(block)


@kernel
def squared_distance(left: np.ndarray, right: np.ndarray) -> float:
    block = splat(0)
    for at in range(0, len(left), LANES):
        difference = multiply_add(splat(-1), load(left, at), load(right, at))
        block = multiply_add(difference, difference, block)
    return simd.lane_sum(block)


@kernel
def argmin(values: np.ndarray) -> int:
    """Ties go to the lowest index."""
    block = splat(np.inf)
    for at in range(0, len(values), LANES):
        block = simd.minimum(load(values, at), block)
    lowest = splat(simd.lane_minimum(block))
    for at in range(0, len(values), LANES):
        found = simd.equal_lanes(load(values, at), lowest)
        if found:
            return at + first(found)
    return 0


@kernel
def absolute_sum(values: np.ndarray) -> float:
    negated_sum = splat(0)
    for at in range(0, len(values), LANES):
        block = load(values, at)
        negated = simd.minimum(block, multiply_add(splat(-1), block, splat(0)))
        negated_sum = multiply_add(splat(1), negated, negated_sum)
    return -simd.lane_sum(negated_sum)
