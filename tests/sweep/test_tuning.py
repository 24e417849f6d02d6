"""`tune`, mostly on a pool that invents its scores."""

import math
import random
import re
import shutil
import signal

import numpy as np
import pytest
import yaml

import dqn_dynamic as dqn
from dqn_dynamic import archive
from dqn_dynamic.config.question import SEEDS, Range, Tuning
from dqn_dynamic.errors import BadInput, Error
from dqn_dynamic.registry import MEASURES
from dqn_dynamic.report import words
from dqn_dynamic.report.build import write_brief_report
from dqn_dynamic.report.summary import Summary, importance, winners
from dqn_dynamic.store.adoption import unneeded_files
from dqn_dynamic.store.folder import SweepFolder
from dqn_dynamic.store.ledger import ArmLedger, Candidate, Ledger
from dqn_dynamic.store.results import Results
from dqn_dynamic.sweep import tuning
from dqn_dynamic.training.worker import Slice, State
from tests.commands import EXAMPLE, ROOT, Launch, command, hashes, plan, runs, table, wait_for
from tests.stored_sweeps import FakePool, stored_sweep

RATE = "q.learning_rate=tag(log,interval(1e-4,1))"
SPACE = ("variant=baseline,p1", "seed=0,1", RATE, "q.epsilon=interval(0.01,0.5)")
ONE = ("variant=baseline", "seed=0")
BEST_RATES = {False: 0.001, True: 0.1}  # without p1 and with it


def finished(job, score):
    meta = {"config": job.settings, "episode": job.settings["episodes"], "has_state": False}
    meta |= {"summary": {"mean_win_rate": score}, "provenance": {"code": job.code, "cpu": ""}}
    return Slice(State.FINISHED, archive.pack(meta, {}), archive.pack({}, {"won": np.ones(1)}))


def invented(job):
    """Best at a rate that depends on p1, and diverging above 0.4."""
    rate = job.settings["q"]["learning_rate"]
    if rate > 0.4:
        return Slice(State.DIVERGED, reason="diverged (NaN); try a smaller q.learning_rate")
    noise = np.random.default_rng(job.settings["seed"]).normal(0, 0.002)
    distance = math.log10(rate / BEST_RATES[job.settings["p1"]])
    return finished(job, 0.9 - 0.05 * distance**2 + noise)


def search(out, *overrides, budget=8, pool=None, sweep="paper", **options):
    """The results of its winners' sweep. Up to a budget of 8, no model is fitted."""
    pool = pool or FakePool(1, invented)
    return stored_sweep(
        out, *overrides, sweep=sweep, pool=pool, tunes=True, budget=budget, **options
    )


def searching(pool):
    return [job for job in pool.jobs if job.settings["seed"] in SEEDS]


def summary_of(results):
    return Summary(results, results.plan.compare)


def page_of(results):
    write_brief_report(results, is_running=False)
    return " ".join(results.folder.report.read_text().split())


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    """The results and the pool of an undisturbed search of two arms."""
    pool = FakePool(1, invented)
    return search(tmp_path_factory.mktemp("tuned"), *SPACE, budget=16, pool=pool), pool


def test_each_arm_gets_its_own_best(tuned):
    results, _ = tuned
    assert [arm.config.p1 for arm in results.plan.arms] == [False, True]
    for arm in results.plan.arms:
        assert 0.5 < arm.config.q.learning_rate / BEST_RATES[arm.config.p1] < 2


def test_each_arm_spends_its_budget_from_its_present_settings(tuned):
    results, pool = tuned
    assert sum(job.settings["p1"] for job in searching(pool)) == 16
    for arm in results.ledger.arms:
        assert arm.spent == 16
        assert arm.candidates[0].values == {"q.learning_rate": 0.01, "q.epsilon": 0.1}


def test_the_winners_are_judged_on_seeds_that_tuning_never_used(tuned):
    _, pool = tuned
    assert searching(pool) == pool.jobs[:32]
    assert [job.settings["seed"] for job in pool.jobs[32:]] == [0, 0, 1, 1]


def test_the_outcome_does_not_depend_on_workers_order_stops_or_an_earlier_budget(tuned, tmp_path):
    rng = random.Random(0)
    search(tmp_path, *SPACE, budget=9, pool=FakePool(3, invented, rng))
    search(tmp_path, *SPACE, budget=16, pool=FakePool(24, invented, rng, stop_after=5))
    pool = FakePool(5, invented, rng)
    assert search(tmp_path, *SPACE, budget=16, pool=pool).ledger == tuned[0].ledger
    assert len(searching(pool)) == 32 - 18 - 5


