"""Random histories. After each step the store agrees with the files, and holds every note."""

import random
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest

from dqn_dynamic.report.build import write_brief_report
from dqn_dynamic.tracking import process
from dqn_dynamic.tracking.handle import Task
from dqn_dynamic.tracking.stores import Store
from tests.commands import client, runs, table, verdicts
from tests.stored_sweeps import FakePool, in_short_slices, stored_sweep

NOTE = "mlflow.note.content"


class Quiet:
    """In place of the driver's end of the mirror's channel."""

    class inbox:
        empty = staticmethod(lambda: True)

    def send(self, kind, **fields):
        assert kind == "progress", fields


def mirror(folder, task, is_live=False):
    process.Mirror(folder, Store(), Quiet(), task).update(is_live)


class History:
    def __init__(self, out, seed):
        self.out, self.rng, self.notes = out, random.Random(seed), set()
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
        for path in self.rng.sample(
            found := sorted(self.out.glob("smoke/trials/*")), min(2, len(found))
        ):
            path.unlink()
        self.rng.choice([self.run, self.stop])()

    def delete_a_run(self):
        client(self.out).delete_run(self.some_run())
        mirror(self.folder, self.rng.choice([Task.SYNC, Task.FOLLOW]))

    def delete_artifacts(self):
        shutil.rmtree(self.out / "mlflow-artifacts")
        mirror(self.folder, Task.SYNC)

    def add_a_note(self):
        mlflow, run, note = client(self.out), self.some_run(), f"note-{len(self.notes)}-end"
        earlier = mlflow.get_run(run).data.tags.get(NOTE, "")
        mlflow.set_tag(run, NOTE, f"{earlier}\n{note}")
        mlflow.set_tag(run, note, "mine")
        self.notes.add(note)

    def some_run(self):
        found = sorted([*runs(self.out), *runs(self.out, "mean")], key=lambda r: r.info.run_name)
        return self.rng.choice(found).info.run_id

    def check(self):
        rows, seeds, means = table(self.out), runs(self.out), runs(self.out, "mean")
        finished = [run for run in seeds if run.info.status == "FINISHED"]
        assert sorted((r["weights_sha256"], float(r["train_seconds"])) for r in rows) == sorted(
            (run.data.tags["weights_sha256"], run.data.metrics["train_seconds"]) for run in finished
        )
        failed = [run for run in seeds if run.info.status == "FAILED"]
        assert (
            len(failed) == len(self.results.failed()) == sum("error" in r.data.tags for r in seeds)
        )
        for run in finished:
            (model,) = Path(urlsplit(run.info.artifact_uri).path).glob("model/*")
            assert model.read_bytes() == (self.folder.path / "trials" / model.name).read_bytes()

        assert len(means) == len(self.results.plan.arms)
        for run, arm in (
            (r, a) for r in means for a in self.results.plan.arms if a.id == r.data.tags["arm"]
        ):
            rates = [float(r["mean_win_rate"]) for r in rows if r["variant"] == arm.config.variant]
            assert run.data.metrics.get("seeds", 0) == len(rates)
            assert not rates or run.data.metrics["mean_win_rate"] == pytest.approx(np.mean(rates))
            ended = "FAILED" if self.results.failed(arm) else "FINISHED"
            assert run.info.status == ("KILLED" if self.results.missing(arm) else ended)
            for row in (r for r in verdicts(self.folder.path) if r["arm"] == arm.config.variant):
                assert run.data.tags["verdict"].startswith(row["verdict"])
        assert {run.data.tags["mlflow.parentRunId"] for run in seeds} <= {
            r.info.run_id for r in means
        }

        (report,) = runs(self.out, "report")
        page = Path(urlsplit(report.info.artifact_uri).path) / "report.html"
        assert page.read_bytes() == self.folder.report.read_bytes()
        mlflow = client(self.out)
        assert not mlflow.search_runs([report.info.experiment_id], "status = 'RUNNING'", 3)
        active = [run.data.tags for run in mlflow.search_runs([report.info.experiment_id])]
        for note in self.notes:
            assert any(note in tags and note in tags[NOTE] for tags in active)


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 6))]
)
def test_the_store_agrees_with_the_files_after_any_history(tmp_path, seed):
    history = History(tmp_path, seed)
    steps = [history.run, history.stop, history.recompute, history.delete_a_run]
    steps += [history.delete_artifacts, *[history.change] * 4, *[history.add_a_note] * 2]
    for _ in range(25):
        history.rng.choice(steps)()
        history.check()


def test_a_relaunch_lists_no_trials_run(tmp_path, monkeypatch):
    from mlflow import MlflowClient

    history, listed, search = History(tmp_path, 0), [], MlflowClient.search_runs

    def counting(*args, **options):
        page = search(*args, **options)
        listed.extend(run.data.tags["level"] for run in page)
        return page

    monkeypatch.setattr(MlflowClient, "search_runs", counting)
    stored_sweep(
        tmp_path, "variant=baseline,p1", "seed=range(3)", "episodes=6", "evaluation.final_games=2"
    )
    mirror(history.folder, Task.FOLLOW)
    assert listed == ["mean"] * 2
    assert len(runs(tmp_path)) == 6
