"""Reversi on bitboards: legal moves, flips and stable discs.

The stable discs are a sound lower bound on those that can never be flipped again. Edges are exact,
since their discs can only be flipped from within the edge. An inner disc is stable when, on each of
its four axes, the line is full or a neighbour is a stable disc of its colour.
"""

from functools import cache

import numpy as np

from dqn_dynamic.compiled.bits import bitboard, first, rest, shift_down, wrapping_product
from dqn_dynamic.compiled.jit import kernel

Lines = tuple[int, int, int, int]  # squares, for the axes with steps 1, 7, 8 and 9

# Discs on files a and h are never enclosed sideways; masking them stops rays from wrapping.
INNER_FILES = 0x7E7E7E7E7E7E7E7E
EDGES = bitboard(0xFF818181818181FF)
STABLE, GAINING = range(2)  # the two halves of `edge_table`
_FILE_A = 0x0101010101010101
_NOT_FILE_A = ~_FILE_A
_NOT_FILE_H = 0x7F7F7F7F7F7F7F7F
_GATHER = 0x0102040810204080  # Multiplying file a by this lines it up in the top byte.
_SCATTER = 0x0002040810204081  # Multiplying seven bits by this lays them along file a.


@kernel
def _rays(origins: int, path: int, step: int) -> tuple[int, int]:
    """The unbroken runs of `path` that lead away from `origins`: upward, and downward."""
    up = path & (origins << step)
    down = path & shift_down(origins, step)
    up |= path & (up << step)
    down |= path & shift_down(down, step)
    pairs_up = path & (path << step)
    pairs_down = path & shift_down(path, step)
    for _ in range(2):
        up |= pairs_up & (up << 2 * step)
        down |= pairs_down & shift_down(down, 2 * step)
    return up, down


@kernel
def _ends(own: int, path: int, step: int) -> int:
    up, down = _rays(own, path, step)
    return (up << step) | shift_down(down, step)


@kernel
def _enclosed(own: int, path: int, disc: int, step: int) -> int:
    up, down = _rays(disc, path, step)
    return (up if own & (up << step) else 0) | (down if own & shift_down(down, step) else 0)


@kernel
def legal_moves(own: int, other: int) -> int:
    """The squares on which `own` would flip a disc."""
    inner = other & INNER_FILES
    ends = _ends(own, inner, 1) | _ends(own, inner, 7) | _ends(own, other, 8) | _ends(own, inner, 9)
    return ends & ~(own | other)


@kernel
def place(own: int, other: int, move: int) -> tuple[int, int]:
    """Both sides' discs after `own` plays a legal move."""
    disc = 1 << move
    inner = other & INNER_FILES
    flipped = _enclosed(own, inner, disc, 1) | _enclosed(own, inner, disc, 7)
    flipped |= _enclosed(own, other, disc, 8) | _enclosed(own, inner, disc, 9)
    return own | flipped | disc, other & ~flipped


def _empty(occupied: int) -> list[int]:
    return [1 << square for square in range(8) if not occupied >> square & 1]


def _place_on_edge(own: int, other: int, disc: int) -> tuple[int, int]:
    flipped = 0
    for step in (lambda bit: bit << 1, lambda bit: bit >> 1):
        run = 0
        cursor = step(disc)
        while cursor & other:
            run |= cursor
            cursor = step(cursor)
        if cursor & own:
            flipped |= run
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
                safe &= survivors(*_place_on_edge(own, other, disc))
                safe &= survivors(*reversed(_place_on_edge(other, own, disc)))
        return safe

    table = np.zeros((2, 256, 256), np.uint8)
    for own in range(256):
        for other in range(256):
            if not own & other:
                stable = table[STABLE, own, other] = survivors(own, other)
                table[GAINING, own, other] = sum(
                    disc
                    for disc in _empty(own | other)
                    if survivors(*_place_on_edge(own, other, disc)) != stable
                )
    return table


