import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from dqn_dynamic.analysis.intervals import paired_interval
from dqn_dynamic.analysis.ratings import ratings, score_of

ELO = 400 / np.log(10)
PAIRS = [(0, 1), (0, 2), (1, 2), (0, 3), (1, 3)]  # 2 and 3 are opponents, who never meet


def played(rng, strengths, seed_spread, rounds=5, games=100):
    seeds = strengths + rng.normal(0, seed_spread, (rounds, len(strengths)))
    return {
        (a, b): 1.0 * (rng.random((rounds, games)) < expit(seeds[:, [a]] - seeds[:, [b]]))
        for a, b in PAIRS
    }


def test_ratings_maximise_the_likelihood():
    matches = played(np.random.default_rng(0), np.array([1.5, 0, -0.5, 0.3]), 0)

    def cost(x):
        return x.sum() ** 2 - sum(
            (s.sum() + 0.5) * log_expit(x[a] - x[b])
            + ((1 - s).sum() + 0.5) * log_expit(x[b] - x[a])
            for (a, b), s in matches.items()
        )

    expected = ELO * minimize(cost, np.zeros(4)).x
    assert [each.value for each in ratings(matches, 4)] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(("seed_spread", "rounds"), [(0, 1), (0, 5), (0.4, 3), (0.4, 5)])
def test_intervals_cover_the_truth_also_where_seeds_differ(seed_spread, rounds):
    rng, truth, covered = np.random.default_rng(1), np.array([0.5, 0, -0.5, 0]), []
    for _ in range(300):
        matches = played(rng, truth, seed_spread, rounds)
        rating, score = ratings(matches, 4)[0], score_of(matches[1, 3])
        covered.append([rating.low < ELO * truth[0] < rating.high, score.low < 0.5 < score.high])
    assert (np.mean(covered, axis=0) > 0.92).all()
    assert (
        rating.high - rating.low
        < (150 if rounds > 3 or not seed_spread else 1000) + 300 * seed_spread
    )


def test_a_clean_sweep_has_a_finite_rating_and_a_wide_interval():
    winner, _ = ratings({(0, 1): np.ones((5, 200))}, 2)
    assert 500 < winner.value < 800
    assert winner.high - winner.low > 300
    assert score_of(np.ones((5, 200))).low < 0.995


def test_pairs_that_agree_count_as_half_as_many_games():
    rng, covered = np.random.default_rng(2), 0
    for _ in range(1000):
        low, high = paired_interval(np.repeat(1.0 * (rng.random(100) < 0.7), 2))
        covered += low < 0.7 < high
    assert 930 < covered < 975
