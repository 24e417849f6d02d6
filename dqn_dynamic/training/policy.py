"""How a learner picks its move."""

from typing import NamedTuple

import numpy as np

from dqn_dynamic.compiled.bits import first, rest
from dqn_dynamic.compiled.jit import either, either_method, kernel
from dqn_dynamic.config.schema import Config
from dqn_dynamic.games.base import Game, Position
from dqn_dynamic.learners.base import Learner, output_count

POSITION_VALUE = 0  # the only output of a network that values afterstates


@kernel
def _split(moves: int) -> tuple[int, int]:
    return first(moves), rest(moves)


@kernel
def _best(values: np.ndarray, moves: int) -> int:
    best = first(moves)
    while moves:
        move, moves = _split(moves)
        if values[move] > values[best]:
            best = move
    return best


@either
def perspective(before: Position, after: Position) -> float:
    """What turns a value for `after.player` into one for `before.player`. A pass keeps the sign."""
    return 1.0 if after.player == before.player else -1.0


class Greedy(NamedTuple):
    learner: Learner
    afterstates: bool
    gamma: float
    values: np.ndarray  # float32[64], of the legal moves in the position considered last

    @either_method
    def choose(self, game: Game, position: Position, rng: np.ndarray) -> int:
        learner, moves = self.learner, position.legal
        if not self.afterstates:
            game.fill_planes(position, learner.planes)
            learner.evaluate(moves)
            return _best(self.values, moves)
        while moves:
            move, moves = _split(moves)
            after = game.play(position, move)
            if after.legal:
                game.fill_planes(after, learner.planes)
                learner.evaluate(1 << POSITION_VALUE)
                value = self.gamma * float(learner.q[POSITION_VALUE])
            else:
                value = float(game.outcome(after))
            self.values[move] = perspective(position, after) * value
        return _best(self.values, position.legal)


def greedy(learner: Learner, config: Config) -> Greedy:
    afterstates = output_count(config) == 1
    values = np.zeros_like(learner.q) if afterstates else learner.q
    return Greedy(learner, afterstates, config.q.gamma, values)
