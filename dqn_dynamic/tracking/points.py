"""The points that runs hold. They are most of the mirror's cost, so they are few."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from dqn_dynamic.component import Config
from dqn_dynamic.store.curves import Arrays, sample_steps, sampled
from dqn_dynamic.store.inventory import Result
from dqn_dynamic.tracking.view import PERCENTS

_WIN_RATE_POINTS, _OTHER_POINTS = 100, 20
_LONGEST_SILENCE = 200  # episodes before a trial's first point
_MOST_SOINNS = 4
_NOT_AVERAGED = ("td_error", "deletions", "nodes_")

Points = dict[str, tuple[np.ndarray, np.ndarray]]  # each metric's steps and values


def steps_of(config: Config) -> np.ndarray:
    """They depend on the config alone, never on progress. A long trial's begin closer together."""
    steps = sample_steps(config.episodes, _WIN_RATE_POINTS)
    if steps[0] <= _LONGEST_SILENCE:
        return steps
    return np.union1d(np.geomspace(20, steps[0], 25).round().astype(int), steps)


def trial_points(records: Arrays, config: Config, result: Result | None) -> Points:
    done, fine = len(records["won"]), steps_of(config)
    coarse = fine[::-1][:: _WIN_RATE_POINTS // _OTHER_POINTS][::-1]
    fine, coarse = fine[fine <= done], coarse[coarse <= done]
    points = {name: (coarse, curve) for name, curve in sampled(records, coarse, config).items()}
    if (nodes := records["nodes"]).shape[1] <= _MOST_SOINNS:
        points |= {f"nodes_{k}": (coarse, curve[coarse - 1]) for k, curve in enumerate(nodes.T)}
    del points["seconds"]
    points["win_rate"] = fine, sampled(records, fine, config)["win_rate"]
    for name, value in result.summary.items() if result else ():
        if not isinstance(value, str):
            points.setdefault(name, (np.array([done]), np.array([value], float)))
    return points


def mean_points(trials: Iterable[Points]) -> Points:
    """MLflow's own grouping averages only the runs that its page happens to have loaded."""
    series = defaultdict(list)
    for points in trials:
        for key, curve in points.items():
            if not key.startswith(_NOT_AVERAGED):
                series[key].append(curve)
    means = {
        key: (each[0][0], np.ma.masked_invalid([v for _, v in each]).mean(0).filled(np.nan))
        for key, each in series.items()
    }
    rates = {name: means[rate] for name, rate in PERCENTS.items() if rate in means}
    return means | {name: (steps[-1:], 100 * rate[-1:]) for name, (steps, rate) in rates.items()}
