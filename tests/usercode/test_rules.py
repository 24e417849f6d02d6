"""A user's rules, networks and the record of deletions, in real training."""

import subprocess

import numpy as np
import pytest
import torch

import dqn_dynamic as dqn
from dqn_dynamic import archive
from dqn_dynamic.component import Own
from dqn_dynamic.games.transcript import planes_of
from dqn_dynamic.training.model import sha256
from dqn_dynamic.training.trainer import Trainer
from dqn_dynamic.training.worker import advance, failure
from dqn_dynamic.usercode.sources import Source
from tests.commands import QUICK, ROOT, Launch, config, hashes
from tests.stored_sweeps import FakePool, stored_sweep
from tests.training.test_own_code import with_rules

TURNOVER = ("soinn.max_age=4", "soinn.cleanup_period=40", "soinn.max_nodes=40", QUICK[1])
LEARNERS = [("learner=dynamic", "episodes=20"), ("learner=patches", "episodes=6")]
LEARNERS.append(("learner=dynamic_torch", "episodes=6"))
RULES = """
import numpy as np
from torch import nn
import dqn_dynamic as dqn

@dqn.heir
def my_p1(soinn, dying):
    others, weights = soinn.survivors, soinn.weights
    lengths = np.linalg.norm(weights[others], axis=1)
    heir = others[(weights[others] @ weights[dying] / np.where(lengths, lengths, np.inf)).argmax()]
    weights[heir] += weights[dying]
    return heir

@dqn.nominee
def my_p2(soinn, candidates):
    return candidates[np.abs(soinn.weights[candidates]).sum(1).argmin()]

@dqn.cleanup
def my_noise(soinn):
    return [node for node in soinn.survivors if len(soinn.neighbours(node)) <= 1]

@dqn.cleanup
def everything(soinn):
    return soinn.survivors

@dqn.cleanup
def a_mask(soinn):
    return soinn.wins > 1

@dqn.heir(counters=["by_isolated", "by_noise", "by_p2"])
def by_cause(soinn, dying):
    soinn.counters["by_" + soinn.cause(dying)] += 1

@dqn.heir(counters=["calls"])
def restless(soinn, dying):
    soinn.counters["calls"] += 1
    soinn.state["pull"] = soinn.state.get("pull", np.float32(1)) * 0.99
    soinn.state["last"] = soinn.state.get("last", 0.0) / 2 + soinn.weights[dying]
    soinn.weights = soinn.weights + 1e-4 * soinn.state["last"]  # empty slots too
    soinn.bias = soinn.bias + soinn.state["pull"] * soinn.rng.normal() * soinn.outputs().mean() / 99

@dqn.heir
def checking(soinn, dying):
    soinn.state["outputs"], soinn.state["episode"] = soinn.outputs(), soinn.episode
    assert all(dying in soinn.neighbours(other) for other in soinn.neighbours(dying))

@dqn.heir
def broken(soinn, dying):
    if soinn.episode > 20:  # after the rehearsal
        return soinn.weights[dying] + soinn.missing

@dqn.heir
def paused(soinn, dying):
    breakpoint()

@dqn.network
def dropping(shape, outputs, width: int = 8):
    inputs = int(np.prod(shape))
    layers = [nn.Linear(inputs, width), nn.Tanh(), nn.Dropout(0.3), nn.Linear(width, outputs)]
    return nn.Sequential(nn.Flatten(), *layers)
"""
SOURCES = [Source("rules.py", RULES)]


@pytest.fixture
def rules(tmp_path):
    (tmp_path / "rules.py").write_text(RULES)
    return tmp_path / "rules.py"


def trained(*overrides, **rules):
    """Without the planner, whose rehearsal would take longer than the trial."""
    typed = {override.partition("=")[0]: override for override in (*TURNOVER, *overrides)}
    trainer = Trainer(with_rules(config(*typed.values()), **rules), sources=SOURCES)
    trainer.train()
    return trainer


@pytest.mark.parametrize("learner", LEARNERS)
def test_p1_and_p2_as_a_users_rules_match_the_built_in_ones(learner):
    ours = trained(*learner, "variant=p1+p2")
    theirs = trained(*learner, "variant=p1+p2", heir="my_p1", nominee="my_p2")
    neither = trained(*learner).learner.model()["layers.0.weight"]
    assert ours.totals["p2_nominated"] > 0
    assert ours.totals | {"seconds": 0} == theirs.totals | {"seconds": 0}
    for name, array in ours.learner.model().items():
        np.testing.assert_allclose(theirs.learner.model()[name], array, atol=1e-5)
    assert not np.allclose(neither, ours.learner.model()["layers.0.weight"], atol=1e-5)


