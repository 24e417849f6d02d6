"""A sweep's results, arranged for comparison: arms, grouped into panels."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from dqn_dynamic import archive
from dqn_dynamic.archive import Meta
from dqn_dynamic.config.plan import BASELINE, Arm, Plan, Trial, show
from dqn_dynamic.sweep.colours import colours
from dqn_dynamic.sweep.curves import sample_steps, sampled, trailing_mean
from dqn_dynamic.sweep.store import SweepFolder

_CURVE_POINTS = 200
LEVELS = np.arange(1, 100) / 100


@dataclass(frozen=True)
class Sample:
    """One arm's finished seeds. Arrays have a row for each seed."""

    arm: Arm
    label: str  # among all arms
    series: str  # within a panel
    colour: str
    seeds: list[int]
    summaries: list[Meta]
    steps: np.ndarray
    curves: dict[str, np.ndarray]
    first_reached: np.ndarray  # the episode at which each of LEVELS was, or infinity
    example: Path

    def measure(self, name: str) -> np.ndarray:
        return np.array([summary[name] for summary in self.summaries], float)


@dataclass(frozen=True)
class Panel:
    """Arms that differ only in what is being compared. The first is the reference."""

    title: str
    samples: list[Sample]


class Study:
    def __init__(self, folder: SweepFolder, plan: Plan, results: Mapping[str, Meta]) -> None:
        self.folder, self.plan, self.results = folder, plan, results
        named: list[str] = [key for key in ("learner", "variant") if key in plan.varying]
        self.series_keys = named or plan.varying[:1] or ["variant"]
        self.panel_keys = [key for key in plan.varying if key not in self.series_keys]
        palette = colours(self._series(arm) for arm in plan.arms)
        self.missing = {
            plan.label(arm): absent
            for arm in plan.arms
            if (absent := [seed for seed in plan.seeds if Trial(arm, seed).name not in results])
        }
        samples = (self._sample(arm, palette[self._series(arm)]) for arm in plan.arms)
        self.samples = [sample for sample in samples if sample]

    @cached_property
    def panels(self) -> list[Panel]:
        """An arm that ignores an axis appears in the panel of each of its values."""
        places = [self._place(sample) for sample in self.samples]
        panels = {}
        for place, sample in zip(places, self.samples, strict=True):
            if place not in panels and not any(place < other for other in places):
                members = [s for s, at in zip(self.samples, places, strict=True) if at <= place]
                members.sort(key=lambda member: member.arm.config.variant != BASELINE)
                panels[place] = Panel(self.plan.label(sample.arm, self.panel_keys), members)
        return list(panels.values())

    def pairs(self) -> list[tuple[str, Sample, Sample]]:
        """The settings, reference and arm of each comparison: once, however many panels show it."""
        pairs = {}
        for reference, *others in (panel.samples for panel in self.panels):
            for sample in others:
                place = dict(self._place(reference) | self._place(sample))
                where = ", ".join(f"{key}={place[key]}" for key in self.panel_keys if key in place)
                pairs[reference.arm.id, sample.arm.id] = where, reference, sample
        return list(pairs.values())

    def _place(self, sample: Sample) -> frozenset[tuple[str, str]]:
        settings = sample.arm.settings
        return frozenset((key, show(settings[key])) for key in self.panel_keys if key in settings)

    def _series(self, arm: Arm) -> str:
        return self.plan.label(arm, self.series_keys) or f"no {self.series_keys[0]}"

    def _sample(self, arm: Arm, colour: str) -> Sample | None:
        trials = [Trial(arm, seed) for seed in self.plan.seeds]
        if not (trials := [trial for trial in trials if trial.name in self.results]):
            return None
        episodes, window = arm.config.episodes, arm.config.evaluation.window
        steps, curves, reached = sample_steps(episodes, _CURVE_POINTS), [], []
        full_windows = np.arange(min(window, episodes), episodes + 1)
        for trial in trials:
            records = archive.read_arrays(self.folder.result(trial.name), "curves/")
            curves.append(sampled(records, steps, window))
            best_yet = np.maximum.accumulate(trailing_mean(records["won"], full_windows, window))
            reached.append(np.append(full_windows, np.inf)[np.searchsorted(best_yet, LEVELS)])
        return Sample(
            arm=arm,
            label=self.plan.label(arm),
            series=self._series(arm),
            colour=colour,
            seeds=[trial.seed for trial in trials],
            summaries=[self.results[trial.name]["summary"] for trial in trials],
            steps=steps,
            curves={name: np.array([each[name] for each in curves]) for name in curves[0]},
            first_reached=np.array(reached),
            example=self.folder.result(trials[0].name),
        )
