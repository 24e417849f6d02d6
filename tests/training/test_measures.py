"""Measures during training, and what a user's measure can look at."""

import csv
import itertools

import numpy as np
import pytest
import torch

import dqn_dynamic as dqn
from dqn_dynamic.games.transcript import planes_of
from dqn_dynamic.training.model import Model
from dqn_dynamic.training.trainer import Trainer
from examples.plasticity.plasticity import dormant_share, effective_rank
from tests.commands import config
from tests.stored_sweeps import FakePool, in_short_slices, read_curves, started_from, stored_sweep
from tests.tracking.mirroring import mirror, runs_of
from tests.tracking.test_runs import history
from tests.training.test_phases import ONE_TRIAL, only_result
from tests.training.test_trainer import finished, summary

MEASURES = """
import dqn_dynamic as dqn

@dqn.measure
def bias(model):
    return model.arrays["layers.1.bias"].sum() * 1

@dqn.measure
def wins(model, curves):
    return curves["won"].sum()
"""
TRIAL = (*ONE_TRIAL, "episodes=25", "measure_every=10", "measure_games=20")


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    out = tmp_path_factory.mktemp("measured")
    (out / "measures.py").write_text(MEASURES)
    return stored_sweep(out, *TRIAL, code=out / "measures.py", reports=True)


@pytest.mark.parametrize("learner", ["dynamic", "patches", "cnn"])
def test_measuring_does_not_change_the_training(learner):
    trial = (f"learner={learner}", "episodes=9")
    during = finished(*trial, "measure_every=2", "measure_games=2")
    assert summary(during) == summary(finished(*trial))


def test_a_measurement_is_that_of_the_model_at_that_episode(measured):
    curves = dqn.load_curves(measured.folder.path).set_index("episode")
    shorter = Model.read(finished("episodes=20"))
    assert curves["measured_heuristic_score"].dropna().index.tolist() == [10, 20]
    assert curves.loc[20, "measured_bias"] == shorter.arrays["layers.1.bias"].sum()
    assert curves.loc[20, "measured_wins"] == curves["won"].iloc[:20].sum()
    assert only_result(measured).summary["wins"] == curves["won"].sum()


def test_the_report_plots_the_measurements(measured):
    with (measured.folder.figures / "measures.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["curve"] == "measured_wins"]
    won = read_curves(only_result(measured).path)["won"]
    assert [(row["episode"], float(row["mean"])) for row in rows] == [
        ("10", won[:10].sum()),
        ("20", won[:20].sum()),
    ]


def test_mlflow_has_the_measurements_of_each_seed_and_their_mean(measured):
    folder = measured.folder
    mirror(folder)
    won = read_curves(only_result(measured).path)["won"]
    for run in (*runs_of(folder, "seed"), *runs_of(folder, "mean")):
        assert history(folder, run, "measured_wins") == {10: won[:10].sum(), 20: won[:20].sum()}
    assert run.data.tags["level"] == "mean"


def test_slow_measurements_make_a_short_trial_worth_pausing(monkeypatch):
    clock = itertools.count(step=10)
    monkeypatch.setattr("time.perf_counter", lambda: next(clock))
    trainer = Trainer(config("episodes=5", "measure_every=1", "measure_games=2"))
    trainer.train(lambda: True)
    assert trainer.seconds_left() >= 40


def test_measurements_are_the_same_in_slices_and_after_training_longer(measured, tmp_path):
    code = measured.folder.out / "measures.py"
    stored_sweep(tmp_path, *ONE_TRIAL, "episodes=13", *TRIAL[-2:], code=code)
    pool = FakePool(answer=in_short_slices)
    sliced = only_result(stored_sweep(tmp_path, *TRIAL, code=code, pool=pool))
    whole = only_result(measured)
    assert started_from(pool)[:2] == [13, 15]
    assert sliced.summary["wins"] == whole.summary["wins"]
    for name in ("measured_bias", "measured_wins", "measured_heuristic_score"):
        np.testing.assert_array_equal(read_curves(sliced.path)[name], read_curves(whole.path)[name])


def test_an_edited_measure_is_taken_again_throughout(measured, tmp_path):
    code = tmp_path / "measures.py"
    code.write_text(MEASURES)
    stored_sweep(tmp_path, *TRIAL, code=code)
    code.write_text(MEASURES.replace("* 1", "* 2"))
    edited = read_curves(only_result(stored_sweep(tmp_path, *TRIAL, code=code)).path)
    assert (
        edited["measured_bias"][9]
        == 2 * read_curves(only_result(measured).path)["measured_bias"][9]
    )


def test_the_early_win_rate_covers_the_first_fifth_also_after_training_longer(tmp_path):
    stored_sweep(tmp_path, *ONE_TRIAL, "episodes=50")
    result = only_result(stored_sweep(tmp_path, *ONE_TRIAL, "episodes=152"))
    assert result.summary["early_win_rate"] == read_curves(result.path)["won"][:31].mean()


@pytest.mark.parametrize("learner", ["dynamic", "raw", "dynamic_torch", "cnn"])
def test_the_activations_are_what_the_output_layer_is_given(learner):
    model = Model.read(finished(f"learner={learner}", "episodes=3"))
    positions = model.sample_positions(6)
    planes = torch.tensor(np.array([planes_of(model.game, position) for position in positions]))
    hidden = model.activations(positions)
    outputs = hidden @ model.arrays["layers.1.weight"].T + model.arrays["layers.1.bias"]
    np.testing.assert_allclose(outputs, model.to_torch()(planes).detach(), atol=1e-5)


def test_every_model_gets_the_same_sample_of_positions():
    one, other = (Model.read(finished("episodes=1", f"seed={seed}")) for seed in (0, 1))
    assert one.sample_positions() == other.sample_positions()
    assert len(set(one.sample_positions())) > 240


class WithActivations:
    def __init__(self, activations):
        self.activations = lambda _: np.array(activations)
        self.sample_positions = list


def test_the_example_counts_dormant_units_and_the_effective_rank():
    model = WithActivations([[2, 0, 0, 0.001], [0, -2, 0, 0], [0, 0, 2, 0]])
    assert dormant_share(model) == 0.25
    assert effective_rank(model) == pytest.approx(3, abs=1e-3)