def test_a_users_cleanup_matches_the_built_in_one():
    ours = trained("episodes=20", "variant=p1+p2")
    theirs = trained("episodes=20", "variant=p1+p2", cleanup="my_noise")
    assert sha256(theirs.learner.model()) == sha256(ours.learner.model())


def test_two_nodes_outlive_any_cleanup():
    trainer = trained("episodes=1", "soinn.cleanup_period=1", cleanup="everything")
    assert trainer.curves()["nodes"].tolist() == [[2, 2]]


def test_a_cleanup_that_returns_a_mask_fails():
    with pytest.raises(dqn.Error, match=r"(?s)clean-up a_mask returned .* not the slots of nodes"):
        trained("episodes=1", cleanup="a_mask")


def test_an_heir_sees_the_cause_that_the_record_has():
    soinn = ("soinn.max_age=2", "soinn.cleanup_period=100")
    p2 = ("deletion.p2_min_age=1", "deletion.p2_max_neighbours=99")
    trainer = trained(
        "episodes=9", "variant=p1+p2", *soinn, *p2, "deletion.record=true", heir="by_cause"
    )
    recorded = np.bincount(trainer.curves()["deletion_record"][:, 3].astype(int))
    seen = np.array(list(trainer._hooks.counted().values()))
    assert (seen > 0).all()
    assert (seen <= recorded).all()  # A node without weights needs no heir.
    assert seen[2] == recorded[2] == trainer.totals["p2_accepted"]


def finished(settings, should_pause):
    """The summary, the record of deletions and the model, with a new trainer after each pause."""
    snapshot = b""
    records = []
    is_done = False
    while not is_done:
        trainer = Trainer(settings, snapshot, sources=SOURCES)
        is_done = trainer.train(should_pause) and trainer.play_final_games(should_pause)
        snapshot = trainer.snapshot()
        records += trainer.curves().get("deletion_record", np.zeros(0)).tolist()
    summary = archive.read_meta(trainer.result())["summary"] | {"train_seconds": 0}
    return summary, records, trainer.learner.model()


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_rules_random_numbers_state_and_counters_survive_every_pause(learner):
    settings = config(*TURNOVER, *learner, "variant=p1", "deletion.record=true")
    settings = with_rules(settings, heir="restless")
    summary, records, model = finished(settings, lambda: True)
    expected_summary, expected_records, _ = finished(settings, lambda: False)
    assert summary == expected_summary
    assert records == expected_records
    assert 0 < summary["calls"] <= summary["deletions"] == len(records)
    assert not model["layers.0.weight"][:, ~model["alive"].ravel()].any()


def with_dropout(learner, device):
    settings = config(f"learner={learner}", "episodes=6", QUICK[1])
    network = settings.torch.model_copy(update={"network": "dropping"})
    own = Own(settings={"dropping": {}})
    return settings.model_copy(update={"torch": network, "own": own, "device": device})


NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=NEEDS_GPU)]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("learner", ["cnn", "dynamic_torch"])
def test_a_networks_dropout_survives_every_pause(learner, device):
    settings = with_dropout(learner, device)
    assert finished(settings, lambda: True)[0] == finished(settings, lambda: False)[0]


@pytest.mark.filterwarnings("error:.*cuBLAS")
@pytest.mark.parametrize("device", DEVICES)
def test_a_network_trains_with_fixed_kernels_and_leaves_the_callers_torch_alone(
    device, monkeypatch
):
    def callers_state():
        # Until CUDA starts, torch only notes the seeds that it is given.
        cuda_state = torch.cuda._lazy_seed_tracker.get_calls()
        if torch.cuda.is_initialized():
            cuda_state = torch.cuda.get_rng_state().tolist()
        return torch.get_rng_state().tolist(), cuda_state, kernel_choice()

    def kernel_choice():
        cudnn = torch.backends.cudnn
        return cudnn.benchmark, cudnn.deterministic, torch.are_deterministic_algorithms_enabled()

    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    trainer = Trainer(with_dropout("cnn", device), sources=SOURCES)
    choices = set()
    trainer.learner.network.register_forward_hook(lambda *_: choices.add(kernel_choice()))
    before = callers_state()
    trainer.train()
    assert choices == {(False, True, device == "cuda")}
    assert callers_state() == before


@pytest.mark.parametrize("learner", LEARNERS)
def test_the_views_outputs_are_the_networks(learner):
    trainer = trained(*learner, "variant=p1", heir="checking")
    view = trainer._hooks.views[0]
    net = trainer.learner
    assert 0 < view.state["episode"] <= trainer.episode
    net.begin_episode(98, 0.0)
    net.model()  # applies the step that is still pending
    for _ in range(40):  # to a clean-up, so that a torch learner's first layer is copied out
        net.evaluate(0)
        net.keep()
    net.begin_episode(99, 0.0)
    expected = view.outputs()
    for planes, outputs in zip(net.features.deletion.recent, expected[:20], strict=False):
        net.planes[...] = planes
        net.evaluate(1)
        assert outputs[0] == pytest.approx(net.q[0], abs=5e-3)


