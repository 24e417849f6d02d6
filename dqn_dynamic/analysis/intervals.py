"""95% intervals for one look at the data: of a mean, a match's score and an Elo rating.

Verdicts do not rest on these, because a user may look at a sweep after every seed.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

ALPHA = 0.05
_Z = NormalDist().inv_cdf(1 - ALPHA / 2)
_ELO_PER_LOG_ODDS = 400 / np.log(10)
_NEWTON_STEPS = 50

# For each pair of players that met, the first one's scores, [rounds, games]. Each round has its own
# seed of every arm and its own openings, so the spread of the rounds counts seeds and games alike.
Matches = dict[tuple[int, int], np.ndarray]


class Interval(NamedTuple):
    value: float
    low: float
    high: float


def mean_and_margin(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean of `samples`, [n, ...], and half its t interval, which is NaN for one sample."""
    from scipy.special import stdtrit

    n = len(samples)
    if n < 2:
        return samples.mean(0), np.full(samples.shape[1:], np.nan)
    return samples.mean(0), stdtrit(n - 1, 1 - ALPHA / 2) * samples.std(0, ddof=1) / np.sqrt(n)


def score_interval(scores: np.ndarray) -> tuple[float, float]:
    """Wilson's interval for the mean of `scores`, [games]. Draws, as halves, make it cautious."""
    return _wilson(scores.mean(), len(scores))


def paired_interval(scores: np.ndarray) -> tuple[float, float]:
    """Wilson's interval for `scores` in which each two games share an opening.

    A pair is as precise as the spread of the pairs shows, but never more so than unrelated games.
    """
    pairs = scores.reshape(-1, 2).mean(1)
    mean = pairs.mean()
    games_per_pair = mean * (1 - mean) / pairs.var() if pairs.var() else 1
    return _wilson(mean, len(pairs) * min(games_per_pair, 2))


def match_score(scores: np.ndarray) -> Interval:
    """The mean of `scores`, [rounds, games], with the wider of the rounds' and games' intervals."""
    mean, margin = mean_and_margin(scores.mean(1))
    low, high = paired_interval(scores)
    low, high = np.clip([np.fmin(low, mean - margin), np.fmax(high, mean + margin)], 0, 1)
    return Interval(float(mean), float(low), float(high))


def ratings(matches: Matches, players: int) -> list[Interval]:
    """Each player's Elo rating in Bradley and Terry's model, with a mean of 0.

    The interval is a jackknife over rounds, or that of the games alone where this is wider.
    """
    rounds, games = next(iter(matches.values())).shape
    points = np.zeros((rounds, players, players))
    for (first, second), scores in matches.items():
        points[:, first, second] = scores.sum(1)
        points[:, second, first] = games - scores.sum(1)
    total = points.sum(0)
    strengths, variances = _fit(total)
    margins = _Z * np.sqrt(variances)
    if rounds > 1:
        # Each fit has all the games' weight, or the added draws would count for more in it.
        refits = [_fit((total - left_out) * rounds / (rounds - 1))[0] for left_out in points]
        margins = np.maximum(margins, mean_and_margin((rounds - 1) * np.array(refits))[1])
    rows = _ELO_PER_LOG_ODDS * np.transpose([strengths, strengths - margins, strengths + margins])
    return [Interval(*row) for row in rows.tolist()]


def _wilson(mean: float, n: float) -> tuple[float, float]:
    spread = _Z * np.sqrt(mean * (1 - mean) / n + _Z**2 / (4 * n * n))
    centre = mean + _Z**2 / (2 * n)
    scale = 1 + _Z**2 / n
    return float((centre - spread) / scale), float((centre + spread) / scale)


def _fit(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Log odds and their variances, [players], from the points won, [players, opponents]."""
    # A draw added to each pairing keeps the rating of a player who won every game finite.
    points = np.where(points + points.T > 0, points + 0.5, 0)
    games = points + points.T
    strengths = np.zeros(len(points))
    for _ in range(_NEWTON_STEPS):
        expected = 1 / (1 + np.exp(strengths - strengths[:, None]))
        weights = games * expected * (1 - expected)
        covariance = np.linalg.pinv(np.diag(weights.sum(1)) - weights, 1e-12, hermitian=True)
        step = covariance @ (points - games * expected).sum(1)
        strengths += step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-9:
            break
    return strengths, np.diag(covariance)
