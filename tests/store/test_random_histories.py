"""After any history, every view equals that of the same plan run once in a fresh folder.

`make soak` runs many more histories, through HISTORIES.
"""

import os
import re
import shutil
import tempfile
from collections import defaultdict
from contextlib import ExitStack, chdir
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import dqn_dynamic as dqn
from dqn_dynamic import archive
from dqn_dynamic.config.plan import Arm, Trial
from dqn_dynamic.registry import parse_config
from dqn_dynamic.store.adoption import unneeded_files
from dqn_dynamic.store.folder import SweepFolder
from dqn_dynamic.store.results import Results
from dqn_dynamic.tracking.handle import Task
from dqn_dynamic.training.worker import State, advance
from tests.commands import command
from tests.stored_sweeps import FakePool, stored_sweep, stored_tournament
from tests.tracking.mirroring import mirror, mlflow_view

HISTORIES = int(os.environ.get("HISTORIES", 2))
SWEEP = """code: idea.py
axes: {seed: [0, 1]}
settings:
  soinn: {max_age: 3, max_nodes: 20}
  episodes: 12
  evaluation.final_games: 4
  q.gamma: ${oc.decode:${oc.env:GAMMA}}
variants: {baseline: {}, own: {p1: true, deletion.heir: mine}}
"""
IDEA = """import dqn_dynamic as dqn
@dqn.heir
def mine(soinn, dying):
    soinn.bias += {share} * soinn.means[dying] * soinn.weights[dying]
@dqn.measure
def number(model):
    return {number}
"""
CHANGES = ("seed=range(3)", "seed=1,3", "episodes=20", "episodes=12", "evaluation.final_games=6")
STOPS = st.sampled_from([None, None, 1, 3])


def with_fixed_seconds(job):
    """So that whole files can be compared."""
    done = advance(job)
    if done.state is not State.FINISHED:
        return done
    meta = archive.read_meta(done.snapshot)
    meta["summary"]["train_seconds"] = meta["episode"] / 100
    return done._replace(snapshot=archive.pack(meta, archive.read_arrays(done.snapshot)))


def training_of(job):
    config = parse_config(job.settings)
    return Trial(Arm.of(config), config.seed).training


def views(folder):
    """The files as the last command left them, MLflow after a sync, and the terminal."""
    files = [folder.table, folder.comparisons, folder.report, folder.ledger, folder.tuned]
    files += [*folder.figures.glob("*.csv"), *folder.figures.glob("*.tex"), *folder.code.iterdir()]
    shown = {file.name: file.read_text() for file in files if file.exists()}
    # Matplotlib's layout varies in its last digits, so figures are compared by their numbers.
    page = re.sub(r"(?s)<svg.*?</svg>|data:(image|application)/[^\"]*", "", shown["report.html"])
    shown["report.html"] = re.sub(rf"{Path.cwd()}[\w/]*", "FOLDER", page)
    mirror(folder)
    shown["mlflow"] = mlflow_view(folder)
    shown["status"] = command("status", folder.path).output
    return shown | {"frame": dqn.load_results(folder.path).drop(columns="model").to_csv()}