def test_resuming_fits_no_model_again(tuned, tmp_path, monkeypatch):
    folder = shutil.copytree(tuned[0].folder.path, tmp_path / "copy")
    monkeypatch.delattr(tuning, "_most_promising")
    assert search(tmp_path, sweep=folder, budget=None).ledger == tuned[0].ledger


def test_a_batch_runs_at_once_and_stays_with_the_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "_MOST_PROPOSED", 2)
    folder = search(tmp_path, *ONE, RATE, budget=10, batch=10).folder
    pool = FakePool(99, invented)
    results = search(tmp_path, sweep=folder.path, budget=20, pool=pool)
    assert pool.loads[0] == 10
    assert len({job.settings["q"]["learning_rate"] for job in searching(pool)}) > 2
    assert results.plan.command.endswith("--budget 20 --batch 10")


def test_a_measure_of_which_less_is_better_is_made_small(tmp_path):
    def timed(job):
        done = finished(job, 0.5)
        meta = archive.read_meta(done.snapshot)
        meta["summary"]["train_seconds"] = job.settings["network"]["hidden"]
        return done._replace(snapshot=archive.pack(meta, {}))

    pool = FakePool(1, timed)
    space = "network.hidden=interval(8,128)"
    results = search(tmp_path, *ONE, space, pool=pool, measure="train_seconds")
    smallest = min(job.settings["network"]["hidden"] for job in searching(pool))
    assert results.plan.arms[0].config.network.hidden == smallest


def ledger_of(score, trials):
    """One arm's random trials of two settings."""
    rng = np.random.default_rng(0)
    points = [{"a": a, "b": b} for a, b in rng.random((trials, 2))]
    candidates = [Candidate(n, p, [score(p) + rng.normal(0, 0.01)]) for n, p in enumerate(points)]
    space = {"a": Range(0.0, 1.0), "b": Range(0.0, 1.0)}
    return Ledger(Tuning(space), "mean_win_rate", [ArmLedger("arm", candidates)], [])


def test_a_small_budget_gives_a_reason_in_place_of_which_settings_matter(tmp_path):
    page = page_of(search(tmp_path, *SPACE))
    assert "too few or too noisy" in page
    assert "%</td>" not in page.partition('id="importance"')[2]


def test_stable_shares_give_a_setting_without_effect_next_to_nothing():
    ledger = ledger_of(lambda point: -((point["a"] - 0.4) ** 2), 40)
    ((_, _, share_of_b),) = importance(ledger, MEASURES["mean_win_rate"]).rows
    assert share_of_b.value < 5


def test_noise_alone_gives_no_shares():
    assert not importance(ledger_of(lambda point: 0.5, 40), MEASURES["mean_win_rate"]).rows


@pytest.mark.parametrize(
    ("switch", "key", "choices"),
    [
        ("q.trace=interval(0,1)", "q.cut_traces", "true,false"),
        ("p1=tag(tune,choice(true,false))", "deletion.heir", "cosine,nearest"),
    ],
)
def test_a_setting_that_only_some_candidates_read_is_tuned(tmp_path, switch, key, choices):
    ledger = search(tmp_path, *ONE, f"{key}=tag(tune,choice({choices}))", switch).ledger
    present, *others = ledger.arms[0].candidates
    assert key not in present.values
    assert any(key in candidate.values for candidate in others)


def test_a_fixed_setting_that_only_some_candidates_read_reaches_them(tmp_path):
    pool = FakePool(1, invented)
    search(tmp_path, *ONE, "q.cut_traces=true", "q.trace=interval(0,1)", budget=2, pool=pool)
    assert all(job.settings["q"]["cut_traces"] for job in searching(pool))


def test_a_wide_range_of_whole_numbers_stays_whole(tmp_path):
    ledger = search(tmp_path, *ONE, "soinn.max_age=tag(log,interval(5,500))", budget=9).ledger
    assert {type(c.values["soinn.max_age"]) for c in ledger.arms[0].candidates} == {int}


def test_an_interval_in_int_gives_whole_numbers(tmp_path):
    pool = FakePool(1, invented)
    search(tmp_path, *ONE, "q.td_clip=int(interval(1,5))", budget=10, pool=pool)
    assert {1} < {job.settings["q"]["td_clip"] for job in pool.jobs} <= {1, 2, 3, 4, 5}


