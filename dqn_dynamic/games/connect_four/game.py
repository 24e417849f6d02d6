"""Connect Four on files a to g and ranks 1 to 6, rank 1 being the floor.

File h stays empty, which keeps lines from wrapping around. A threat is an empty square that would
complete four; threats take the place that stable discs have in Reversi's planes.
"""

from typing import NamedTuple

import numpy as np

from dqn_dynamic.compiled.bits import first, rest
from dqn_dynamic.compiled.jit import kernel, method
from dqn_dynamic.games.base import BLACK, Position, square_name
from dqn_dynamic.games.connect_four import ConnectFourConfig

_FLOOR = 0x7F
_BOARD = 0x7F7F7F7F7F7F


@kernel
def _completions(discs: int) -> int:
    """The squares, taken or not, that make four with three of `discs`."""
    found = 0
    for step in (1, 7, 8, 9):
        below, above = discs << step & discs << 2 * step, discs >> step & discs >> 2 * step
        found |= below & (discs << 3 * step | discs >> step)
        found |= above & (discs >> 3 * step | discs << step)
    return found & _BOARD


class ConnectFour(NamedTuple):
    columns: int = 7
    rows: int = 6

    @method
    def start(self) -> Position:
        return Position(0, 0, _FLOOR, BLACK)

    @method
    def play(self, position: Position, move: int) -> Position:
        disc = 1 << move
        won = _completions(position.own) & disc
        legal = 0 if won else (position.legal ^ disc | disc << 8) & _BOARD
        return Position(position.other, position.own | disc, legal, 1 - position.player)

    @method
    def outcome(self, position: Position) -> int:
        return -1 if _completions(position.other) & position.other else 0

    @method
    def margin(self, position: Position) -> float:
        return float(self.outcome(position))

    @method
    def fill_planes(self, position: Position, planes: np.ndarray) -> None:
        own, other, legal, _ = position
        planes[0, 0], planes[0, 1] = own, other
        if len(planes) > 1:
            planes[1, 0], planes[1, 1] = legal, 0
        if len(planes) > 2:
            empty = ~(own | other)
            ours, theirs = _completions(own) & empty, _completions(other) & empty
            good, bad, moves = 0, 0, legal
            while moves:
                disc, moves = 1 << first(moves), rest(moves)
                if disc & ours:
                    good |= disc
                elif theirs & (legal ^ disc | disc << 8):
                    bad |= disc
                elif _completions(own | disc) & empty & ~ours:
                    good |= disc
            planes[2, 0], planes[2, 1] = good, bad
            if len(planes) > 3:
                planes[3, 0], planes[3, 1] = ours, theirs & ~ours

    @method
    def heuristic(self, position: Position, move: int) -> float:
        """Win, else block, else do not play under their threat; then prefer the centre."""
        disc, theirs = 1 << move, _completions(position.other)
        wins, blocks = _completions(position.own) & disc != 0, theirs & disc != 0
        return 1000.0 * wins + 100 * blocks - 10 * (theirs & disc << 8 != 0) - abs(move % 8 - 3)

    def grid(self) -> list[list[int]]:
        return ConnectFourConfig.grid

    def symmetries(self) -> np.ndarray:
        board = np.arange(64).reshape(8, 8)
        return np.array([board.ravel(), board[:, [6, 5, 4, 3, 2, 1, 0, 7]].ravel()])

    def notation(self, move: int) -> str:
        return square_name(move)[0]
