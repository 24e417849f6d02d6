"""The statistics, checked by simulation and against SciPy."""

import numpy as np
import pytest
from scipy import stats

from dqn_dynamic.analysis.intervals import mean_and_margin, score_interval
from dqn_dynamic.analysis.sequential import critical_t, running_intervals
from dqn_dynamic.analysis.verdicts import Rule, Series, Verdict, judge

RULE = Rule(family=3, margin=0.01)


def series(values, failed=()):
    values = np.array(values, float)
    has_failed = np.isin(np.arange(len(values)), failed)
    return Series(values, ~np.isnan(values) | has_failed, has_failed)


def settle(differences, listed=1, rule=RULE, failed=()):
    return judge(series(differences, failed), series(np.zeros(len(differences))), rule, listed)


def win_rates(rng, *shape):
    """Skewed and discrete, as real ones are. The mean is 0.9."""
    return rng.binomial(1000, rng.beta(90, 10, shape)) / 1000


@pytest.mark.parametrize("seeds", [3, 10, 30])
def test_intervals_cover_at_their_nominal_rate(seeds):
    mean, margin = mean_and_margin(win_rates(np.random.default_rng(0), seeds, 20000))
    assert np.mean(abs(mean - 0.9) <= margin) == pytest.approx(0.95, abs=0.01)


@pytest.mark.parametrize("chance", [0.5, 0.99])
def test_score_intervals_cover(chance):
    intervals = [
        score_interval(games) for games in np.random.default_rng(0).random((2000, 1000)) < chance
    ]
    assert np.mean([low <= chance <= high for low, high in intervals]) == pytest.approx(
        0.95, abs=0.02
    )


def test_the_critical_t_is_where_the_evidence_reaches_its_level():
    for n in (5, 10, 30, 200):
        t2, r = critical_t(256, 3)[n - 1] ** 2, np.array([0.02, 2]) / (np.array([0.02, 2]) + n)
        evidence = np.sqrt(r) * ((n - 1 + t2) / (n - 1 + r * t2)) ** (n / 2)
        assert evidence.mean() == pytest.approx(3 / 0.05)
    assert np.isinf(critical_t(4, 3)[:2]).all()
    values = np.random.default_rng(0).normal(size=30)
    mean, width = (each[-1] for each in running_intervals(values, 3))
    assert (mean, width) == pytest.approx(
        (values.mean(), critical_t(32, 3)[29] * stats.sem(values))
    )


@pytest.mark.parametrize("gap", [0, 0.01])
def test_a_look_after_every_seed_gives_few_false_verdicts(gap):
    """No gap makes better and worse false, and a gap at the margin makes equivalent false."""
    rng, false = np.random.default_rng(1), 0
    for _ in range(1000):
        baseline, *others = win_rates(rng, 4, 200) / 3
        found = [settle(other + gap - baseline).verdict for other in others]
        false += bool({Verdict.WORSE, Verdict.EQUIVALENT if gap else Verdict.BETTER} & set(found))
    assert false / 1000 <= 0.05


def test_rare_collapses_break_the_interval_as_the_docs_say():
    rng = np.random.default_rng(2)
    runs = rng.normal(size=(2000, 200)) - 10 * (rng.random((2000, 200)) < 0.1) + 1
    misses = [
        abs(means) > widths for means, widths in (running_intervals(each, 3) for each in runs)
    ]
    assert np.mean([each.any() for each in misses]) == pytest.approx(0.21, abs=0.02)
    assert np.mean([each[19:].any() for each in misses]) == pytest.approx(0.13, abs=0.02)


def test_the_verdict_is_what_its_interval_shows_and_later_seeds_cannot_change_it():
    rng, seen = np.random.default_rng(3), set()
    for gap in rng.uniform(-0.02, 0.02, 200):
        differences = rng.normal(gap, 0.013, 60)
        found = settle(differences, listed=10)
        expected = "better" if found.low > 0 else "worse" if found.high < 0 else "undecided"
        if expected == "undecided" and -0.01 < found.low < found.high < 0.01:
            expected = "equivalent"
        assert (found.verdict, found.seeds >= 10) == (expected, True)
        differences[found.seeds :] = rng.choice([np.nan, 1.0])
        again = settle(differences, listed=10)
        assert (again.seeds, again.low, again.verdict) == (found.seeds, found.low, found.verdict)
        seen.add(found.verdict)
    assert seen == set(Verdict)


def test_seeds_count_up_to_the_first_one_missing():
    found = settle([0.1, 0.2, np.nan, *np.linspace(0.1, 0.2, 30)], listed=10)
    assert (found.seeds, found.verdict, found.is_open) == (2, Verdict.UNDECIDED, True)


def test_equal_differences_take_many_seeds_and_less_can_be_better():
    assert (settle(np.zeros(50)).seeds, settle(np.zeros(50)).verdict) == (20, Verdict.EQUIVALENT)
    assert settle(np.full(5, 0.1)).verdict is Verdict.UNDECIDED
    assert settle(np.linspace(-2, -1, 20), rule=Rule(1, 0, False)).verdict is Verdict.BETTER


def test_an_arm_with_a_failure_can_only_be_worse():
    gains = np.linspace(0.2, 0.3, 40)
    assert settle(gains, listed=40).verdict is Verdict.BETTER
    found = settle(gains, listed=40, failed=[39])
    assert (found.verdict, found.low, found.is_open) == (Verdict.UNDECIDED, -np.inf, False)
    assert settle(-gains, listed=40, failed=[39]).verdict is Verdict.WORSE
