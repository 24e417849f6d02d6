"""What to run next.

A strategy's decisions follow from the stored results alone, taken in a fixed order. So resuming
is asking again, and neither timing nor the number of workers can change an outcome.
"""

from typing import Protocol

from dqn_dynamic.config.plan import Trial
from dqn_dynamic.store.inventory import Outcome
from dqn_dynamic.store.results import Results


class Strategy(Protocol):
    """Hands out trials, and is told how they ended."""

    def ask(self) -> Trial | None:
        """A trial not yet asked for, or None until more has been told."""

    def tell(self, trial: Trial, outcome: Outcome) -> None:
        """Takes the outcome of a trial that it handed out."""

    def wants(self, trial: Trial) -> bool:
        """Whether a trial that it handed out may still count."""

    def missing(self) -> list[Trial]:
        """The trials that it is known to need, handed out or not."""


class SeedBySeed:
    """Every arm with every listed seed, and under `--settle` with further ones.

    It runs ahead to keep workers busy. What comes in after a decision is stored and not counted.
    """

    def __init__(self, results: Results) -> None:
        self._results = results
        plan = results.plan
        self._trials = (Trial(arm, seed) for seed in plan.possible_seeds for arm in plan.arms)

    def ask(self) -> Trial | None:
        for trial in self._trials:
            if self.wants(trial) and not self._results.outcome(trial):
                return trial
        return None

    def tell(self, trial: Trial, outcome: Outcome) -> None:
        self._results.record(trial, outcome)

    def wants(self, trial: Trial) -> bool:
        return self._results.may_count(trial)

    def missing(self) -> list[Trial]:
        return self._results.missing()


def strategy_for(results: Results) -> Strategy:
    """The strategy that completes the plan of `results`."""
    return SeedBySeed(results)
