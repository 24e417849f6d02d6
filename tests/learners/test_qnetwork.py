import numpy as np
import pytest
import torch

from dqn_dynamic.compiled.bits import squares
from dqn_dynamic.games.transcript import planes_of
from dqn_dynamic.training.model import Model
from dqn_dynamic.training.trainer import Trainer
from tests.commands import config
from tests.positions import random_game

LAYERS = ("layers.0.weight", "layers.0.bias", "layers.1.weight", "layers.1.bias")


def trained(*overrides):
    training = Trainer(config(*overrides))
    training.train()
    return training


@pytest.mark.parametrize("target", [0.5, -7.0])
def test_plain_sgd_matches_autograd(target):
    training = trained("episodes=20", "update.rule=plain", "network.hidden=20", "q.alpha=0.5")
    learner = training.learner
    position, move = random_game(training.game, 0)[30]
    training.game.fill_planes(position, learner.planes)
    before = {name: learner.model()[name].copy() for name in LAYERS}
    alive = learner.features.soinns.alive.copy()
    learner.evaluate(position.legal)
    features = torch.tensor(learner.features.seen.values)
    learner.keep()
    assert learner.features.soinns.alive[alive].all()
    learner.learn(move, target, 0.0, 0.0)

    weights = {name: torch.tensor(array, requires_grad=True) for name, array in before.items()}
    w1, b1, w2, b2 = weights.values()
    output = (w2 @ torch.nn.functional.leaky_relu(w1 @ features + b1, 0.01) + b2)[move]
    teacher = (output + 0.5 * (target - output).clamp(-1, 1)).detach()
    (0.5 * (teacher - output) ** 2).backward()
    for name, weight in weights.items():
        step = -0.01 * weight.grad.numpy()
        assert np.abs(step).max() > 1e-5
        np.testing.assert_allclose(learner.model()[name] - before[name], step, atol=3e-8, rtol=1e-3)


@pytest.mark.parametrize(
    "overrides",
    [
        ["variant=p1+p2", "soinn.cleanup_period=40", "soinn.max_nodes=24", "sparsity.l1=1e-5"],
        ["update.rule=plain", "network.hidden=7"],
        ["q.afterstates=true", "q.trace=0.6", "q.final_rate_share=0"],
    ],
)
def test_the_torch_head_agrees_with_the_compiled_one(overrides):
    ours, theirs = (
        trained("episodes=8", f"learner={name}", *overrides)
        for name in ("dynamic", "dynamic_torch")
    )
    for name in ("nodes", "deletions", "p2_nominated", "p2_accepted"):
        np.testing.assert_array_equal(ours.curves()[name], theirs.curves()[name])
    np.testing.assert_allclose(ours.curves()["td_error"], theirs.curves()["td_error"], atol=1e-5)
    for name, array in ours.learner.model().items():
        np.testing.assert_allclose(array, theirs.learner.model()[name], atol=1e-5)


def test_optimiser_state_follows_deaths():
    learner = trained(
        "episodes=6",
        "learner=dynamic_torch",
        "torch.optimizer=Adam",
        "torch.layers=2",
        "soinn.cleanup_period=90",
    ).learner
    empty = ~learner.features.soinns.alive.ravel()
    moments = learner.optimizer.state[learner.layer1.weight]
    assert (learner.features.soinns.wins.ravel()[empty] > 0).any()
    for tensor in (moments["exp_avg"], moments["exp_avg_sq"], learner.layer1.weight):
        assert tensor[:, ~empty].any()
        assert not tensor[:, empty].any()


@pytest.mark.parametrize(
    "overrides",
    [
        ["episodes=200"],
        ["episodes=200", "soinn.inputs=[stable+discs:a1-h4,legal]"],
        ["episodes=200", "learner=raw", "raw.planes=2"],
        ["episodes=200", "learner=patches"],
        ["episodes=3", "learner=dynamic_torch", "torch.layers=3"],
        ["episodes=3", "learner=cnn"],
    ],
)
def test_the_torch_module_gives_the_same_outputs(overrides):
    training = trained(*overrides)
    model = Model(training.config, training.learner.model())
    module = model.to_torch()
    for position, _ in random_game(model.game, 0)[:-1]:
        outputs = squares(1 if model.player.afterstates else position.legal)
        model.game.fill_planes(position, training.learner.planes)
        training.learner.evaluate(1 if model.player.afterstates else position.legal)
        values = module(torch.tensor(planes_of(model.game, position))[None])[0].detach().numpy()
        np.testing.assert_allclose(values[outputs], training.learner.q[outputs], atol=2e-5)


@pytest.mark.parametrize(
    "overrides",
    [
        ["soinn.max_nodes=4100", "network.hidden=65"],
        [
            "soinn.max_nodes=4096",
            "network.hidden=33",
            "soinn.inputs=[discs+legal+stable,stable_gain:a1-b1]",
        ],
    ],
)
def test_the_estimate_of_the_state_covers_its_padded_rows(overrides):
    settings = config(*overrides)
    state = settings.new_learner(settings.new_game()).state()
    floats = sum(array.nbytes for array in state.values() if array.dtype.kind == "f")
    assert floats < settings.state_bytes() < 2 * floats
