"""Exact stability along the four edges, where discs can only be flipped from within the edge."""

from functools import cache

import numpy as np

from dqn_dynamic.compiled.bits import bitboard, shift_down, wrapping_product
from dqn_dynamic.compiled.jit import kernel

EDGES = bitboard(0xFF818181818181FF)
STABLE, GAINING = range(2)
_FILE_A = 0x0101010101010101
_GATHER = 0x0102040810204080  # multiplying file a by this lines it up in the top byte
_SCATTER = 0x0002040810204081  # multiplying seven bits by this lays them along file a


def _empty(occupied: int) -> list[int]:
    return [1 << square for square in range(8) if not occupied >> square & 1]


def _place(own: int, other: int, disc: int) -> tuple[int, int]:
    flipped = 0
    for step in (lambda bit: bit << 1, lambda bit: bit >> 1):
        run, cursor = 0, step(disc)
        while cursor & other:
            run, cursor = run | cursor, step(cursor)
        flipped |= run if cursor & own else 0
    return own | disc | flipped, other & ~flipped


@cache
def edge_table() -> np.ndarray:
    """uint8[2, own, other], for one edge.

    STABLE has the discs of `own` that no order of moves flips, and GAINING the squares on which
    `own` would add to those.
    """

    @cache
    def survivors(own: int, other: int) -> int:
        safe = own
        for disc in _empty(own | other):
            if safe:
                safe &= survivors(*_place(own, other, disc))
                safe &= survivors(*reversed(_place(other, own, disc)))
        return safe

    table = np.zeros((2, 256, 256), np.uint8)
    for own in range(256):
        for other in range(256):
            if not own & other:
                stable = table[STABLE, own, other] = survivors(own, other)
                table[GAINING, own, other] = sum(
                    disc
                    for disc in _empty(own | other)
                    if survivors(*_place(own, other, disc)) != stable
                )
    return table


@kernel
def _file(board: int, file: int) -> int:
    return shift_down(wrapping_product(shift_down(board, file) & _FILE_A, _GATHER), 56)


@kernel
def on_edges(table: np.ndarray, own: int, other: int) -> int:
    """One half of `edge_table`, looked up for all four edges."""
    top = np.int64(table[own & 0xFF, other & 0xFF])
    bottom = np.int64(table[shift_down(own, 56), shift_down(other, 56)])
    # The files' corners are left out: the ranks have them already.
    left = np.int64(table[_file(own, 0), _file(other, 0)]) & 0x7E
    right = np.int64(table[_file(own, 7), _file(other, 7)]) & 0x7E
    files = (left * _SCATTER & _FILE_A) | (right * _SCATTER & _FILE_A) << 7
    return top | bottom << 56 | files  # type: ignore[return-value]
