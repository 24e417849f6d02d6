import numpy as np
import pytest

from dqn_dynamic import archive
from dqn_dynamic.errors import Diverged
from dqn_dynamic.training.trainer import Trainer
from tests.commands import config


def finished(*overrides):
    training = Trainer(config("evaluation.final_games=10", *overrides))
    training.train()
    return training.result()


def summary(result):
    return archive.read_meta(result)["summary"] | {"train_seconds": None}


@pytest.mark.parametrize(
    "overrides",
    [
        ["variant=p1+p2", "episodes=150"],
        ["learner=raw", "episodes=150", "q.final_rate_share=0"],
        ["learner=patches", "episodes=150", "patches.growth_episodes=20"],
        ["learner=dynamic_torch", "episodes=12", "torch.optimizer=Adam", "soinn.cleanup_period=50"],
        ["learner=cnn", "episodes=12", "cnn.replay=100", "cnn.target_period=70"],
    ],
)
def test_a_trial_resumed_at_every_chance_ends_with_the_same_bits(overrides):
    settings, snapshot = config("evaluation.final_games=10", *overrides), None
    for _ in range(settings.episodes // 2):
        training = Trainer(settings)
        if snapshot:
            training.resume(snapshot)
        training.train(lambda: True)
        snapshot = training.snapshot()
    assert training.episode == settings.episodes
    assert summary(training.result()) == summary(finished(*overrides))


def test_seeds_differ_and_seed_zero_is_a_seed():
    assert (
        len(
            {
                summary(finished("episodes=5", f"seed={n}"))["weights_sha256"]
                for n in (0, 0, 1, 2**40)
            }
        )
        == 3
    )


@pytest.mark.parametrize(("variant", "act"), [("p1", "deletions"), ("p2", "p2_accepted")])
def test_a_variant_is_the_baseline_until_it_first_acts(variant, act):
    base, ours = (
        archive.read_arrays(finished("episodes=900", f"variant={v}"), "curves/")
        for v in ("baseline", variant)
    )
    first = np.flatnonzero(ours[act])[0]
    assert first > 0
    np.testing.assert_array_equal(base["td_error"][:first], ours["td_error"][:first])
    assert (base["td_error"][first:] != ours["td_error"][first:]).any()


def test_acceptance_is_absent_without_nominations():
    assert summary(finished("episodes=5", "variant=p2"))["p2_acceptance"] is None


def test_divergence_is_an_error():
    with pytest.raises(Diverged, match="NaN"):
        finished("episodes=200", "q.learning_rate=1000", "q.td_clip=1e30")


@pytest.mark.parametrize(
    ("overrides", "floor"),
    [
        (["variant=p1"], 0.8),
        (["learner=raw"], 0.9),
        (["learner=patches"], 0.9),
        (["game=connect_four", "variant=p1"], 0.65),
    ],
)
def test_it_learns(overrides, floor):
    training = Trainer(config(*overrides))
    training.train()
    assert summary(training.result())["final_win_rate"] > floor
