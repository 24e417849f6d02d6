"""What the store should hold, worked out from a sweep's files."""

from dataclasses import dataclass
from pathlib import Path

from dqn_dynamic.archive import digest
from dqn_dynamic.config.plan import Arm, Trial
from dqn_dynamic.report.words import interval
from dqn_dynamic.settings import show
from dqn_dynamic.store import leftovers
from dqn_dynamic.store.inventory import Failure, Result
from dqn_dynamic.store.results import Results

_MAX_RUN_NAME = 240
_EARLIER_COLOUR = "#B8A9A0"
_SHADES = (0.0, 0.4, -0.4, 0.6, -0.2, 0.2)  # for one sweep after another


@dataclass(frozen=True)
class Looks:
    name: str
    colour: str


@dataclass(frozen=True)
class WantedTrial:
    trial: Trial
    level: str  # `seed` if it counts; `extra` if only its arm is in the plan; else `earlier`
    looks: Looks
    result: Result | None
    failure: Failure | None
    curves: Path | None  # its result or its checkpoint


@dataclass(frozen=True)
class WantedMean:
    arm: Arm
    looks: Looks
    members: dict[Trial, Result]
    failed: int
    is_complete: bool
    verdict: str

    @property
    def content(self) -> str | None:
        """Of its points and params, which cannot be changed once logged."""
        members = [(trial.seed, result.summary) for trial, result in self.members.items()]
        return digest([members, params_of(self.arm), self.failed]) if members else None


def params_of(arm: Arm) -> dict[str, str]:
    return {key: show(value) for key, value in arm.settings.items()}


class Wanted:
    def __init__(self, results: Results, experiment_id: str) -> None:
        self._results, self._plan, self._sweep = results, results.plan, results.folder.name
        self._shade = (
            _SHADES[(int(experiment_id) - 1) % len(_SHADES)] if experiment_id.isdigit() else 0
        )
        self._labels: dict[Arm, Looks] = {}
        self._planned = set(self._plan.arms)

    def means(self) -> list[WantedMean]:
        results = self._results
        return [
            WantedMean(
                arm,
                self.looks(arm),
                results.finished(arm),
                len(results.failed(arm)),
                not results.missing(arm),
                self._verdict(arm),
            )
            for arm in self._plan.arms
            if not self._results.is_tuning
        ]

    def trials(self) -> list[WantedTrial]:
        """Those with any file."""
        inventory, found = self._results.inventory, []
        level = "earlier" if self._results.is_tuning else "seed"
        counted = [(trial, level) for trial in self._results.trials()]
        others = [
            (
                Trial(each.arm, each.seed),
                "extra" if each.arm in self._planned and not self._results.is_tuning else "earlier",
            )
            for each in leftovers.leftovers(self._results)
        ]
        for trial, level in counted + others:
            outcome = inventory.outcome(trial.key)
            curves = inventory.results.get(trial.key) or inventory.checkpoints.get(trial.key)
            if outcome or curves:
                looks = self.looks(trial.arm, f", seed {trial.seed}")
                result = outcome if isinstance(outcome, Result) else None
                failure = outcome if isinstance(outcome, Failure) else None
                found.append(WantedTrial(trial, level, looks, result, failure, curves))
        return found

    def looks(self, arm: Arm, detail: str = "") -> Looks:
        """Runs of other sweeps and of earlier plans can be on one page, and must be told apart."""
        if arm not in self._labels:
            if arm in self._planned:
                colour = self._results.panels.colours[self._results.panels.series(arm)]
                self._labels[arm] = Looks(self._plan.label(arm), _shaded(colour, self._shade))
            else:
                label = f"(earlier) {leftovers.label(self._results, arm)}"
                self._labels[arm] = Looks(label, _EARLIER_COLOUR)
        ending, looks = f"{detail} · {self._sweep[:100]}", self._labels[arm]
        return Looks(looks.name[: _MAX_RUN_NAME - len(ending)] + ending, looks.colour)

    def _verdict(self, arm: Arm) -> str:
        own = [each for each in self._results.comparisons(arm) if each.arm == arm]
        has_several = len(self._plan.compare.measures) > 1
        verdicts = [
            f"{each.measure.title}: " * has_several
            + f"{each.estimate.verdict} {interval(each.estimate, each.measure, unit=False)}"
            for each in own
        ]
        return "; ".join(verdicts) or ("reference" if len(self._plan.arms) > 1 else "")


def _shaded(colour: str, share: float) -> str:
    """Mixed with that share of white, or of black if it is negative."""
    mixed = (part + abs(share) * (255 * (share > 0) - part) for part in bytes.fromhex(colour[1:]))
    return f"#{bytes(map(round, mixed)).hex().upper()}"