@kernel
def _file(board: int, file: int) -> int:
    return shift_down(wrapping_product(shift_down(board, file) & _FILE_A, _GATHER), 56)


@kernel
def _on_edges(table: np.ndarray, own: int, other: int) -> int:
    """One half of `edge_table`, looked up for all four edges."""
    top = np.int64(table[own & 0xFF, other & 0xFF])
    bottom = np.int64(table[shift_down(own, 56), shift_down(other, 56)])
    # The files' corners are left out: the ranks have them already.
    left = np.int64(table[_file(own, 0), _file(other, 0)]) & 0x7E
    right = np.int64(table[_file(own, 7), _file(other, 7)]) & 0x7E
    files = (left * _SCATTER & _FILE_A) | (right * _SCATTER & _FILE_A) << 7
    return top | bottom << 56 | files  # type: ignore[return-value]


@kernel
def _full_on_axis(empty: int, step: int, up_ok: int, down_ok: int) -> int:
    up = down = empty
    for distance in (step, 2 * step, 4 * step):
        up |= up_ok & (up << distance)
        down |= down_ok & shift_down(down, distance)
        up_ok &= up_ok << distance
        down_ok &= shift_down(down_ok, distance)
    return ~(up | down)


@kernel
def _full_lines(occupied: int) -> Lines:
    return (
        _full_on_axis(~occupied, 1, _NOT_FILE_A, _NOT_FILE_H),
        _full_on_axis(~occupied, 7, _NOT_FILE_H, _NOT_FILE_A),
        _full_on_axis(~occupied, 8, -1, -1),
        _full_on_axis(~occupied, 9, _NOT_FILE_A, _NOT_FILE_H),
    )


@kernel
def _anchored(stable: int, full: Lines) -> int:
    """The inner squares that are safe on all four axes."""
    safe = ~EDGES
    safe &= full[0] | stable << 1 | shift_down(stable, 1)
    safe &= full[1] | stable << 7 | shift_down(stable, 7)
    safe &= full[2] | stable << 8 | shift_down(stable, 8)
    return safe & (full[3] | stable << 9 | shift_down(stable, 9))


@kernel
def stable_discs(table: np.ndarray, own: int, other: int) -> int:
    """The stable discs of `own`. `table` is the `edge_table`."""
    stable = _on_edges(table[STABLE], own, other)
    full = _full_lines(own | other)
    previous = -1
    while stable != previous:
        previous = stable
        stable |= own & _anchored(stable, full)
    return stable


@kernel
def _gaining_moves(
    table: np.ndarray, own: int, other: int, moves: int, stable: int, one_is_enough: bool
) -> int:
    """Those of `moves` after which `own` has more stable discs than `stable`."""
    gaining = moves & _on_edges(table[GAINING], own, other)
    # If filling every move at once anchors no new inner square, no single move does.
    hopeful = _anchored(stable, _full_lines(own | other | moves)) & ~stable
    moves &= ~gaining
    while hopeful and moves and not (gaining and one_is_enough):
        move = first(moves)
        moves = rest(moves)
        mine, theirs = place(own, other, move)
        if mine & hopeful and mine & hopeful & _anchored(stable, _full_lines(mine | theirs)):
            gaining |= 1 << move
    return gaining


@kernel
def stable_gain(
    table: np.ndarray, own: int, other: int, legal: int, stable: int
) -> tuple[int, int]:
    """The moves that add to our `stable` discs, and the others that let a reply add to theirs."""
    good = _gaining_moves(table, own, other, legal, stable, False)
    bad = 0
    moves = legal & ~good
    while moves:
        move = first(moves)
        moves = rest(moves)
        mine, theirs = place(own, other, move)
        replies = legal_moves(theirs, mine)
        their_stable = stable_discs(table, theirs, mine)
        if _gaining_moves(table, theirs, mine, replies, their_stable, True):
            bad |= 1 << move
    return good, bad
