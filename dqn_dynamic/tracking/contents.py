"""The runs that a sweep's files call for, and the order in which they are applied.

An arm has one run, which lasts and holds no points. Its mean is a run below it, which is replaced
when seeds are added, since MLflow cannot take a point back.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from dqn_dynamic import archive
from dqn_dynamic.analysis.intervals import mean_and_margin
from dqn_dynamic.archive import Arrays
from dqn_dynamic.component import MEASURED, Config
from dqn_dynamic.config.identity import TRAINING_DIGITS, is_read_by_training
from dqn_dynamic.config.plan import Arm, Trial
from dqn_dynamic.registry import COMPONENTS, default_of
from dqn_dynamic.report.build import current_page
from dqn_dynamic.report.words import failures, interval, verdicts
from dqn_dynamic.settings import nest, show
from dqn_dynamic.store.adoption import leftover_label, leftovers
from dqn_dynamic.store.curves import read_sampled, sample_steps
from dqn_dynamic.store.inventory import Failure, Inventory, Result
from dqn_dynamic.store.ledger import ArmLedger, Candidate
from dqn_dynamic.store.results import Results
from dqn_dynamic.tracking import view
from dqn_dynamic.tracking.experiment import Experiment, Point, Record, RunSpec, seed_content
from dqn_dynamic.tracking.view import COLOUR, NAME, NOTE, PARENT
from dqn_dynamic.usercode.sources import files_of

# Points are a large part of the mirror's cost, so only a mean's win rate has one at every step.
_STEPS = 50
_SEED_STRIDE = 2
_OTHER_STRIDE = 10
_LATEST_FIRST_POINT = 200  # episodes
_NO_REPORT = b"""<!doctype html><meta charset="utf-8"><p style="font: 16px system-ui">There is no
report of the trials as they are now. A sweep writes one when it ends or stops. Otherwise run
<code>dqn-dynamic report</code>, then <code>dqn-dynamic sync</code>."""

CurveCache = dict[tuple[Path, float], Arrays]  # by a result's file and its training time


class Update:
    """One pass over a sweep.

    Args:
        experiment: Where the runs are.
        results: What the files hold.
        running: The names of the trials under way, or None if no launch is.
        curves: The results' sampled curves, which are kept from one pass to the next.
    """

    def __init__(
        self, experiment: Experiment, results: Results, running: set[str] | None, curves: CurveCache
    ) -> None:
        self._experiment = experiment
        self._results = results
        self._running = running
        self._curves = curves
        self._plan = results.plan
        self._inventory = results.inventory
        self._arms = [] if results.is_tuning else results.plan.arms
        self._colours = view.colours_of([self._plan.label(a) for a in self._arms], experiment.id)
        self._looks: dict[Arm, tuple[str, str]] = {}
        self._ids_today = ids_today(results.inventory)
        self._wanted = {"report"}  # the keys of the runs that the files call for

    def steps(self, with_summaries: bool, removes: bool) -> Iterator[None]:
        """Applies the most telling changes first, and yields after each.

        The report, verdicts and means change with every trial, so without `with_summaries` only
        missing ones are made. With `removes`, the runs whose files are gone are deleted.
        """
        if with_summaries or "report" not in self._experiment.runs:
            self._experiment.set_tag(*view.overview(self._plan.compare.measures))
            self._experiment.apply(self._report())
        self._pass_on_arms()
        for arm in self._arms:
            self._update_arm(arm, with_summaries)
            yield
        if with_summaries or self._results.is_tuning:
            self._describe_experiment()
        searches = self._results.ledger.arms if self._results.ledger else []
        colours = view.colours_of([search.label for search in searches], self._experiment.id)
        for search in searches:
            for candidate in search.candidates:
                self._experiment.apply(self._candidate(search, candidate, colours[search.label]))
                yield
        with_means = {arm for arm in self._arms if self._key("mean", arm) in self._wanted}
        trials = self._trials()
        for trial, level in trials:
            if spec := self._seed(trial, level, trial.arm in with_means):
                self._experiment.apply(spec)
            yield
        earlier = {self._id(trial.arm): trial.arm for trial, level in trials if level == "earlier"}
        for key, run in list(self._experiment.runs.items()):
            if key not in self._wanted and not run.is_deleted:
                self._leave_behind(key, earlier.get(key.partition(" ")[2]), removes)
                yield

    def _report(self) -> RunSpec:
        folder = self._results.folder
        files = {"report.html": _NO_REPORT}
        if page := current_page(self._results):
            paths = [*folder.path.glob("*.csv"), *folder.figures.glob("[!.]*.*")]
            files = {str(path.relative_to(folder.path)): path.read_bytes() for path in paths}
            files["report.html"] = page.encode()
        stamp = archive.digest([page, {name: len(content) for name, content in files.items()}])
        tags = {"level": "report", NAME: self._name("report"), COLOUR: view.GREY}
        record = Record("report", tags, files=stamp)
        return RunSpec(record, "FINISHED", files=lambda: files, outdated_files=("*.csv", "figures"))

    def _describe_experiment(self) -> None:
        results = self._results
        links = [f"[Open the curves]({view.shared_link(self._experiment.id, 'overview')})"]
        if ledger := results.ledger:
            settings = [set(one.values) for arm in ledger.arms for one in arm.candidates]
            more_is_better = self._plan.measures[ledger.measure].more_is_better
            self._experiment.set_tag(*view.candidates(settings, more_is_better))
            link = view.shared_link(self._experiment.id, "candidates")
            links.append(f"[Open the candidates]({link})")
        answer = ""
        if self._arms:  # Failures come first, since the page cuts the line.
            answer = failures(results, self._plan.compare)
            answer = f"{answer} {verdicts(results, self._plan.compare, results.comparisons())}"
        self._experiment.set_links([*links, self._report_link(answer.strip())])

    def _report_link(self, answer: str = "") -> str:
        run = view.run_link(self._experiment.id, self._experiment.runs["report"].id)
        text = f"Open the report. {view.as_text(answer[:600])}" if answer else "Open the report"
        return f"[{text}]({run}/artifacts/report.html)"

    def _pass_on_arms(self) -> None:
        """An arm that is trained longer or measured anew has another id, but keeps its run."""
        runs = self._experiment.runs
        planned = [self._key("arm", arm) for arm in self._arms]
        former = sorted({key for key in runs if key.startswith("arm ")} - set(planned))
        for key in (key for key in planned if key not in runs):
            training = key[: len("arm ") + TRAINING_DIGITS]
            if old := next((old for old in former if old.startswith(training)), None):
                former.remove(old)
                runs[key] = runs.pop(old)

    def _update_arm(self, arm: Arm, with_summaries: bool) -> None:
        experiment = self._experiment
        finished = self._results.finished(arm)
        arm_key = self._key("arm", arm)
        mean_key = self._key("mean", arm)
        keys = {arm_key, mean_key} if finished else {arm_key}
        self._wanted |= keys
        stored = [experiment.runs.get(key) for key in keys]
        is_shown = all(run and "shown" in run.record.tags for run in stored)
        if is_shown and not with_summaries:
            return
        if arm_key not in experiment.runs:
            experiment.apply(self._arm(arm))  # its description needs its id
        experiment.apply(self._arm(arm))
        old = experiment.runs.get(mean_key)
        if finished:
            new = experiment.apply(self._mean(arm, finished))
            if old and new is not old:  # it may have handed a name or a colour on to the arm
                experiment.apply(self._mean(arm, finished))
        elif old:
            experiment.retire(experiment.runs.pop(mean_key), experiment.runs[arm_key])

    def _arm(self, arm: Arm) -> RunSpec:
        key = self._key("arm", arm)
        tags = {"level": "arm", "arm": self._id(arm), "shown": "yes"}
        tags |= self._name_and_colour(arm) | self._verdict(arm)
        if run := self._experiment.runs.get(key):
            seeds = f"[Open the seeds]({view.seeds_link(self._experiment.id, run.id)})"
            tags[NOTE] = f"{seeds} · {self._report_link()}"
        if self._results.missing(arm):
            status = "KILLED" if self._running is None else "RUNNING"
        else:
            status = "FAILED" if self._results.failed(arm) else "FINISHED"
        return RunSpec(Record(key, tags), status, params=partial(_lasting_params, arm))

    def _verdict(self, arm: Arm) -> dict[str, str]:
        parts = []
        for comparison in self._results.comparisons(arm):
            if comparison.arm == arm:
                estimate = comparison.estimate
                text = f"{estimate.verdict} {interval(estimate, comparison.measure, unit=False)}"
                if len(self._plan.compare.measures) > 1:
                    text = f"{comparison.measure.title}: {text}"
                parts.append(text)
        if not parts and len(self._arms) > 1:
            parts.append("reference")
        if failed := len(self._results.failed(arm)):
            parts.insert(0, f"{failed} of {len(self._results.seeds(arm))} seeds failed")
        return {"verdict": "; ".join(parts)} if parts else {}

    def _mean(self, arm: Arm, finished: dict[Trial, Result]) -> RunSpec:
        """MLflow's own grouping would average only the runs that its page has loaded."""
        arm_run = self._experiment.runs[self._key("arm", arm)]
        arm_tags = self._experiment.tags_now(arm_run)
        link = view.run_link(self._experiment.id, arm_run.id)
        tags = {"level": "mean", "arm": self._id(arm), "shown": "yes", PARENT: arm_run.id}
        tags[NAME] = f"μ {arm_tags.get(NAME, '').removeprefix('μ ')}"[: view.LONGEST_NAME]
        tags[COLOUR] = arm_tags.get(COLOUR, view.GREY)
        tags[NOTE] = f"[Open the arm to write a note. New seeds replace this mean.]({link})"
        failed = len(self._results.failed(arm))
        summaries = [(trial.seed, result.summary) for trial, result in finished.items()]
        content = archive.digest([summaries, _params(arm), failed, self._plan.compare.measures])
        return RunSpec(
            Record(self._key("mean", arm), tags | self._verdict(arm), content=content),
            "FINISHED",
            params=partial(_params, arm),
            last_step=arm.config.episodes,
            points=lambda _: self._mean_points(arm, list(finished.values()), failed),
            heir=self._key("arm", arm),
        )

    def _mean_points(self, arm: Arm, results: list[Result], failed: int) -> list[Point] | None:
        steps = _steps(arm.config)
        by_seed = defaultdict(list)  # each metric's values, with a row for each seed
        for result in results:
            if not (curves := self._result_curves(result, arm.config)):
                return None
            for name, values in (_numbers(result) | curves).items():
                by_seed[name].append(values)
        del by_seed["seconds"]
        means = {
            name: np.ma.masked_invalid(rows).mean(0).filled(np.nan)
            for name, rows in by_seed.items()
        }
        for name in by_seed.keys() & {"win_rate", *self._plan.compare.measures}:
            _, margin = mean_and_margin(np.array(by_seed[name]))
            means |= {f"{name}_low": means[name] - margin, f"{name}_high": means[name] + margin}
        for name, rate in view.PERCENTS.items():
            if rate in means:
                means[name] = 100 * means[rate][-1:]
        counts = {"seeds": len(results), "failed": failed, "episode": arm.config.episodes}
        means |= {name: np.array([count]) for name, count in counts.items() if count}
        return _as_points(means, steps, np.zeros(len(steps)), stride=1)

    def _result_curves(self, result: Result, config: Config) -> Arrays | None:
        key = result.path, result.summary["train_seconds"]
        if key not in self._curves:
            read = partial(read_sampled, steps=_steps(config), config=config)
            if not (curves := self._inventory.attempt(result.path, read)):
                return None
            self._curves[key] = curves
        return self._curves[key]

    def _trials(self) -> list[tuple[Trial, str]]:
        """With their levels. Those that count come first, and of those the unfinished ones."""
        planned = set(self._arms)
        level = "seed" if planned else "earlier"
        trials = [(trial, level) for trial in self._results.trials()]
        trials.sort(key=lambda pair: pair[0].key in self._inventory.results)
        for leftover in leftovers(self._results):
            level = "extra" if leftover.arm in planned else "earlier"
            trials.append((Trial(leftover.arm, leftover.seed), level))
        return trials

    def _seed(self, trial: Trial, level: str, has_mean: bool) -> RunSpec | None:
        """None if it has no file yet, or a damaged one, whose run stays as it is."""
        inventory = self._inventory
        outcome = inventory.outcome(trial.key)
        path = inventory.results.get(trial.key) or inventory.checkpoints.get(trial.key)
        if outcome and not path:
            path = outcome.path
        if not path:
            return None
        key = f"{self._key('seed', trial.arm)} {trial.seed}"
        self._wanted.add(key)
        if trial.key in inventory.results and not outcome:
            return None
        run = self._experiment.runs.get(key)
        tags = {"level": level, "trial": path.stem}
        tags |= self._name_and_colour(trial.arm, f", seed {trial.seed}")
        variant: str | None = trial.arm.config.variant
        if level != "earlier":
            tags[COLOUR] = view.shaded(tags[COLOUR], 0.45)  # so that the mean stands out
            tags[PARENT] = self._experiment.runs[self._key("arm", trial.arm)].id
        elif run:
            variant = run.record.variant
            if PARENT in run.record.tags:
                tags[PARENT] = run.record.tags[PARENT]
        spec = RunSpec(
            Record(key, tags, variant),
            "KILLED",
            params=partial(self._seed_params, trial),
            last_step=trial.arm.config.episodes if path.suffix == ".npz" else 0,
            points=partial(self._seed_points, trial, path),
        )
        if isinstance(outcome, Failure):
            tags["error"] = outcome.reason[:1000]
            return replace(spec, status="FAILED")
        if isinstance(outcome, Result):
            seconds = outcome.summary["train_seconds"]
            tags["weights_sha256"] = outcome.summary["weights_sha256"]
            tags |= {name: str(value) for name, value in outcome.provenance.items()}
            content = seed_content(tags["weights_sha256"], seconds)
            record = Record(key, tags, variant, content, files=path.name)
            files = partial(self._seed_files, trial, path, level)
            return replace(spec, record=record, status="FINISHED", files=files, seconds=seconds)
        is_running = False
        if self._running is not None and level != "earlier":
            # A trial's first checkpoint can come before the word that it is running.
            is_running = trial.name in self._running or not run or run.status == "RUNNING"
        if is_running or (level == "seed" and not has_mean):
            tags["shown"] = "yes"
        return replace(spec, status="RUNNING") if is_running else spec

    def _seed_params(self, trial: Trial) -> dict[str, str]:
        """Those that the sweep lists or that are not the defaults. Its arm's mean has them all."""
        listed = {"variant", "learner", "episodes", *self._plan.axes}
        settings = trial.arm.settings.items()
        chosen = {key: v for key, v in settings if key in listed or v != default_of(key)}
        return {"seed": str(trial.seed)} | _as_params(chosen, trial.arm.config)

    def _seed_points(self, trial: Trial, path: Path, logged: int) -> list[Point] | None:
        config = trial.arm.config
        steps = _steps(config)
        result = self._inventory.outcome(trial.key)
        if isinstance(result, Result):
            reached = steps
            curves = self._result_curves(result, config)
            curves = curves and _numbers(result) | curves
        else:
            if not (meta := self._inventory.attempt(path, archive.read_meta)):
                return None  # a checkpoint that has just made way for its result
            # The last point waits for the result, whose measures go with it.
            reached = steps[steps <= min(meta["episode"], config.episodes - 1)]
            if not (reached > logged).any():
                return []
            curves = self._inventory.attempt(path, lambda p: read_sampled(p, reached, config))
        if not curves:
            return None
        seconds = curves.pop("seconds")
        points = _as_points(curves | {"episode": reached[-1:]}, steps, seconds, _SEED_STRIDE)
        return [point for point in points if point.step > logged]

    def _seed_files(self, trial: Trial, model: Path, level: str) -> dict[str, Path | bytes]:
        sources = [] if level == "earlier" else self._plan.sources_for(trial.arm)
        code = {f"code/{name}": content for name, content in files_of(sources).items()}
        config = yaml.dump(nest(trial.config.effective()), Dumper=yaml.CSafeDumper).encode()
        return {f"model/{model.name}": model, "config.yaml": config, **code}

    def _candidate(self, arm: ArmLedger, candidate: Candidate, colour: str) -> RunSpec:
        """A setting that `tune` tried. Its trials stay on disk."""
        params = {"arm": arm.label} | {key: show(value) for key, value in candidate.values.items()}
        tags = {"level": "candidate", COLOUR: colour}
        tags[NAME] = self._name(f"#{candidate.number} {arm.label}")
        if arm.winner == candidate.number:
            tags["verdict"] = "winner"
        scores = {"early_score": candidate.early_score, "score": candidate.score}
        scores["seeds"] = len(candidate.scores) or None
        points = [Point(name, value, 0) for name, value in scores.items() if value is not None]
        key = f"candidate-{archive.digest([params, candidate.number])}"
        self._wanted.add(key)
        record = Record(
            key, tags, content=archive.digest([candidate.early_score, candidate.scores])
        )
        status = "FAILED" if candidate.has_failed else "FINISHED"
        return RunSpec(record, status, params.copy, last_step=1, points=lambda _: points)

    def _leave_behind(self, key: str, arm: Arm | None, removes: bool) -> None:
        """Marks a run that the plan does not call for. `arm` is its arm, if that has files."""
        run = self._experiment.runs[key]
        tags = {k: v for k, v in run.record.tags.items() if k not in ("shown", "verdict")}
        if arm:
            tags |= self._name_and_colour(arm, " (mean)" if key.startswith("mean") else "")
            tags["level"] = "earlier"
        else:
            name = tags.get(NAME, "").removeprefix("(earlier) ").removeprefix("(removed) ")
            tags[NAME] = f"(removed) {name}"[: view.LONGEST_NAME]
            tags |= {"level": "removed", COLOUR: view.GREY}
        if removes and not arm and self._experiment.remove(key):
            return
        # Without a stamp its files are left alone, and are put right if it is called for again.
        record = replace(run.record, key=key, tags=tags, files=None)
        self._experiment.apply(RunSpec(record, "KILLED" if run.status == "RUNNING" else run.status))

    def _name_and_colour(self, arm: Arm, detail: str = "") -> dict[str, str]:
        if arm not in self._looks:
            if arm in self._arms:
                colour = self._colours[self._plan.label(arm)]
                self._looks[arm] = view.short_label(self._plan, arm), colour
            else:
                self._looks[arm] = f"(earlier) {leftover_label(self._results, arm)}", view.GREY
        label, colour = self._looks[arm]
        return {NAME: self._name(label, detail), COLOUR: colour}

    def _name(self, label: str, detail: str = "") -> str:
        """With the sweep's name, since runs of several sweeps can share a page."""
        ending = f"{detail} · {self._results.folder.name[:100]}"
        return label[: view.LONGEST_NAME - len(ending)] + ending

    def _id(self, arm: Arm) -> str:
        return self._ids_today.get(arm.id, arm.id)

    def _key(self, kind: str, arm: Arm) -> str:
        return f"{kind} {self._id(arm)}"


