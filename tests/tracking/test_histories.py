"""Random histories. After each step the store agrees with the files, and keeps the user's edits."""

import random
import shutil

import numpy as np
import pytest

from dqn_dynamic.report.build import write_brief_report
from dqn_dynamic.store.adoption import leftovers
from dqn_dynamic.store.results import Results
from dqn_dynamic.tracking.handle import Task
from dqn_dynamic.tracking.view import COLOUR, NAME, NOTE, PARENT
from tests.commands import client, table, verdicts
from tests.stored_sweeps import FakePool, in_short_slices, stored_sweep
from tests.tracking.mirroring import artifacts_of, mirror, mlflow_view, runs_of


class History:
    def __init__(self, out, seed):
        self.out = out
        self.rng = random.Random(seed)
        self.notes = set()
        self.edits = {}  # the user's tags, by the id of an arm's run
        self.axes = {"variant": "baseline,p1", "seed": "range(2)", "episodes": 6}
        self.run()

    def run(self, stop_after=None):
        words = [f"{key}={value}" for key, value in self.axes.items()]
        pool = FakePool(2, in_short_slices, self.rng, stop_after)
        self.results = stored_sweep(self.out, *words, "evaluation.final_games=2", pool=pool)
        self.folder = self.results.folder
        mirror(self.folder, Task.FOLLOW, is_live=True)
        write_brief_report(self.results, is_running=False)
        mirror(self.folder, Task.FOLLOW)

    def stop(self):
        self.run(stop_after=self.rng.randrange(1, 15))

    def change(self):
        choices = {
            "seed": ["range(1)", "range(2)", "range(4)"],
            "episodes": [6, 10, 14],
            "q.learning_rate": [0.01, 0.02, 1000],
            "variant": ["p1", "baseline,p1"],
        }
        key = self.rng.choice(list(choices))
        self.axes |= {key: self.rng.choice(choices[key]), "q.td_clip": "1e30"}
        self.rng.choice([self.run, self.stop])()

    def recompute(self):
        paths = sorted(self.out.glob("smoke/trials/*"))
        for path in self.rng.sample(paths, min(2, len(paths))):
            path.unlink()
        self.rng.choice([self.run, self.stop])()

    def clean(self):
        for leftover in leftovers(Results.read(self.folder)):
            for path in leftover.files:
                path.unlink()
        mirror(self.folder, Task.CLEAN)

    def delete_a_run(self):
        client(self.out).delete_run(self.some_run("arm", "mean", "seed"))
        mirror(self.folder, self.rng.choice([Task.SYNC, Task.FOLLOW]))

    def delete_artifacts(self):
        shutil.rmtree(self.out / "mlflow-artifacts")
        mirror(self.folder, Task.SYNC)

    def add_a_note(self):
        mlflow = client(self.out)
        run = self.some_run("arm", "mean", "seed")
        note = f"note-{len(self.notes)}-end"
        earlier = mlflow.get_run(run).data.tags.get(NOTE, "")
        mlflow.set_tag(run, NOTE, f"{earlier}\n{note}")
        mlflow.set_tag(run, note, "mine")
        self.notes.add(note)

    def edit_an_arm(self):
        """Renames, recolours or tags it."""
        run = self.some_run("arm")
        for key in self.rng.sample([NAME, COLOUR, "report", "seeds"], 2):
            value = f"#{self.rng.randrange(16**6):06X}"
            client(self.out).set_tag(run, key, value)
            self.edits.setdefault(run, {})[key] = value

    def some_run(self, *levels):
        runs = [run for level in levels for run in runs_of(self.folder, level)]
        return self.rng.choice(runs).info.run_id

    def check_seeds(self):
        seeds = runs_of(self.folder, "seed")
        finished = [run for run in seeds if run.info.status == "FINISHED"]
        stored = [(row["weights_sha256"], float(row["train_seconds"])) for row in table(self.out)]
        logged = [
            (r.data.tags["weights_sha256"], r.data.metrics["train_seconds"]) for r in finished
        ]
        assert sorted(logged) == sorted(stored)
        assert sum(run.info.status == "FAILED" for run in seeds) == len(self.results.failed())
        assert sum("error" in run.data.tags for run in seeds) == len(self.results.failed())
        for run in finished:
            (model,) = artifacts_of(run).glob("model/*")
            assert model.read_bytes() == (self.folder.path / "trials" / model.name).read_bytes()
        arms = {run.info.run_id for run in runs_of(self.folder, "arm")}
        assert {run.data.tags[PARENT] for run in seeds} <= arms

    def check_arms(self):
        arms = runs_of(self.folder, "arm")
        means = runs_of(self.folder, "mean")
        assert len(arms) == len(self.results.plan.arms)
        assert len(means) == len({row["variant"] for row in table(self.out)})
        for arm in self.results.plan.arms:
            (run,) = [run for run in arms if run.data.tags["arm"] == arm.id]
            ended = "FAILED" if self.results.failed(arm) else "FINISHED"
            assert run.info.status == ("KILLED" if self.results.missing(arm) else ended)
            for row in verdicts(self.folder.path):
                if row["arm"] == arm.config.variant:
                    assert run.data.tags["verdict"].split("; ")[-1].startswith(row["verdict"])
            if rows := [row for row in table(self.out) if row["variant"] == arm.config.variant]:
                (mean,) = [mean for mean in means if mean.data.tags[PARENT] == run.info.run_id]
                rates = [float(row["mean_win_rate"]) for row in rows]
                assert mean.data.metrics["seeds"] == len(rates)
                assert mean.data.metrics["mean_win_rate"] == pytest.approx(np.mean(rates))

    def check(self):
        self.check_seeds()
        self.check_arms()
        (report,) = runs_of(self.folder, "report")
        assert (
            artifacts_of(report) / "report.html"
        ).read_bytes() == self.folder.report.read_bytes()
        active = {run.info.run_id: run for run in runs_of(self.folder)}
        assert "RUNNING" not in [run.info.status for run in active.values()]
        for note in self.notes:
            (tags,) = [run.data.tags for run in active.values() if note in run.data.tags]
            assert note in tags[NOTE]
        for run, edits in self.edits.items():
            assert edits.items() <= active[run].data.tags.items()


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 6))]
)
def test_the_store_agrees_with_the_files_after_any_history(tmp_path, seed):
    history = History(tmp_path, seed)
    steps = [history.run, history.stop, history.recompute, history.delete_a_run, history.clean]
    steps += [history.delete_artifacts, *[history.change] * 5]
    steps += [history.add_a_note, history.edit_an_arm] * 2
    for _ in range(30 if seed else 10):
        history.rng.choice(steps)()
        history.check()


@pytest.mark.slow
def test_a_long_history_ends_like_a_fresh_folder(tmp_path):
    old = History(tmp_path / "old", 0)
    for changes in ({"episodes": 10}, {"variant": "p1,p2"}, {"seed": "range(3)"}):
        old.axes |= changes
        old.stop()
    old.run()
    words = [f"{key}={value}" for key, value in old.axes.items()]
    fresh = stored_sweep(tmp_path / "fresh", *words, "evaluation.final_games=2", name="new").folder
    mirror(fresh)
    assert mlflow_view(old.folder) == mlflow_view(fresh)


def test_a_relaunch_writes_nothing(tmp_path):
    history = History(tmp_path, 0)
    before = (tmp_path / "mlflow.db").read_bytes()
    mirror(history.folder, Task.FOLLOW)
    assert (tmp_path / "mlflow.db").read_bytes() == before
