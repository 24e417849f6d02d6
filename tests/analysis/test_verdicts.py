"""Verdicts and settling, checked against their formulas and by seeded simulation.

`pytest -s -m '' -k simulated tests/analysis` prints the shares that docs/report.md quotes.
"""

import math

import numpy as np
import pytest
from scipy.special import betaln

from dqn_dynamic.analysis.verdicts import (
    SEEDS_TO_SEE_A_COLLAPSE,
    Rule,
    Series,
    Settling,
    Verdict,
    critical_t,
    hull,
    judge,
    median_rank,
)

RULE = Rule(family=3, margin=0.01, is_rate=True)
SETTLING = RULE._replace(least_seeds=SEEDS_TO_SEE_A_COLLAPSE)
MOST = 200
# A few sweeps guard every change, with room for their noise, and many give the documented shares.
SWEEPS = [(20, 0.15), pytest.param(1000, 0.05, marks=pytest.mark.slow)]


def against_zero(differences, rule=RULE, has_failed=False):
    zeros = Series(np.zeros(len(differences)))
    return judge(Series(np.array(differences, float), has_failed), zeros, rule)


def settle(values, rule=SETTLING, pairs=None, listed=10, most=MOST, failed=None):
    """Settles arms with these values by seed against the first. Returns the last estimates too."""
    reference, *arms = values
    settling = Settling(list(values), pairs or [(arm, reference) for arm in arms], listed, most)
    latest = {}

    def compare(arm, reference, seeds):
        both = [
            Series(values[name][:seeds], name in (failed or ()) and failed[name][:seeds].any())
            for name in (arm, reference)
        ]
        latest[arm] = judge(*both, rule)
        return [latest[arm]]

    settling.advance(lambda arm, seeds: True, compare)
    return settling, latest


def gaussian(seed, **gaps):
    rng = np.random.default_rng(seed)
    return {arm: rng.normal(0.8 + gap, 0.01, MOST) for arm, gap in gaps.items()}


def collapsing(rng, gain, spread, loss, share=0.1):
    return rng.normal(gain, spread, MOST) - loss * (rng.random(MOST) < share)


DIFFERENCES = {
    "gaussian": lambda rng: rng.normal(0.01, 0.0145, MOST),
    "collapses": lambda rng: collapsing(rng, 0.04, 0.014, 0.45),
    "frequent collapses": lambda rng: collapsing(rng, 0.04, 0.014, 0.45, share=0.4),
    "divergences": lambda rng: collapsing(rng, 0.015, 0.014, 0.9),
    "skew": lambda rng: 0.01 * rng.lognormal(0, 1, MOST),
    "ties": lambda rng: rng.choice([-0.01, 0, 0.01], MOST, p=[0.15, 0.4, 0.45]),
}


@pytest.mark.parametrize(("sweeps", "limit"), SWEEPS)
@pytest.mark.parametrize("kind", DIFFERENCES)
def test_simulated_sweeps_rarely_have_an_interval_that_ever_misses_the_median(kind, sweeps, limit):
    rng = np.random.default_rng(0)
    median = np.median([DIFFERENCES[kind](rng) for _ in range(2000)])

    def ever_misses(differences):
        intervals = (hull(differences[:seeds], 3) for seeds in range(1, MOST + 1))
        return any(not low <= median <= high for low, high in intervals)

    misses = [any(ever_misses(DIFFERENCES[kind](rng)) for _ in range(3)) for _ in range(sweeps)]
    print(f"\n{kind}: {np.mean(misses):.1%} of sweeps ever miss the median")
    assert np.mean(misses) <= limit


@pytest.mark.parametrize(("sweeps", "limit"), SWEEPS)
@pytest.mark.parametrize("family", [1, 3])
@pytest.mark.parametrize(
    ("gain", "loss", "diverges"), [(0.015, 0.9, True), (0.04, 0.45, False), (0, 0.45, False)]
)
def test_simulated_collapses_on_a_tenth_of_seeds_rarely_get_a_good_verdict(
    gain, loss, diverges, family, sweeps, limit
):
    rng = np.random.default_rng(1)
    is_wrong = []
    for _ in range(sweeps):
        differences = collapsing(rng, gain, 0.014 if gain else 0.005, loss)
        failed = {"arm": differences < -0.3} if diverges else None
        values = {"reference": np.zeros(MOST), "arm": differences}
        _, estimates = settle(values, SETTLING._replace(family=family), failed=failed)
        is_wrong.append(estimates["arm"].verdict.is_good)
    print(
        f"\n{gain} less {loss} on a tenth, m={family}: {np.mean(is_wrong):.1%} get a good verdict"
    )
    # In 4.7% of sweeps no collapse shows in 29 seeds. Where the gain nearly pays for the collapses,
    # up to 2% more see too few of them later.
    assert np.mean(is_wrong) <= limit + 0.02