def test_the_trials_of_one_setting_are_pooled(tmp_path):
    space = ("q.learning_rate=tag(tune,choice(0.001,0.01,0.1))", "q.td_clip=int(interval(1,2))")
    ledger = search(tmp_path, *ONE, *space, budget=12).ledger
    settings = [tuple(candidate.values.values()) for candidate in ledger.arms[0].candidates]
    assert len(settings) == len(set(settings))
    ((_, trials, tried, *_),) = winners(ledger).rows
    assert trials == 12
    assert tried == len(settings)


@pytest.mark.parametrize("reference", ["baseline", "p1"])
def test_arms_with_the_same_winner_run_as_one_and_the_answer_says_so(tmp_path, reference):
    pool = FakePool(1, lambda job: finished(job, 0.5 + 0.1 * job.settings["p1"]))
    space = ("variant=baseline,p1,p2", "seed=0", "p1=tag(tune,choice(true,false))")
    results = search(tmp_path, *space, pool=pool, reference=reference)
    (comparison,) = results.comparisons()
    assert comparison.arm.config.p2
    assert not comparison.reference.config.p2
    assert "baseline and p1 now have the same settings" in words.answer(summary_of(results))


def test_a_sweep_whose_arms_all_get_the_same_winner_does_not_settle(tmp_path):
    space = ("variant=baseline,p1", "p1=tag(tune,choice(true,false))")
    assert len(search(tmp_path, *space, settle=True).plan.arms) == 1


def test_a_stopped_search_says_what_it_spent_and_names_no_winner(tmp_path):
    folder = search(tmp_path, *ONE, RATE, budget=2).folder
    pool = FakePool(1, invented, stop_after=3)
    results = search(tmp_path, sweep=folder.path, budget=8, pool=pool)
    sentence = "The search is unfinished: 5 of 8 search trials done."
    assert sentence in page_of(results)
    assert sentence in command("status", folder.path).output
    assert winners(results.ledger).rows == [["baseline", 5, 5, 0, "-"]]
    assert not folder.tuned.exists()


def advice(value, failed_at=None, key="q.learning_rate"):
    candidates = [Candidate(0, {key: value}, [0.9])]
    if failed_at:
        candidates.append(Candidate(1, {key: failed_at}, [None]))
    arm = ArmLedger("p1", candidates, winner=0)
    return Ledger(Tuning({key: Range(0.1, 1.0)}), "mean_win_rate", [arm], []).edges(arm)


def test_a_wider_range_is_advised_for_a_winner_at_its_end():
    assert advice(0.99) == ["p1: q.learning_rate=0.99 is at the high end of 0.1 to 1"]
    assert advice(0.11, failed_at=0.9)
    assert not advice(0.5)


def test_no_wider_range_is_advised_where_others_diverged_or_the_setting_ends():
    assert not advice(0.99, failed_at=0.9)
    assert not advice(0.99, key="q.gamma")


def test_a_winner_that_diverges_when_it_is_judged_is_not_also_advised_upwards(tmp_path):
    def diverging_later(job):
        if job.settings["seed"] in SEEDS:
            return finished(job, job.settings["q"]["learning_rate"])
        return Slice(State.DIVERGED, reason="diverged (NaN); try a smaller q.learning_rate")

    space = "q.learning_rate=interval(0.001,0.01)"
    results = search(tmp_path, *ONE, space, budget=2, pool=FakePool(1, diverging_later))
    assert results.ledger.edges(results.ledger.arms[0])
    assert "try a smaller" in page_of(results)
    assert not summary_of(results).edges()