def test_the_record_changes_no_bit_and_shows_what_p1_saves(tmp_path):
    words = ("seed=0", "episodes=300", "soinn.max_age=12", QUICK[1])
    stored_sweep(tmp_path / "plain", *words)
    results = stored_sweep(tmp_path, *words, "deletion.record=true")
    assert hashes(tmp_path) == hashes(tmp_path / "plain")
    rows = dqn.load_deletions(out=tmp_path)
    totals = dqn.load_results(out=tmp_path).set_index("variant")
    by_variant = rows.groupby("variant")
    assert by_variant.size().to_dict() == totals["deletions"].to_dict()
    assert by_variant["shock"].mean().to_dict() == pytest.approx(totals["mean_shock"].to_dict())
    assert (
        rows[rows["cause"] == "p2"].groupby("variant").size()["p2"] == totals["p2_accepted"]["p2"]
    )
    assert set(rows["cause"]) == {"isolated", "noise", "p2"}
    assert set(rows.dropna(subset="heir")["variant"]) == {"p1", "p1+p2"}
    curves = dqn.load_curves(next(iter(results.finished().values())).path)
    assert by_variant.get_group("baseline").eval("episode <= 100").sum() == curves["deletions"][100]
    assert totals["mean_shock"]["p1"] < totals["mean_shock"]["baseline"]
    with pytest.raises(dqn.BadInput, match=r"deletion\.record=true"):
        dqn.load_deletions(out=tmp_path / "plain")


def test_an_exception_fails_the_trial_with_the_users_own_traceback(tmp_path, rules):
    def answer(job):
        rules.unlink()  # as on a worker that shares no disk
        try:
            return advance(job)
        except AttributeError as error:
            return failure(error)

    said = []
    words = ("variant=p1", "seed=0", "deletion.heir=broken", *TURNOVER)
    stored_sweep(tmp_path, *words, code=[rules], pool=FakePool(answer=answer), say=said.append)
    output = "\n".join(said)
    assert "failed: AttributeError" in output
    line = RULES.splitlines().index("def broken(soinn, dying):") + 3
    assert f'File "{rules}", line {line}, in broken\n    return soinn.weights[dying] +' in output


@pytest.mark.slow
def test_a_breakpoint_works_under_train(tmp_path, rules):
    words = ("variant=p1", "deletion.heir=paused", "episodes=5", *TURNOVER, "--code", rules)
    launch = Launch("train", *words, "--out", tmp_path, stdin=subprocess.PIPE)
    launch.process.communicate(b"p 'shape', soinn.weights.shape\nimport os; os._exit(0)\n")
    assert "('shape', (64, 64))" in launch.succeed()


@pytest.mark.slow
@pytest.mark.parametrize("learner", ["cnn", "dynamic_torch"])
def test_a_users_network_loads_only_when_trusted(tmp_path, rules, learner):
    words = (f"learner={learner}", "variant=baseline", "seed=0", "episodes=2", QUICK[1])
    results = stored_sweep(
        tmp_path, *words, "torch.network=dropping", "dropping.width=5", code=[rules]
    )
    rules.unlink()
    (path,) = dqn.load_results(out=tmp_path).query("`dropping.width` == 5")["model"]
    with pytest.raises(dqn.BadInput, match="trust=True"):
        dqn.load_model(path)
    model = dqn.load_model(path, trust=True)
    start = model.game.start()
    outputs = model.to_torch()(torch.tensor(planes_of(model.game, start))[None])[0]
    for move, value in model.move_values(start).items():
        assert outputs[move].item() == pytest.approx(value, abs=1e-5)
    assert archive.read_meta(next(iter(results.finished().values())).path)["sources"][0][1] == RULES


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", sorted(path.parent.name for path in ROOT.glob("examples/*/sweep.yaml"))
)
def test_every_example_runs(tmp_path, name):
    # The last two need longer, for their first deletion and their first measurement.
    episodes = {"own_network": 3, "othello6": 130, "plasticity": 250}.get(name, 80)
    short = f"episodes={episodes}"
    stored_sweep(tmp_path, "seed=0", short, QUICK[1], sweep=ROOT / f"examples/{name}/sweep.yaml")
    results = dqn.load_results(out=tmp_path)
    assert results["weights_sha256"].is_unique
    assert len(results) > 1
