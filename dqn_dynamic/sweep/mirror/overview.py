"""What a visitor sees first: a run for each arm, with the mean over all its seeds.

MLflow's own grouping averages only the runs that its page happens to have loaded.
"""

import hashlib
from collections import defaultdict
from functools import cached_property

import numpy as np
from mlflow.entities import Metric

from dqn_dynamic import archive
from dqn_dynamic.config.plan import Arm, Trial, digest
from dqn_dynamic.sweep.colours import colours
from dqn_dynamic.sweep.mirror import view
from dqn_dynamic.sweep.mirror.runs import PARENT_TAG, Experiment, Run, curve_points

_DESCRIPTION = "mlflow.note.content"
_AVERAGED_CURVES = {"win_rate", "p2_acceptance", "nodes"}
_MOST_LINKS = 80  # a tag holds 8,000 characters


class Overview:
    def __init__(self, experiment: Experiment) -> None:
        self.experiment, self.folder = experiment, experiment.folder
        self.plan = self.folder.plan()
        self._arms = {arm.id: arm for arm in self.plan.arms}
        self._planned = set(self._arms)
        self._set_experiment_tag(view.TAG, view.STATE)

    def arm(self, trial: str) -> Arm:
        if (arm_id := trial.rpartition("-")[2]) not in self._arms:
            self._arms[arm_id] = self.experiment.arm_of(trial)
        return self._arms[arm_id]

    def parent(self, arm: Arm) -> Run:
        experiment = self.experiment
        if arm.id not in experiment.arms:
            tags = {"arm": arm.id, **self._looks(arm)}
            experiment.arms[arm.id] = experiment.create_run(self.plan.label(arm), tags)
        return experiment.arms[arm.id]

    def refresh(self, is_live: bool) -> None:
        finished, members = self.folder.stored(self.folder.result), defaultdict(list)
        for trial in sorted(self.experiment.trials):
            members[trial.rpartition("-")[2]].append(trial)
        for arm_id, trials in members.items():
            if done := [trial for trial in trials if trial in finished]:
                self._average(self.arm(done[0]), done)
            if arm_id in self._arms:
                parent = self.parent(self._arms[arm_id])
                self.experiment.set_tags(parent, self._looks(self._arms[arm_id]))
                for trial in trials:
                    self.experiment.set_tags(self.experiment.trials[trial], {PARENT_TAG: parent.id})
        unfinished = {trial.arm.id for trial in self.plan.trials if trial.name not in finished}
        for arm_id, parent in self.experiment.arms.items():
            status = "FINISHED" if arm_id not in unfinished else "RUNNING" if is_live else "KILLED"
            self.experiment.set_status(parent, status)

    def attach_report(self) -> None:
        """To the first arm's run, with a link from the experiment's description."""
        if not self.folder.report.exists():
            return
        host = self.parent(self.plan.arms[0])
        checksum = hashlib.sha256(self.folder.report.read_bytes()).hexdigest()
        if host.tags.get("report") != checksum:
            self.experiment.client.log_artifact(host.id, self.folder.report)
            self.experiment.set_tags(host, {"report": checksum})
        runs = f"#/experiments/{self.experiment.id}/runs"
        link = f"[Open the report]({runs}/{host.id}/artifacts/report.html)"
        self._set_experiment_tag(_DESCRIPTION, link)
        # MLflow's own list of a run's children stops after ten.
        for arm in (arm for arm in self.plan.arms if arm.id in self.experiment.arms):
            seeds = {s: self.experiment.trials.get(Trial(arm, s).name) for s in self.plan.seeds}
            links = [f"[seed {seed}]({runs}/{run.id})" for seed, run in seeds.items() if run]
            description = " · ".join([link, *links[:_MOST_LINKS]])
            self.experiment.set_tags(self.parent(arm), {_DESCRIPTION: description})

    @cached_property
    def _colours(self) -> dict[str, str]:
        return colours(self.plan.label(arm) for arm in self.plan.arms)

    def _looks(self, arm: Arm) -> dict[str, str]:
        if arm.id not in self._planned:
            return {"level": "earlier"}
        label = self.plan.label(arm)
        return {
            "level": "mean",
            "mlflow.runColor": self._colours[label],
            "mlflow.runName": label[:240],
        }

    def _average(self, arm: Arm, trials: list[str]) -> None:
        experiment, seeds = self.experiment, digest(trials)
        if self.parent(arm).tags.get("seeds") == seeds:
            return
        if "seeds" in self.parent(arm).tags:  # logged points cannot be taken back
            experiment.client.delete_run(experiment.arms.pop(arm.id).id)
        parent, series = self.parent(arm), defaultdict(list)
        for trial in trials:
            path = self.folder.result(trial)
            points = curve_points(archive.read_arrays(path, "curves/"), arm.config)
            points = {key: curve for key, curve in points.items() if key in _AVERAGED_CURVES}
            summary = archive.read_meta(path)["summary"]
            for key in set(view.SUMMARY) - _AVERAGED_CURVES:
                points[key] = np.array([arm.config.episodes]), np.array([summary[key]])
            for key, (steps, values) in points.items():
                series[key].append((steps, values))
        metrics = [Metric("seeds", len(trials), parent.start_time, arm.config.episodes)]
        for key, curves in series.items():
            means = np.ma.masked_invalid([values for _, values in curves]).mean(0).tolist()
            pairs = zip(curves[0][0].tolist(), means, strict=True)
            metrics += [
                Metric(key, m, parent.start_time, step) for step, m in pairs if m is not None
            ]
        experiment.set_tags(parent, {"seeds": "incomplete"})
        experiment.log(parent, arm.settings, metrics)
        experiment.set_tags(parent, {"seeds": seeds})

    def _set_experiment_tag(self, key: str, value: str) -> None:
        if self.experiment.tags.get(key) != value:
            self.experiment.client.set_experiment_tag(self.experiment.id, key, value)
            self.experiment.tags[key] = value
