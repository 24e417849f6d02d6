"""Each arm against its panel's reference, paired by seed."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dqn_dynamic.report.statistics import ALPHA, Paired, holm, paired
from dqn_dynamic.report.study import LEVELS, Sample, Study

_REACHING_SHARE = 0.8


class Measure(NamedTuple):
    key: str
    title: str
    unit: str
    scale: float
    more_is_better: bool = True


RATES = (
    Measure("mean_win_rate", "mean win rate", "points", 100),
    Measure("final_win_rate", "final win rate", "points", 100),
    Measure("heuristic_score", "heuristic score", "points", 100),
)


@dataclass(frozen=True)
class Comparison:
    where: str
    reference: Sample
    sample: Sample
    measure: Measure
    test: Paired  # in the measure's unit
    corrected_p: float

    @property
    def differs(self) -> bool:
        return self.corrected_p < ALPHA

    @property
    def improvement_share(self) -> float:
        share = self.test.share_above_zero()
        return share if self.measure.more_is_better else 1 - share

    def estimate(self) -> str:
        digits = 1 if self.measure.unit == "points" else 0
        mean, margin = self.test.mean, self.test.margin
        interval = f" [{mean - margin:+,.{digits}f}, {mean + margin:+,.{digits}f}]"
        return f"{mean:+,.{digits}f} {self.measure.unit}{'' if np.isnan(margin) else interval}"


def compare(study: Study) -> list[Comparison]:
    """All of a page's tests are one family, so the chance of any false finding is at most 5%."""
    if not study.samples:
        return []
    level = _target_level(study)
    speed = Measure("", f"episodes to reach {LEVELS[level]:.2f}", "episodes", 1, False)
    tests = []
    for pair in study.pairs():
        _, reference, sample = pair
        _, ours, theirs = np.intersect1d(sample.seeds, reference.seeds, return_indices=True)
        if not len(ours):
            continue
        for measure in RATES:
            gap = sample.measure(measure.key)[ours] - reference.measure(measure.key)[theirs]
            tests.append((*pair, measure, paired(measure.scale * gap)))
        # A trial that never gets there counts as the length of the shorter arm.
        limit = min(sample.arm.config.episodes, reference.arm.config.episodes)
        times = sample.first_reached[ours, level], reference.first_reached[theirs, level]
        tests.append((*pair, speed, paired(np.subtract(*np.minimum(times, limit)))))
    corrected = holm([test.p for *_, test in tests])
    return [Comparison(*test, p) for test, p in zip(tests, corrected, strict=True)]


def _target_level(study: Study) -> int:
    """The highest multiple of 0.05 that most trials reach, whichever arm they belong to."""
    first_reached = np.concatenate([sample.first_reached for sample in study.samples])
    reached = np.isfinite(first_reached).mean(0)
    round_levels = [at for at in range(4, len(LEVELS), 5) if reached[at] >= _REACHING_SHARE]
    return max(round_levels, default=4)
