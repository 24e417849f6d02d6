"""What the report and the terminal say, on trials with known gaps."""

import re
from dataclasses import replace

import pytest

import dqn_dynamic as dqn
from dqn_dynamic.cli.terminal import print_side_by_side, print_summary
from dqn_dynamic.config.question import Range, Tuning
from dqn_dynamic.report import words
from dqn_dynamic.report.build import write_brief_report, write_report
from dqn_dynamic.report.summary import Summary
from dqn_dynamic.store.inventory import Inventory
from dqn_dynamic.store.ledger import ArmLedger, Candidate, Ledger
from dqn_dynamic.store.results import Results
from dqn_dynamic.store.table import write_tables
from dqn_dynamic.training.worker import advance
from tests.analysis.invented import GAPS, invented
from tests.commands import QUICK, verdicts
from tests.stored_sweeps import FakePool, stored_sweep


def sweep(out, *overrides, answer=None, stop_after=None, **options):
    pool = FakePool(answer=answer or invented(), stop_after=stop_after)
    results = stored_sweep(out, *overrides, sweep="paper", pool=pool, **options)
    return Summary(results, results.plan.compare)


def brief_page(summary):
    write_brief_report(summary.results, is_running=False)
    return summary.results.folder.report.read_text()


def test_a_real_gap_is_found_and_named_the_right_way_round(tmp_path):
    overrides = ("learner=raw", "episodes=1500", "seed=range(8)", "q.learning_rate=0.01,1e-9")
    results = stored_sweep(tmp_path, *overrides)
    assert re.fullmatch(
        r"q.learning_rate=0.01 leads in mean win rate \(0.\d+\), clear of every other arm. "
        r"q.learning_rate=1e-09 is worse than q.learning_rate=0.01.",
        words.answer(Summary(results, results.plan.compare)),
    )


def test_the_verdicts_name_their_reference_last_and_state_the_unseen_share(tmp_path):
    summary = sweep(tmp_path, answer=invented(GAPS | {"p1": -0.1, "p1+p2": 0.1}))
    assert words.verdicts(summary.results, summary.question, summary.comparisons) == (
        "p1+p2 is better than baseline; p1 is worse than baseline; "
        "p2 is undecided against baseline. A collapse on up to 26% of seeds could have "
        "gone unseen."
    )


def test_the_ranking_and_the_verdicts_give_the_same_differences(tmp_path):
    summary = sweep(tmp_path, settle=True)
    means = {standing.arm: standing.mean.value for standing in summary.standings}
    for comparison in summary.comparisons:
        gap = means[comparison.arm] - means[comparison.reference]
        assert gap == pytest.approx(comparison.estimate.difference)


def test_an_unfinished_sweep_is_ranked_on_the_seeds_that_its_arms_share(tmp_path):
    assert {standing.seeds for standing in sweep(tmp_path, stop_after=14).standings} == {3}


def test_no_arm_is_called_close_to_the_leader_below_one_that_is_behind(tmp_path):
    answer = invented(GAPS | {"p1": 0.1, "p1+p2": 0.1}, rates={("p2", 0): 0.1})
    rows = sweep(tmp_path, answer=answer).ranking().rows
    assert [row[1] for row in rows] == ["leads", "not separated", "behind", "lower"]


def test_an_arm_that_stopped_early_is_set_apart_with_its_seeds(tmp_path):
    summary = sweep(tmp_path, answer=invented(GAPS | {"p2": -0.1}), settle=True, max_seeds=15)
    assert summary.ranking().rows[-1][:3] == ["p2", "stopped early", 10]
    differing, _ = summary.settings()
    assert [row[1] for row in differing.rows] == ["0–14", "0–14", "0–9", "0–14"]


def test_the_settings_give_the_seeds_that_settling_used(tmp_path):
    page = brief_page(sweep(tmp_path, "variant=baseline,p1+p2", settle=True))
    assert re.search(r">seed</td>\s*<td[^>]*>0–28<", page)


def test_a_stopped_settling_sweep_says_that_more_seeds_will_follow(tmp_path):
    page = brief_page(sweep(tmp_path, settle=True, stop_after=88))
    assert "88 trials finished, and more seeds will follow" in page
    assert not re.search(r"\d+ of \d+ trials", page)


def test_a_precision_that_was_not_reached_is_said(tmp_path):
    summary = sweep(tmp_path, "compare.precision=0.001", settle=True, max_seeds=12)
    assert "limit of 12 seeds, short of the precision" in words.answer(summary)


@pytest.mark.parametrize("value", [None, float("nan"), float("inf")])
def test_an_arm_without_a_value_on_some_seed_is_never_better(tmp_path, value):
    answer = invented(rates={("p1+p2", 18): value})
    summary = sweep(tmp_path, "variant=baseline,p1+p2", "seed=range(20)", answer=answer)
    assert verdicts(summary.results.folder.path)[0]["verdict"] == "undecided"
    assert words.answer(summary).startswith("baseline leads")
    assert "p1+p2 has no mean win rate on 1 of 20 seeds" in words.answer(summary)


