"""Running the real command line, and reading what it leaves behind."""

import csv
import io
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import ClassVar

import psutil

from dqn_dynamic.cli.main import main
from dqn_dynamic.config.options import Request
from dqn_dynamic.config.request import plan_sweep, plan_trial
from dqn_dynamic.tracking import embedded

ROOT = Path(__file__).parent.parent
# A fault must find these half done, and a trial of under three seconds is never paused.
STUDY = ("smoke", "variant=baseline,p1+p2", "episodes=20000", "soinn.max_nodes=200")
EXAMPLE = ROOT / "examples/bias_heir/sweep.yaml"
PATIENCE = 200
QUICK = ("episodes=30", "evaluation.final_games=10")


def config(*overrides):
    return plan_trial(Request(overrides)).trials[0].config


def plan(sweep, *overrides, **options):
    return plan_sweep(str(sweep), Request(overrides, **options))


def command(*words):
    """Runs a command in this process, which saves the second that Python takes to start."""
    output = io.TextIOWrapper(io.BytesIO(), encoding="utf-8")
    with redirect_stdout(output), redirect_stderr(output):
        exit_code = main([str(word) for word in words])
    output.seek(0)
    return SimpleNamespace(exit_code=exit_code, output=output.read())


class Launch:
    started: ClassVar[list] = []

    def __init__(self, *args, env=None, prefix=(), program=None, **options):
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        command = [*prefix, *(program or [sys.executable, "-P", "-m", "dqn_dynamic"]), *args]
        self.process = subprocess.Popen(
            [str(word) for word in command],
            env=os.environ | {key: str(value) for key, value in (env or {}).items()},
            stdout=self._log,
            stderr=self._log,
            **options,
        )
        self.started.append(self.process)

    @property
    def output(self):
        return os.pread(self._log.fileno(), 1 << 24, 0).decode()

    def exit_code(self, timeout=PATIENCE):
        with suppress(subprocess.TimeoutExpired):
            return self.process.wait(timeout)
        raise AssertionError(f"still running:\n{self.output}")

    def succeed(self):
        assert self.exit_code() == 0, self.output
        return self.output

    def family(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def busy_workers(self):
        return [
            process for process in self.family() if title(process).startswith("ray::_run_slice")
        ]

    @classmethod
    def end_all(cls):
        while cls.started:
            process = cls.started.pop()
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(10)
            process.kill()


def title(process):
    with suppress(psutil.Error):
        return " ".join(process.cmdline())
    return ""


def is_alive(process):
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def wait_for(condition, timeout=PATIENCE):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.2)
    return value


def table(out, sweep="smoke"):
    with (out / sweep / "trials.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def hashes(out, sweep="smoke"):
    return sorted((row["variant"], row["seed"], row["weights_sha256"]) for row in table(out, sweep))


def verdicts(folder):
    with (folder / "comparisons.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def edited_copy(folder, source, old, new):
    """The environment in which commands run a copy of the package with one edit."""
    for name in ("dqn_dynamic", "conf", "sweeps"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    text = (path := folder / "dqn_dynamic" / source).read_text()
    assert old in text
    path.write_text(text.replace(old, new))
    return {"PYTHONPATH": folder}


def checkpoints(out):
    return list(out.glob("*/checkpoints/*.npz"))


def client(store):
    from mlflow import MlflowClient

    return MlflowClient(embedded.uri(store) if isinstance(store, Path) else store)


def runs(store, level="seed"):
    mlflow = client(store)
    experiments = [experiment.experiment_id for experiment in mlflow.search_experiments()]
    return mlflow.search_runs(experiments, f"tags.level = '{level}'")


def mirrored(store):
    """Every run's status and curves, in a form that two stores can be compared by."""
    mlflow, rows = client(store), []
    for run in (*runs(store), *runs(store, "mean")):
        curves = {}
        for key in run.data.metrics.keys() - {"train_seconds", "episode"}:
            points = mlflow.get_metric_history(run.info.run_id, key)
            assert max(Counter(point.step for point in points).values()) == 1, f"{key} is doubled"
            curves[key] = sorted((point.step, point.value) for point in points)
        rows.append(
            (run.info.run_name, run.info.status, run.data.tags.get("weights_sha256"), curves)
        )
    return sorted(rows, key=lambda row: row[0])


@contextmanager
def browser():
    import pytest
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=quiet)
        yield launched.new_page(viewport={"width": 1280, "height": 1100})
        launched.close()
