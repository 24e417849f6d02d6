"""The strategy of `tune`: a search for each arm, then the sweep of their winners."""

from collections import deque
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from typing import Any

import yaml

from dqn_dynamic import archive
from dqn_dynamic.component import Config
from dqn_dynamic.config.files import Entry
from dqn_dynamic.config.panels import Panels
from dqn_dynamic.config.plan import TUNED_FILE, Arm, Plan, Recipe, Trial, TuningPlan
from dqn_dynamic.config.planner import Planner
from dqn_dynamic.errors import Error
from dqn_dynamic.registry import COMPONENTS, SETTINGS
from dqn_dynamic.store.folder import SweepFolder
from dqn_dynamic.store.inventory import Failure, Inventory, Outcome
from dqn_dynamic.store.ledger import Ledger
from dqn_dynamic.sweep.search import Search
from dqn_dynamic.usercode.sources import listed_paths

_LONGEST_NAME = 90


class Tune:
    """A strategy whose trials are those that the arms' searches wait for.

    Attributes:
        searches: The search of each untuned arm.
    """

    def __init__(self, plan: TuningPlan, inventory: Inventory) -> None:
        assert plan.recipe
        self._plan = plan
        self._recipe = plan.recipe
        self._inventory = inventory
        self._used_files: set[str] = set()
        self._asked: set[Trial] = set()
        self._next: deque[Trial] = deque()
        self._crash: str | None = None
        planner = Planner(plan.recipe, plan.recipe.origin, (), tunes=True)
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
            for arm in planner.plan().arms
        }
        self._missing = {arm: search.missing() for arm, search in self.searches.items()}

    def ask(self) -> Trial | None:
        if not self._next:
            self._next += dict.fromkeys(t for t in self.missing() if t not in self._asked)
        if not self._next or self._crash:
            return None
        trial = self._next.popleft()
        self._asked.add(trial)
        return trial

    def tell(self, trial: Trial, outcome: Outcome) -> None:
        if isinstance(outcome, Failure) and not outcome.diverged:
            self._crash = outcome.reason  # It says nothing about the setting, so it is no score.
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
        """What the searches have tried so far."""
        arms = [search.ledger for search in self.searches.values()]
        measure = self._plan.compare.measures[0]
        return Ledger(self._plan.tuning, measure, arms, sorted(self._used_files))

    def confirmation(self, folder: SweepFolder) -> Plan:
        """Writes tuned.yaml, and returns its plan. That has none of tuning's seeds."""
        if self._crash:
            raise Error(
                f"Tuning stopped, since a trial failed: {self._crash}. Run it again to go on."
            )
        for search in self.searches.values():
            if search.ledger.candidates and search.ledger.winner is None:
                label = search.ledger.label
                raise Error(f"No setting tried for {label} gave a score. Change the space.")
        text = self._sweep_file({arm: search.winner for arm, search in self.searches.items()})
        archive.write(folder.tuned, text.encode())
        recipe = Recipe(
            TUNED_FILE,
            text,
            self._plan.later_overrides,
            code=self._recipe.code,
            environment=self._recipe.environment,
        )
        plan = Planner(recipe, str(folder.tuned), ()).plan()
        return replace(
            plan,
            name=folder.name,
            command=self._plan.command,
            max_seeds=self._plan.max_seeds if len(plan.arms) > 1 else None,
            style=self._plan.style,
        )

    def _outcome(self, trial: Trial) -> Outcome | None:
        if outcome := self._inventory.outcome(trial.key, trial):
            self._used_files.add(outcome.path.name)
        return outcome

    def _sweep_file(self, winners: dict[Arm, Config]) -> str:
        """An ordinary one, which needs no config folder. It has the plan's seeds and question."""
        plan = self._plan
        names = {}
        for number, arm in enumerate(winners):
            name = plan.label(arm)
            names[arm] = name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}… {number}"
        pairs = Panels(plan).pairs(plan.compare.reference)
        references = {names[arm]: names[reference] for arm, reference in pairs}
        is_shared = len(set(references.values())) == 1
        compare = {
            "measure": plan.compare.measures,
            "reference": min(references.values()) if is_shared else references,
            "margin": plan.compare.margins,
            "precision": plan.compare.precisions,
        }
        sweep = {
            "question": f"{plan.question} Each arm is tuned.".strip(),
            "code": [f"code/{path}" for path in listed_paths(self._recipe.code)],
            "axes": {"seed": plan.seeds},
            "variants": {names[arm]: self._variant(names[arm], c) for arm, c in winners.items()},
            "compare": {key: value for key, value in compare.items() if value},
        }
        sweep = {key: value for key, value in sweep.items() if value}
        return yaml.safe_dump(
            sweep, allow_unicode=True, sort_keys=False, default_flow_style=None, width=99
        )

    def _variant(self, name: str, config: Config) -> dict[str, Any]:
        """What an entry of this name under `variants` has to say to give `config`."""
        maker = Planner(Recipe("", ""), "", ()).maker
        point = {kind: Entry(getattr(config, kind), "") for kind in COMPONENTS}
        if name in maker.options("variant"):
            point["variant"] = Entry(name, "")
        usual = {key: field.default for key, field in SETTINGS.items()}
        usual |= {k: v for k, v in maker.make(point).config.effective().items() if k not in point}
        return {
            key: value
            for key, value in config.effective().items()
            if key not in ("variant", "seed")
            and (key not in usual or value != usual[key] or key in self._plan.tuning.space)
        }
