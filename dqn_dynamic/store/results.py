"""A plan with its outcomes: which trials count, and the verdicts. Every view is made from this."""

import math
from collections import defaultdict
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from dqn_dynamic.analysis.verdicts import (
    SEEDS_TO_SEE_A_COLLAPSE,
    Estimate,
    Rule,
    Series,
    Settling,
    judge,
)
from dqn_dynamic.archive import digest
from dqn_dynamic.component import Measure
from dqn_dynamic.config.panels import Panels
from dqn_dynamic.config.plan import Arm, Plan, Trial
from dqn_dynamic.config.question import Question
from dqn_dynamic.config.request import unfinished_search
from dqn_dynamic.store.folder import SweepFolder
from dqn_dynamic.store.inventory import Failure, Inventory, Outcome, Result
from dqn_dynamic.store.ledger import Ledger
from dqn_dynamic.store.tournament import Tournament
from dqn_dynamic.version import __version__


class Comparison(NamedTuple):
    arm: Arm
    reference: Arm
    measure: Measure
    estimate: Estimate


class Results:
    """What `inventory` holds of `plan`. Methods that take an optional arm cover all without one."""

    def __init__(self, plan: Plan, inventory: Inventory) -> None:
        self.plan = plan
        self.inventory = inventory
        self.folder = inventory.folder
        self.panels = Panels(plan)
        self.recorded = 0  # the outcomes recorded since it was read
        self._pairs = [] if self.is_tuning else self.panels.pairs(plan.compare.reference)
        self._seed_index = {seed: index for index, seed in enumerate(plan.possible_seeds)}
        self._outcomes: dict[Arm, list[Outcome | None]] = {}
        for arm in plan.arms:
            trials = [Trial(arm, seed) for seed in plan.possible_seeds]
            self._outcomes[arm] = [inventory.outcome(trial.key, trial) for trial in trials]
        self._columns: dict[Arm, dict[str, tuple[np.ndarray, np.ndarray]]] = defaultdict(dict)
        self._settling = Settling(plan.arms, self._pairs, len(plan.seeds), plan.max_seeds or 0)
        self._settle()

    @classmethod
    def read(cls, folder: SweepFolder) -> Self:
        """The results of the plan that `folder` holds."""
        return cls(folder.plan(), Inventory(folder))

    def record(self, trial: Trial, outcome: Outcome) -> None:
        """Takes in the outcome of a trial that has just ended."""
        self.recorded += 1
        self.inventory.add(trial, outcome)
        self._outcomes[trial.arm][self._seed_index[trial.seed]] = outcome
        self._columns[trial.arm].clear()
        for cached in ("_declared", "tournament"):
            vars(self).pop(cached, None)
        self._settle()

    @property
    def is_tuning(self) -> bool:
        """Whether a search has yet to choose the arms' settings. Until then no trial counts."""
        return not self.plan.seeds

    def check_search_has_ended(self) -> None:
        """Raises BadInput while the sweep is being tuned."""
        if self.is_tuning:
            raise unfinished_search(self.folder.path)

    @property
    def is_settling(self) -> bool:
        """Whether `--settle` has yet to decide how many seeds the sweep takes."""
        return bool(self.plan.max_seeds) and not self._settling.is_over

    @property
    def stopped_early(self) -> dict[Arm, int]:
        """The arms that `--settle` dropped as worse or failed, with their numbers of seeds."""
        return self._settling.stopped

    def seeds(self, arm: Arm) -> list[int]:
        """The arm's seeds that count.

        While `--settle` is under way, those are the seeds of its next look and all that are stored.
        Once it has stopped an arm, later seeds no longer count, whether or not they are stored.
        """
        count = self.stopped_early.get(arm, self._settling.seeds)
        if self.is_settling and arm not in self.stopped_early:
            stored = [index + 1 for index, outcome in enumerate(self._outcomes[arm]) if outcome]
            count = max([count, *stored])
        return self.plan.possible_seeds[:count]

    def may_count(self, trial: Trial) -> bool:
        """Whether the trial counts, or still could once `--settle` has come that far."""
        is_open = self.is_settling and trial.arm not in self.stopped_early
        return is_open or self._seed_index[trial.seed] < len(self.seeds(trial.arm))

    def expected_seeds(self) -> int:
        """A forecast of the number of seeds at which `--settle` will end."""
        most = len(self.plan.possible_seeds)
        forecasts = [comparison.estimate.seeds_to_settle(most) for comparison in self.unsettled()]
        return max([self._settling.seeds, *forecasts])

    def trials(self, arm: Arm | None = None) -> list[Trial]:
        """The trials that count, seed by seed."""
        arms = [arm] if arm else self.plan.arms
        trials = [Trial(arm, seed) for arm in arms for seed in self.seeds(arm)]
        return sorted(trials, key=lambda trial: trial.seed)

    def outcome(self, trial: Trial) -> Outcome | None:
        """How the trial ended, or None if it has not."""
        return self._outcomes[trial.arm][self._seed_index[trial.seed]]

    def finished(self, arm: Arm | None = None) -> dict[Trial, Result]:
        """The trials that count and have finished."""
        outcomes = ((trial, self.outcome(trial)) for trial in self.trials(arm))
        return {trial: outcome for trial, outcome in outcomes if isinstance(outcome, Result)}

    def failed(self, arm: Arm | None = None) -> dict[Trial, Failure]:
        """The trials that count and have failed."""
        outcomes = ((trial, self.outcome(trial)) for trial in self.trials(arm))
        return {trial: outcome for trial, outcome in outcomes if isinstance(outcome, Failure)}

    def missing(self, arm: Arm | None = None) -> list[Trial]:
        """The trials that count and have not ended."""
        return [trial for trial in self.trials(arm) if not self.outcome(trial)]

    def values(self, arm: Arm, measure: str) -> dict[int, float]:
        """The measure by seed, for the arm's finished trials that have a finite value of it."""
        values, has_failed = self._column(arm, measure)
        seeds = zip(self.seeds(arm), values.tolist(), has_failed.tolist(), strict=False)
        return {seed: value for seed, value, failed in seeds if math.isfinite(value) and not failed}

    def series(self, arm: Arm, measure: str, seeds: list[int]) -> Series:
        """The measure on `seeds`. A failure on any seed of the arm that counts is part of it."""
        values, has_failed = self._column(arm, measure)
        indices = [self._seed_index[seed] for seed in seeds]
        return Series(values[indices], bool(has_failed[: len(self.seeds(arm))].any()))

    def comparisons(self, arm: Arm | None = None) -> list[Comparison]:
        """The comparisons that the sweep declares, or those of them that `arm` is in."""
        return self._declared[arm]

    def unsettled(self) -> list[Comparison]:
        """The declared comparisons for which `--settle` is adding seeds."""
        return [
            comparison
            for comparison in self.comparisons()
            if not comparison.estimate.is_settled
            and self.stopped_early.keys().isdisjoint((comparison.arm, comparison.reference))
        ]

    def rule(self, question: Question, measure: str, family: int) -> Rule:
        """How this sweep judges `measure`, in one of `family` comparisons."""
        declared = self.plan.measures[measure]
        return Rule(
            family,
            question.margin(declared),
            declared.more_is_better,
            declared.is_rate,
            least_seeds=min(SEEDS_TO_SEE_A_COLLAPSE, self.plan.max_seeds or 0),
            precision=question.precisions.get(measure, math.inf),
        )

    @cached_property
    def ledger(self) -> Ledger | None:
        """What the search tried, if this plan is being tuned or came from that."""
        return Ledger.read(self.folder) if self.plan.is_tuned or self.is_tuning else None

    @cached_property
    def tournament(self) -> Tournament | None:
        """The latest tournament, as long as each of this sweep's models in it still counts."""
        if not (stored := Tournament.read(self.folder)):
            return None
        weights: dict[str, dict[int, str]] = defaultdict(dict)
        for trial, result in self.finished().items():
            weights[trial.arm.id][trial.seed] = result.summary["weights_sha256"]
        return stored.for_arms({arm.id: self.plan.label(arm) for arm in self.plan.arms}, weights)

    def stamp(self) -> str:
        """A hash that changes with all that a report shows."""
        plan = self.plan.to_json() | {"recipe": None}
        outcomes = [
            outcome and (outcome.summary if isinstance(outcome, Result) else outcome.reason)
            for outcome in map(self.outcome, self.trials())
        ]
        tournament = self.tournament and self.tournament.digest()
        return digest([__version__, plan, outcomes, repr(self.ledger), tournament])

    @cached_property
    def _declared(self) -> dict[Arm | None, list[Comparison]]:
        by_arm = defaultdict(list)
        for comparison in compare_pairs(self, self, self._pairs, self.plan.compare):
            for key in {None, comparison.arm, comparison.reference}:
                by_arm[key].append(comparison)
        return by_arm

    def _column(self, arm: Arm, measure: str) -> tuple[np.ndarray, np.ndarray]:
        """The measure on each possible seed, NaN where there is none, and which seeds failed."""
        if measure not in self._columns[arm]:
            values = np.full(len(self._outcomes[arm]), np.nan)
            has_failed = np.zeros(len(values), bool)
            for index, outcome in enumerate(self._outcomes[arm]):
                if isinstance(outcome, Result):
                    values[index] = outcome.value(measure)
                    has_failed[index] = not math.isfinite(values[index])
                elif outcome:
                    has_failed[index] = True
                    if outcome.diverged and self.plan.measures[measure].is_rate:
                        values[index] = 0  # It won no game.
            self._columns[arm][measure] = values, has_failed
        return self._columns[arm][measure]

    def _settle(self) -> None:
        question = self.plan.compare
        family = len(self._pairs) * len(question.measures)

        def judged(pair: tuple[Arm, Arm], measure: str, seeds: int) -> Estimate:
            columns = (self._column(arm, measure) for arm in pair)
            ours, theirs = (Series(v[:seeds], bool(failed[:seeds].any())) for v, failed in columns)
            return judge(ours, theirs, self.rule(question, measure, family))

        def compare(arm: Arm, reference: Arm, seeds: int) -> list[Estimate]:
            return [judged((arm, reference), measure, seeds) for measure in question.measures]

        if self.plan.max_seeds:
            self._settling.advance(lambda arm, seeds: all(self._outcomes[arm][:seeds]), compare)


def compare_pairs(
    ours: Results,
    theirs: Results,
    pairs: list[tuple[Arm, Arm]],
    question: Question,
    family: int | None = None,
) -> list[Comparison]:
    """Compares each pair on each measure of the question, on the seeds that count for both arms.

    Args:
        ours: The results that hold the first arm of each pair.
        theirs: Those that hold the second, which is the reference.
        family: How many comparisons share the 5% error. By default, just these.
    """
    family = family or len(pairs) * len(question.measures)
    comparisons = []
    for arm, reference in pairs:
        seeds = sorted(set(ours.seeds(arm)) & set(theirs.seeds(reference)))
        for name in question.measures:
            rule = ours.rule(question, name, family)
            if ours is not theirs:  # Neither sweep was settled on this comparison.
                rule = rule._replace(least_seeds=0)
            both = ours.series(arm, name, seeds), theirs.series(reference, name, seeds)
            measure = ours.plan.measures[name]
            comparisons.append(Comparison(arm, reference, measure, judge(*both, rule)))
    return comparisons