def ids_today(inventory: Inventory) -> dict[str, str]:
    """Each arm's id today, by the id in its files' names. They differ for version 0.1.0's files."""
    return {
        path.stem.rpartition("-")[2]: inventory.key_today(path)[0]
        for path in inventory.files()
        if path.suffix == ".npz"
    }


def _steps(config: Config) -> np.ndarray:
    """The episodes at which a win rate is logged. A long trial's begin closer together."""
    steps = sample_steps(config, _STEPS)
    if steps[0] <= _LATEST_FIRST_POINT:
        return steps
    return np.union1d(np.geomspace(20, steps[0], 25).round().astype(int), steps)


def _as_points(metrics: Arrays, steps: np.ndarray, seconds: np.ndarray, stride: int) -> list[Point]:
    """Thins the curves out, so that they end on the last step.

    Args:
        metrics: Curves of shape (reached,), or of shape (1,) for a value at the last step reached.
        steps: All of the trial's steps.
        seconds: The training time at each step reached, of shape (reached,).
        stride: The win rate has a point at every so many steps.
    """
    strides = {"win_rate": stride, "win_rate_low": 2, "win_rate_high": 2, "episode": 1}
    points = []
    for name, values in metrics.items():
        every = 1 if name.startswith(MEASURED) else strides.get(name, _OTHER_STRIDE)
        for place, value in enumerate(values.tolist(), start=len(seconds) - len(values)):
            if (len(steps) - 1 - place) % every == 0 and not math.isnan(value):
                points.append(Point(name, value, int(steps[place]), float(seconds[place])))
    return points


def _numbers(result: Result) -> Arrays:
    """A trial's measures, each of shape (1,). One without a value is NaN."""
    summary = result.summary.items()
    return {name: np.array([v], float) for name, v in summary if not isinstance(v, str)}


def _as_params(settings: dict[str, Any], config: Config) -> dict[str, str]:
    """A user's game or learner goes by the name of its class."""
    return {
        key: config.chosen(key) if key in COMPONENTS and value == "own" else show(value)
        for key, value in settings.items()
    }


def _params(arm: Arm) -> dict[str, str]:
    return _as_params(arm.settings, arm.config)


def _lasting_params(arm: Arm) -> dict[str, str]:
    """Those that stay the same when the arm is trained longer or measured anew."""
    return {
        key: value
        for key, value in _as_params(arm.config.effective(), arm.config).items()
        if is_read_by_training(key) and key.partition(".")[0] not in arm.config.own.scoring
    }
