import numpy as np
import pytest

from dqn_dynamic.games.transcript import planes_of
from dqn_dynamic.training.trainer import Trainer
from tests.commands import config
from tests.positions import random_game

TURNOVER = ("learner=patches", "variant=p1+p2", "soinn.max_age=12", "soinn.cleanup_period=200")


def trained(*overrides):
    (trainer := Trainer(config(*overrides))).train()
    return trainer


@pytest.mark.parametrize("batch", [1, 70])
def test_remembered_winners_are_the_nearest_live_nodes(batch):
    trainer = trained(*TURNOVER, "episodes=40", f"patches.batch={batch}", "soinn.max_nodes=100")
    learner = trainer.learner
    model = learner.model()
    for position, _ in random_game(trainer.game, 3):
        trainer.game.fill_planes(position, learner.planes)
        learner.evaluate(0)
        x = planes_of(trainer.game, position).ravel()[model["inputs"]] * (model["inputs"] >= 0)
        distances = np.square(x[:, :, None] - model["prototypes"][:, None].astype(float)).sum(-1)
        nearest = np.where(model["alive"][:, None], distances, np.inf).argmin(-1)
        expected = nearest + 128 * np.arange(len(nearest))[:, None]
        assert learner.features.seen.indices[: expected.size].tolist() == expected.ravel().tolist()
    assert not model["layers.0.weight"][:, ~model["alive"].ravel()].any()


def test_a_batch_only_delays_what_the_soinns_learn():
    """Random moves make the positions the same. Without p2, the weights decide nothing."""
    common = ("learner=patches", "q.epsilon=1", *TURNOVER[2:], "episodes=30")
    at_once = trained(*common)
    delayed = trained(*common, "patches.batch=500")
    features = delayed.learner.features
    layer = delayed.learner.layer1
    assert features.positions[0].waiting > 0
    features.restructure(layer.weights, layer.bias, 0.0)
    for name in ("prototypes", "alive", "wins"):
        np.testing.assert_array_equal(at_once.learner.model()[name], delayed.learner.model()[name])


def test_a_rare_nodes_step_follows_its_formula():
    trainer = trained("learner=patches", "episodes=20", "patches.rare_gain=10")
    trainer.game.fill_planes(random_game(trainer.game, 0)[30][0], trainer.learner.planes)
    trainer.learner.evaluate(0)
    (features := trainer.learner.features).kept.assign(features.seen)
    step, _ = features.direction()
    nodes = step.indices[: step.length[0]]
    alone = np.bincount(nodes)[nodes] == 1
    shares = features.visits[nodes[alone]] / features.positions[0].learned
    assert shares.min() < 0.02 < 0.1 < shares.max()
    np.testing.assert_allclose(
        step.values[: len(nodes)][alone], 10 / np.sqrt(1 + 99 * shares), 1e-5
    )
