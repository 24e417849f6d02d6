"""From per-episode records to the curves that people look at."""

import numpy as np

Arrays = dict[str, np.ndarray]


def sample_steps(episodes: int, points: int) -> np.ndarray:
    """Evenly spaced episode numbers, from 1, that end on the last."""
    stride = -(-episodes // points)
    return np.unique(np.append(np.arange(stride, episodes, stride), episodes))


def trailing_mean(values: np.ndarray, steps: np.ndarray, window: int) -> np.ndarray:
    """The mean of the last `window` values at each step, or of all so far."""
    totals = np.concatenate([[0], np.cumsum(values, dtype=np.float64)])
    starts = np.maximum(steps - window, 0)
    return (totals[steps] - totals[starts]) / (steps - starts)


def sampled(records: Arrays, steps: np.ndarray, window: int) -> Arrays:
    """The curves at those steps. p2_acceptance is NaN until something has been nominated."""
    at = steps - 1
    window = max([window, *steps[:1]])  # so that no game falls between two points
    curves = {
        "win_rate": trailing_mean(records["won"], steps, window),
        "td_error": trailing_mean(records["td_error"], steps, window),
        "seconds": records["seconds"][at],
    }
    if records["nodes"].shape[1]:
        nominated = np.where(records["p2_nominated"][at], records["p2_nominated"][at], np.nan)
        curves["nodes"] = records["nodes"][at].sum(1)
        curves["deletions"] = records["deletions"][at]
        curves["p2_acceptance"] = records["p2_accepted"][at] / nominated
    return curves
