"""A task that changes: phases, shuffled squares and frozen SOINNs."""

import numpy as np
import pytest
import torch

from dqn_dynamic import archive
from dqn_dynamic.errors import BadInput
from dqn_dynamic.games.transcript import planes_of
from dqn_dynamic.training.model import Model
from dqn_dynamic.training.trainer import Trainer
from tests.commands import config, plan
from tests.stored_sweeps import FakePool, in_short_slices, read_curves, started_from, stored_sweep
from tests.training.test_trainer import finished, summary

ONE_TRIAL = ("variant=baseline", "seed=0", "evaluation.final_games=10")
CHANGES = ("phases.20.task.permutation=1", "phases.31.p1=true", "phases.31.q.epsilon=0.5")


def only_result(results):
    (result,) = results.finished().values()
    return result


def td_errors(*overrides):
    return archive.read_array(finished("episodes=40", *overrides), "curves/td_error")


@pytest.mark.parametrize(
    "change",
    ["task.permutation=1", "task.opponent=random", "q.learning_rate=0.1", "soinn.freeze_after=1"],
)
def test_a_phase_changes_nothing_before_its_episode_and_acts_at_once(change):
    unchanged = td_errors()
    changed = td_errors(f"phases.25.{change}")
    assert np.flatnonzero(unchanged != changed)[0] == 25


@pytest.mark.parametrize("learner", ["dynamic", "raw", "patches"])
def test_a_phase_that_repeats_a_value_changes_nothing(learner):
    trial = ("episodes=40", f"learner={learner}")
    assert summary(finished(*trial, "phases.13.q.epsilon=0.1")) == summary(finished(*trial))


def test_phases_give_the_same_result_in_any_slices(tmp_path):
    pool = FakePool(answer=in_short_slices)
    sliced = only_result(stored_sweep(tmp_path, *ONE_TRIAL, "episodes=40", *CHANGES, pool=pool))
    whole = summary(finished("episodes=40", *CHANGES))
    assert len(pool.jobs) > 20
    assert sliced.summary["weights_sha256"] == whole["weights_sha256"]


@pytest.mark.parametrize(("stored", "start"), [(15, 15), (20, 20), (21, 0)])
def test_a_phase_builds_on_a_stored_trial_that_ends_before_it(tmp_path, stored, start):
    # The stored trial does not read the heir, which the later phase does.
    trial = (*ONE_TRIAL, "episodes=40", "deletion.heir=nearest", *CHANGES)
    stored_sweep(tmp_path / "used", *ONE_TRIAL, f"episodes={stored}")
    pool = FakePool()
    continued = only_result(stored_sweep(tmp_path / "used", *trial, pool=pool))
    fresh = only_result(stored_sweep(tmp_path / "fresh", *trial))
    assert started_from(pool) == [start]
    assert continued.summary | {"train_seconds": 0} == fresh.summary | {"train_seconds": 0}
    assert read_curves(continued.path)["won"].tolist() == read_curves(fresh.path)["won"].tolist()


def test_a_later_phase_builds_on_an_earlier_one(tmp_path):
    stored_sweep(tmp_path, *ONE_TRIAL, "episodes=30", CHANGES[0])
    pool = FakePool()
    stored_sweep(tmp_path, *ONE_TRIAL, "episodes=40", *CHANGES, pool=pool)
    assert started_from(pool) == [30]


def test_a_setting_that_only_a_phase_reads_makes_another_trial():
    arms = plan(
        "smoke", "variant=baseline", "phases.5.p1=true", "deletion.heir=cosine,nearest"
    ).arms
    assert len(arms) == 2


def test_a_baseline_that_gains_p1_says_so_in_its_name():
    assert config("phases.5.p1=true").variant == "baseline with phases.5.p1=true"


def test_a_sweep_file_lists_its_phases(tmp_path):
    file = tmp_path / "change.yaml"
    file.write_text("axes: {seed: 0}\nphases:\n  100: {task: {permutation: 2}}\n  1000: {p2: true}")
    phases = plan(file).arms[0].config.phases
    assert phases == {"100": {"task.permutation": 2}, "1000": {"p2": True}}


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("phases.10.network.hidden=8", "network.hidden cannot change during training"),
        ("phases.10.soinn.max_nodes=8", "soinn.max_nodes cannot change during training"),
        ("phases.10.q.epsilon=2", "phases.10.q.epsilon=2: q.epsilon cannot be 2"),
        ("phases.10.q.epsilom=0.2", "Did you mean q.epsilon"),
        ("phases.0.q.epsilon=0.2", "write a phase's key as"),
        ("phases.5000.q.epsilon=0.2", "would start after the last of the 5,000 episodes"),
        ("phases.10.deletion.heir=nearest", "has no effect.* Who inherits under p1"),
        ("phases.10.turnover=steady", "but not turnover"),
        ("measure_every=5001", "nothing would be measured"),
    ],
)
def test_a_phase_that_cannot_work_is_refused(override, message):
    with pytest.raises(BadInput, match=message):
        config(override)


def test_afterstates_are_refused_against_a_fixed_opponent():
    with pytest.raises(BadInput, match=r"task\.opponent needs q\.afterstates=false"):
        config("learner=patches", "phases.10.task.opponent=random")


@pytest.mark.parametrize("game", ["reversi", "connect_four"])
def test_a_permutation_shuffles_the_squares_in_use_alike_in_each_plane(game):
    model = Model.read(finished("episodes=2", f"game={game}", "phases.1.task.permutation=3"))
    places = model.player.places
    in_use = np.ravel(model.config.game_facts().grid)
    assert sorted(places[in_use]) == sorted(in_use)
    assert (places[in_use] != in_use).mean() > 0.8
    position = model.sample_positions(9)[-1]
    model.player.present(model.game, position)
    seen = np.unpackbits(model.player.learner.planes.view(np.uint8), axis=1, bitorder="little")
    real = planes_of(model.game, position).reshape(4, 64)
    assert (seen[:, places].astype(int) - seen[:, 64 + places]).tolist() == real.tolist()


@pytest.mark.parametrize("learner", ["dynamic", "cnn"])
def test_a_model_keeps_its_last_permutation_in_torch(learner):
    model = Model.read(finished("episodes=4", f"learner={learner}", "phases.2.task.permutation=1"))
    position = model.sample_positions(5)[-1]
    values = model.move_values(position)
    outputs = model.to_torch()(torch.tensor(planes_of(model.game, position))[None])[0]
    assert outputs[list(values)].tolist() == pytest.approx(list(values.values()), abs=1e-5)


@pytest.mark.parametrize("learner", ["dynamic", "patches"])
def test_frozen_soinns_stay_as_they_are_while_the_network_learns(learner):
    models = []
    for episodes in (10, 30):
        trainer = Trainer(
            config(f"learner={learner}", "soinn.freeze_after=10", f"episodes={episodes}")
        )
        trainer.train()
        models.append(trainer.learner.model())
    changed = {name for name in models[0] if (models[0][name] != models[1][name]).any()}
    assert changed == {f"layers.{n}.{part}" for n in (0, 1) for part in ("weight", "bias")}
