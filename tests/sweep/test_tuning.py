"""`tune`, mostly on a pool that invents its scores."""

import math
import random
import signal

import numpy as np
import pytest
import yaml

import dqn_dynamic as dqn
from dqn_dynamic import archive
from dqn_dynamic.config.question import SEEDS
from dqn_dynamic.errors import BadInput, Error
from dqn_dynamic.training.worker import Slice, State, advance
from tests.commands import EXAMPLE, QUICK, Launch, hashes, plan, runs, table, wait_for
from tests.stored_sweeps import FakePool, started_from, stored_sweep

RATE = "q.learning_rate=tag(log,interval(1e-4,1))"
SPACE = ("variant=baseline,p1", RATE, "q.epsilon=interval(0.01,0.5)")
BEST = {"baseline": 0.001, "p1": 0.1}


def invented(job):
    """Best at a rate that depends on the variant, and diverging above 0.4."""
    settings, rate = job.settings, job.settings["q"]["learning_rate"]
    if rate > 0.4:
        return Slice(State.DIVERGED, reason="diverged (NaN)")
    score = 0.9 - 0.05 * math.log10(rate / BEST[settings["variant"].partition(",")[0]]) ** 2
    score += np.random.default_rng(settings["seed"]).normal(0, 0.005)
    meta = {"config": settings, "episode": settings["episodes"], "has_state": False}
    meta |= {"summary": {"mean_win_rate": score}, "provenance": {"code": job.code, "cpu": ""}}
    return Slice(State.FINISHED, archive.pack(meta, {}), archive.pack({}, {}))


def search(out, *overrides, budget=30, pool=None, sweep="paper"):
    """The results of its winners' sweep."""
    pool = pool or FakePool(1, invented)
    return stored_sweep(out, *overrides, sweep=sweep, pool=pool, tunes=True, budget=budget)


def searching(pool):
    return [job for job in pool.jobs if job.settings["seed"] in SEEDS]


def test_each_arm_gets_its_own_best_within_the_same_budget_on_seeds_that_never_judge(tmp_path):
    results = search(tmp_path, *SPACE, pool=(pool := FakePool(1, invented)))
    for arm in results.plan.arms:
        assert 0.5 < arm.config.q.learning_rate / BEST[arm.config.variant] < 2
    assert {a.config.variant: a.config.p1 for a in results.plan.arms} == {"baseline": 0, "p1": 1}
    assert searching(pool) == pool.jobs[:-20]
    assert results.plan.seeds == list(range(10))
    for arm in results.ledger.arms:
        jobs = [job for job in searching(pool) if job.settings["variant"] == arm.label]
        continued = sum(bool(candidate.scores) for candidate in arm.candidates)
        episodes = sum(job.settings["episodes"] for job in jobs) - 1667 * continued
        assert 28 < episodes / 5000 <= 30.01
        assert len(arm.candidates[arm.winner].scores) == 2
        assert arm.importance["q.learning_rate"] > arm.importance["q.epsilon"]
    assert any(c.early_score is None for arm in results.ledger.arms for c in arm.candidates)


def test_the_outcome_does_not_depend_on_workers_order_stops_or_an_earlier_budget(tmp_path):
    expected = search(tmp_path / "alone", *SPACE).ledger
    for workers in (3, 24):
        rng, out = random.Random(workers), tmp_path / str(workers)
        search(out, *SPACE, budget=12, pool=FakePool(workers, invented, rng))
        for stop_after in (rng.randrange(1, 40), None):
            results = search(
                out, *SPACE, pool=(pool := FakePool(workers, invented, rng, stop_after))
            )
        assert results.ledger == expected
        assert len(searching(pool)) < len(expected.files) - 30
    search(tmp_path / "wide", *SPACE, pool=(pool := FakePool(24, invented)))
    assert np.mean(pool.loads[:-20]) > 12


def test_good_settings_go_on_from_their_snapshots(tmp_path):
    pool = FakePool(answer=advance)
    search(tmp_path, "variant=p1", "seed=0", "q.epsilon=interval(0,1)", *QUICK, budget=4, pool=pool)
    lengths = [job.settings["episodes"] for job in searching(pool)]
    assert list(zip(started_from(pool), lengths, strict=False)) == [(0, 10)] * 6 + [(10, 30)] * 2


