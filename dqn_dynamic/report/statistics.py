"""Intervals and paired tests over seeds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

ALPHA = 0.05
POWER = 0.8
MOST_SEEDS = 10_000


def mean_and_margin(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Along the first axis: the mean, and half its 95% t interval (NaN for one sample)."""
    n = len(samples)
    if n < 2:
        return samples.mean(0), np.full(samples.shape[1:], np.nan)
    return samples.mean(0), stats.t.isf(ALPHA / 2, n - 1) * samples.std(0, ddof=1) / np.sqrt(n)


def score_interval(scores: np.ndarray) -> tuple[float, float]:
    """Wilson's 95% interval, which holds up near 0 and 1. Draws, as halves, make it cautious."""
    n, mean, z2 = len(scores), scores.mean(), stats.norm.isf(ALPHA / 2) ** 2
    spread = np.sqrt(z2 * (mean * (1 - mean) / n + z2 / (4 * n * n)))
    centre, scale = mean + z2 / (2 * n), 1 + z2 / n
    return float((centre - spread) / scale), float((centre + spread) / scale)


@dataclass(frozen=True)
class Paired:
    differences: np.ndarray  # one for each seed
    mean: float
    margin: float
    p: float  # uncorrected, and NaN for one seed

    def share_above_zero(self) -> float:
        return float(np.mean((np.sign(self.differences) + 1) / 2))


def paired(differences: np.ndarray) -> Paired:
    mean, margin = map(float, mean_and_margin(differences))
    n = len(differences)
    if n < 2:
        p = np.nan
    elif np.ptp(differences) < 1e-12:
        # No spread, so no t. All that is known is that every seed fell on one side.
        p = 1.0 if abs(mean) < 1e-12 else 2.0 ** (1 - n)
    else:
        p = 2 * stats.t.sf(abs(mean) / differences.std(ddof=1) * np.sqrt(n), n - 1)
    return Paired(differences, mean, margin, float(p))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down correction. NaNs are not tests, and stay NaN."""
    p = np.array(p_values, float)
    order = np.argsort(p)[: np.isfinite(p).sum()]
    p[order] = np.minimum(1, np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)))
    return list(p)


def seeds_needed(test: Paired, tests: int) -> int | None:
    """To detect the observed difference, if it is real, with 80% power. None past MOST_SEEDS."""
    freedom, alpha = len(test.differences) - 1, ALPHA / tests
    # A few seeds can agree by luck, so the spread is taken at its upper 80% confidence limit.
    spread = test.differences.std(ddof=1) * np.sqrt(freedom / stats.chi2.isf(POWER, freedom))
    n = np.unique(np.geomspace(len(test.differences) + 1, MOST_SEEDS, 150).round())
    critical = stats.t.isf(alpha / 2, n - 1) + stats.t.ppf(POWER, n - 1)
    enough = n[abs(test.mean) * np.sqrt(n) > critical * spread]
    return int(enough[0]) if len(enough) else None
