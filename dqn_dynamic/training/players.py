"""The players: a learner's greedy policy, the two fixed opponents, and a Python function."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dqn_dynamic.compiled.bits import first, move_squares, rest, squares
from dqn_dynamic.compiled.jit import jitable, jitable_method, kernel
from dqn_dynamic.compiled.random import pick, uniform
from dqn_dynamic.component import Config
from dqn_dynamic.errors import Error
from dqn_dynamic.games.base import Game, Position
from dqn_dynamic.games.transcript import legal_by_name, normalise, planes_of
from dqn_dynamic.learners.base import Learner, square_places

POSITION_VALUE = 0  # the only output of a network that values afterstates


@kernel
def _pop(moves: int) -> tuple[int, int]:
    """The lowest move, and the others. Plain Python can call this, unlike `first` and `rest`."""
    return first(moves), rest(moves)


@kernel
def extreme_move(values: np.ndarray, moves: int, sign: float) -> int:
    """Of a bitboard of moves, the one with the top value for a sign of +1, or the least for -1."""
    best = first(moves)
    while moves:
        move, moves = _pop(moves)
        if sign * values[move] > sign * values[best]:
            best = move
    return best


@jitable
def perspective(before: Position, after: Position) -> float:
    """The sign that turns a value for `after.player` into one for `before.player`."""
    return 1.0 if after.player == before.player else -1.0


class Greedy(NamedTuple):
    """A `Player` that takes the move which its learner values most."""

    learner: Learner
    afterstates: bool
    gamma: float
    margin_share: float
    values: np.ndarray  # float32[64], of the legal moves in the position considered last
    places: np.ndarray  # int64[64], where the learner sees each square; empty if that is unchanged

    @jitable_method
    def present(self, game: Game, position: Position) -> None:
        """Write a position into the learner's planes."""
        game.fill_planes(position, self.learner.planes)
        if len(self.places):
            move_squares(self.learner.planes, self.places)

    @jitable_method
    def final_reward(self, game: Game, end: Position) -> float:
        """The reward for `end.player` in a finished game."""
        return (1 - self.margin_share) * game.outcome(end) + self.margin_share * game.margin(end)

    @jitable_method
    def choose(self, game: Game, position: Position, rng: np.ndarray) -> int:
        learner = self.learner
        moves = position.legal
        if not self.afterstates:
            self.present(game, position)
            learner.evaluate(moves)
            return extreme_move(self.values, moves, 1.0)
        while moves:
            move, moves = _pop(moves)
            after = game.play(position, move)
            if after.legal:
                self.present(game, after)
                learner.evaluate(1 << POSITION_VALUE)
                value = self.gamma * float(learner.q[POSITION_VALUE])
            else:
                value = self.final_reward(game, after)
            self.values[move] = perspective(position, after) * value
        return extreme_move(self.values, position.legal, 1.0)

    @jitable_method
    def observe(self, colour: int, move: int) -> None:
        pass


def greedy(learner: Learner, config: Config) -> Greedy:
    """The player for a learner that was made from this config."""
    afterstates = config.output_count() == 1
    values = np.zeros_like(learner.q) if afterstates else learner.q
    places = square_places(config) if config.task.permutation else np.zeros(0, np.int64)
    return Greedy(learner, afterstates, config.q.gamma, config.q.margin_share, values, places)


class FixedPlayer(NamedTuple):
    """A `Player` of the move that the game's heuristic likes best, or of any. Ties are random."""

    uses_heuristic: bool

    @jitable_method
    def choose(self, game: Game, position: Position, rng: np.ndarray) -> int:
        favourites = position.legal
        if self.uses_heuristic:
            best = -np.inf
            moves = position.legal
            while moves:
                move, later_moves = _pop(moves)
                liking = game.heuristic(position, move)
                if liking > best:
                    best = liking
                    favourites = 0
                if liking == best:
                    favourites |= moves ^ later_moves  # In Python, 1 << 63 is no int64.
                moves = later_moves
        return pick(rng, favourites)

    @jitable_method
    def observe(self, colour: int, move: int) -> None:
        pass


RANDOM = FixedPlayer(uses_heuristic=False)
HEURISTIC = FixedPlayer(uses_heuristic=True)
OPPONENTS = {"random": RANDOM, "heuristic": HEURISTIC}


class Board:
    """A position, seen by the side to move. In Reversi, move 0 is a1, 1 is b1 and 63 is h8."""

    def __init__(self, game: Game, position: Position, rng: np.ndarray) -> None:
        self.game = game
        self.position = position
        self._stream = rng

    @property
    def legal(self) -> list[int]:
        """The legal moves, in rising order."""
        return squares(self.position.legal)

    @property
    def player(self) -> int:
        """0 for black and 1 for white. After a move that forces a pass, it is the same again."""
        return self.position.player

    @property
    def state(self) -> Any:
        """The state of OpenSpiel's game, or of your own."""
        return self.position[0]

    @property
    def planes(self) -> np.ndarray:
        """float32[planes, 8, 8]. In Reversi, the first has +1 for the mover's discs."""
        return planes_of(self.game, self.position)

    def after(self, move: int) -> "Board":
        """The board after a legal move."""
        return Board(self.game, self.game.play(self.position, move), self._stream)

    def random(self) -> float:
        """A number from 0 to 1 out of the match's own stream, so that its seed fixes the result."""
        return uniform(self._stream)


class FunctionPlayer:
    """A `Player` that asks a function of a `Board` for a square or its name."""

    def __init__(self, function: Callable[[Board], Any]) -> None:
        self._function = function

    def choose(self, game: Game, position: Position, rng: np.ndarray) -> int:
        answer = self._function(Board(game, position, rng))
        legal = legal_by_name(game, position)
        move = legal.get(normalise(answer)) if isinstance(answer, str) else answer
        if not isinstance(move, int | np.integer) or move not in legal.values():
            raise Error(f"The opponent played {answer!r}, and only {', '.join(legal)} are legal.")
        return int(move)

    def observe(self, colour: int, move: int) -> None:
        pass
