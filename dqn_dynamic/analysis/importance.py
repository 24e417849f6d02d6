"""Which settings a search's scores depend on, where that can be told."""

import numpy as np


def stable_shares(places: np.ndarray, scores: np.ndarray) -> list[float]:
    """Each setting's share in what a cubic in each of them explains of the scores' ranks.

    `places` has each trial's place in each range, [settings, trials]. The result is empty unless
    nine in ten resamples of the trials give every share to within 0.2.
    """
    settings, count = places.shape
    if count < 8 * settings:
        return []
    ranks = np.sort(scores).searchsorted(scores)
    powers = places[..., None] ** np.arange(4)

    def unexplained(terms: np.ndarray, rows: np.ndarray) -> float:
        columns = np.hstack([block[rows] for block in terms])
        weights, _, rank, _ = np.linalg.lstsq(columns, ranks[rows])
        return np.sum((ranks[rows] - columns @ weights) ** 2) / (count - rank)

    def shares(rows: np.ndarray) -> np.ndarray:
        without = [unexplained(np.delete(powers, n, 0), rows) for n in range(settings)]
        losses = np.clip(np.array(without) - unexplained(powers, rows), 0, None)
        return losses / (losses.sum() if losses.sum() > 1e-6 else np.nan)

    overall = shares(np.arange(count))
    resamples = np.random.default_rng(0).integers(count, size=(200, count))
    agreeing = [(abs(shares(rows) - overall) <= 0.2).all() for rows in resamples]
    return overall.tolist() if np.mean(agreeing) >= 0.9 else []