def test_a_crash_is_no_score_and_a_space_that_only_diverges_is_named(tmp_path):
    crashing = FakePool(2, lambda job: Slice(State.FAILED, reason="KeyError"))
    for words, pool, message in (
        (SPACE, crashing, "a trial failed: KeyError"),
        (("variant=p1", "q.learning_rate=interval(0.5,1)"), None, "No setting tried for p1"),
    ):
        with pytest.raises(Error, match=message):
            search(tmp_path / message, *words, pool=pool)


def test_a_space_in_a_file_and_panels_that_keep_their_pairs(tmp_path):
    (tmp_path / "x.yaml").write_text(
        "axes: {variant: [baseline, p1], soinn.max_age: [12, 50]}\n"
        "tune:\n  network.hidden: interval(8, 64)\n  deletion.heir: [cosine, nearest]\n"
    )
    folder = search(tmp_path, sweep=tmp_path / "x.yaml", budget=5).folder
    tuned = yaml.safe_load(folder.tuned.read_text())
    assert tuned["compare"]["reference"]["p1, soinn.max_age=50"] == "baseline, soinn.max_age=50"
    assert ["deletion.heir" in variant for variant in tuned["variants"].values()] == [0, 0, 1, 1]
    assert {type(variant["network.hidden"]) for variant in tuned["variants"].values()} == {int}
    assert [arm.config.soinn.max_age for arm in plan(folder.tuned).arms] == [12, 50] * 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("q.epsilon=interval(0.5,0.1)", "empty"),
        ("q.epsilon=interval(0.5,2)", "less than or equal to 1"),
        ("q.epsilon=tag(log,interval(0,1))", "log scale cannot reach 0"),
        ("q.epsilon=tag(tune,choice(0.1))", "nothing to choose"),
        ("soinn.max_age=interval(1.5,9)", "whole number"),
        ("cnn.batch=interval(1,9)", "no effect"),
        ("q.epsilom=interval(0,1)", "Did you mean q.epsilon?"),
        ("episodes=interval(1,9)", "cannot be tuned"),
        ("q.epsilon=0.1,0.2", "nothing to tune"),
        (f"{RATE} seed={SEEDS[0]}", "tuning's own"),
    ],
)
def test_a_bad_space_is_refused(words, message):
    with pytest.raises(BadInput) as refusal:
        plan("paper", *words.split(), tunes=True)
    assert message in str(refusal.value)


def test_a_range_given_to_sweep_points_to_tune():
    with pytest.raises(BadInput, match="dqn-dynamic tune"):
        plan("paper", RATE)


@pytest.mark.slow
def test_a_users_rule_is_tuned_killed_settled_browsed_and_extended(tmp_path):
    words = (
        EXAMPLE,
        "variant=p1,bias",
        "bias.share=interval(0,2)",
        RATE,
        "episodes=600",
        "seed=0,1",
    )
    options = ("--budget", 12, "--settle", "--max-seeds", 3, "--name", "idea", "--out", tmp_path)
    for number in (signal.SIGKILL, signal.SIGINT):
        stored = len(list(tmp_path.glob("idea/tuning/trials/*")))
        launch = Launch("tune", *words, *options)
        wait_for(
            lambda stored=stored: len(list(tmp_path.glob("idea/tuning/trials/*"))) > stored + 3
        )
        launch.process.send_signal(number)
        launch.exit_code()
    assert "still being tuned" in (tmp_path / "idea/report.html").read_text()
    Launch("tune", *words, *options).succeed()
    calm = dqn.tune(
        *words, budget=12, settle=True, max_seeds=3, name="idea", out=tmp_path / "calm", workers=1
    )
    assert sorted(calm["weights_sha256"]) == sorted(h for *_, h in hashes(tmp_path, "idea"))
    assert len(table(tmp_path, "idea")) == len(runs(tmp_path)) == 6

    page, candidates = (tmp_path / "idea/report.html").read_text(), runs(tmp_path, "candidate")
    assert all(
        f'id="{name}"' in page for name in ("tuning_progress", "tuning_settings", "importance")
    )
    (winner,) = [
        r for r in candidates if r.data.params["arm"] == "bias" and "verdict" in r.data.tags
    ]
    assert float(winner.data.params["bias.share"]) == calm["bias.share"].max()

    assert "6 of 6 trials are stored" in Launch("tune", tmp_path / "idea").succeed()
    Launch("tune", tmp_path / "idea", "--budget", 16).succeed()
    assert len(runs(tmp_path, "candidate")) > len(candidates)
    again = ("sweep", tmp_path / "idea/tuned.yaml", "--out", tmp_path / "again", "seed=range(3)")
    Launch(*again).succeed()
    assert hashes(tmp_path / "again", "tuned") == hashes(tmp_path, "idea")
