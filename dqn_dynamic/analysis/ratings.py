"""A tournament's scores and Elo ratings.

Each round has its own seed of every arm and its own openings, so rounds are independent, and their
spread counts seeds and games alike. No interval is narrower than the games alone would make it.
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from dqn_dynamic.analysis.intervals import ALPHA, mean_and_margin, paired_interval

_ELO = 400 / np.log(10)  # for each unit of log odds
_NEWTON_STEPS = 50

Matches = dict[tuple[int, int], np.ndarray]  # the first player's scores, [rounds, games]


@dataclass(frozen=True)
class Interval:
    value: float
    low: float
    high: float


def score_of(scores: np.ndarray) -> Interval:
    (mean, margin), (low, high) = mean_and_margin(scores.mean(1)), paired_interval(scores)
    low, high = np.clip([np.fmin(low, mean - margin), np.fmax(high, mean + margin)], 0, 1)
    return Interval(float(mean), float(low), float(high))


def ratings(matches: Matches, players: int) -> list[Interval]:
    """Bradley and Terry's model, with a mean of 0. The intervals are a jackknife over rounds."""
    rounds, games = next(iter(matches.values())).shape
    points = np.zeros((rounds, players, players))
    for (first, second), scores in matches.items():
        points[:, first, second], points[:, second, first] = scores.sum(1), games - scores.sum(1)
    fitted, variances = _fit(points.sum(0))
    margins = -NormalDist().inv_cdf(ALPHA / 2) * np.sqrt(variances)
    if rounds > 1:
        # Each fit has all the games' weight, or the added draws would count for more in it.
        left_out = [_fit((points.sum(0) - each) * rounds / (rounds - 1))[0] for each in points]
        margins = np.maximum(margins, mean_and_margin((rounds - 1) * np.array(left_out))[1])
    rows = _ELO * np.transpose([fitted, fitted - margins, fitted + margins])
    return [Interval(*row) for row in rows.tolist()]


def _fit(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Log odds and their variances. A draw added to each pairing keeps a clean sweep finite."""
    points = points + 0.5 * (points + points.T > 0)
    games, strengths = points + points.T, np.zeros(len(points))
    for _ in range(_NEWTON_STEPS):
        expected = 1 / (1 + np.exp(strengths - strengths[:, None]))
        weights = games * expected * (1 - expected)
        covariance = np.linalg.pinv(np.diag(weights.sum(1)) - weights, 1e-12, hermitian=True)
        step = covariance @ (points - games * expected).sum(1)
        strengths += step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-9:
            break
    return strengths, np.diag(covariance)
