"""The strategy of `tune`: a search for each arm, then the sweep of their winners.

A search runs batches of trials. Each batch is a function of the scores before it, so the same
stored trials always lead to the same proposals, and a larger budget begins with the same ones.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np
import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import create_trial
from scipy.stats import norm, rankdata

from dqn_dynamic import archive
from dqn_dynamic.component import Measure
from dqn_dynamic.config.arms import ArmDraft
from dqn_dynamic.config.plan import Arm, Plan, Trial, TuningPlan
from dqn_dynamic.config.planner import Planner
from dqn_dynamic.config.question import SEEDS, Point, Range, Tuning
from dqn_dynamic.errors import BadInput, Error
from dqn_dynamic.registry import default_of
from dqn_dynamic.store.inventory import Failure, Inventory, Outcome, Result
from dqn_dynamic.store.ledger import ArmLedger, Candidate, Ledger, gain

_FIRST_TRIALS = 8  # These lie around the present settings, and give the model something to fit.
_FIRST_SPREAD = 0.35  # as a share of each range
_MOST_FITTED = 200  # This and the next bound the time for which the model holds up the driver.
_MOST_PROPOSED = 16
_FILL_SPREAD = 0.1  # The rest of a larger batch lies around the model's proposals.


@dataclass
class Search:
    """The search for one arm's best settings.

    Attributes:
        arm: The arm before tuning.
        tuning: The ranges of the settings that it may read, its budget and its batch size.
        measure: What is to be made best.
        configure: Gives the arm with some values of those settings.
        outcome: Tells how a trial ended, or None if it has not.
        known_batches: The `batches` of an earlier ledger, which need not be proposed again.
        seed: For the proposals.
    """

    arm: Arm
    tuning: Tuning
    measure: Measure
    configure: Callable[[Point], ArmDraft]
    outcome: Callable[[Trial], Outcome | None]
    known_batches: dict[str, list[Point]]
    seed: int = 0
    _batches: dict[str, list[Point]] = field(default_factory=dict)
    # Each proposal, the values of it that are read, and its trial unless they were refused.
    _tried: list[tuple[Point, Point, Trial | None]] = field(default_factory=list)

    def missing(self) -> list[Trial]:
        """Goes as far as the outcomes allow, and returns the trials that it is waiting for."""
        while self.tuning.space:
            trials = [trial for *_, trial in self._tried[-self.tuning.batch :]]
            waiting = [trial for trial in trials if trial and not self.outcome(trial)]
            if waiting or len(self._tried) == self.tuning.budget:
                return waiting
            for point in self._next_batch():
                self._add(point)
        return []

    def ledger(self, label: str) -> ArmLedger:
        """The candidates with the scores of their ended trials, and the winner once all have."""
        pooled: dict[str, Candidate] = {}
        for number, (_, values, trial) in enumerate(self._tried):
            candidate = pooled.setdefault(repr(values), Candidate(number, values))
            if not trial or self.outcome(trial):
                candidate.scores.append(self._score(trial))
        ledger = ArmLedger(label, [c for c in pooled.values() if c.scores], batches=self._batches)
        if not self.missing():
            best = max(ledger.candidates, key=lambda c: gain(c.score, self.measure), default=None)
            ledger.winner = best.number if best and best.score is not None else None
            ledger.ends_as = Arm.of(self.configure(ledger.winning_values).config).id
        return ledger

    def _next_batch(self) -> list[Point]:
        space = self.tuning.space
        done = len(self._tried)
        size = min(self.tuning.batch, self.tuning.budget - done)
        if done < _FIRST_TRIALS:
            start = {k: space[k].nearest(self.arm.settings.get(k, default_of(k))) for k in space}
            numbers = range(done, done + size)
            return [self._near(start, _FIRST_SPREAD, n) if n else start for n in numbers]
        fitted = self._tried[-_MOST_FITTED:]
        history = [(point, gain(self._score(trial), self.measure)) for point, _, trial in fitted]
        request = (space, history, min(size, _MOST_PROPOSED), self.seed * 10**5 + done)
        key = archive.digest(repr(request))
        best = self.known_batches.get(key) or _most_promising(*request)
        self._batches[key] = best
        others = range(len(best), size)
        return best + [self._near(best[n % len(best)], _FILL_SPREAD, done + n) for n in others]

    def _near(self, centre: Point, spread: float, number: int) -> Point:
        rng = np.random.default_rng([self.seed, number])
        return {key: span.near(centre[key], spread, rng) for key, span in self.tuning.space.items()}

    def _add(self, point: Point) -> None:
        """Trials go without final games and the user's measures, unless the objective is one."""
        try:
            draft = self.configure(point)
        except BadInput:
            self._tried.append((point, point, None))
            return
        config = draft.config.changed(variant="candidate")  # Several arms may ask for one trial.
        if not self.measure.uses_final_games:
            config = config.without_scoring()
        trial = Trial(Arm.of(config), SEEDS[len(self._tried)])
        self._tried.append((point, {k: point[k] for k in point if k in draft.read_keys}, trial))

    def _score(self, trial: Trial | None) -> float | None:
        outcome = self.outcome(trial) if trial else None
        return outcome.value(self.measure.name) if isinstance(outcome, Result) else None


