"""A sweep's MLflow experiment: one run for each trial, below one for each arm."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import yaml
from mlflow.entities import Metric, Param, RunTag, ViewType
from mlflow.exceptions import MlflowException

from dqn_dynamic import archive
from dqn_dynamic.config.plan import Arm, show
from dqn_dynamic.config.schema import Config, nest
from dqn_dynamic.sweep.curves import Arrays, sample_steps, sampled
from dqn_dynamic.sweep.mirror.tracking import artifact_root, open_client
from dqn_dynamic.sweep.store import SweepFolder

SWEEP_TAG, PARENT_TAG = "dqn_dynamic.sweep", "mlflow.parentRunId"
# Points are most of the mirror's cost, and all of a trial's must fit one request of 1,000 entries.
_WIN_RATE_POINTS, _OTHER_POINTS = 100, 20
_MAX_RUN_NAME, _MAX_PARAM = 240, 6000


@dataclass
class Run:
    id: str
    status: str
    start_time: int
    tags: dict[str, str]
    last_episode: int = 0


def now() -> int:
    return int(time.time() * 1000)


def curve_points(records: Arrays, config: Config) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Each metric's steps and values. The steps depend on the config alone, never on progress."""
    window, done = config.evaluation.window, len(records["won"])
    fine = sample_steps(config.episodes, _WIN_RATE_POINTS)
    coarse = fine[::-1][:: _WIN_RATE_POINTS // _OTHER_POINTS][::-1]
    fine, coarse = fine[fine <= done], coarse[coarse <= done]
    points = {name: (coarse, curve) for name, curve in sampled(records, coarse, window).items()}
    if (nodes := records["nodes"]).shape[1] <= 4:
        points |= {f"nodes_{k}": (coarse, curve[coarse - 1]) for k, curve in enumerate(nodes.T)}
    del points["seconds"]
    return points | {"win_rate": (fine, sampled(records, fine, window)["win_rate"])}


class Experiment:
    def __init__(self, folder: SweepFolder, uri: str | None) -> None:
        self.folder, self.client = folder, open_client(folder.out, uri)
        self.id, self.tags = self._find_or_create(artifact_root(folder.out, uri))
        self.trials: dict[str, Run] = {}
        self.arms: dict[str, Run] = {}
        for found in self._all_runs():
            info, tags = found.info, found.data.tags
            last_episode = int(found.data.metrics.get("episode", 0))
            run = Run(info.run_id, info.status, info.start_time, tags, last_episode)
            index, key = (self.trials, "trial") if "trial" in tags else (self.arms, "arm")
            # A request that timed out may have created a twin after all.
            if key in tags and index.setdefault(tags[key], run) is not run:
                self.client.delete_run(run.id)

    def create_run(self, name: str, tags: dict[str, str]) -> Run:
        info = self.client.create_run(self.id, tags=tags, run_name=name[:_MAX_RUN_NAME]).info
        return Run(info.run_id, info.status, info.start_time, tags)

    def set_status(self, run: Run, status: str, end_time: int | None = None) -> None:
        if status == "RUNNING" != run.status:
            self.client.update_run(run.id, status=status)
        elif status != run.status:
            self.client.set_terminated(run.id, status, end_time)
        run.status = status

    def set_tags(self, run: Run, tags: dict[str, str]) -> None:
        if changed := {key: value for key, value in tags.items() if run.tags.get(key) != value}:
            self.client.log_batch(run.id, tags=[RunTag(*pair) for pair in changed.items()])
            run.tags |= changed

    def log(self, run: Run, settings: dict[str, Any], metrics: Sequence[Metric]) -> None:
        params = [Param(key, show(value)[:_MAX_PARAM]) for key, value in settings.items()]
        self.client.log_batch(run.id, metrics, params)

    def mirror_trial(self, name: str, parent: Run, label: str, is_live: bool) -> None:
        """Bring a trial's run up to its files. Doing so twice, or after a crash, adds nothing."""
        folder, run = self.folder, self.trials.get(name)
        is_finished, has_failed = folder.result(name).exists(), folder.failure(name).exists()
        if run and run.status == "FINISHED" and is_finished:
            return
        meta, records = self._read(name)
        config = Config(**meta["config"])
        summary = dict(meta.get("summary", {}))
        tags = {key: str(value) for key, value in meta.get("provenance", {}).items()}
        if summary:
            tags["weights_sha256"] = summary.pop("weights_sha256")
        if has_failed:
            tags["error"] = archive.read_json(folder.failure(name))["reason"][:1000]
        if not run:
            tags |= {"trial": name, "level": "seed", PARENT_TAG: parent.id}
            run = self.trials[name] = self.create_run(f"{label}, seed {config.seed}", tags)
        self.set_tags(run, tags)
        if records:
            self._log_progress(run, config, records, summary)
        else:
            self.log(run, config.effective(), [])
        if summary:
            self.client.log_text(run.id, yaml.safe_dump(nest(config.effective())), "config.yaml")
            self.client.log_artifact(run.id, folder.result(name), "model")
            self.set_status(run, "FINISHED", run.start_time + int(1000 * summary["train_seconds"]))
        else:
            self.set_status(run, "FAILED" if has_failed else "RUNNING" if is_live else "KILLED")

    def arm_of(self, name: str) -> Arm:
        return Arm(name.rpartition("-")[2], Config(**self._read(name)[0]["config"]))

    def _read(self, name: str) -> tuple[archive.Meta, Arrays]:
        # The result comes last as well as first, since it may replace the checkpoint meanwhile.
        for path in (self.folder.result, self.folder.checkpoint, self.folder.result):
            try:
                content = path(name).read_bytes()
            except FileNotFoundError:
                continue
            return archive.read_meta(content), archive.read_arrays(content, "curves/")
        return archive.read_json(self.folder.failure(name)), {}

    def _log_progress(self, run: Run, config: Config, records: Arrays, summary: dict) -> None:
        """One batch, which moves the `episode` mark too: so it lands whole, and only once."""
        done, points = len(records["won"]), curve_points(records, config)
        if not summary:
            done = min(done, config.episodes - 1)
        if done <= run.last_episode:
            return
        summary = {key: value for key, value in summary.items() if key not in points}
        for key, value in (summary | {"episode": done}).items():
            points[key] = np.array([done]), np.array([value], float)
        clock = run.start_time + (1000 * records["seconds"].astype(float)).astype(np.int64)
        metrics = [
            Metric(key, value, int(clock[step - 1]), step)
            for key, (steps, values) in points.items()
            for step, value in zip(steps.tolist(), values.tolist(), strict=True)
            if run.last_episode < step <= done and not np.isnan(value)
        ]
        self.log(run, {} if run.last_episode else config.effective(), metrics)
        run.last_episode = done

    def _find_or_create(self, artifacts: str | None) -> tuple[str, dict[str, str]]:
        identity = self.folder.identity()
        for attempt in count():
            query = f"tags.`{SWEEP_TAG}` = '{identity}'"
            for found in self.client.search_experiments(ViewType.ALL, filter_string=query):
                if found.lifecycle_stage == "deleted":
                    self.client.restore_experiment(found.experiment_id)
                return found.experiment_id, found.tags
            # The plain name may belong to the same sweep in somebody else's folder.
            name = f"{self.folder.name}-{identity[: 6 * attempt]}" if attempt else self.folder.name
            try:
                location = artifacts and f"{artifacts}/{identity}"
                tags = {SWEEP_TAG: identity, "mlflow.experimentKind": "custom_model_development"}
                self.client.create_experiment(name, location, tags)
            except MlflowException as error:
                if error.error_code != "RESOURCE_ALREADY_EXISTS" or attempt > 2:
                    raise
        raise AssertionError

    def _all_runs(self) -> Iterator[Any]:
        token = None
        while True:
            page = self.client.search_runs([self.id], order_by=["start_time ASC"], page_token=token)
            yield from page
            if not (token := page.token):
                return
