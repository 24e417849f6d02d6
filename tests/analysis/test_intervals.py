"""Intervals for one look, and ratings, checked by simulation and against SciPy."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from dqn_dynamic.analysis.intervals import (
    match_score,
    mean_and_margin,
    paired_interval,
    ratings,
    score_interval,
)

ELO = 400 / np.log(10)
PAIRS = [(0, 1), (0, 2), (1, 2), (0, 3), (1, 3)]  # 2 and 3 are opponents, who never meet


def played(rng, strengths, seed_spread, rounds=5, games=100):
    seeds = strengths + rng.normal(0, seed_spread, (rounds, len(strengths)))
    return {
        (a, b): 1.0 * (rng.random((rounds, games)) < expit(seeds[:, [a]] - seeds[:, [b]]))
        for a, b in PAIRS
    }


@pytest.mark.parametrize("seeds", [3, 10, 30])
def test_a_means_interval_covers_at_its_nominal_rate(seeds):
    rng = np.random.default_rng(0)
    win_rates = rng.binomial(1000, rng.beta(90, 10, (seeds, 20000))) / 1000
    mean, margin = mean_and_margin(win_rates)
    assert np.mean(abs(mean - 0.9) <= margin) == pytest.approx(0.95, abs=0.01)


@pytest.mark.parametrize("chance", [0.5, 0.99])
def test_a_scores_interval_covers_at_its_nominal_rate(chance):
    matches = np.random.default_rng(0).random((2000, 1000)) < chance
    covers = [low <= chance <= high for low, high in map(score_interval, matches)]
    assert np.mean(covers) == pytest.approx(0.95, abs=0.02)


def test_pairs_that_agree_count_as_half_as_many_games():
    matches = np.repeat(1.0 * (np.random.default_rng(2).random((1000, 100)) < 0.7), 2, axis=1)
    covers = [low < 0.7 < high for low, high in map(paired_interval, matches)]
    assert 0.93 < np.mean(covers) < 0.975


def test_ratings_maximise_the_likelihood():
    matches = played(np.random.default_rng(0), np.array([1.5, 0, -0.5, 0.3]), 0)

    def cost(x):
        return x.sum() ** 2 - sum(
            (s.sum() + 0.5) * log_expit(x[a] - x[b])
            + ((1 - s).sum() + 0.5) * log_expit(x[b] - x[a])
            for (a, b), s in matches.items()
        )

    expected = ELO * minimize(cost, np.zeros(4)).x
    assert [rating.value for rating in ratings(matches, 4)] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("seed_spread", "rounds", "widest"), [(0, 1, 150), (0, 5, 150), (0.4, 3, 1120), (0.4, 5, 270)]
)
def test_intervals_cover_the_truth_also_where_seeds_differ(seed_spread, rounds, widest):
    rng = np.random.default_rng(1)
    truth = np.array([0.5, 0, -0.5, 0])
    tournaments = [played(rng, truth, seed_spread, rounds) for _ in range(300)]
    rated = [ratings(matches, 4)[0] for matches in tournaments]
    scores = [match_score(matches[1, 3]) for matches in tournaments]
    assert np.mean([rating.low < ELO * truth[0] < rating.high for rating in rated]) > 0.92
    assert np.mean([score.low < 0.5 < score.high for score in scores]) > 0.92
    assert np.median([rating.high - rating.low for rating in rated]) < widest


def test_a_clean_sweep_has_a_finite_rating_and_a_wide_interval():
    winner, _ = ratings({(0, 1): np.ones((5, 200))}, 2)
    assert 500 < winner.value < 800
    assert winner.high - winner.low > 300
    assert match_score(np.ones((5, 200))).low < 0.995
