"""The strategy of `tune`: a search for each arm, then the sweep of their winners.

In a search, Optuna proposes batches, the best of each go on, and finalists get more seeds. Optuna
is asked and told in an order that is fixed by the batches alone, so the same stored trials always
lead to the same proposals. A larger budget begins with the same ones.
"""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import zip_longest
from typing import Any

import optuna
import yaml
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from dqn_dynamic import archive
from dqn_dynamic.component import Config, Measure
from dqn_dynamic.config.files import Entry
from dqn_dynamic.config.panels import Panels
from dqn_dynamic.config.plan import TUNED_FILE, Arm, Plan, Recipe, Trial, TuningPlan
from dqn_dynamic.config.planner import Planner
from dqn_dynamic.config.question import SEEDS, Range
from dqn_dynamic.errors import BadInput, Error
from dqn_dynamic.registry import COMPONENTS, SETTINGS
from dqn_dynamic.store.folder import SweepFolder
from dqn_dynamic.store.inventory import Failure, Inventory, Outcome, Result
from dqn_dynamic.store.ledger import ArmLedger, Candidate, Ledger
from dqn_dynamic.usercode.sources import listed_paths

# At a ninth of a run the win rate says little, and at a third much (docs/tuning.md).
_RUNG = 3  # A candidate is judged after a third of its episodes.
_ONE_IN = 3  # One in this many of a batch go on to full length.
_SMALLEST_BATCH = 6
_BATCHES_IN_FLIGHT = 2
_FINAL_SHARE = 0.15  # of the budget, for running the finalists again
_FINALISTS = 4
_DRAWS = 200  # TPE picks each proposal from this many. Its 24 are too few for a small budget.
_DIGITS = 4  # of a proposed value, so that tuned.yaml is easy to read
_LONGEST_NAME = 90


@dataclass(eq=False)
class _Entry:
    """A candidate, with its full-length trial's config, or None if its values were refused."""

    candidate: Candidate
    proposal: optuna.Trial
    config: Config | None


