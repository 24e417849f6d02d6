"""The verdict on one arm against another, paired by seed, and when `--settle` has enough seeds.

An interval is the hull of two confidence sequences, which hold at every number of seeds at once.
One holds the median difference for any distribution (Howard and Ramdas, arXiv 1906.09712). The
other is a t interval for the mean (Wang and Ramdas, arXiv 2310.03722), which a collapse widens.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from dqn_dynamic.analysis.intervals import ALPHA

# With this many seeds, a collapse on one seed in ten shows with a chance of 95%.
SEEDS_TO_SEE_A_COLLAPSE = math.ceil(math.log(ALPHA) / math.log(0.9))
# Of the t interval's mixture. The first suits large gaps and few seeds, and the second small gaps.
_PRIOR_PRECISIONS = (0.02, 2.0)
# On Gaussian differences, the hull is about this much wider than the t interval alone.
_HULL_WIDTH = 1.2

ArmT = TypeVar("ArmT", bound=Hashable)


class Verdict(StrEnum):
    BETTER = "better"
    WORSE = "worse"
    EQUIVALENT = "equivalent"
    UNDECIDED = "undecided"

    @property
    def is_good(self) -> bool:
        """Whether a collapse that no seed has shown yet could overturn it."""
        return self in (Verdict.BETTER, Verdict.EQUIVALENT)


class Series(NamedTuple):
    """One arm's results on one measure."""

    values: np.ndarray  # [seeds], with NaN where there is none
    has_failed: bool = False  # a trial failed, or finished without a value


class Rule(NamedTuple):
    """How a comparison is judged."""

    family: int  # the number of comparisons that share the 5% error
    margin: float  # a smaller difference counts as equivalent
    more_is_better: bool = True
    is_rate: bool = False
    least_seeds: int = 0  # for a good verdict
    precision: float = math.inf  # how far an interval may reach from the mean, once it is settled


@dataclass(frozen=True)
class Estimate:
    """An arm minus its reference. All of its numbers are about the same seeds."""

    rule: Rule
    differences: np.ndarray  # [seeds]
    arm_mean: float
    reference_mean: float
    low: float
    high: float
    arm_has_failed: bool
    reference_has_failed: bool
    has_gap: bool  # whether a seed without a value cut the differences short

    @property
    def seeds(self) -> int:
        return len(self.differences)

    @property
    def difference(self) -> float:
        return float(self.differences.mean()) if self.seeds else math.nan

    @property
    def verdict(self) -> Verdict:
        """What the interval shows. A good verdict also takes the rule's least number of seeds."""
        is_clear = self.low > 0 or self.high < 0
        if is_clear and (self.low > 0) != self.rule.more_is_better:
            return Verdict.WORSE
        if self.seeds < self.rule.least_seeds:
            return Verdict.UNDECIDED
        if is_clear:
            return Verdict.BETTER
        is_within_margin = -self.rule.margin < self.low and self.high < self.rule.margin
        return Verdict.EQUIVALENT if is_within_margin else Verdict.UNDECIDED

    @property
    def unseen_share(self) -> float | None:
        """For a good verdict, the share of collapsing seeds that it has not ruled out."""
        return 1 - ALPHA ** (1 / self.seeds) if self.verdict.is_good else None

    @property
    def reach(self) -> float:
        """How far the interval extends from the mean, on its longer side."""
        if not self.seeds:
            return math.inf
        return max(self.high - self.difference, self.difference - self.low)

    @property
    def is_precise(self) -> bool:
        return self.reach <= self.rule.precision

    @property
    def arm_is_out(self) -> bool:
        """Whether further seeds of the arm would be wasted on this comparison."""
        return self.arm_has_failed or (self.verdict is Verdict.WORSE and self.is_precise)

    @property
    def reference_is_out(self) -> bool:
        """A reference that diverged goes on until the arm has had its chance to be better."""
        return self.reference_has_failed and (self.has_gap or self.seeds >= self.rule.least_seeds)

    @property
    def is_settled(self) -> bool:
        is_decided = self.verdict is not Verdict.UNDECIDED and self.is_precise
        return is_decided or self.arm_is_out or self.reference_is_out

    def seeds_to_settle(self, most: int) -> int:
        """A forecast, up to `most`, which assumes that the mean and the spread stay as they are."""
        if self.is_settled:
            return self.seeds
        if self.seeds < 2 or self.reference_has_failed:
            return self.rule.least_seeds
        gap = abs(self.difference)
        wanted = min(max(gap, self.rule.margin - gap), self.rule.precision)
        spread = _HULL_WIDTH * float(self.differences.std(ddof=1))
        if math.isfinite(self.reach):
            per_spread = critical_t(self.seeds, self.rule.family) / math.sqrt(self.seeds)
            spread = max(spread, self.reach / per_spread)
        is_worse = gap > self.rule.margin and (self.difference < 0) == self.rule.more_is_better

        def is_enough(seeds: int) -> bool:
            if not median_rank(seeds, self.rule.family):
                return False
            is_narrow = critical_t(seeds, self.rule.family) * spread < wanted * math.sqrt(seeds)
            return is_narrow and (is_worse or seeds >= self.rule.least_seeds)

        return bisect_left(range(most), True, min(self.seeds + 1, most), key=is_enough)


