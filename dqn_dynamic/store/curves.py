"""From per-episode records to the curves that people look at."""

import numpy as np

from dqn_dynamic.component import Config

Arrays = dict[str, np.ndarray]


def sample_steps(episodes: int, points: int) -> np.ndarray:
    """Evenly spaced episode numbers, from 1, that end on the last."""
    stride = -(-episodes // points)
    return np.unique(np.append(np.arange(stride, episodes, stride), episodes))


def sampled(records: Arrays, steps: np.ndarray, config: Config) -> Arrays:
    """The curves at those steps. A ratio is NaN until it has a denominator."""
    # A point covers the window, or all since the point before, so that no game is left out.
    starts = np.minimum(np.maximum(steps - config.evaluation.window, 0), np.append(0, steps)[:-1])
    curves = {}
    for name, record in (("win_rate", "won"), ("td_error", "td_error")):
        totals = np.concatenate([[0], np.cumsum(records[record], dtype=np.float64)])
        curves[name] = (totals[steps] - totals[starts]) / (steps - starts)
    rows = {name: record[steps - 1] for name, record in records.items()}
    with np.errstate(invalid="ignore", divide="ignore"):
        return curves | {"seconds": rows["seconds"]} | {c.name: c.of(rows) for c in config.curves}
