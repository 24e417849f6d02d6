"""A plan with its outcomes: which trials count, and the verdicts. Every view is made from this."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from dqn_dynamic.analysis.verdicts import Estimate, Rule, Series, judge
from dqn_dynamic.archive import digest
from dqn_dynamic.component import Measure
from dqn_dynamic.config.panels import Panels
from dqn_dynamic.config.plan import Arm, Plan, Trial
from dqn_dynamic.config.question import Question
from dqn_dynamic.store.folder import SweepFolder
from dqn_dynamic.store.inventory import Failure, Inventory, Outcome, Result
from dqn_dynamic.store.ledger import Ledger
from dqn_dynamic.store.tournament import Tournament
from dqn_dynamic.version import __version__


@dataclass(frozen=True)
class Comparison:
    arm: Arm
    reference: Arm
    measure: Measure
    estimate: Estimate


class Results:
    def __init__(self, plan: Plan, inventory: Inventory) -> None:
        self.plan, self.inventory, self.folder = plan, inventory, inventory.folder
        self.panels = Panels(plan)
        self._pairs = self.panels.pairs(plan.compare.reference)
        self._outcomes = {
            arm: [inventory.outcome(t.key, t) for t in self._trials(arm, plan.possible_seeds)]
            for arm in plan.arms
        }
        self.recorded = 0  # outcomes, since it was read
        self._places = {seed: place for place, seed in enumerate(plan.possible_seeds)}
        self._judged: dict[tuple[Arm, Arm], list[Comparison]] = {}
        self._pairs_of: dict[Arm, list[tuple[Arm, Arm]]] = {arm: [] for arm in plan.arms}
        for pair in self._pairs:
            for arm in pair:
                self._pairs_of[arm].append(pair)

    @classmethod
    def read(cls, folder: SweepFolder) -> Self:
        return cls(folder.plan(), Inventory(folder))

    @property
    def is_tuning(self) -> bool:
        """Whether a search has yet to choose the arms' settings. Until then no trial counts."""
        return self.plan.tuning is not None

    @cached_property
    def ledger(self) -> Ledger | None:
        """If this plan is being tuned, or came from that."""
        recipe = self.plan.recipe
        is_tuned = recipe and Path(recipe.origin).name == self.folder.tuned.name
        return Ledger.read(self.folder) if is_tuned or self.is_tuning else None

    @property
    def tournament(self) -> Tournament | None:
        """The latest, as long as all of this sweep's models in it still count."""
        if not (stored := self._stored_tournament):
            return None
        weights = {t.key: each.summary["weights_sha256"] for t, each in self.finished().items()}
        labels = {arm.id: self.plan.label(arm) for arm in self.plan.arms}
        for each in (each for each in stored.entrants if each.is_own):
            if [weights.get((each.arm, seed)) for seed in each.seeds] != each.weights:
                return None
        return stored.relabelled(labels)

    @cached_property
    def _stored_tournament(self) -> Tournament | None:
        return Tournament.read(self.folder)

    def outcome(self, trial: Trial) -> Outcome | None:
        return self._outcomes[trial.arm][self._places[trial.seed]]

    def record(self, trial: Trial, outcome: Outcome) -> None:
        self.recorded += 1
        self.inventory.add(trial, outcome)
        self._outcomes[trial.arm][self._places[trial.seed]] = outcome
        for pair in self._pairs_of[trial.arm]:
            self._judged.pop(pair, None)

    def comparisons(self, arm: Arm | None = None) -> list[Comparison]:
        """Those that the sweep declares, or those of them that `arm` is in."""
        pairs, question = self._pairs_of[arm] if arm else self._pairs, self.plan.compare
        family, seeds = len(self._pairs) * len(question.measures), self.plan.possible_seeds
        for pair in (pair for pair in pairs if pair not in self._judged):
            self._judged[pair] = [
                Comparison(
                    *pair,
                    self.plan.measures[name],
                    judge(
                        self.series(pair[0], name, seeds),
                        self.series(pair[1], name, seeds),
                        rule(question, self.plan.measures[name], family),
                        listed=len(self.plan.seeds),
                    ),
                )
                for name in question.measures
            ]
        return [each for pair in pairs for each in self._judged[pair]]

    def ask(self, question: Question) -> list[Comparison]:
        """Any question, of the trials that count."""
        if question == self.plan.compare:
            return self.comparisons()
        return compare_pairs(self, self, self.panels.pairs(question.reference), question)

    def seeds(self, arm: Arm) -> list[int]:
        """Those that count: the listed ones, and under `--settle` as many as its verdicts took."""
        if not self.plan.max_seeds:
            return self.plan.seeds
        wanted = [each.estimate.seeds_wanted for each in self.comparisons(arm)]
        return self.plan.possible_seeds[: max([len(self.plan.seeds), *wanted])]

    def trials(self, arm: Arm | None = None) -> list[Trial]:
        """Those that count, seed by seed."""
        arms = [arm] if arm else self.plan.arms
        trials = [trial for each in arms for trial in self._trials(each, self.seeds(each))]
        return sorted(trials, key=lambda trial: trial.seed)

    def finished(self, arm: Arm | None = None) -> dict[Trial, Result]:
        return {t: o for t in self.trials(arm) if isinstance(o := self.outcome(t), Result)}

    def failed(self, arm: Arm | None = None) -> dict[Trial, Failure]:
        return {t: o for t in self.trials(arm) if isinstance(o := self.outcome(t), Failure)}

    def missing(self, arm: Arm | None = None) -> list[Trial]:
        return [trial for trial in self.trials(arm) if not self.outcome(trial)]

    def series(self, arm: Arm, measure: str, seeds: list[int]) -> Series:
        """A trial that diverged won no game, so its rates are 0."""
        outcomes = [self._outcomes[arm][self._places[seed]] for seed in seeds]
        diverged = 0.0 if self.plan.measures[measure].is_rate else None
        values = [
            o.value(measure) if isinstance(o, Result) else diverged if o and o.diverged else None
            for o in outcomes
        ]
        ended = np.array([o is not None for o in outcomes], bool)
        failed = np.array([isinstance(o, Failure) for o in outcomes], bool)
        return Series(np.array(values, float), ended, failed)

    def stamp(self) -> str:
        """Changes with all that a report shows."""
        plan = self.plan.to_json() | {"recipe": None}
        outcomes = [
            o and (o.summary if isinstance(o, Result) else o.reason)
            for o in map(self.outcome, self.trials())
        ]
        played = self.tournament
        return digest([__version__, plan, outcomes, repr(self.ledger), played and played.digest()])

    @staticmethod
    def _trials(arm: Arm, seeds: list[int]) -> list[Trial]:
        return [Trial(arm, seed) for seed in seeds]


