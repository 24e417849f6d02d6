"""Intervals for a mean that hold at every sample size at once, so that looking costs nothing.

This is the Gaussian-mixture t confidence sequence of Wang and Ramdas (arXiv 2310.03722).
"""

from functools import cache

import numpy as np

from dqn_dynamic.analysis.intervals import ALPHA

# The first decides large gaps at five seeds, and the second small ones at a few dozen.
_PRECISIONS = np.array([[0.02], [2.0]])
# Values that are all equal have no t. They get a point interval once they rule out that this
# share of the seeds would differ.
_UNSEEN_SHARE = 0.2


def running_intervals(values: np.ndarray, family: int) -> tuple[np.ndarray, np.ndarray]:
    """The mean and its half-width after each value, for one of `family` comparisons."""
    n = np.arange(1, len(values) + 1)
    shifted = values - values[:1]  # keeps the variance of equal values at exactly zero
    means = np.cumsum(shifted) / n
    variances = np.maximum(np.cumsum(shifted**2) - n * means**2, 0) / np.maximum(n - 1, 1)
    critical = critical_t(2 ** len(values).bit_length(), family)[: len(values)]
    has_spread = variances > 1e-24
    widths = critical * np.sqrt(np.where(has_spread, variances, 1) / n)
    is_constant = (1 - _UNSEEN_SHARE) ** (n - 1) <= ALPHA / family
    return means + values[:1], np.where(has_spread, widths, np.where(is_constant, 0, np.inf))


@cache
def critical_t(most: int, family: int) -> np.ndarray:
    """For 1 to `most` values: where the evidence reaches family / ALPHA. Infinite if never."""
    n = np.arange(1, most + 1)
    r = _PRECISIONS / (_PRECISIONS + n)
    low, high = np.zeros(most), np.ones(most)  # bisects t² / (n - 1 + t²)
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        for _ in range(50):
            share = (low + high) / 2
            evidence = (np.sqrt(r) * (1 - (1 - r) * share) ** (-n / 2)).mean(0)
            is_enough = evidence >= family / ALPHA
            low, high = np.where(is_enough, low, share), np.where(is_enough, share, high)
        return np.where(high < 1, np.sqrt((n - 1) * high / (1 - high)), np.inf)
