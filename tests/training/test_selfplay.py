"""The one game loop, driven with a learner that records what it is taught."""

import numpy as np
import pytest

from dqn_dynamic.compiled.bits import squares
from dqn_dynamic.compiled.random import Purpose, stream
from dqn_dynamic.games.reversi import ReversiConfig
from dqn_dynamic.training.players import greedy
from dqn_dynamic.training.selfplay import (
    EpisodeLog,
    Streams,
    empty_trajectory,
    hyperparameters,
    self_play,
    train_episodes,
)
from tests.commands import config

GAME = ReversiConfig().new_game()
VALUE = 0.25
GAMMA = 0.99


class Recorder:
    def __init__(self, values):
        self.planes = np.zeros((1, 2), np.int64)
        self.q = np.full(64, values, np.float32)
        self.lessons = []

    def begin_episode(self, episode, learning_rate):
        self.learning_rate = learning_rate

    def evaluate(self, outputs):
        pass

    def write_counters(self, row):
        pass

    def keep(self):
        self.kept = tuple(self.planes[0])

    def learn(self, output, reward, discount, best_next):
        self.lessons.append((self.kept, output, reward + discount * best_next))
        return 0.0


def one_episode(seed, *overrides, values=VALUE):
    """The lessons, and for each move its position, square and successor."""
    settings = config("episodes=1", *overrides)
    learner = Recorder(values)
    path = empty_trajectory(learner, 64)
    streams = Streams(stream(seed, Purpose.EXPLORATION), stream(seed, Purpose.EVALUATION))
    log = EpisodeLog(np.zeros(1, np.uint8), np.zeros(1, np.float32), np.zeros((1, 0), np.int32))
    train_episodes(
        GAME, greedy(learner, settings), hyperparameters(settings), path, streams, log, 0, 1
    )
    moves = []
    before = GAME.start()
    for move in path.moves[: len(learner.lessons)].tolist():
        moves.append((before, move, GAME.play(before, move)))
        before = moves[-1][2]
    return learner.lessons, moves


def black_outcome(end):
    return GAME.outcome(end) * (1 - 2 * end.player)


def test_one_step_targets_change_sign_except_after_a_pass():
    passes = 0
    for seed in range(12):
        lessons, moves = one_episode(seed, "q.epsilon=0.5")
        for lesson, (before, move, after) in zip(lessons, moves, strict=True):
            passed = bool(after.legal) and after.player == before.player
            target = GAMMA * VALUE * (1 if passed else -1)
            if not after.legal:
                target = black_outcome(after) * (1 - 2 * before.player)
            assert lesson == (before[:2], move, pytest.approx(target))
            passes += passed
    assert passes


@pytest.mark.parametrize("trace", [0.5, 1])
def test_returns_blend_the_outcome_with_later_values(trace):
    lessons, moves = one_episode(1, f"q.trace={trace}", "q.margin_share=0.5")
    end = moves[-1][2]
    own, other = (len(squares(discs)) for discs in end[:2])
    for_black = (np.sign(own - other) + (own - other) / (own + other)) / 2 * (1 - 2 * end.player)
    for lesson, (before, move, _) in zip(lessons, reversed(moves), strict=True):
        sign = 1 - 2 * before.player
        assert lesson == (before[:2], move, pytest.approx(sign * for_black))
        for_black = GAMMA * (trace * for_black + (1 - trace) * sign * VALUE)


def test_a_contrary_move_hides_the_outcome_from_the_moves_before_it():
    settings = ("q.trace=1", "q.epsilon=0", "q.contrary_opening=20")
    lessons, moves = one_episode(1, *settings, values=np.arange(64) / 64)
    contrary = [n for n, (at, move, _) in enumerate(moves) if move != max(squares(at.legal))]
    assert len(contrary) > 1
    assert {moves[step][0].player for step in contrary} == {contrary[0] % 2}
    for step in filter(None, contrary):
        legal = squares(moves[step][0].legal)
        assert moves[step][1] == min(legal)
        assert lessons[-step][2] == pytest.approx(-GAMMA * max(legal) / 64)


def test_random_openings_end_and_cut_traces_hide_the_outcome_from_them():
    settings, lengths = ("q.trace=1", "q.epsilon=0", "q.random_opening=12", "q.cut_traces=true"), []
    for seed in range(12):
        lessons, moves = one_episode(seed, *settings, values=np.arange(64) / 64)
        odd = [n for n, (at, move, _) in enumerate(moves) if move != max(squares(at.legal))]
        lengths.append(max(odd, default=-1) + 1)
        for step in filter(None, odd):
            best = max(squares(moves[step][0].legal))
            assert lessons[-step][2] == pytest.approx(-GAMMA * best / 64)
    assert min(lengths) < 4 < 8 < max(lengths) <= 12


class WatchedGame:
    """Reversi that notes each move with its position."""

    def __init__(self):
        self.moves = []

    def __getattr__(self, name):
        return getattr(GAME, name)

    def play(self, position, move):
        self.moves.append((position, move))
        return GAME.play(position, move)


@pytest.mark.parametrize("colour", [0, 1])
@pytest.mark.parametrize("trace", [0, 1])
def test_a_fixed_opponent_is_part_of_the_environment(colour, trace):
    settings = config("task.opponent=heuristic", f"q.trace={trace}")
    learner = Recorder(VALUE)
    game = WatchedGame()
    loop = greedy(learner, settings), hyperparameters(settings), empty_trajectory(learner, 64)
    self_play(game, *loop, colour, stream(3, Purpose.EXPLORATION))
    ours = [(position[:2], move) for position, move in game.moves if position.player == colour]
    reward = black_outcome(GAME.play(*game.moves[-1])) * (1 - 2 * colour)
    lessons = learner.lessons[::-1] if trace else learner.lessons
    assert [lesson[:2] for lesson in lessons] == ours
    assert lessons[-1][2] == reward
    assert lessons[-2][2] == pytest.approx(GAMMA * (reward if trace else VALUE))
    for position, move in game.moves:
        likings = [GAME.heuristic(position, legal) for legal in squares(position.legal)]
        assert position.player == colour or GAME.heuristic(position, move) == max(likings)
