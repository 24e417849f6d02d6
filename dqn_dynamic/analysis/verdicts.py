"""The verdict on one arm against another, paired by seed."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from dqn_dynamic.analysis.sequential import running_intervals


class Verdict(StrEnum):
    BETTER = "better"
    WORSE = "worse"
    EQUIVALENT = "equivalent"
    UNDECIDED = "undecided"


class Series(NamedTuple):
    """One arm, with an entry for each seed that could count, in a fixed order."""

    values: np.ndarray  # NaN where there is none
    ended: np.ndarray  # whether the trial has finished or failed
    failed: np.ndarray


class Rule(NamedTuple):
    family: int  # the comparisons that share the 5% error
    margin: float
    more_is_better: bool = True


@dataclass(frozen=True)
class Estimate:
    differences: np.ndarray  # of the seeds that count
    difference: float
    low: float
    high: float
    margin: float
    verdict: Verdict
    seeds_wanted: int  # for the next look, or those that it ended on
    is_open: bool  # whether more seeds could be asked for

    @property
    def seeds(self) -> int:
        return len(self.differences)


def judge(arm: Series, reference: Series, rule: Rule, listed: int) -> Estimate:
    """Takes seeds up to the first one missing. Past the `listed` ones, stops at a decision.

    Nothing after that point matters, so neither timing nor later results can change it.
    """
    differences = arm.values - reference.values
    usable, ended = _run_length(~np.isnan(differences)), _run_length(arm.ended & reference.ended)
    means, widths = running_intervals(differences[:usable], rule.family)
    lows, highs = means - widths, means + widths
    closes = (lows > 0) | (highs < 0) | ((lows > -rule.margin) & (highs < rule.margin))
    closes |= np.logical_or.accumulate(arm.failed | reference.failed)[:usable]
    closes[: listed - 1] = False
    seeds = min(_run_length(~closes) + 1, usable)
    wanted = seeds if closes.any() else min(max(listed, usable + 1), len(differences))
    is_open = not closes.any() and usable == ended < len(differences)

    mean, low, high = np.nan, -np.inf, np.inf
    if seeds:
        mean, low, high = (float(each[seeds - 1]) for each in (means, lows, highs))
    # No arm that failed is called better or equivalent: its interval is open on the bad side.
    for series, is_bad_below in ((arm, rule.more_is_better), (reference, not rule.more_is_better)):
        if series.failed[:wanted].any():
            low, high = (-np.inf, high) if is_bad_below else (low, np.inf)
    verdict = _verdict(low, high, rule)
    return Estimate(differences[:seeds], mean, low, high, rule.margin, verdict, wanted, is_open)


def _verdict(low: float, high: float, rule: Rule) -> Verdict:
    if low > 0 or high < 0:
        return Verdict.BETTER if (low > 0) == rule.more_is_better else Verdict.WORSE
    return Verdict.EQUIVALENT if -rule.margin < low and high < rule.margin else Verdict.UNDECIDED


def _run_length(flags: np.ndarray) -> int:
    return len(flags) if flags.all() else int(flags.argmin())