def test_failures_are_counted_and_their_survivors_win_nothing(tmp_path):
    summary = sweep(tmp_path, "variant=baseline,p1+p2", answer=invented(diverging=[("p1+p2", 3)]))
    assert words.answer(summary).startswith("baseline leads")
    assert words.answer(summary).endswith("p1+p2 failed on 1 of 10 seeds.")
    assert "Seed 3: diverged (NaN)" in brief_page(summary)


@pytest.mark.parametrize(("finished", "line"), [(1, "p1: seeds 0–9"), (9, "baseline: seeds 3–9")])
def test_an_unfinished_sweep_says_what_is_missing(tmp_path, capsys, finished, line):
    print_summary(summary := sweep(tmp_path, stop_after=finished))
    assert f"Missing from {line}" in capsys.readouterr().out
    assert f"<li>{line}</li>" in brief_page(summary)


def test_different_settings_are_never_pooled_and_a_pair_is_compared_once(tmp_path):
    summary = sweep(tmp_path, "soinn.max_age=3,50", "deletion.heir=cosine,nearest", "seed=0")
    assert [len(panel.arms) for panel in summary.results.panels.all] == [4] * 4
    pairs = [(c.arm.settings, c.reference.settings) for c in summary.comparisons]
    assert len(pairs) == 10
    assert all(arm["soinn.max_age"] == reference["soinn.max_age"] for arm, reference in pairs)
    assert {reference["variant"] for _, reference in pairs} == {"baseline"}


@pytest.mark.parametrize(("nodes", "is_the_papers"), [(256, True), (64, False)])
def test_only_the_papers_experiment_is_set_beside_its_table(tmp_path, nodes, is_the_papers):
    summary = sweep(tmp_path, "seed=0", f"soinn.max_nodes={nodes}", *QUICK, answer=advance)
    assert ("622.4" in brief_page(summary)) == is_the_papers


def with_a_search(results, winner):
    tried = [Candidate(0, {"q.epsilon": 0.3}, [0.7]), Candidate(1, {"q.epsilon": 0.9}, [None])]
    arms = [ArmLedger(results.plan.label(arm), tried, winner) for arm in results.plan.arms]
    results.ledger = Ledger(Tuning({"q.epsilon": Range(0, 1)}), "mean_win_rate", arms, [])
    return results


def test_the_answer_names_the_winners_of_tuning(tmp_path):
    summary = sweep(tmp_path, "variant=baseline,p1+p2")
    with_a_search(summary.results, winner=0)
    ending = "Tuning chose q.epsilon=0.3 for p1+p2; q.epsilon=0.3 for baseline."
    assert words.answer(summary).endswith(ending)


def test_a_plan_that_is_being_tuned_has_every_view(tmp_path, capsys):
    earlier = sweep(tmp_path, "seed=0").results
    results = Results(replace(earlier.plan, seeds=[]), Inventory(earlier.folder))
    write_tables(with_a_search(results, winner=None))
    write_report(results, print)
    print_summary(Summary(results, results.plan.compare))
    assert "search is unfinished" in capsys.readouterr().out
    assert 'id="tuning_settings"' in results.folder.report.read_text()
    assert not verdicts(results.folder.path)


def test_two_sweeps_means_are_over_the_seeds_of_their_difference(tmp_path, capsys):
    first = sweep(tmp_path, "variant=p1", "seed=range(3)", name="a")
    high_at_first = invented(rates={("p1", 0): 0.9, ("p1", 5): 0.1})
    second = sweep(tmp_path, "variant=p1", answer=high_at_first, name="b")
    print_side_by_side(first.results, second.results, ["a", "b"], first.question)
    a, b, points = re.findall(r"\d+\.\d+", capsys.readouterr().out)
    assert 100 * (float(b) - float(a)) == pytest.approx(float(points), abs=0.02)


MEASURE = "import dqn_dynamic as dqn\n\n\n@dqn.measure\ndef size(model):\n    return {}\n"
HEIR = "import dqn_dynamic as dqn\n\n\n@dqn.heir\ndef mine(soinn, dying):\n    soinn.bias += {}\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("template", "override", "named"),
    [
        (MEASURE, "compare.measure=size", "code of size: "),
        (HEIR, "deletion.heir=mine", "training code: "),
    ],
    ids=["measure", "rule"],
)
def test_two_sweeps_differ_in_code_beside_a_setting(tmp_path, template, override, named):
    for name, value, epsilon in (("a", 1, 0.1), ("b", 2, 0.2)):
        (tmp_path / "mine.py").write_text(template.format(value))
        overrides = ("variant=p1", "seed=0", override, f"q.epsilon={epsilon}", *QUICK)
        stored_sweep(tmp_path, *overrides, name=name, code=[tmp_path / "mine.py"])
    (changes,) = dqn.compare("a", "b", out=tmp_path)["changes"]
    assert changes.startswith(f"q.epsilon: 0.1 → 0.2; {named}")
