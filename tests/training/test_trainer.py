import numpy as np
import pytest

from dqn_dynamic import archive
from dqn_dynamic.errors import Diverged
from dqn_dynamic.learners.base import prefixed
from dqn_dynamic.training.trainer import Trainer
from tests import golden
from tests.commands import config

LEARNERS = [
    ["variant=p1+p2", "episodes=150"],
    ["learner=raw", "episodes=150"],
    ["learner=patches", "episodes=150", "patches.growth_episodes=20"],
    [
        "learner=patches",
        "episodes=60",
        "patches.batch=500",
        "patches.rare_gain=5",
        "evaluate_every=7",
    ],
    ["learner=dynamic_torch", "episodes=12", "torch.optimizer=Adam", "soinn.cleanup_period=50"],
    ["learner=cnn", "episodes=12", "cnn.replay=100", "cnn.target_period=70"],
]


def finish(trainer):
    trainer.train()
    trainer.play_final_games()
    result = trainer.result()
    arrays = archive.read_arrays(result) | prefixed(trainer.curves(), "curves/")
    return archive.pack(archive.read_meta(result), arrays)


def finished(*overrides):
    return finish(Trainer(config("evaluation.final_games=10", *overrides)))


def summary(result):
    return archive.read_meta(result)["summary"] | {"train_seconds": None}


@pytest.mark.parametrize("case", golden.GOLDEN)
def test_the_bits_are_the_releases(case):
    if not (known := golden.GOLDEN[case].get(golden.machine_for(case))):
        pytest.skip("torch's bits are recorded for another CPU or version")
    assert golden.computed(case) == known


@pytest.mark.parametrize("overrides", [*LEARNERS, ["episodes=20", "q.final_rate_share=0"]])
def test_a_trial_resumed_at_every_chance_ends_with_the_same_bits(overrides):
    settings = config("evaluation.final_games=10", *overrides)
    snapshot = b""
    for expected in range(0, settings.episodes, 2):
        trainer = Trainer(settings, snapshot)
        assert trainer.episode == expected
        trainer.train(lambda: True)
        snapshot = trainer.snapshot()
    for played in range(0, 20, 2):
        trainer = Trainer(settings, snapshot)
        assert trainer.final_games.games_left() == 20 - played
        assert trainer.play_final_games(lambda: True) == (played == 18)
        snapshot = trainer.snapshot()
    assert summary(trainer.result()) == summary(finished(*overrides))


@pytest.mark.parametrize("overrides", LEARNERS)
def test_a_result_goes_on_to_the_bits_of_a_longer_trial(overrides):
    longer = config("evaluation.final_games=10", *overrides)
    shorter = longer.model_copy(update={"episodes": longer.episodes // 3})
    trainer = Trainer(longer, finish(Trainer(shorter)))
    assert trainer.episode == shorter.episodes
    assert summary(finish(trainer)) == summary(finished(*overrides))


def test_a_snapshot_does_not_grow_with_episodes_or_with_room_for_edges():
    trainer = Trainer(config("learner=raw", "raw.planes=1", "episodes=20000"))
    trainer.train(lambda: True)
    early = len(trainer.snapshot())
    trainer.train()
    assert len(trainer.snapshot()) < 1.02 * early

    def size(max_age):
        trainer = Trainer(config("episodes=2", "soinn.max_nodes=2048", f"soinn.max_age={max_age}"))
        trainer.train()
        return len(trainer.snapshot())

    assert size(1000) < 1.02 * size(50)


def test_seeds_differ_and_seed_zero_is_a_seed():
    results = [finished("episodes=5", f"seed={seed}") for seed in (0, 0, 1, 2**40)]
    assert len({summary(result)["weights_sha256"] for result in results}) == 3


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


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["q.learning_rate=1000", "q.td_clip=1e30"], "diverged"),
        (["learner=raw", "q.learning_rate=0.16"], "a mean TD error of"),
    ],
)
def test_a_trial_that_blows_up_fails(overrides, cause):
    with pytest.raises(Diverged, match=cause):
        [finished("episodes=300", f"seed={seed}", *overrides) for seed in range(8)]


@pytest.mark.parametrize(
    ("overrides", "floor"),
    [
        (["variant=p1"], 0.8),
        (["learner=raw"], 0.9),
        (["learner=patches"], 0.9),
        pytest.param(
            ["learner=cnn", "episodes=1200", "evaluation.final_games=200"],
            0.66,
            marks=pytest.mark.slow,
        ),
        (["game=connect_four", "variant=p1"], 0.65),
    ],
)
def test_it_learns(overrides, floor):
    assert summary(finish(Trainer(config(*overrides))))["final_win_rate"] > floor


def test_an_evaluation_game_stands_for_the_episodes_up_to_the_next():
    every, sparse = (Trainer(config("episodes=700", f"evaluate_every={n}")) for n in (1, 7))
    every.train()
    while not sparse.train(lambda: True):
        pass
    won = sparse.curves()["won"].reshape(-1, 7)
    assert (won == won[:, :1]).all()
    assert won.mean() == pytest.approx(every.curves()["won"].mean(), abs=0.15)
    np.testing.assert_array_equal(sparse.curves()["td_error"], every.curves()["td_error"])
