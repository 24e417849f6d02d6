"""Whole commands, as users type them."""

import os
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.measure import COMMAND, Rows, cost, overhead
from dqn_dynamic import run_trial
from dqn_dynamic.cluster.environment import ray_environment
from dqn_dynamic.tracking import embedded
from dqn_dynamic.tracking.stores import mlflow_environment

# As cheap as a real trial gets. The peer's trials compute nothing at all.
TRIVIAL = ("variant=baseline", "learner=raw", "raw.planes=1", "evaluation.final_games=2")


def hydra_launcher_cpu_seconds(folder: Path) -> float:
    # Outside the environment, since its pins would downgrade ours.
    install = (sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder)
    cost(*install, "hydra-ray-launcher")
    embedded.create(embedded.database(folder))
    environment = mlflow_environment() | ray_environment(folder, "127.0.0.1")
    environment |= {"PYTHONPATH": str(folder), "MLFLOW_TRACKING_URI": embedded.uri(folder)}
    app = Path(__file__).with_name("hydra_launcher_app.py")
    options = (
        "hydra/launcher=ray",
        "hydra.launcher.ray.init.address=local",
        "+hydra.launcher.ray.init.include_dashboard=false",
    )
    return cost(
        sys.executable, app, "-m", *options, "+seed=range(20)", env=environment, cwd=folder
    ).cpu_seconds


def rows() -> Rows:
    with tempfile.TemporaryDirectory() as name:
        out, cache = Path(name), {"DQN_DYNAMIC_CACHE": f"{name}/cache"}
        first, second = (
            cost(
                *COMMAND, "train", "episodes=2", "--out", out / run, env=os.environ | cache
            ).seconds
            for run in "ab"
        )
        yield "first run's compilation", f"{first - second:.1f} s"

        cost(*COMMAND, "train", *TRIVIAL, "episodes=2", "--out", out / "warm")
        cost(*COMMAND, "train", "episodes=2", "--out", out / "warm")
        whole = cost(*COMMAND, "sweep", "paper", "--out", out / "whole")
        yield "sweep paper", overhead(whole, out / "whole" / "paper")
        watched = cost(*COMMAND, "sweep", "paper", "seed=0,1", "--out", out, watch=True)
        yield "a worker's memory", f"{watched.worker_mb:.0f} MB"

        quick = (
            ["--help"],
            ["sweep", "--dry-run"],
            ["status", "--out", out],
            ["sweep", "paper", "seed=0,1", "--out", out],
        )
        best = [min(cost(*COMMAND, *words).seconds for _ in range(3)) for words in quick]
        yield "--help, --dry-run, status, rerun", ", ".join(f"{seconds:.2f} s" for seconds in best)

        began = time.perf_counter()
        trained = run_trial(out=out)["train_seconds"]
        yield "run_trial", f"{time.perf_counter() - began:.1f} s for {trained:.1f} s of training"

        tracked = (*TRIVIAL, "episodes=2000", "seed=range(20)", "--out", out)
        ours = cost(*COMMAND, "sweep", "smoke", *tracked).cpu_seconds
        (out / "peer").mkdir()
        theirs = hydra_launcher_cpu_seconds(out / "peer")
        yield (
            "20 trivial tracked trials, CPU s",
            f"{ours:.1f}; Hydra's Ray launcher {theirs:.1f}; {theirs / ours:.1f}×",
        )