def judge(arm: Series, reference: Series, rule: Rule) -> Estimate:
    """Compares two series of the same seeds, up to the first seed that either has no value for."""
    has_value = np.isfinite(arm.values) & np.isfinite(reference.values)
    seeds = len(has_value) if has_value.all() else int(has_value.argmin())
    differences = arm.values[:seeds] - reference.values[:seeds]
    if rule.is_rate:
        # Rates often differ by exactly the margin, and rounding errors must not decide a verdict.
        differences = differences.round(12)
    low, high = hull(differences, rule.family)
    if rule.is_rate and math.isfinite(low) and abs(differences).max() <= 1:
        low = max(low, -1.0)
        high = min(high, 1.0)
    # An arm that failed is never better or equivalent, so the interval is open on its bad side.
    if arm.has_failed if rule.more_is_better else reference.has_failed:
        low = -math.inf
    if reference.has_failed if rule.more_is_better else arm.has_failed:
        high = math.inf
    return Estimate(
        rule,
        differences,
        arm_mean=float(arm.values[:seeds].mean()) if seeds else math.nan,
        reference_mean=float(reference.values[:seeds].mean()) if seeds else math.nan,
        low=low,
        high=high,
        arm_has_failed=arm.has_failed,
        reference_has_failed=reference.has_failed,
        has_gap=seeds < len(has_value),
    )


def hull(differences: np.ndarray, family: int) -> tuple[float, float]:
    """The interval for `differences`, [seeds], as one of `family` comparisons."""
    seeds = len(differences)
    if not (rank := median_rank(seeds, family)):
        return -math.inf, math.inf
    ordered = np.sort(differences)
    mean = float(differences.mean())
    reach = critical_t(seeds, family) * float(differences.std(ddof=1)) / math.sqrt(seeds)
    return min(float(ordered[rank - 1]), mean - reach), max(float(ordered[-rank]), mean + reach)


@cache
def median_rank(seeds: int, family: int) -> int:
    """The median lies between the k-th smallest and k-th largest value. Returns k, or 0 if none."""

    def is_plausible(below: int) -> bool:
        """Whether so few values below the median leave the evidence short of family / ALPHA."""
        log_beta = math.lgamma(0.5 + below) + math.lgamma(0.5 + seeds - below)
        log_beta -= math.lgamma(1 + seeds)
        return seeds * math.log(2) + log_beta - math.log(math.pi) < math.log(family / ALPHA)

    return bisect_left(range(seeds // 2 + 1), True, key=is_plausible)


@cache
def critical_t(seeds: int, family: int) -> float:
    """The t statistic at which the evidence reaches family / ALPHA. Infinite if none does."""
    ratios = [precision / (precision + seeds) for precision in _PRIOR_PRECISIONS]
    steps = 2**50

    def is_enough(step: int) -> bool:
        """The evidence grows with t² / (seeds − 1 + t²), which is `step / steps`."""
        logs = [(math.log(r) - seeds * math.log1p(-(1 - r) * step / steps)) / 2 for r in ratios]
        return np.logaddexp.reduce(logs) - math.log(len(logs)) >= math.log(family / ALPHA)

    share = bisect_left(range(steps), True, key=is_enough) / steps
    return math.sqrt((seeds - 1) * share / (1 - share)) if share < 1 else math.inf


class Settling(Generic[ArmT]):
    """Adds one seed at a time to all arms, until every comparison is settled at once.

    It looks only when every running arm has ended the same seeds, and never at later ones. So
    neither timing nor the number of workers can change where it stops.

    Attributes:
        seeds: The number of seeds that the next look needs, or that the last one had.
        stopped: The number of seeds of each arm that stopped early, being worse or having failed.
        is_over: Whether no further seed is needed.
    """

    def __init__(
        self, arms: list[ArmT], pairs: list[tuple[ArmT, ArmT]], listed: int, most: int
    ) -> None:
        self._arms = arms
        self._pairs = pairs
        self._most = most
        self.seeds = listed
        self.stopped: dict[ArmT, int] = {}
        self.is_over = False

    def advance(
        self,
        has_ended: Callable[[ArmT, int], bool],
        compare: Callable[[ArmT, ArmT, int], list[Estimate]],
    ) -> None:
        """Takes every look that the results so far allow.

        Args:
            has_ended: Whether that many first seeds of an arm have finished or failed.
            compare: An estimate for each measure, of an arm and its reference on that many seeds.
        """
        while not self.is_over and all(
            arm in self.stopped or has_ended(arm, self.seeds) for arm in self._arms
        ):
            running = [pair for pair in self._pairs if self.stopped.keys().isdisjoint(pair)]
            self._look({pair: compare(*pair, self.seeds) for pair in running})

    def _look(self, estimates: dict[tuple[ArmT, ArmT], list[Estimate]]) -> None:
        is_settled = all(one.is_settled for measures in estimates.values() for one in measures)
        if is_settled or self.seeds >= self._most:
            self.is_over = True
            return
        out: list[ArmT] = []
        needed: set[ArmT] = set()
        for (arm, reference), measures in estimates.items():
            if all(estimate.arm_is_out for estimate in measures):
                out.append(arm)
            elif all(estimate.reference_is_out for estimate in measures):
                out.append(reference)
            else:
                needed |= {arm, reference}
        self.stopped |= {arm: self.seeds for arm in out if arm not in needed}
        self.seeds += 1
