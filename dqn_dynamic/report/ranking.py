"""The arms in the order of their means, and which of them the leader is clear of."""

from dataclasses import dataclass

import numpy as np

from dqn_dynamic.analysis.intervals import mean_and_margin
from dqn_dynamic.analysis.verdicts import Verdict
from dqn_dynamic.config.plan import Arm
from dqn_dynamic.config.question import Question
from dqn_dynamic.store.results import Comparison, Results, estimate


@dataclass(frozen=True)
class Standing:
    arm: Arm
    mean: float
    failed: int
    is_behind: bool  # the leader, by a difference that holds


def mean_of(results: Results, arm: Arm, measure: str) -> tuple[float | None, float | None]:
    """Over its finished seeds that have a value, with half the 95% interval."""
    values = np.array([each.value(measure) for each in results.finished(arm).values()], float)
    if not len(values := values[np.isfinite(values)]):
        return None, None
    mean, margin = mean_and_margin(values)
    return float(mean), None if np.isnan(margin) else float(margin)


def ranking(results: Results, question: Question, comparisons: list[Comparison]) -> list[Standing]:
    """On the question's first measure. An arm with failures comes last, whatever its survivors."""
    measure, arms = results.plan.measures[question.measures[0]], results.plan.arms
    means = {arm: m for arm in arms if (m := mean_of(results, arm, measure.name)[0]) is not None}
    failed, sign = {arm: len(results.failed(arm)) for arm in means}, 2 * measure.more_is_better - 1
    order = sorted(means, key=lambda arm: (bool(failed[arm]), -sign * means[arm]))
    declared = {
        (c.arm, c.reference): c.estimate.verdict for c in comparisons if c.measure == measure
    }

    def is_behind(arm: Arm) -> bool:
        if (order[0], arm) in declared:
            return declared[order[0], arm] is Verdict.BETTER
        if (arm, order[0]) in declared:
            return declared[arm, order[0]] is Verdict.WORSE
        every_pair = len(arms) * (len(arms) - 1) // 2  # since the leader is picked by looking
        found = estimate(results, results, (arm, order[0]), measure.name, question, every_pair)
        return found.verdict is Verdict.WORSE

    return [Standing(a, means[a], failed[a], a != order[0] and is_behind(a)) for a in order]
