"""Intervals that describe one look at the data. Verdicts do not rest on these."""

from statistics import NormalDist

import numpy as np

ALPHA = 0.05


def mean_and_margin(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Along the first axis: the mean, and half its 95% t interval (NaN for one sample)."""
    from scipy.special import stdtrit

    n = len(samples)
    if n < 2:
        return samples.mean(0), np.full(samples.shape[1:], np.nan)
    return samples.mean(0), stdtrit(n - 1, 1 - ALPHA / 2) * samples.std(0, ddof=1) / np.sqrt(n)


def score_interval(scores: np.ndarray) -> tuple[float, float]:
    """Wilson's 95% interval, which holds up near 0 and 1. Draws, as halves, make it cautious."""
    return _wilson(scores.mean(), len(scores))


def paired_interval(scores: np.ndarray) -> tuple[float, float]:
    """For games in pairs that share an opening. A pair is one sample, as precise as the spread of
    the pairs shows, but never more so than two unrelated games."""
    pairs = scores.reshape(-1, 2).mean(1)
    mean, spread = pairs.mean(), pairs.var()
    worth = mean * (1 - mean) / spread if spread else 1
    return _wilson(mean, len(pairs) * min(worth, 2))


def _wilson(mean: float, n: float) -> tuple[float, float]:
    z2 = NormalDist().inv_cdf(ALPHA / 2) ** 2
    spread = np.sqrt(z2 * (mean * (1 - mean) / n + z2 / (4 * n * n)))
    centre, scale = mean + z2 / (2 * n), 1 + z2 / n
    return float((centre - spread) / scale), float((centre + spread) / scale)
