"""Connect Four on files a to g and ranks 1 to 6, rank 1 being the floor.

File h stays empty, which keeps lines from wrapping around. A threat is an empty square that would
complete four; threats take the place that stable discs have in Reversi's planes.
"""

from typing import NamedTuple

import numpy as np

from dqn_dynamic.compiled.bits import first, rest, set_plane
from dqn_dynamic.compiled.jit import kernel, method
from dqn_dynamic.component import Config, GameFacts
from dqn_dynamic.games.base import BLACK, Game, Position, square_name

_FLOOR = 0x7F
_BOARD = 0x7F7F7F7F7F7F
_FACTS = GameFacts(
    usual_moves=12,
    planes=["discs", "legal", "threat_gain", "threats"],
    grid=[list(range(8 * rank, 8 * rank + 7)) for rank in reversed(range(6))],
)


@kernel
def _completions(discs: int) -> int:
    """The squares, taken or not, that make four with three of `discs`."""
    completing = 0
    for step in (1, 7, 8, 9):
        below = discs << step & discs << 2 * step
        above = discs >> step & discs >> 2 * step
        completing |= below & (discs << 3 * step | discs >> step)
        completing |= above & (discs >> 3 * step | discs << step)
    return completing & _BOARD


@kernel
def _threat_gain(position: Position, ours: int, theirs: int) -> tuple[int, int]:
    """The moves that win or add a threat, and those that allow a win. `ours` are our threats."""
    own, other, legal, _ = position
    good = bad = 0
    moves = legal
    while moves:
        disc = 1 << first(moves)
        moves = rest(moves)
        if disc & ours:
            good |= disc
        elif theirs & (legal ^ disc | disc << 8):
            bad |= disc
        elif _completions(own | disc) & ~(own | other) & ~ours:
            good |= disc
    return good, bad


class ConnectFour(NamedTuple):
    columns: int = 7  # Numba cannot call a method of an empty tuple.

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
        set_plane(planes, 0, own, other)
        set_plane(planes, 1, legal, 0)
        if len(planes) > 2:
            ours = _completions(own) & ~(own | other)
            theirs = _completions(other) & ~(own | other)
            good, bad = _threat_gain(position, ours, theirs)
            set_plane(planes, 2, good, bad)
            set_plane(planes, 3, ours, theirs & ~ours)

    @method
    def heuristic(self, position: Position, move: int) -> float:
        """Win, else block, else do not play under their threat; then prefer the centre."""
        disc = 1 << move
        theirs = _completions(position.other)
        liking = float(-abs(move % 8 - 3))
        if _completions(position.own) & disc:
            liking += 1000
        if theirs & disc:
            liking += 100
        if theirs & disc << 8:
            liking -= 10
        return liking

    def facts(self) -> GameFacts:
        return _FACTS

    def symmetries(self) -> np.ndarray:
        board = np.arange(64).reshape(8, 8)
        return np.array([board.ravel(), board[:, [6, 5, 4, 3, 2, 1, 0, 7]].ravel()])

    def notation(self, move: int) -> str:
        return square_name(move)[0]


class ConnectFourConfig(Config):
    behaviour = 1

    def new_game(self) -> Game:
        return ConnectFour()

    def game_facts(self) -> GameFacts:
        return _FACTS
