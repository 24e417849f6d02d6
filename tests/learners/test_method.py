"""The kernels against the whole method in NumPy, examples/one_file/dynamic_q_network.py."""

import numpy as np
import pytest

from dqn_dynamic.compiled.random import uniform
from dqn_dynamic.training import selfplay
from dqn_dynamic.training.players import Board
from dqn_dynamic.training.trainer import Trainer
from examples.one_file.dynamic_q_network import DynamicQNetwork
from tests.commands import config
from tests.invariants import check_soinn, edges_of


def pair(p1=False, p2=False, **soinn):
    """A trainer, and the reference with the same settings and first weights."""
    overrides = [f"soinn.{key}={value}" for key, value in soinn.items()]
    trainer = Trainer(config(f"p1={p1}", f"p2={p2}", *overrides))
    reference = DynamicQNetwork(256, 64, np.random.default_rng(0), p1, p2, **soinn)
    reference.W2[...] = trainer.learner.model()["layers.1.weight"]
    return trainer, reference


def self_play(network, board, random, gamma=0.99, epsilon=0.1):
    """The game loop, plainly: one game with both colours, and an update for each move."""
    move = None
    sign = 1  # It is -1 where the position before was the opponent's.
    while board.legal:
        outputs = network.q_values(board.planes.ravel())
        best = max(board.legal, key=lambda square: outputs[square])
        if move is not None:
            network.update(None, move, sign * gamma * outputs[best], 0.01)
        move = board.legal[int(random() * len(board.legal))] if random() < epsilon else best
        network.observe(board.planes.ravel())
        after = board.after(move)
        sign = 1 if after.player == board.player else -1
        board = after
    network.update(None, move, sign * np.sign(board.planes[0].sum()), 0.01)


def clustered_planes(rng, count):
    centres = rng.integers(-1, 2, (12, 4, 8, 8))
    for _ in range(count):
        planes = centres[rng.integers(12)].copy()
        noisy = rng.random(planes.shape) < rng.uniform(0.05, 0.6)
        planes[noisy] = rng.integers(-1, 2, noisy.sum())
        yield planes


class ReversiWithoutTies:
    """Reversi whose last two planes are noise that the position fixes.

    The real ones are mostly empty. That gives equal nodes, whose ties only rounding decides, and
    float32 rounds otherwise than the reference's float64.
    """

    def __init__(self, game):
        self._game = game

    def __getattr__(self, name):
        return getattr(self._game, name)

    def fill_planes(self, position, planes):
        self._game.fill_planes(position, planes)
        rng = np.random.default_rng([position.own % 2**64, position.other % 2**64])
        planes[2:, 0] = rng.integers(2**63, size=2)
        planes[2:, 1] = 0


def evaluate(learner, planes):
    sides = np.stack([planes.reshape(4, 64) > 0, planes.reshape(4, 64) < 0], axis=1)
    learner.planes[...] = np.packbits(sides, axis=-1, bitorder="little").view(np.int64)[..., 0]
    learner.evaluate(-1)
    return learner.features.seen.values.reshape(2, -1).copy()


def assert_same_soinns(learner, reference):
    for k, expected in enumerate(reference.soinns):
        soinn = learner.features.soinns.at(k)
        nodes = np.flatnonzero(expected.alive)
        ends = np.argwhere(expected.edge_age >= 0).tolist()
        assert np.flatnonzero(soinn.alive).tolist() == nodes.tolist()
        assert edges_of(soinn) == {frozenset((i, j)): expected.edge_age[i, j] for i, j in ends}
        assert soinn.wins[nodes].tolist() == expected.wins[nodes].tolist()
        np.testing.assert_allclose(soinn.prototypes.vectors[nodes], expected.w[nodes], atol=1e-4)
        check_soinn(soinn)


