"""What to run next.

A strategy's decisions follow from the stored results alone, taken in a fixed order. So resuming
is asking again, and neither timing nor the number of workers can change an outcome.
"""

from collections import deque
from typing import Protocol

from dqn_dynamic.config.plan import Arm, Trial
from dqn_dynamic.store.inventory import Outcome
from dqn_dynamic.store.results import Results


class Strategy(Protocol):
    def ask(self) -> Trial | None:
        """A trial not yet asked for, or None until more has been told."""

    def tell(self, trial: Trial, outcome: Outcome) -> None: ...

    def wants(self, trial: Trial) -> bool:
        """Whether a trial that it asked for may still count."""

    def missing(self) -> list[Trial]:
        """Those that it is known to need, asked for or not."""


class Grid:
    """Every arm with every listed seed."""

    def __init__(self, results: Results) -> None:
        self._results, self._left = results, deque(results.missing())

    def ask(self) -> Trial | None:
        return self._left.popleft() if self._left else None

    def tell(self, trial: Trial, outcome: Outcome) -> None:
        self._results.record(trial, outcome)

    def wants(self, trial: Trial) -> bool:
        return True

    def missing(self) -> list[Trial]:
        return self._results.missing()


class Settle(Grid):
    """Then further seeds for each arm that is in an open comparison.

    It runs ahead to keep workers busy. What comes in after a decision is stored and not counted.
    """

    def __init__(self, results: Results) -> None:
        super().__init__(results)
        listed = len(results.plan.seeds)
        further = results.plan.possible_seeds[listed:]
        self._left = deque(trial for trial in self._left if trial.seed <= results.plan.seeds[-1])
        trials = (Trial(arm, seed) for seed in further for arm in results.plan.arms)
        self._left += (trial for trial in trials if not results.outcome(trial))

    def ask(self) -> Trial | None:
        while (trial := super().ask()) and not self.wants(trial):
            pass
        return trial

    def wants(self, trial: Trial) -> bool:
        return self._is_open(trial.arm) or trial.seed <= self._results.seeds(trial.arm)[-1]

    def _is_open(self, arm: Arm) -> bool:
        return any(each.estimate.is_open for each in self._results.comparisons(arm))


def strategy_for(results: Results) -> Strategy:
    return Settle(results) if results.plan.max_seeds else Grid(results)
