"""The game loop. It runs compiled for a compiled learner, and as plain Python for any other."""

from typing import NamedTuple

import numpy as np

from dqn_dynamic.compiled.bits import copy_planes
from dqn_dynamic.compiled.jit import jitable
from dqn_dynamic.compiled.random import pick, uniform
from dqn_dynamic.component import Config
from dqn_dynamic.games.base import BLACK, Game, Position
from dqn_dynamic.learners.base import Learner
from dqn_dynamic.training.matches import play_match
from dqn_dynamic.training.players import (
    POSITION_VALUE,
    FixedPlayer,
    Greedy,
    extreme_move,
    perspective,
)


class Hyperparameters(NamedTuple):
    """The settings that the loop reads, in a form that compiled code takes."""

    learning_rate: float
    rate_drop: float  # how much the learning rate falls with each episode
    gamma: float
    epsilon: float
    random_opening: int
    contrary_opening: int
    trace: float  # λ after a greedy move
    exploration_trace: float  # λ after an exploratory move; 0 gives Watkins's Q(λ).
    evaluate_every: int
    has_opponent: bool  # If not, the learner plays both sides.
    opponent: FixedPlayer


class Trajectory(NamedTuple):
    """One game, for learners that wait for its end."""

    planes: np.ndarray  # int64[moves, planes, 2]
    players: np.ndarray  # int64[moves]
    moves: np.ndarray  # int64[moves]
    best_values: np.ndarray  # float64[moves]
    traces: np.ndarray  # float64[moves], how much of the later return reaches this position


class EpisodeLog(NamedTuple):
    """A row for each episode of one call of `train_episodes`."""

    won: np.ndarray  # uint8[episodes], whether the latest evaluation game was won
    td_error: np.ndarray  # float32[episodes], the mean size of the TD error
    counters: np.ndarray  # int32[episodes, columns], those that the learner declares


class Streams(NamedTuple):
    """The random streams of training, each a uint64[1]."""

    exploration: np.ndarray
    evaluation: np.ndarray


def hyperparameters(config: Config) -> Hyperparameters:
    """What the loop reads of a config."""
    q = config.q
    trace = config.effective().get("q.trace", 0.0)
    return Hyperparameters(
        learning_rate=q.learning_rate,
        rate_drop=q.learning_rate * (1 - q.final_rate_share) / config.episodes,
        gamma=q.gamma,
        epsilon=q.epsilon,
        random_opening=q.random_opening,
        contrary_opening=q.contrary_opening,
        trace=trace,
        exploration_trace=0.0 if q.cut_traces else trace,
        evaluate_every=config.evaluate_every,
        has_opponent=config.task.opponent != "self",
        opponent=FixedPlayer(uses_heuristic=config.task.opponent == "heuristic"),
    )


def empty_trajectory(learner: Learner, most_moves: int) -> Trajectory:
    """Room for the longest game."""
    return Trajectory(
        planes=np.zeros((most_moves, *learner.planes.shape), np.int64),
        players=np.zeros(most_moves, np.int64),
        moves=np.zeros(most_moves, np.int64),
        best_values=np.zeros(most_moves),
        traces=np.zeros(most_moves),
    )


def train_episodes(
    game: Game,
    policy: Greedy,
    hyper: Hyperparameters,
    path: Trajectory,
    streams: Streams,
    log: EpisodeLog,
    start: int,
    stop: int,
) -> None:
    """Play and learn episodes `start` to `stop`, and fill a row of `log` for each.

    After a self-play game, the side that won plays one game against a random mover. Where that
    game is left out, the last one stands, so `log.won` must come filled with its result.
    """
    won = log.won[0] > 0
    no_opening = path.moves[:0]
    random_mover = FixedPlayer(False)
    for episode in range(start, stop):
        row = episode - start
        policy.learner.begin_episode(episode, hyper.learning_rate - episode * hyper.rate_drop)
        rng = streams.exploration
        winner, log.td_error[row] = self_play(game, policy, hyper, path, episode % 2, rng)
        if episode % hyper.evaluate_every == 0:
            rng = streams.evaluation
            won = play_match(game, policy, random_mover, winner, no_opening, 0.0, rng) > 0
        log.won[row] = won
        policy.learner.write_counters(log.counters[row])


