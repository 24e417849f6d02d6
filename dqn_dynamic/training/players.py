"""A Python function as a player."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from dqn_dynamic.compiled.bits import squares
from dqn_dynamic.compiled.random import uniform
from dqn_dynamic.errors import Error
from dqn_dynamic.games.base import Game, Position
from dqn_dynamic.games.transcript import legal_by_name, normalise, planes_of


class Board:
    """A position, seen by the side to move. A move is its square: a1 is 0, b1 is 1 and h8 is 63."""

    def __init__(self, game: Game, position: Position, rng: np.ndarray) -> None:
        self.game, self.position, self._stream = game, position, rng

    @property
    def legal(self) -> list[int]:
        return list(squares(self.position.legal))

    @property
    def player(self) -> int:
        """0 for black. After a move that forces a pass, it is the same again."""
        return self.position.player

    @property
    def planes(self) -> np.ndarray:
        """[4, 8, 8]; the first has +1 for the mover's discs and -1 for the other's."""
        return planes_of(self.game, self.position)

    def after(self, move: int) -> "Board":
        return Board(self.game, self.game.play(self.position, move), self._stream)

    def random(self) -> float:
        """From the match's own stream, so that its seed fixes the result."""
        return uniform(self._stream)


class FunctionPlayer:
    def __init__(self, function: Callable[[Board], Any]) -> None:
        self._function = function

    def choose(self, game: Game, position: Position, rng: np.ndarray) -> int:
        answer, legal = self._function(Board(game, position, rng)), legal_by_name(game, position)
        move = legal.get(normalise(answer)) if isinstance(answer, str) else answer
        if not isinstance(move, int | np.integer) or move not in legal.values():
            raise Error(f"The opponent played {answer!r}, and only {', '.join(legal)} are legal.")
        return operator.index(move)

    def observe(self, colour: int, move: int) -> None:
        pass
