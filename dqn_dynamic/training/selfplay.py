"""The game loop. It runs compiled for a compiled learner, and as plain Python for any other."""

from typing import NamedTuple

import numpy as np

from dqn_dynamic.compiled.jit import either
from dqn_dynamic.compiled.random import pick, uniform
from dqn_dynamic.component import Config
from dqn_dynamic.games.base import BLACK, Game, Position
from dqn_dynamic.games.opponents import Opponent
from dqn_dynamic.training.matches import play_match
from dqn_dynamic.training.policy import POSITION_VALUE, Greedy, extreme, perspective

_MOST_MOVES = 64  # every move fills a square


class Hyperparameters(NamedTuple):
    learning_rate: float
    rate_drop: float  # for each episode
    gamma: float
    epsilon: float
    random_opening: int
    contrary_opening: int
    trace: float
    random_trace: float  # in its place, at a random move
    evaluate_every: int


class Trajectory(NamedTuple):
    """One game, for learners that wait for its end."""

    positions: np.ndarray  # int64[moves, 4]
    moves: np.ndarray  # int64[moves]
    best_values: np.ndarray  # float64[moves]
    traces: np.ndarray  # float64[moves], how much of the later return reaches this position


class Curves(NamedTuple):
    """A row for each episode of one call."""

    won: np.ndarray  # uint8[episodes], the evaluation game
    td_error: np.ndarray  # float32[episodes], the mean size
    census: np.ndarray  # int32[episodes, 3 + SOINNs]


class Streams(NamedTuple):
    exploration: np.ndarray
    evaluation: np.ndarray


def hyperparameters(config: Config) -> Hyperparameters:
    q = config.q
    drop = q.learning_rate * (1 - q.final_rate_share) / config.episodes
    trace = config.effective().get("q.trace", 0.0)
    return Hyperparameters(
        learning_rate=q.learning_rate,
        rate_drop=drop,
        gamma=q.gamma,
        epsilon=q.epsilon,
        random_opening=q.random_opening,
        contrary_opening=q.contrary_opening,
        trace=trace,
        random_trace=0.0 if q.cut_traces else trace,
        evaluate_every=config.evaluate_every,
    )


def empty_trajectory() -> Trajectory:
    n = _MOST_MOVES
    return Trajectory(np.zeros((n, 4), np.int64), np.zeros(n, np.int64), *np.zeros((2, n)))


@either
def _up_to(most: int, rng: np.ndarray) -> int:
    return int(uniform(rng) * (most + 1)) if most else 0


@either
def _learn_from_returns(
    game: Game, policy: Greedy, hyper: Hyperparameters, path: Trajectory, length: int, end: Position
) -> float:
    """Walk back through a finished game with the λ-return."""
    learner, errors = policy.learner, 0.0
    after, value = end, policy.final_reward(game, end)
    for step in range(length - 1, -1, -1):
        own, other, legal, player = path.positions[step]
        position = Position(own, other, legal, player)
        move_return = perspective(position, after) * (hyper.gamma if after.legal else 1.0) * value
        trace = path.traces[step]
        value = trace * move_return + (1 - trace) * path.best_values[step]
        output = POSITION_VALUE if policy.afterstates else int(path.moves[step])
        game.fill_planes(position, learner.planes)
        learner.evaluate(0)
        learner.keep()
        errors += abs(learner.learn(output, value if policy.afterstates else move_return, 0.0, 0.0))
        after = position
    return errors


@either
def _self_play(
    game: Game, policy: Greedy, hyper: Hyperparameters, path: Trajectory, rng: np.ndarray
) -> tuple[int, float]:
    """Play and learn one game. Returns its winner (black after a draw) and its mean TD error."""
    learner, online = policy.learner, hyper.trace == 0 and not policy.afterstates
    position = previous = game.start()
    length, move, errors = 0, 0, 0.0
    contrary, random = _up_to(hyper.contrary_opening, rng), _up_to(hyper.random_opening, rng)
    while position.legal:
        best_move = policy.choose(game, position, rng)
        best_value = float(policy.values[best_move])
        if online:
            if length:
                discount = perspective(previous, position) * hyper.gamma
                errors += abs(learner.learn(move, 0.0, discount, best_value))
            learner.keep()
        move, trace = best_move, hyper.trace
        if uniform(rng) < hyper.epsilon or length < random:
            move, trace = pick(rng, position.legal), hyper.random_trace
        elif length < contrary and position.player == contrary % 2:
            # What follows a move that is bad on purpose says nothing about the position before.
            move, trace = extreme(policy.values, position.legal, -1.0), 0.0
        for field in range(4):
            path.positions[length, field] = position[field]
        path.moves[length], path.best_values[length], path.traces[length] = move, best_value, trace
        previous, position, length = position, game.play(position, move), length + 1

    outcome = game.outcome(position)
    if online:
        reward = perspective(previous, position) * policy.final_reward(game, position)
        errors += abs(learner.learn(move, reward, 0.0, 0.0))
    else:
        errors = _learn_from_returns(game, policy, hyper, path, length, position)
    winner = BLACK if outcome == 0 else position.player if outcome > 0 else 1 - position.player
    return winner, errors / length


def train_episodes(
    game: Game,
    policy: Greedy,
    hyper: Hyperparameters,
    path: Trajectory,
    streams: Streams,
    curves: Curves,
    start: int,
    stop: int,
) -> None:
    """After each self-play game, the side that won plays one game against a random mover.

    Where that game is left out, the last one stands. `curves.won` comes filled with it.
    """
    won, no_opening = curves.won[0] > 0, path.moves[:0]
    for episode in range(start, stop):
        policy.learner.begin_episode(episode, hyper.learning_rate - episode * hyper.rate_drop)
        row = episode - start
        winner, curves.td_error[row] = _self_play(game, policy, hyper, path, streams.exploration)
        if episode % hyper.evaluate_every == 0:
            won = (
                play_match(
                    game, policy, Opponent(False), winner, no_opening, 0.0, streams.evaluation
                )
                > 0
            )
        curves.won[row] = won
        for column, count in enumerate(policy.learner.census):
            curves.census[row, column] = count