def test_a_search_of_version_0_2_0_opens_and_can_be_tuned_again(tmp_path):
    folder = shutil.copytree(ROOT / "tests/release/format2-tuned", tmp_path / "old")
    results = Results.read(SweepFolder(folder))
    (arm,) = results.ledger.arms
    assert all(candidate.early_score for candidate in arm.candidates)
    assert winners(results.ledger).rows == [["baseline", 3, 6, 0, "0.00495"]]
    assert search(tmp_path, sweep=folder, budget=None).ledger.arms[0].spent == 4


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A search of four arms on two axes."""
    out = tmp_path_factory.mktemp("two-axes")
    return search(out, *SPACE, "soinn.max_age=12,50", "episodes=77", budget=4)


class TestATunedFolder:
    """`sweep` on it changes only what is typed, and keeps the winners."""

    @pytest.fixture
    def folder(self, original, tmp_path):
        return shutil.copytree(original.folder.path, tmp_path / "tuned")

    def sweep(self, folder, *overrides, **options):
        pool = FakePool(1, invented)
        out = next(parent.parent for parent in (folder, *folder.parents) if parent.name == "tuned")
        return stored_sweep(out, *overrides, sweep=folder, pool=pool, **options)

    def pairs(self, results):
        return [(c.arm.settings, c.reference.settings) for c in results.comparisons()]

    def test_its_axes_are_still_axes(self, folder):
        rows = table(folder.parent, folder.name)
        assert {row["variant"] for row in rows} == {"baseline", "p1"}
        assert {row["soinn.max_age"] for row in rows} == {"12", "50"}

    @pytest.mark.parametrize("narrower", ["variant=p1", "soinn.max_age=50"])
    def test_narrowing_an_axis_picks_some_of_the_winners(self, original, folder, narrower):
        arms = self.sweep(folder, narrower).plan.arms
        assert len(arms) == 2
        assert set(arms) < set(original.plan.arms)

    @pytest.mark.parametrize("wider", ["variant=p1,p2", "soinn.max_age=12,20"])
    def test_an_arm_that_was_not_tuned_is_refused(self, folder, wider):
        with pytest.raises(BadInput, match="use `tune` in place of `sweep`"):
            self.sweep(folder, wider)

    def test_tune_adds_an_arm_as_a_fresh_search_would_have_it(self, folder, tmp_path):
        added = search(tmp_path, "variant=p1,p2", sweep=folder, budget=None)
        words = ("variant=p1,p2", *SPACE[1:], "soinn.max_age=12,50", "episodes=77")
        assert added.plan.arms == search(tmp_path / "fresh", *words, budget=4).plan.arms

    @pytest.mark.parametrize("target", ["", "tuned.yaml"])
    def test_a_new_axis_keeps_the_pairs(self, folder, target):
        pairs = self.pairs(self.sweep(folder / target, "q.gamma=0.9,0.99", name="wider"))
        assert len(pairs) == 4
        for arm, reference in pairs:
            assert arm["p1"]
            assert not reference["p1"]
            assert arm["soinn.max_age"] == reference["soinn.max_age"]
            assert arm["q.gamma"] == reference["q.gamma"]

    def test_the_answer_says_when_the_search_had_other_settings(self, folder):
        warning = "That search ran before you set episodes=99."
        assert "That search" not in words.answer(summary_of(self.sweep(folder, "seed=0,1,2")))
        assert warning in words.answer(summary_of(self.sweep(folder, "episodes=99")))
        again = search(folder.parent, sweep=folder, budget=None)
        assert "That search" not in words.answer(summary_of(again))
        assert {arm.config.episodes for arm in again.plan.arms} == {99}

    def test_tuned_yaml_follows_the_plan(self, folder):
        results = self.sweep(folder, "seed=0,1,2", "episodes=99")
        assert plan(results.folder.tuned).trials == results.plan.trials

    def test_edits_to_tuned_yaml_are_kept(self, folder):
        self.sweep(folder, "seed=0,1,2")
        assert not list(folder.glob("tuned-*"))
        edited = (folder / "tuned.yaml").read_text().replace("episodes: 77", "episodes: 78")
        (folder / "tuned.yaml").write_text(edited)
        self.sweep(folder)
        assert [path.read_text() for path in folder.glob("tuned-*.yaml")] == [edited]

    @pytest.mark.parametrize("stop_after", [None, 1])
    def test_an_earlier_plan_comes_back_with_its_search(self, original, folder, stop_after):
        pool = FakePool(1, invented, stop_after=stop_after)
        search(folder.parent, "episodes=99", sweep=folder, budget=6, pool=pool)
        (earlier,) = folder.glob("earlier/*/sweep.json")
        results = self.sweep(earlier)
        assert results.ledger == original.ledger
        unneeded = {path.name for _, paths in unneeded_files(results.folder) for path in paths}
        assert unneeded.isdisjoint(original.ledger.files)

    def test_a_copy_has_the_record_of_the_search(self, original, folder):
        assert self.sweep(folder, name="copy").ledger == original.ledger

    def test_the_seeds_of_the_search_are_refused(self, folder):
        with pytest.raises(BadInput, match="reserved for the search"):
            self.sweep(folder, f"seed={SEEDS[0]}")

    def test_its_plan_alone_repeats_the_search(self, original, tmp_path):
        sent = shutil.copy(original.folder.manifest, tmp_path)
        assert search(tmp_path, sweep=sent, budget=None).ledger == original.ledger

    def test_a_dry_run_counts_the_search_and_the_winners(self, folder):
        shown = command("tune", folder, "--dry-run").output
        assert "16 of 16 search trials done" in shown
        assert re.search(r"p1, soinn.max_age=50 .* MB +2 +0\n", shown)
        assert "16 of 24 search" in command("tune", folder, "--budget", 6, "--dry-run").output


def test_an_arm_that_ignores_an_axis_is_tuned_for_each_of_its_values(tmp_path):
    def scored(job):
        return finished(job, job.settings["q"]["learning_rate"])

    axes = ("learner=dynamic,raw", "turnover=default,steady")
    wide = search(tmp_path, *ONE, *axes, RATE, budget=2, pool=FakePool(1, scored))
    narrow = stored_sweep(
        tmp_path, "turnover=steady", sweep=wide.folder.path, pool=FakePool(1, scored)
    )
    assert set(narrow.plan.arms) < set(wide.plan.arms)


def test_a_search_of_version_0_2_0_takes_no_untuned_variant(tmp_path):
    folder = shutil.copytree(ROOT / "tests/release/format2-tuned", tmp_path / "old")
    with pytest.raises(BadInput, match="use `tune` on it"):
        plan(folder, "variant=baseline,p1")
    assert plan(folder, "seed=0,1").arms[0].config.q.learning_rate == 0.00495


def test_a_crash_is_no_score_and_a_space_that_only_diverges_is_named(tmp_path):
    crashing = FakePool(2, lambda job: Slice(State.FAILED, reason="KeyError"))
    for overrides, pool, message in (
        (SPACE, crashing, "a trial failed: KeyError"),
        (
            ("variant=p1", "q.learning_rate=interval(0.5,1)"),
            None,
            "Every candidate for p1 diverged",
        ),
    ):
        with pytest.raises(Error, match=message):
            search(tmp_path / message, *overrides, pool=pool)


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
    ("overrides", "message"),
    [
        ("q.epsilon=interval(0.5,0.1)", "empty"),
        ("q.epsilon=interval(0.5,2)", "less than or equal to 1"),
        ("q.epsilon=tag(log,interval(0,1))", "log scale cannot reach 0"),
        ("q.epsilon=tag(tune,choice(0.1))", "at least two values"),
        ("soinn.max_age=interval(1.5,9)", "whole number"),
        ("cnn.batch=interval(1,9)", "no effect"),
        ("q.epsilom=interval(0,1)", "Did you mean q.epsilon?"),
        ("episodes=interval(1,9)", "cannot be tuned"),
        ("q.epsilon=0.1,0.2", "nothing to tune"),
        (f"{RATE} seed={SEEDS[0]}", "reserved for the search"),
        ("q.epsilon=tag(lg,interval(0.1,1))", "only the tag log, not lg"),
    ],
)
def test_a_bad_space_is_refused(overrides, message):
    with pytest.raises(BadInput) as refusal:
        plan("paper", *overrides.split(), tunes=True)
    assert message in str(refusal.value)


@pytest.mark.parametrize("option", [{"batch": 0}, {"batch": 2.5}, {"budget": 10_001}])
def test_a_bad_budget_or_batch_is_refused(option):
    with pytest.raises(BadInput, match="takes 1 to 10,000 trials"):
        plan("paper", RATE, tunes=True, **option)


def test_a_range_given_to_sweep_points_to_tune():
    with pytest.raises(BadInput, match="dqn-dynamic tune"):
        plan("paper", RATE)


@pytest.mark.slow
def test_a_users_rule_is_tuned_killed_settled_browsed_and_extended(tmp_path):
    given = (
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
        launch = Launch("tune", *given, *options)
        wait_for(
            lambda stored=stored: len(list(tmp_path.glob("idea/tuning/trials/*"))) > stored + 1
        )
        launch.process.send_signal(number)
        launch.exit_code()
    assert "search is unfinished" in (tmp_path / "idea/report.html").read_text()
    Launch("tune", *given, *options).succeed()
    calm = dqn.tune(
        *given, budget=12, settle=True, max_seeds=3, name="idea", out=tmp_path / "calm", workers=1
    )
    assert sorted(calm["weights_sha256"]) == sorted(h for *_, h in hashes(tmp_path, "idea"))
    assert len(table(tmp_path, "idea")) == len(runs(tmp_path)) == 6

    page, candidates = (tmp_path / "idea/report.html").read_text(), runs(tmp_path, "candidate")
    assert 'id="tuning_settings"' in page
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