@pytest.mark.parametrize("seeds", [9, 10, 30, 200, 5000])
def test_the_medians_rank_counts_the_splits_that_the_evidence_rules_out(seeds):
    below = np.arange(seeds // 2 + 1)
    evidence = seeds * np.log(2) + betaln(0.5 + below, 0.5 + seeds - below) - betaln(0.5, 0.5)
    assert median_rank(seeds, 3) == np.sum(evidence >= np.log(3 / 0.05))


@pytest.mark.parametrize("seeds", [5, 10, 30, 200])
def test_the_critical_t_is_where_the_evidence_reaches_its_level(seeds):
    t2 = critical_t(seeds, 3) ** 2
    r = np.array([0.02, 2]) / (np.array([0.02, 2]) + seeds)
    evidence = np.sqrt(r) * ((seeds - 1 + t2) / (seeds - 1 + r * t2)) ** (seeds / 2)
    assert evidence.mean() == pytest.approx(3 / 0.05)


def test_a_verdict_takes_nine_seeds_among_three_comparisons():
    gains = np.linspace(0.2, 0.21, 9)
    assert against_zero(gains[:8]).high == math.inf
    assert against_zero(gains).verdict is Verdict.BETTER


def test_a_collapse_that_was_seen_widens_the_interval():
    gains = np.linspace(0.03, 0.05, 30)
    assert against_zero(gains).verdict is Verdict.BETTER
    assert against_zero([*gains, -0.45]).verdict is Verdict.UNDECIDED


@pytest.mark.parametrize(("seeds", "share"), [(10, 0.26), (20, 0.14), (29, 0.10)])
def test_a_good_verdict_states_the_share_of_collapses_that_it_leaves_open(seeds, share):
    estimate = against_zero(np.zeros(seeds))
    assert estimate.verdict is Verdict.EQUIVALENT
    assert estimate.unseen_share == pytest.approx(share, abs=0.005)


def test_a_difference_of_exactly_the_margin_is_not_inside_it():
    arm = Series(np.array([0.57, 0.55] * 100))
    assert judge(arm, Series(np.full(200, 0.56)), RULE).high == 0.01


def test_a_rates_interval_stays_within_what_is_possible():
    estimate = against_zero([0.9, -0.9] * 5)
    assert [estimate.low, estimate.high] == [-1, 1]


def test_seeds_count_up_to_the_first_one_missing():
    estimate = against_zero([0.1, 0.2, np.nan, *np.linspace(0.1, 0.2, 30)])
    assert estimate.seeds == 2
    assert estimate.arm_mean == pytest.approx(0.15)


@pytest.mark.parametrize(
    ("sign", "more_is_better", "has_failed", "verdict"),
    [
        (1, True, True, Verdict.UNDECIDED),
        (-1, True, True, Verdict.WORSE),
        (-1, False, False, Verdict.BETTER),
        (-1, False, True, Verdict.UNDECIDED),
        (1, False, True, Verdict.WORSE),
    ],
)
def test_an_arm_with_a_failure_can_only_be_worse(sign, more_is_better, has_failed, verdict):
    rule = RULE._replace(more_is_better=more_is_better)
    assert against_zero(sign * np.linspace(0.2, 0.3, 40), rule, has_failed).verdict is verdict


def test_settling_accepts_a_good_verdict_at_29_seeds_and_a_bad_one_at_once():
    settling, estimates = settle(gaussian(0, reference=0, good=0.2, bad=-0.2))
    assert settling.seeds == 29
    assert settling.stopped == {"bad": 10}
    assert estimates["good"].verdict is Verdict.BETTER


def test_a_decided_arm_goes_on_with_the_others():
    settling, estimates = settle(gaussian(0, reference=0, clear=0.2, close=0.008))
    assert estimates["clear"].seeds == estimates["close"].seeds == settling.seeds > 29


def test_a_worse_arm_goes_on_while_it_is_the_reference_of_another():
    values = gaussian(0, first=0, second=-0.2, third=0)
    settling, _ = settle(values, pairs=[("second", "first"), ("third", "second")])
    assert not settling.stopped


def test_an_arm_can_be_better_than_a_reference_that_always_diverges():
    values = gaussian(0, reference=0, arm=0) | {"reference": np.zeros(MOST)}
    _, estimates = settle(values, failed={"reference": np.ones(MOST, bool)})
    assert estimates["arm"].verdict is Verdict.BETTER


def test_a_precision_is_reached_on_both_sides_also_by_a_worse_arm():
    values = gaussian(0, reference=0, good=0.2, bad=-0.2)
    _, estimates = settle(values, SETTLING._replace(precision=0.007))
    for estimate in estimates.values():
        assert estimate.seeds < MOST
        assert estimate.difference - estimate.low <= 0.007
        assert estimate.high - estimate.difference <= 0.007


def test_the_forecast_of_the_seeds_is_near_the_truth():
    rule = SETTLING._replace(precision=0.006)
    ratios = []
    for seed in range(20):
        values = gaussian(seed, reference=0, arm=0.05)
        early = against_zero((values["arm"] - values["reference"])[:20], rule)
        ratios.append(early.seeds_to_settle(MOST) / settle(values, rule)[0].seeds)
    assert 0.75 < np.median(ratios) < 1.33
