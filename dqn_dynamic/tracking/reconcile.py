"""Brings an experiment to what the files say. Doing so twice, or after a crash, changes nothing."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import yaml

from dqn_dynamic import archive
from dqn_dynamic.config.plan import Arm, Plan
from dqn_dynamic.errors import describe
from dqn_dynamic.report.build import current_page
from dqn_dynamic.report.words import verdicts
from dqn_dynamic.settings import nest
from dqn_dynamic.store.checkpoints import read_curves
from dqn_dynamic.store.inventory import Result
from dqn_dynamic.store.results import Results
from dqn_dynamic.tracking import artifacts, descriptions, view
from dqn_dynamic.tracking.candidates import mirror_candidates
from dqn_dynamic.tracking.claims import Claims, Tags
from dqn_dynamic.tracking.experiment import (
    CONTENT,
    FILES,
    NAME,
    PARENT,
    Experiment,
    Run,
)
from dqn_dynamic.tracking.points import Points, mean_points, steps_of, trial_points
from dqn_dynamic.tracking.wanted import Looks, Wanted, WantedMean, WantedTrial, params_of

_MOST_SEED_LINKS = 50  # MLflow's own list of a run's children stops after ten
_NOTICE = """<!doctype html><meta charset="utf-8"><p style="font: 16px system-ui">There is no report
of the trials as they are now. A sweep writes one when it ends or stops. Otherwise run
<code>dqn-dynamic report</code>, then <code>dqn-dynamic sync</code>."""


@dataclass
class Memory:
    """What one pass can leave to the next."""

    points: dict[tuple[Path, float], Points] = field(default_factory=dict)
    artifact_trouble: str | None = None


@dataclass(frozen=True)
class Mode:
    running: set[str] | None  # the trials under way, or None if no launch is
    with_means: bool = True
    checks_artifacts: bool = False
    removes: bool = False  # the runs whose files are gone


class Pass:
    def __init__(
        self, experiment: Experiment, results: Results, mode: Mode, memory: Memory
    ) -> None:
        self._experiment, self._results = experiment, results
        self._mode, self._memory = mode, memory
        self._inventory, self._wanted = results.inventory, Wanted(results, experiment.id)
        self._parents: dict[Arm, Run] = {}
        self._seed_runs: dict[Arm, dict[int, Run]] = defaultdict(dict)
        self._runs = Claims(experiment, results.inventory)

    def steps(self) -> Iterator[int]:
        """The most telling changes first. Yields how many trials are left, so it can be cut off."""
        self._experiment.set_tag(view.TAG, view.STATE)
        means, trials = self._wanted.means(), self._wanted.trials()
        for mean in means:
            self._parents[mean.arm] = self._mean(mean)
            yield len(trials)
        report = self._report()
        trials.sort(key=lambda each: (each.level != "seed", each.result is not None))
        for done, wanted in enumerate(trials):
            self._trial(wanted)
            yield len(trials) - done
        yield from mirror_candidates(self._runs, self._results, self._mode.running is not None)
        arms = {each.trial.arm for each in trials if each.level == "earlier"}
        earlier = {key: arm for arm in arms for key in self._runs.ids_of(arm.id)}
        for run in self._runs.unclaimed():
            self._leave_behind(run, earlier)
            yield 0
        for arm, parent in self._parents.items() if self._mode.with_means else ():
            seeds = sorted(self._seed_runs[arm].items())[:_MOST_SEED_LINKS]
            links = [f"[seed {seed}]({self._experiment.link(run)})" for seed, run in seeds]
            self._experiment.describe(parent, [*report, *links])

    def _mean(self, wanted: WantedMean) -> Run:
        run, content = self._runs.claim(wanted.arm.id), wanted.content
        logged = run and run.tags.get(CONTENT, run.tags.get("seeds"))
        is_due = self._mode.with_means and logged != content
        if run and not self._mode.with_means:
            return run
        if run and is_due and "report" in run.tags:  # version 0.1.0 kept the report here
            self._files(run, "notice", lambda: {"report.html": _NOTICE})
        tags: Tags = {"arm": wanted.arm.id, "level": "mean", "shown": "yes"}
        tags["verdict"] = wanted.verdict or None
        run = self._runs.renewed(run, is_due and bool(logged), tags, wanted.looks)
        if is_due and content:
            found = [self._points(t.arm, result) for t, result in wanted.members.items()]
            points, episodes = mean_points(filter(None, found)), wanted.arm.config.episodes
            counts = {"seeds": len(found)} | ({"failed": wanted.failed} if wanted.failed else {})
            points |= {key: (np.array([episodes]), np.array([n])) for key, n in counts.items()}
            self._experiment.log(
                run, params_of(wanted.arm), points, lambda _: 0, {CONTENT: content}
            )
        unfinished = "KILLED" if self._mode.running is None else "RUNNING"
        finished = "FAILED" if wanted.failed else "FINISHED"
        self._experiment.set_status(run, finished if wanted.is_complete else unfinished)
        return run

    def _points(self, arm: Arm, result: Result) -> Points | None:
        key = result.path, result.summary["train_seconds"]
        if key not in self._memory.points:
            if not (records := self._inventory.attempt(result.path, read_curves)):
                return None
            self._memory.points[key] = trial_points(records, arm.config, result)
        return self._memory.points[key]

    def _trial(self, wanted: WantedTrial) -> None:
        trial, result, experiment = wanted.trial, wanted.result, self._experiment
        run, running = self._runs.claim(*trial.key), self._mode.running
        if trial.key in self._inventory.results and not (result or wanted.failure):
            return  # its file is damaged, and its run stays as it is
        is_stale = bool(run and _holds_another(run, wanted))
        logged = run.episode if run and not is_stale else 0
        records = None
        if wanted.curves and logged < trial.arm.config.episodes:
            records = self._inventory.attempt(
                wanted.curves, lambda p: _new_records(p, wanted, logged)
            )
            if records is None and not run:
                return  # damaged, or a checkpoint that has just made way for its result
        # A trial's first checkpoint can come before the word that it is running.
        is_running = running is not None and wanted.level != "earlier"
        is_running = is_running and (
            trial.name in (running or ()) or not run or run.status == "RUNNING"
        )
        status = "FAILED" if wanted.failure else "RUNNING" if is_running else "KILLED"
        status = (
            "FINISHED" if result and (records or logged == trial.arm.config.episodes) else status
        )

        source = wanted.curves or (wanted.failure and wanted.failure.path)
        assert source
        tags: Tags = {"trial": source.stem, "level": wanted.level}
        tags["shown"] = "yes" if status == "RUNNING" else None
        tags["error"] = wanted.failure.reason[:1000] if wanted.failure else None
        if wanted.level != "earlier":
            tags[PARENT] = self._parents[trial.arm].id if wanted.level == "seed" else None
        if result and status == "FINISHED":
            tags |= {key: str(value) for key, value in result.provenance.items()}
            tags["weights_sha256"] = result.summary["weights_sha256"]
        run = self._runs.renewed(run, is_stale, tags, wanted.looks)
        if records or run.variant is None:
            self._log(run, wanted, records or {})
        end_time = run.start_time + int(1000 * result.summary["train_seconds"]) if result else None
        experiment.set_status(run, status, end_time)
        if wanted.level == "seed":
            self._seed_runs[trial.arm][trial.seed] = run
        if result and status == "FINISHED":
            self._files(run, result.path.name, lambda: _trial_files(wanted, self._results.plan))

    def _log(self, run: Run, wanted: WantedTrial, records: dict[str, np.ndarray]) -> None:
        trial, points, done = wanted.trial, Points(), run.episode
        params = {} if run.variant else params_of(trial.arm) | {"seed": str(trial.seed)}
        if records:
            points = trial_points(records, trial.arm.config, wanted.result)
            done = min(len(records["won"]), trial.arm.config.episodes - (not wanted.result))
        new = {
            key: (steps[is_new], values[is_new])
            for key, (steps, values) in (points | {"episode": (np.array([done]),) * 2}).items()
            if (is_new := (run.episode < steps) & (steps <= done)).any()
        }
        self._experiment.log(run, params, new, lambda step: float(records["seconds"][step - 1]), {})
        run.episode = done
        if records and wanted.result:
            run.seconds = wanted.result.summary["train_seconds"]
            self._memory.points[wanted.result.path, run.seconds] = points

    def _files(self, run: Run, content: str, files: Callable[[], artifacts.Files]) -> None:
        is_known = run.tags.get(FILES) == content
        if self._memory.artifact_trouble or (is_known and not self._mode.checks_artifacts):
            return
        place, wanted = (self._experiment.client, run.id, run.location), files()
        try:
            if not (is_known and artifacts.are_there(*place, wanted)):
                paths = [each for each in wanted.values() if isinstance(each, Path)]
                if not all(self._inventory.attempt(path, _verified) for path in paths):
                    return
                artifacts.upload(*place, wanted)
        except Exception as error:  # each kind of artifact store has its own
            self._memory.artifact_trouble = describe(error)
            return
        self._experiment.set_tags(run, {FILES: content})

    def _report(self) -> list[str]:
        """In a run that is never replaced, so that its link always holds. Returns our links."""
        looks = Looks(f"report · {self._results.folder.name}", "#000000")
        run = self._runs.renewed(self._runs.claim(), False, {"level": "report"}, looks)
        self._experiment.set_status(run, "FINISHED")
        if self._mode.with_means:
            page = current_page(self._results) or _NOTICE
            self._files(run, archive.digest(page), lambda: {"report.html": page})
        links = [
            f"[Open the report]({self._experiment.link(run)}/artifacts/report.html)",
            f"[Open the curves]({view.link('', self._experiment.id).lstrip('/')})",
        ]
        if self._mode.with_means:
            said = verdicts(self._results, self._results.plan.compare, self._results.comparisons())
            answer = (
                links[0].replace("](", f". {descriptions.as_text(said[:600])}](")
                if said
                else links[0]
            )
            tried = [f"[Open the candidates]({view.candidates(self._experiment.id)})"]
            self._experiment.describe(None, [links[1], *tried * bool(self._results.ledger), answer])
        return links

    def _leave_behind(self, run: Run, earlier: dict[str, Arm]) -> None:
        """The mean of an arm that has left the plan, or a trial whose files are gone."""
        arm = earlier.get(run.tags.get("arm", ""))
        if not arm and self._mode.removes:
            artifacts.delete(run.location)
            self._experiment.retire(run, None)
            return
        level = "earlier" if arm else "removed"
        if run.tags["level"] != level:
            name = f"(removed) {run.tags.get(NAME, '').removeprefix('(earlier) ')}"[:240]
            looks = self._wanted.looks(arm) if arm else Looks(name, "#CCCCCC")
            tags: Tags = {"level": level, "shown": None, "verdict": None, PARENT: None}
            self._runs.renewed(run, False, tags, looks)
        self._experiment.set_status(run, "KILLED" if run.status == "RUNNING" else run.status)


def _holds_another(run: Run, wanted: WantedTrial) -> bool:
    """Whether what it has logged for good is no longer what the files say."""
    if wanted.level != "earlier" and run.variant not in (None, wanted.trial.arm.config.variant):
        return True
    if run.seconds is None:
        return False
    summary = wanted.result.summary if wanted.result else {}
    is_as_long = np.isclose(run.seconds, summary.get("train_seconds", np.nan), rtol=1e-6, atol=0)
    return not is_as_long or run.tags.get("weights_sha256") != summary["weights_sha256"]


def _new_records(path: Path, wanted: WantedTrial, logged: int) -> dict[str, np.ndarray]:
    """Empty until there is another point to log, since a long trial's curves are large."""
    episode = archive.read_meta(path, verify=wanted.result is not None)["episode"]
    steps = steps_of(wanted.trial.arm.config)[: None if wanted.result else -1]
    return read_curves(path) if ((logged < steps) & (steps <= episode)).any() else {}


def _trial_files(wanted: WantedTrial, plan: Plan) -> artifacts.Files:
    assert wanted.result
    config = yaml.dump(nest(wanted.trial.config.effective()), Dumper=yaml.CSafeDumper)
    path = wanted.result.path
    sources = plan.sources_for(wanted.trial.arm) if wanted.level == "seed" else []
    code = {f"code/{source.name}.py": source.text for source in sources}
    return {f"model/{path.name}": path, "config.yaml": config, **code}


def _verified(path: Path) -> bool:
    return bool(archive.read_meta(path, verify=True))
