"""The fixed players."""

from typing import NamedTuple, Protocol

import numpy as np

from dqn_dynamic.compiled.bits import first, rest
from dqn_dynamic.compiled.jit import either_method, method
from dqn_dynamic.compiled.random import pick
from dqn_dynamic.games.base import Game, Position

NO_MOVE = -1


class Player(Protocol):
    def choose(self, game: Game, position: Position, rng: np.ndarray) -> int:
        """A legal move, or NO_MOVE to resign."""

    def observe(self, colour: int, move: int) -> None:
        """An opponent is told every move, whoever chose it. NO_MOVE begins a new game."""


class Opponent(NamedTuple):
    """Plays a move that the game's heuristic likes best, or any move; ties fall at random."""

    uses_heuristic: bool

    @method
    def choose(self, game: Game, position: Position, rng: np.ndarray) -> int:
        favourites = position.legal
        if self.uses_heuristic:
            best, moves = -np.inf, position.legal
            while moves:
                move, moves = first(moves), rest(moves)
                liking = game.heuristic(position, move)
                if liking > best:
                    best, favourites = liking, 0
                if liking == best:
                    favourites |= 1 << move
        return pick(rng, favourites)

    @either_method
    def observe(self, colour: int, move: int) -> None:
        pass


RANDOM = Opponent(uses_heuristic=False)
HEURISTIC = Opponent(uses_heuristic=True)
OPPONENTS = {"random": RANDOM, "heuristic": HEURISTIC}