def _most_promising(
    space: dict[str, Range], history: list[tuple[Point, float]], count: int, seed: int
) -> list[Point]:
    """Asks Optuna's Gaussian process for `count` points, given what earlier ones have gained."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.GPSampler(seed=seed, n_startup_trials=1)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    distributions = {key: distribution(span) for key, span in space.items()}
    # It is told only the order of the gains, so that a few collapses cannot hide the rest.
    quantiles = rankdata([gained for _, gained in history]) / (len(history) + 1)
    for (point, _), value in zip(history, norm.ppf(quantiles), strict=True):
        params = {key: span.encoded(point[key]) for key, span in space.items()}
        study.add_trial(create_trial(value=value, params=params, distributions=distributions))
    asked = [study.ask(distributions).params for _ in range(count)]
    return [{key: span.decoded(params[key]) for key, span in space.items()} for params in asked]


def distribution(span: Range) -> Any:
    """A range in Optuna's terms. Its values are those of `Range.encoded`."""
    if span.choices:
        return CategoricalDistribution(range(len(span.choices)))
    # The sampler is slow on many whole numbers, so it takes them as an interval.
    has_few = isinstance(span.low, int) and span.high - span.low < 16
    kind = IntDistribution if has_few else FloatDistribution
    return kind(span.low, span.high, log=span.is_log)  # type: ignore[arg-type]


class Tune:
    """A strategy whose trials are those that the searches wait for. It resumes `earlier`."""

    def __init__(self, plan: TuningPlan, inventory: Inventory, earlier: Ledger | None) -> None:
        assert plan.recipe
        self._plan = plan
        self._recipe = plan.recipe
        self._measure = plan.measures[plan.compare.measures[0]]
        self._inventory = inventory
        self._used_files: set[str] = set()
        self._asked: set[Trial] = set()
        self._crash: str | None = None
        planner = Planner(plan.recipe, plan.recipe.origin, (), tunes=True)
        known = {k: v for arm in earlier.arms for k, v in arm.batches.items()} if earlier else {}
        self._searches = {
            arm: Search(
                arm,
                replace(plan.tuning, space=planner.space_of(arm)),
                self._measure,
                partial(planner.configure, arm),
                self._outcome,
                known,
            )
            for arm in planner.plan().arms
        }
        self._arms_by_point = planner.arms_by_point
        self._missing = {arm: search.missing() for arm, search in self._searches.items()}

    def ask(self) -> Trial | None:
        trial = next((trial for trial in self.missing() if trial not in self._asked), None)
        if not trial or self._crash:
            return None
        self._asked.add(trial)
        return trial

    def tell(self, trial: Trial, outcome: Outcome) -> None:
        if isinstance(outcome, Failure) and not outcome.diverged:
            self._crash = outcome.reason  # It says nothing about the setting, so it is no score.
            return
        self._inventory.add(trial, outcome)
        for arm, search in self._searches.items():
            if trial in self._missing[arm]:
                self._missing[arm] = search.missing()

    def wants(self, trial: Trial) -> bool:
        return True

    def missing(self) -> list[Trial]:
        """The arms take turns."""
        return [trial for turn in zip_longest(*self._missing.values()) for trial in turn if trial]

    def ledger(self) -> Ledger:
        """What the searches have tried so far."""
        arms = [search.ledger(self._plan.label(arm)) for arm, search in self._searches.items()]
        files = sorted(self._used_files)
        return Ledger(self._plan.tuning, self._measure.name, arms, files, self._recipe.overrides)

    def confirmation(self) -> Plan:
        """The plan with each arm's winner, once no trial is missing."""
        if self._crash:
            raise Error(f"Tuning stopped, as a trial failed: {self._crash}. Run it again to go on.")
        plan = self._plan
        ledger = self.ledger()
        for search in ledger.arms:
            if search.candidates and search.winner is None:
                raise Error(
                    f"Every candidate for {search.label} diverged or was refused. Search other "
                    "ranges, such as a lower q.learning_rate."
                )
        searches = dict(zip(self._searches, ledger.arms, strict=True))
        winners = [(point, searches[arm].winning_values) for point, arm in self._arms_by_point]
        recipe = replace(self._recipe, winners=winners, ledger=asdict(ledger))
        tuned = Planner(recipe, recipe.origin, ()).plan()
        kept = {name: getattr(plan, name) for name in ("name", "command", "max_seeds", "style")}
        return replace(tuned, **kept)

    def _outcome(self, trial: Trial) -> Outcome | None:
        if outcome := self._inventory.outcome(trial.key, trial):
            self._used_files.add(outcome.path.name)
        return outcome