class Search:
    """The search for one arm's best settings.

    Args:
        label: The arm's name.
        arm: The arm before tuning.
        space: The range of each setting to tune.
        budget: The episodes that it may train, in full-length trials.
        measure: What is to be made best.
        configure: Gives the arm's config with some values of those settings.
        outcome: Tells how a trial ended, or None if it has not.
        seed: For Optuna's sampler.
    """

    def __init__(
        self,
        label: str,
        arm: Arm,
        space: dict[str, Range],
        budget: int,
        measure: Measure,
        configure: Callable[[dict[str, Any]], Config],
        outcome: Callable[[Trial], Outcome | None],
        seed: int = 0,
    ) -> None:
        self.ledger = ArmLedger(label, [])
        self.winner = arm.config
        self.is_done = not space
        self._measure = measure
        self._configure = configure
        self._outcome = outcome
        self._space = space
        self._sign = 1 if measure.more_is_better else -1
        self._distributions = {key: distribution(choices) for key, choices in space.items()}
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        sampler = optuna.samplers.TPESampler(
            seed=seed, n_startup_trials=_SMALLEST_BATCH, n_ei_candidates=_DRAWS
        )
        self._study = optuna.create_study(direction="maximize", sampler=sampler)
        if present := as_proposal(arm.settings, space):  # The present settings get a chance.
            self._study.enqueue_trial(present)

        # A falling rate depends on the trial's length, so such a trial has to start again.
        restarts = arm.config.q.final_rate_share != 1 or "q.final_rate_share" in space
        self._full_cost = 1 if restarts else 1 - 1 / _RUNG
        self._finalists = min(_FINALISTS, int(_FINAL_SHARE * budget))
        self._final_seeds = (
            int(_FINAL_SHARE * budget) // self._finalists if self._finalists > 1 else 0
        )
        self._left = float(budget - self._finalists * self._final_seeds)
        self.spent = 0.0
        self._trial = cache(self._new_trial)  # Each outcome looks through its whole batch.
        self._entries: list[_Entry] = []
        self._batches: list[list[_Entry]] = []  # asked, and not yet told

    def missing(self) -> list[Trial]:
        """Goes as far as the outcomes allow, and returns the trials that it is waiting for."""
        while not self.is_done:
            while len(self._batches) < _BATCHES_IN_FLIGHT and (size := self._next_size()):
                self._batches.append([self._ask() for _ in range(size)])
            waiting = [self._waiting_for(batch) for batch in self._batches]
            if not waiting:
                return self._choose()
            if waiting[0]:
                return [trial for trials in waiting for trial in trials]
            self._tell(self._batches.pop(0))
        return []

    def _cost(self, size: int) -> float:
        return size / _RUNG + math.ceil(size / _ONE_IN) * self._full_cost

    def _next_size(self) -> int:
        """Batches grow as the search does, so that a large budget can use a large cluster."""
        size = max(_SMALLEST_BATCH, len(self._entries) // (4 * _ONE_IN) * _ONE_IN)
        while size and self._cost(size) > self._left + 1e-9:
            size -= 1
        size = size or int(not self._entries)
        self._left = self._left - self._cost(size) if size >= _SMALLEST_BATCH else 0
        return size

    def _ask(self) -> _Entry:
        proposal = self._study.ask(self._distributions)
        values = {key: _value(proposal.params[key], span) for key, span in self._space.items()}
        try:
            config = self._configure(values)
        except BadInput:
            config = None
        self._entries.append(_Entry(Candidate(proposal.number, values, 0), proposal, config))
        return self._entries[-1]

    def _new_trial(
        self, entry: _Entry, is_early: bool = False, final_seed: int | None = None
    ) -> Trial:
        """Without the final games and the user's measures, unless the objective needs them."""
        config = entry.config
        changes: dict[str, Any] = {}
        assert config
        if is_early:
            changes["episodes"] = math.ceil(config.episodes / _RUNG)
        if not self._measure.uses_final_games:
            kept = {k: v for k, v in config.own.settings.items() if k not in config.own.scoring}
            changes["own"] = config.own.model_copy(update={"scoring": {}, "settings": kept})
            changes["evaluation"] = config.evaluation.model_copy(update={"final_games": 2})
        seed = SEEDS[entry.candidate.number if final_seed is None else -1 - final_seed]
        return Trial(Arm.of(config.model_copy(update=changes)), seed)

    def _score(self, trial: Trial) -> float | None:
        outcome = self._outcome(trial)
        return outcome.value(self._measure.name) if isinstance(outcome, Result) else None

    def _best(self, entries: list[_Entry], score: str, count: int) -> list[_Entry]:
        scored = [entry for entry in entries if getattr(entry.candidate, score) is not None]
        scored.sort(key=lambda entry: -self._sign * getattr(entry.candidate, score))
        return scored[:count]

    def _promoted(self, batch: list[_Entry]) -> list[_Entry]:
        return self._best(batch, "early_score", math.ceil(len(batch) / _ONE_IN))

    def _waiting_for(self, batch: list[_Entry]) -> list[Trial]:
        early = [(entry, self._trial(entry, is_early=True)) for entry in batch if entry.config]
        if missing := [trial for _, trial in early if not self._outcome(trial)]:
            return missing
        for entry, trial in early:
            entry.candidate.early_score = self._score(trial)
        return [t for entry in self._promoted(batch) if not self._outcome(t := self._trial(entry))]

    def _tell(self, batch: list[_Entry]) -> None:
        self.spent += self._cost(len(batch))
        for entry in self._promoted(batch):
            entry.candidate.scores = [self._score(self._trial(entry))]
        for entry in batch:
            candidate = entry.candidate
            candidate.spent = self.spent
            self.ledger.candidates.append(candidate)
            # TPE ranks a pruned trial below all complete ones, and one without a value last.
            if candidate.score is not None:
                self._study.tell(entry.proposal, self._sign * candidate.score)
                continue
            if candidate.early_score is not None and not candidate.scores:
                entry.proposal.report(self._sign * candidate.early_score, 0)
            self._study.tell(entry.proposal, state=TrialState.PRUNED)

    def _choose(self) -> list[Trial]:
        """The best single run is mostly luck, so the best few are run again first."""
        finalists = self._best(self._entries, "score", max(self._finalists, 1))
        reruns = [
            [self._trial(e, final_seed=n) for n in range(self._final_seeds)] for e in finalists
        ]
        if missing := [trial for trials in reruns for trial in trials if not self._outcome(trial)]:
            return missing
        for entry, trials in zip(finalists, reruns, strict=True):
            entry.candidate.scores += map(self._score, trials)
            self.spent += len(trials)
        # If every finalist diverged on some seed, the next best is the best that is known.
        for best in self._best(finalists, "score", 1) or self._best(self._entries, "score", 1):
            assert best.config
            self.winner = best.config
            self.ledger.winner = best.candidate.number
        self.ledger.importance = self._importance()
        self.is_done = True
        return []

    def _importance(self) -> dict[str, float]:
        """By the early scores, which every candidate has."""
        scores = [entry.candidate.early_score for entry in self._entries]
        known = [self._sign * score for score in scores if score is not None]
        if len(self._space) < 2 or len(known) < 2 * _SMALLEST_BATCH:
            return {}
        study = optuna.create_study(direction="maximize")
        for entry, score in zip(self._entries, scores, strict=True):
            value = min(known) if score is None else self._sign * score
            given: Any = {"params": entry.proposal.params, "distributions": self._distributions}
            study.add_trial(optuna.trial.create_trial(value=value, **given))
        return {k: float(v) for k, v in optuna.importance.get_param_importances(study).items()}


def distribution(choices: Range) -> Any:
    """A range in Optuna's terms."""
    if choices.choices:  # They go by their places, since Optuna takes no lists.
        return CategoricalDistribution(range(len(choices.choices)))
    kind = IntDistribution if isinstance(choices.low, int) else FloatDistribution
    return kind(choices.low, choices.high, log=choices.is_log)  # type: ignore[arg-type]


def _value(proposed: Any, choices: Range) -> Any:
    if choices.choices:
        return choices.choices[proposed]
    rounded = proposed if isinstance(proposed, int) else float(f"{proposed:.{_DIGITS}g}")
    return min(max(rounded, choices.low), choices.high)


def as_proposal(settings: dict[str, Any], space: dict[str, Range]) -> dict[str, Any] | None:
    """The settings as Optuna's parameters, or None if they lie outside the space."""
    proposal = {}
    for key, span in space.items():
        value = settings.get(key)
        if span.choices and value in span.choices:
            proposal[key] = span.choices.index(value)
        elif not span.choices and value is not None and span.low <= value <= span.high:
            proposal[key] = value
        else:
            return None
    return proposal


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
