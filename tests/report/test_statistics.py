"""The statistics, checked by simulation and against SciPy."""

import numpy as np
import pytest
from scipy import stats

from dqn_dynamic.analysis.intervals import (
    ALPHA,
    holm,
    mean_and_margin,
    paired,
    score_interval,
    seeds_needed,
)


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


@pytest.mark.parametrize("seeds", [2, 10])
def test_identical_variants_are_rarely_called_different(seeds):
    rng, alarms = np.random.default_rng(1), 0
    for _ in range(1000):
        baseline, *others = win_rates(rng, 4, 4, seeds)
        gaps = (np.array(others) - baseline).reshape(12, seeds)
        alarms += min(holm([paired(gap).p for gap in gaps])) < ALPHA
    assert alarms / 1000 < 0.06


def test_the_paired_test_and_holm():
    a, b = np.random.default_rng(2).normal(size=(2, 8))
    ours, theirs = paired(a - b), stats.ttest_rel(a, b)
    assert (ours.p, ours.mean + ours.margin) == pytest.approx(
        (theirs.pvalue, theirs.confidence_interval().high)
    )
    assert holm([0.01, np.nan, 0.04, 0.03]) == pytest.approx(
        [0.03, np.nan, 0.06, 0.06], nan_ok=True
    )
    assert (paired(np.zeros(5)).p, paired(np.ones(2)).p) == (1, 0.5)


def test_four_in_five_suggested_seed_counts_give_the_promised_power():
    rng = np.random.default_rng(3)
    pilots = rng.normal(size=(1000, 6))
    suggestions = [seeds_needed(paired(pilot - pilot.mean() + 0.5), tests=12) for pilot in pilots]
    needed = int(np.quantile(suggestions, 0.2))
    p_values = stats.ttest_1samp(rng.normal(0.5, 1, (needed, 5000)), 0).pvalue
    assert np.mean(p_values < ALPHA / 12) == pytest.approx(0.8, abs=0.06)
