"""Each arm's curves, seed by seed."""

from dataclasses import dataclass

import numpy as np

from dqn_dynamic.config.plan import Arm
from dqn_dynamic.store.checkpoints import read_curves
from dqn_dynamic.store.curves import Arrays, sample_steps, sampled
from dqn_dynamic.store.results import Results

_CURVE_POINTS = 200


@dataclass(frozen=True)
class Sample:
    steps: np.ndarray
    curves: Arrays  # with a row for each finished seed


def sample_of(results: Results, arm: Arm) -> Sample:
    steps = sample_steps(arm.config.episodes, _CURVE_POINTS)
    each = [sampled(read_curves(r.path), steps, arm.config) for r in results.finished(arm).values()]
    return Sample(steps, {name: np.array([seed[name] for seed in each]) for name in each[0]})