def rule(question: Question, measure: Measure, family: int) -> Rule:
    return Rule(family, question.margin(measure), measure.more_is_better)


def compare_pairs(
    ours: Results, theirs: Results, pairs: list[tuple[Arm, Arm]], question: Question
) -> list[Comparison]:
    """On each measure of the question, all sharing one error rate."""
    family, measures = len(pairs) * len(question.measures), ours.plan.measures
    return [
        Comparison(*pair, measures[name], estimate(ours, theirs, pair, name, question, family))
        for pair in pairs
        for name in question.measures
    ]


def estimate(
    ours: Results,
    theirs: Results,
    pair: tuple[Arm, Arm],
    measure: str,
    question: Question,
    family: int,
) -> Estimate:
    """An arm of `ours` against one of `theirs`, on all the seeds that count for both."""
    arm, reference = pair
    seeds = sorted(set(ours.seeds(arm)) & set(theirs.seeds(reference)))
    both = ours.series(arm, measure, seeds), theirs.series(reference, measure, seeds)
    for series, has_failed in zip(both, (ours.failed(arm), theirs.failed(reference)), strict=True):
        series.failed[-1:] |= bool(has_failed)  # also on a seed that the other does not have
    return judge(*both, rule(question, ours.plan.measures[measure], family), listed=len(seeds))
