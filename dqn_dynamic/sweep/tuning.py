"""The strategy of `tune`: a search for each arm, then the sweep file of their winners."""

from collections import deque
from dataclasses import replace
from functools import partial
from itertools import zip_longest

from dqn_dynamic import archive
from dqn_dynamic.config.plan import Plan, Trial
from dqn_dynamic.config.planner import Planner
from dqn_dynamic.config.request import Request, plan_sweep
from dqn_dynamic.config.writing import tuned_sweep
from dqn_dynamic.errors import Error
from dqn_dynamic.store.adoption import write_code
from dqn_dynamic.store.folder import SweepFolder
from dqn_dynamic.store.inventory import Failure, Inventory, Outcome
from dqn_dynamic.store.ledger import Ledger
from dqn_dynamic.sweep.search import Search


class Tune:
    def __init__(self, plan: Plan, inventory: Inventory) -> None:
        assert plan.recipe
        assert plan.tuning
        self._plan, self._tuning, self._inventory = plan, plan.tuning, inventory
        self._used: dict[str, None] = {}
        planner = Planner(plan.recipe, plan.recipe.origin, (), tunes=True)
        arms = planner.plan(plan.name, plan.command).arms
        self.searches = {
            arm: Search(
                plan.label(arm),
                arm,
                planner.space_of(arm),
                plan.tuning.budget,
                plan.measures[plan.compare.measures[0]],
                partial(planner.configure, arm),
                self._outcome,
            )
            for arm in arms
        }
        self._missing = {arm: search.missing() for arm, search in self.searches.items()}
        self._asked: set[Trial] = set()
        self._next: deque[Trial] = deque()
        self.crash: str | None = None

    def ask(self) -> Trial | None:
        if not self._next:
            self._next += dict.fromkeys(t for t in self.missing() if t not in self._asked)
        if not self._next or self.crash:
            return None
        self._asked.add(trial := self._next.popleft())
        return trial

    def tell(self, trial: Trial, outcome: Outcome) -> None:
        if isinstance(outcome, Failure) and not outcome.diverged:
            self.crash = outcome.reason  # it says nothing about the setting, so it is no score
            return
        self._inventory.add(trial, outcome)
        for arm, search in self.searches.items():
            if trial in self._missing[arm]:
                self._missing[arm] = search.missing()

    def wants(self, trial: Trial) -> bool:
        return True

    def missing(self) -> list[Trial]:
        """The arms take turns."""
        return [trial for turn in zip_longest(*self._missing.values()) for trial in turn if trial]

    def ledger(self) -> Ledger:
        arms = [search.ledger for search in self.searches.values()]
        return Ledger(self._tuning, self._plan.compare.measures[0], arms, sorted(self._used))

    def confirmation(self, folder: SweepFolder) -> Plan:
        """Writes tuned.yaml, and plans it as any other file. Its seeds are none of tuning's."""
        if self.crash:
            raise Error(
                f"Tuning stopped, since a trial failed: {self.crash}. Run it again to go on."
            )
        for search in self.searches.values():
            if search.ledger.candidates and search.ledger.winner is None:
                raise Error(
                    f"No setting tried for {search.ledger.label} gave a score. Change the space."
                )
        winners = {arm: search.winner for arm, search in self.searches.items()}
        write_code(folder, self._plan)
        archive.write(folder.tuned, tuned_sweep(self._plan, winners).encode())
        plan = plan_sweep(str(folder.tuned), Request(name=folder.name))
        most = self._plan.max_seeds if len(plan.arms) > 1 else None
        return replace(plan, max_seeds=most, command=self._plan.command)

    def _outcome(self, trial: Trial) -> Outcome | None:
        if outcome := self._inventory.outcome(trial.key, trial):
            self._used[outcome.path.name] = None
        return outcome
