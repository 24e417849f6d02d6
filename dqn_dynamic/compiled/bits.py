"""Bitboards: sets of squares in an int64, with a1 as bit 0 and h8 as the sign bit.

They are signed because Numba turns `uint64 + 1` into a float, and retypes Python ints by value.
The price is that `>>` would smear h8, so kernels call `shift_down` instead.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import int64
from numba.extending import intrinsic

from dqn_dynamic.compiled.jit import kernel

_RANKS = (np.arange(256)[:, None] >> np.arange(8) & 1).astype(np.float32)  # by byte


def bitboard(unsigned: int) -> int:
    """The signed integer with the same 64 bits."""
    return unsigned - (1 << 64) if unsigned >> 63 else unsigned


def squares(board: int) -> list[int]:
    """The squares of a bitboard, in rising order."""
    listed = []
    board = int(board) % (1 << 64)
    while board:
        listed.append((board & -board).bit_length() - 1)
        board &= board - 1
    return listed


def unpack(planes: np.ndarray) -> np.ndarray:
    """Bitboards, int64[..., planes, 2], as float32[..., planes, 8, 8]."""
    bits = _RANKS.take(planes.view(np.uint8), axis=0)
    return bits[..., :8, :] - bits[..., 8:, :]


@intrinsic
def shift_down(_: Any, board: Any, by: Any) -> Any:
    """`board >> by`, filled with zeros."""
    return int64(int64, int64), lambda context, builder, signature, args: builder.lshr(*args)


@intrinsic
def wrapping_product(_: Any, left: Any, right: Any) -> Any:
    """The low 64 bits of a product."""
    return int64(int64, int64), lambda context, builder, signature, args: builder.mul(*args)


@intrinsic
def count(_: Any, board: Any) -> Any:
    """How many squares a bitboard has."""
    return int64(int64), lambda context, builder, signature, args: builder.ctpop(args[0])


@intrinsic
def first(_: Any, board: Any) -> Any:
    """The lowest square, or 64 for an empty board."""
    defined_at_zero = ir.IntType(1)(0)
    return int64(int64), lambda c, builder, s, args: builder.cttz(args[0], defined_at_zero)


@intrinsic
def rest(_: Any, board: Any) -> Any:
    """All but the lowest square."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.and_(args[0], builder.sub(args[0], args[0].type(1)))

    return int64(int64), emit


@kernel
def nth(board: int, n: int) -> int:
    """The square that has n others below it."""
    for _ in range(n):
        board = rest(board)
    return first(board)


@kernel
def set_plane(planes: np.ndarray, plane: int, plus: int, minus: int) -> None:
    """Write the +1 and -1 squares of a plane into int64[planes, 2], if that has room for it."""
    if plane < len(planes):
        planes[plane, 0] = plus
        planes[plane, 1] = minus


@kernel
def move_squares(planes: np.ndarray, places: np.ndarray) -> None:
    """Move square i of each bitboard in int64[planes, 2] to square places[i]."""
    for plane in range(len(planes)):
        for side in range(2):
            board = planes[plane, side]
            planes[plane, side] = 0
            while board:
                planes[plane, side] |= 1 << places[first(board)]
                board = rest(board)


@kernel
def copy_planes(destination: np.ndarray, planes: np.ndarray) -> None:
    """Copy int64[planes, 2]. A slice assignment would allocate, which kernels cannot."""
    for plane in range(len(planes)):
        for side in range(2):
            destination[plane, side] = planes[plane, side]