class Histories(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.held = ExitStack()
        self.home = Path(self.held.enter_context(tempfile.TemporaryDirectory())).resolve()
        self.held.enter_context(chdir(self.home))
        self.environment = self.held.enter_context(pytest.MonkeyPatch.context())
        self.folder = SweepFolder(self.home / "runs/x")
        self.lengths = defaultdict(set)  # of the stored results, by their training
        self.names = (f"x{number}" for number in range(1000))
        self.is_tuned = self.is_stale = self.is_stopped = False
        self.has_just_searched = False  # If not, the plan's winners may be an earlier search's.

    def teardown(self):
        self.held.close()

    @initialize()
    def begin(self):
        Path("x.yaml").write_text(SWEEP)
        self.edit_code(share=1, number=1)
        self.change_environment(gamma=0.9)
        self.sweep_the_file(stop_after=None)

    def launch(self, target, *overrides, stop_after=None, **options):
        def answer(job):
            training, episodes = training_of(job), job.settings["episodes"]
            start = archive.read_meta(job.snapshot)["episode"] if job.snapshot else 0
            assert start >= max([0, *(n for n in self.lengths[training] if n <= episodes)])
            self.lengths[training].add(episodes)
            return with_fixed_seconds(job)

        pool = FakePool(answer=answer, stop_after=stop_after)
        out = self.folder.out
        stored_sweep(out, *overrides, sweep=target, pool=pool, reports=True, **options)
        self.is_stopped, self.is_stale = pool.stop.requested(), False
        if options.get("tunes", False) is not None:  # It is None for a launch that only resumes.
            self.has_just_searched = bool(options.get("tunes"))

    @property
    def results(self):
        return Results.read(self.folder)

    @rule(share=st.sampled_from([0.5, 1]), number=st.sampled_from([1, 2]))
    def edit_code(self, share, number):
        Path("idea.py").write_text(IDEA.format(share=share, number=number))
        self.number_on_disk = number

    @rule(gamma=st.sampled_from([0.8, 0.9]))
    def change_environment(self, gamma):
        self.environment.setenv("GAMMA", str(gamma))

    @precondition(lambda self: not self.is_tuned)
    @rule(stop_after=STOPS)
    def sweep_the_file(self, stop_after):
        self.launch("x.yaml", name=self.folder.name, stop_after=stop_after)
        self.planned = {"number": self.number_on_disk, "q.gamma": float(os.environ["GAMMA"])}

    @precondition(lambda self: not self.results.is_tuning)
    @rule(change=st.sampled_from(CHANGES), stop_after=STOPS)
    def sweep_the_folder(self, change, stop_after):
        self.launch(self.folder.path, change, stop_after=stop_after)

    @precondition(lambda self: not self.results.is_tuning)
    @rule(stop_after=STOPS)
    def settle(self, stop_after):
        self.launch(self.folder.path, settle=True, max_seeds=4, stop_after=stop_after)

    @rule(budget=st.sampled_from([1, 3]), stop_after=STOPS)
    def tune(self, budget, stop_after):
        space = [] if self.is_tuned else ["q.epsilon=interval(0,1)"]
        self.launch(self.folder.path, *space, tunes=True, budget=budget, stop_after=stop_after)
        self.is_tuned = True

    @precondition(lambda self: self.is_stopped)
    @rule()
    def resume(self):
        self.launch(self.folder.path, tunes=None)

    @rule(keeps_original=st.booleans())
    def copy_or_rename(self, keeps_original):
        path = self.folder.path.with_name(next(self.names))
        (shutil.copytree if keeps_original else shutil.move)(self.folder.path, path)
        self.folder = SweepFolder(path)
        self.is_stale = True  # Its page has the old name until a command has run on it.

    @precondition(lambda self: not self.is_stopped)
    @rule()
    def tournament(self):
        assert stored_tournament(self.results, games=4, reports=True).tournament
        self.is_stale = False

    @rule()
    def report(self):
        assert command("report", self.folder.path).exit_code == 0
        self.is_stale = False

    @rule()
    def clean(self):
        for _, files in list(unneeded_files(self.folder)):
            for file in files:
                file.unlink()
        mirror(self.folder, Task.CLEAN)
        results, needed = self.results, defaultdict(set)
        for trial in results.trials():
            episodes = trial.arm.config.episodes
            usable = [n for n in self.lengths[trial.training] if n <= episodes]
            needed[trial.training] = set(sorted(usable)[-1:])
        self.lengths = self.lengths if results.is_tuning else needed

    @invariant()
    def only_what_was_typed_has_changed(self):
        frame = dqn.load_results(self.folder.path)
        for column, value in self.planned.items():
            assert set(frame[column]) <= {value}

    @precondition(lambda self: not (self.is_stopped or self.is_stale))
    @invariant()
    def every_view_is_a_fresh_folders(self):
        key = archive.digest([self.results.stamp(), self.folder.name])
        fresh = SweepFolder(self.home / key / self.folder.name)
        if not fresh.path.exists():
            for name in ("sweep.json", "tournament.npz"):
                if (self.folder.path / name).exists():
                    (fresh.path / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy(self.folder.path / name, fresh.path / name)
            pool = FakePool(answer=with_fixed_seconds)
            tunes = self.has_just_searched
            stored_sweep(fresh.out, sweep=fresh.path, pool=pool, reports=True, tunes=tunes)
        ours, expected = views(self.folder), views(fresh)
        for name in ours | expected:
            assert ours.get(name) == expected.get(name), name


@pytest.mark.slow
def test_random_histories():
    limits = settings(
        max_examples=HISTORIES,
        stateful_step_count=12,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(0)(Histories), settings=limits)
