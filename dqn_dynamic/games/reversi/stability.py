"""Stable discs: a sound lower bound on the discs that can never be flipped again.

Edges are exact. An inner disc is stable when, on each of its four axes, the line is full or a
neighbour is a stable disc of its colour.
"""

import numpy as np

from dqn_dynamic.compiled.bits import first, rest, shift_down
from dqn_dynamic.compiled.jit import kernel
from dqn_dynamic.games.reversi.edges import EDGES, GAINING, STABLE, on_edges
from dqn_dynamic.games.reversi.rules import legal_moves, place

Lines = tuple[int, int, int, int]  # squares, for the axes with steps 1, 7, 8 and 9

_NOT_FILE_A = ~0x0101010101010101
_NOT_FILE_H = 0x7F7F7F7F7F7F7F7F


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
    stable, full = on_edges(table[STABLE], own, other), _full_lines(own | other)
    previous = -1
    while stable != previous:
        previous, stable = stable, stable | own & _anchored(stable, full)
    return stable


@kernel
def _gaining_moves(
    table: np.ndarray, own: int, other: int, moves: int, stable: int, one_is_enough: bool
) -> int:
    """Those of `moves` after which `own` has more stable discs than `stable`."""
    gaining = moves & on_edges(table[GAINING], own, other)
    # If filling every move at once anchors no new inner square, no single move does.
    hopeful = _anchored(stable, _full_lines(own | other | moves)) & ~stable
    moves &= ~gaining
    while hopeful and moves and not (gaining and one_is_enough):
        move, moves = first(moves), rest(moves)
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
    bad, moves = 0, legal & ~good
    while moves:
        move, moves = first(moves), rest(moves)
        mine, theirs = place(own, other, move)
        replies, their_stable = legal_moves(theirs, mine), stable_discs(table, theirs, mine)
        if _gaining_moves(table, theirs, mine, replies, their_stable, True):
            bad |= 1 << move
    return good, bad