@jitable
def self_play(
    game: Game,
    policy: Greedy,
    hyper: Hyperparameters,
    path: Trajectory,
    colour: int,
    rng: np.ndarray,
) -> tuple[int, float]:
    """Play and learn one game. Returns its winner (black after a draw) and its mean TD error.

    Against a fixed opponent the learner has `colour`, and learns only from its own moves.
    """
    learner = policy.learner
    is_online = hyper.trace == 0 and not policy.afterstates
    contrary_moves = _up_to(hyper.contrary_opening, rng)
    random_moves = _up_to(hyper.random_opening, rng)
    position = previous = _next_turn(game, game.start(), hyper, colour, rng)
    length = move = 0
    errors = 0.0
    while position.legal:
        best_move = policy.choose(game, position, rng)
        best_value = float(policy.values[best_move])
        if is_online:
            if length:
                discount = perspective(previous, position) * hyper.gamma
                errors += abs(learner.learn(move, 0.0, discount, best_value))
            learner.keep()

        if uniform(rng) < hyper.epsilon or length < random_moves:
            move = pick(rng, position.legal)
            path.traces[length] = hyper.exploration_trace
        elif length < contrary_moves and position.player == contrary_moves % 2:
            move = extreme_move(policy.values, position.legal, -1.0)
            # What follows a move that is bad on purpose says nothing about the position before.
            path.traces[length] = 0.0
        else:
            move = best_move
            path.traces[length] = hyper.trace
        if not is_online:
            policy.present(game, position)
            copy_planes(path.planes[length], learner.planes)
        path.players[length] = position.player
        path.moves[length] = move
        path.best_values[length] = best_value
        previous = position
        position = _next_turn(game, game.play(position, move), hyper, colour, rng)
        length += 1

    if is_online and length:
        reward = perspective(previous, position) * policy.final_reward(game, position)
        errors += abs(learner.learn(move, reward, 0.0, 0.0))
    else:
        errors = _learn_from_returns(game, policy, hyper, path, length, position)
    outcome = game.outcome(position)
    mean_error = errors / max(length, 1)
    if outcome == 0:
        return BLACK, mean_error
    return position.player if outcome > 0 else 1 - position.player, mean_error


@jitable
def _next_turn(
    game: Game, position: Position, hyper: Hyperparameters, colour: int, rng: np.ndarray
) -> Position:
    """The next position in which the learner moves, or the game's last."""
    while hyper.has_opponent and position.legal and position.player != colour:
        position = game.play(position, hyper.opponent.choose(game, position, rng))
    return position


@jitable
def _learn_from_returns(
    game: Game, policy: Greedy, hyper: Hyperparameters, path: Trajectory, length: int, end: Position
) -> float:
    """Walk back through a finished game with the λ-return. Returns the sum of |TD error|."""
    learner = policy.learner
    errors = 0.0
    next_player = end.player
    discount = 1.0
    value = policy.final_reward(game, end)
    for step in range(length - 1, -1, -1):
        sign = 1.0 if path.players[step] == next_player else -1.0
        move_return = sign * discount * value
        trace = path.traces[step]
        value = trace * move_return + (1 - trace) * path.best_values[step]
        output = POSITION_VALUE if policy.afterstates else int(path.moves[step])
        copy_planes(learner.planes, path.planes[step])
        learner.evaluate(0)
        learner.keep()
        errors += abs(learner.learn(output, value if policy.afterstates else move_return, 0.0, 0.0))
        next_player = path.players[step]
        discount = hyper.gamma
    return errors


@jitable
def _up_to(most: int, rng: np.ndarray) -> int:
    """A random length from 0 to `most`. An opening that is switched off draws no number."""
    return int(uniform(rng) * (most + 1)) if most else 0
