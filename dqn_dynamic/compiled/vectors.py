"""The linear algebra that training spends its time in.

Every float32 vector and matrix row here is zero-padded to a whole number of blocks, or to one
narrow block. The results do not depend on which.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dqn_dynamic.compiled import simd
from dqn_dynamic.compiled.bits import first, rest
from dqn_dynamic.compiled.jit import jitable, kernel, method
from dqn_dynamic.compiled.simd import (
    HALF,
    LANES,
    QUARTER,
    load,
    load_like,
    multiply_add,
    splat,
    store,
    store_like,
)

_CACHE_LINE = 64


def padded(length: int) -> int:
    """The length of a vector, rounded up to whole blocks."""
    return -(-length // LANES) * LANES


def row_width(length: int) -> int:
    """The length of a matrix row, rounded up to one narrow block or to whole blocks."""
    return next(width for width in (QUARTER, HALF, padded(length)) if width >= length)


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
        """Append an entry."""
        self.indices[self.length[0]] = index
        self.values[self.length[0]] = value
        self.length[0] += 1

    @method
    def assign(self, other: "Sparse") -> None:
        """Take over the entries of another vector."""
        self.length[0] = other.length[0]
        for entry in range(other.length[0]):
            self.indices[entry] = other.indices[entry]
            self.values[entry] = other.values[entry]


def sparse(capacity: int) -> Sparse:
    """An empty vector whose indices are preset to 0, 1, 2, ... for users that fill every entry."""
    capacity = padded(capacity)
    return Sparse(np.arange(capacity, dtype=np.int32), floats(capacity), np.zeros(1, np.int64))


@kernel
def _nonzero(vector: np.ndarray, at: int) -> int:
    return ~simd.equal_lanes(load_like(simd.whole(), vector, at), splat(0))


def _in_blocks(body: Callable[..., None]) -> Callable[..., None]:
    """Calls `body(block, matrix, column, *rest)` across a matrix, in blocks that fit it."""
    inner = jitable(body)

    def across(matrix: np.ndarray, columns: int, *rest: Any) -> None:
        if matrix.shape[1] == QUARTER:
            inner(simd.quarter(), matrix, 0, *rest)
        elif matrix.shape[1] == HALF:
            inner(simd.half(), matrix, 0, *rest)
        else:
            for column in range(0, columns, LANES):
                inner(simd.whole(), matrix, column, *rest)

    across.__qualname__ = f"{body.__name__}_across"
    return jitable(across)


@jitable
def rows_added(block: Any, matrix: np.ndarray, column: int, x: Sparse) -> Any:
    """block + x @ matrix, from that column on."""
    for entry in range(x.length[0]):
        row = load_like(block, matrix, x.indices[entry] * matrix.shape[1] + column)
        block = multiply_add(x.values[entry], row, block)
    return block


@_in_blocks
def _sum_rows(
    like: Any, matrix: np.ndarray, column: int, out: np.ndarray, start: np.ndarray, x: Sparse
) -> None:
    store_like(out, column, rows_added(load_like(like, start, column), matrix, column, x))


@kernel
def sum_rows(out: np.ndarray, start: np.ndarray, matrix: np.ndarray, x: Sparse) -> None:
    """out = start + x @ matrix, over as many columns as `out` has."""
    _sum_rows(matrix, len(out), out, start, x)


@_in_blocks
def _add_outer(like: Any, matrix: np.ndarray, column: int, x: Sparse, row: np.ndarray) -> None:
    if _nonzero(row, column):
        block = load_like(like, row, column)
        for entry in range(x.length[0]):
            at = x.indices[entry] * matrix.shape[1] + column
            store_like(
                matrix, at, multiply_add(x.values[entry], block, load_like(like, matrix, at))
            )


@kernel
def add_outer(matrix: np.ndarray, x: Sparse, row: np.ndarray) -> None:
    """matrix += outer(x, row)"""
    _add_outer(matrix, len(row), x, row)


@_in_blocks
def _add_outer_and_sum_rows(
    like: Any,
    matrix: np.ndarray,
    column: int,
    out: np.ndarray,
    start: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    row: np.ndarray,
) -> None:
    total = load_like(like, start, column)
    block = load_like(like, row, column)
    for base in range(0, len(x), LANES):
        touched = _nonzero(x, base) | _nonzero(y, base)
        while touched:
            index = np.uint32(base + first(touched))
            touched = rest(touched)
            at = index * matrix.shape[1] + column
            updated = multiply_add(y[index], block, load_like(like, matrix, at))
            store_like(matrix, at, updated)
            total = multiply_add(x[index], updated, total)
    store_like(out, column, total)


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
    _add_outer_and_sum_rows(matrix, len(out), out, start, x, y, row)


@kernel
def fill(vector: np.ndarray, value: float) -> None:
    """vector[:] = value"""
    for index in range(len(vector)):
        vector[index] = value


@kernel
def copy(destination: np.ndarray, source: np.ndarray) -> None:
    """destination = source"""
    for at in range(0, len(source), LANES):
        store(destination, at, load(source, at))


@kernel
def blend(y: np.ndarray, keep: float, x: np.ndarray, add: float) -> None:
    """y = keep * y + add * x"""
    for at in range(0, len(y), LANES):
        kept = multiply_add(keep, load(y, at), splat(0))
        store(y, at, multiply_add(add, load(x, at), kept))


@kernel
def dot(left: np.ndarray, right: np.ndarray) -> float:
    """left @ right"""
    block = splat(0)
    for at in range(0, len(left), LANES):
        block = multiply_add(load(left, at), load(right, at), block)
    return simd.lane_sum(block)


@kernel
def squared_distance(left: np.ndarray, right: np.ndarray) -> float:
    """|left - right|²"""
    block = splat(0)
    for at in range(0, len(left), LANES):
        difference = multiply_add(-1, load(left, at), load(right, at))
        block = multiply_add(difference, difference, block)
    return simd.lane_sum(block)


@kernel
def index_of(values: np.ndarray, value: float) -> int:
    """The first index that holds the value, or 0 if none does."""
    for at in range(0, len(values), LANES):
        matches = simd.equal_lanes(load_like(simd.whole(), values, at), splat(value))
        if matches:
            return at + first(matches)
    return 0


@kernel
def argmin(values: np.ndarray) -> int:
    """The index of the least value. Ties go to the lowest index."""
    block = splat(np.inf)
    for at in range(0, len(values), LANES):
        block = simd.minimum(load_like(block, values, at), block)
    return index_of(values, simd.lane_minimum(block))


@kernel
def at_most(values: np.ndarray, at: int, limit: float) -> int:
    """A bit for each value of that block which is no more than the limit."""
    return simd.lanes_at_most(load_like(simd.whole(), values, at), splat(limit))


@kernel
def absolute_sum(values: np.ndarray) -> float:
    """Σ|values|"""
    negated_sum = splat(0)
    for at in range(0, len(values), LANES):
        block = load(values, at)
        negated = simd.minimum(block, multiply_add(-1, block, splat(0)))
        negated_sum = simd.add(negated, negated_sum)
    return -simd.lane_sum(negated_sum)
