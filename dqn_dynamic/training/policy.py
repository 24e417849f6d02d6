"""How a learner picks its move."""

from typing import NamedTuple

import numpy as np

from dqn_dynamic.compiled.bits import first, rest
from dqn_dynamic.compiled.jit import either, either_method, kernel
from dqn_dynamic.component import Config
from dqn_dynamic.games.base import Game, Position
from dqn_dynamic.learners.base import Learner, output_count

POSITION_VALUE = 0  # the only output of a network that values afterstates


@kernel
def _split(moves: int) -> tuple[int, int]:
    return first(moves), rest(moves)


@kernel
def extreme(values: np.ndarray, moves: int, sign: float) -> int:
    """The best of the moves for a sign of +1, and the worst for -1."""
    best = first(moves)
    while moves:
        move, moves = _split(moves)
        if sign * values[move] > sign * values[best]:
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
    margin_share: float
    values: np.ndarray  # float32[64], of the legal moves in the position considered last

    @either_method
    def final_reward(self, game: Game, end: Position) -> float:
        return (1 - self.margin_share) * game.outcome(end) + self.margin_share * game.margin(end)

    @either_method
    def choose(self, game: Game, position: Position, rng: np.ndarray) -> int:
        learner, moves = self.learner, position.legal
        if not self.afterstates:
            game.fill_planes(position, learner.planes)
            learner.evaluate(moves)
            return extreme(self.values, moves, 1.0)
        while moves:
            move, moves = _split(moves)
            after = game.play(position, move)
            if after.legal:
                game.fill_planes(after, learner.planes)
                learner.evaluate(1 << POSITION_VALUE)
                value = self.gamma * float(learner.q[POSITION_VALUE])
            else:
                value = self.final_reward(game, after)
            self.values[move] = perspective(position, after) * value
        return extreme(self.values, position.legal, 1.0)

    @either_method
    def observe(self, colour: int, move: int) -> None:
        pass


def greedy(learner: Learner, config: Config) -> Greedy:
    afterstates = output_count(config) == 1
    values = np.zeros_like(learner.q) if afterstates else learner.q
    return Greedy(learner, afterstates, config.q.gamma, config.q.margin_share, values)