def assert_same_weights(learner, reference):
    model = learner.model()
    first = model["layers.0.weight"].T.reshape(2, -1, 64)[:, : reference.W1.shape[1]]
    assert np.abs(reference.W1).max() > 1e-3
    np.testing.assert_allclose(first, reference.W1, atol=1e-5)
    np.testing.assert_allclose(model["layers.0.bias"], reference.b1, atol=1e-5)
    np.testing.assert_allclose(model["layers.1.weight"], reference.W2, atol=1e-5)
    np.testing.assert_allclose(model["layers.1.bias"], reference.b2, atol=1e-5)


@pytest.mark.parametrize(
    ("p1", "p2", "max_nodes", "max_age", "period"),
    [
        (False, False, 20, 5, 100),
        (True, False, 100, 50, 300),
        (False, True, 20, 5, 50),
        (True, True, 70, 2, 37),
        (True, True, 2, 1, 3),
        (True, True, 9, 3, 1),
    ],
)
def test_every_step_on_clustered_inputs_matches(p1, p2, max_nodes, max_age, period):
    trainer, reference = pair(p1, p2, max_nodes=max_nodes, max_age=max_age, cleanup_period=period)
    learner = trainer.learner
    learner.begin_episode(0, 0.01)
    rng = np.random.default_rng(max_nodes)
    for step, planes in enumerate(clustered_planes(rng, 500)):
        features = reference.features(planes.ravel())
        np.testing.assert_allclose(evaluate(learner, planes)[:, :max_nodes], features, atol=1e-4)
        np.testing.assert_allclose(learner.q, reference.forward(features)[1], atol=1e-4)
        move = int(rng.integers(64))
        target = rng.normal()
        learner.keep()
        learner.learn(move, target, 0.0, 0.0)
        reference.observe(planes.ravel())
        reference.update(None, move, target, 0.01)
        if step % 10 == 9:
            assert_same_soinns(learner, reference)
    assert_same_weights(learner, reference)


@pytest.mark.parametrize("p2", [False, True], ids=["", "p2"])
@pytest.mark.parametrize("p1", [False, True], ids=["", "p1"])
def test_self_play_matches(p1, p2):
    trainer, reference = pair(p1, p2, max_nodes=24, max_age=6, cleanup_period=40)
    game = ReversiWithoutTies(trainer.game)
    hyper = selfplay.hyperparameters(trainer.config)
    loop = game, trainer.policy, hyper, selfplay.empty_trajectory(trainer.learner, 64)
    stream = trainer.streams.exploration.copy()
    for episode in range(10):
        trainer.learner.begin_episode(episode, 0.01)
        selfplay.self_play(*loop, 0, trainer.streams.exploration)
        self_play(reference, Board(game, game.start(), stream), lambda: uniform(stream))
    tally = trainer.learner.features.deletion.tally[0]
    assert tally.deletions > 100
    assert (tally.accepted > 0) == p2
    assert_same_soinns(trainer.learner, reference)
    assert_same_weights(trainer.learner, reference)


def test_a_full_soinn_can_skip_what_is_unfamiliar_and_still_learns_the_rest():
    learner = Trainer(config("soinn.max_nodes=4", "soinn.when_full=skip")).learner
    soinn = learner.features.soinns.at(0)
    empty = np.zeros((4, 8, 8), int)

    def wins_after(*squares):
        planes = empty.copy()
        planes[0].flat[list(squares)] = 1
        evaluate(learner, planes)
        learner.keep()
        return soinn.wins.sum()

    for squares in ([0], [1], range(10, 20), range(30, 64)):
        wins_after(*squares)
    assert soinn.counts.nodes == 4
    assert wins_after(*range(2, 10)) == 4
    assert wins_after(0) == 5


def test_an_input_equal_to_a_node_switches_on_that_node_alone():
    learner = pair()[0].learner
    first, second = clustered_planes(np.random.default_rng(0), 2)
    for planes in (first, second, *[first] * 200):
        features = evaluate(learner, planes)
        learner.keep()
    assert features[0, :3].tolist() == [1, 0, 0]
