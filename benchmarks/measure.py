"""What the benchmarks share."""

import csv
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from dqn_dynamic import archive
from dqn_dynamic.config.options import Request
from dqn_dynamic.config.request import plan_trial
from dqn_dynamic.system.machine import usable_cpus
from dqn_dynamic.training.trainer import Trainer
from dqn_dynamic.training.worker import load_kernels
from dqn_dynamic.version import fingerprint

Rows = Iterator[tuple[str, str]]
ROOT = Path(__file__).parent.parent
EXAMPLE = ROOT / "examples/bias_heir/bias_heir.py"
COMMAND = (sys.executable, "-P", "-m", "dqn_dynamic")


def training(*overrides: str) -> Trainer:
    plan = plan_trial(Request(overrides, code=[EXAMPLE]))
    (trial,) = plan.trials
    load_kernels(trial.config, fingerprint())
    return Trainer(trial.config, sources=plan.sources_for(trial.arm))


def episodes_per_second(*overrides: str) -> float:
    trial = training(*overrides)
    trial.train()
    return trial.episode / float(trial.totals["seconds"])


@dataclass
class Cost:
    began: float
    seconds: float
    cpu_seconds: float  # of the whole machine, since Ray's processes are nobody's children at exit
    driver_mb: float
    worker_mb: float


def cost(*command: Any, watch: bool = False, **options: Any) -> Cost:
    def busy() -> float:
        times = psutil.cpu_times()
        return float(times.user + times.nice + times.system)

    began, cpu, driver, worker = time.time(), busy(), 0, 0
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = psutil.Popen([str(word) for word in command], **quiet, **options)
    while watch and process.poll() is None:
        with suppress(psutil.Error):
            helpers = sum(child.memory_info().rss for child in process.children())
            driver = max(driver, process.memory_info().rss + helpers)
            for child in process.children(recursive=True):
                if child.name().startswith("ray::_run"):
                    worker = max(worker, child.memory_info().rss)
        with suppress(psutil.TimeoutExpired):
            process.wait(1)
    if process.wait():
        raise RuntimeError(f"{command} failed")
    return Cost(began, time.time() - began, busy() - cpu, driver / 1e6, worker / 1e6)


def overhead(sweep: Cost, folder: Path) -> str:
    """Over the time of the trials that count, so running ahead of a decision is overhead."""
    rows = csv.DictReader((folder / "trials.csv").read_text().splitlines())
    files = sorted((folder / row["model"] for row in rows), key=lambda path: path.stat().st_mtime)
    metas = map(archive.read_meta, files)
    times = [meta["summary"]["train_seconds"] + meta["final_seconds"] for meta in metas]
    start_up, ideal = files[0].stat().st_mtime - times[0] - sweep.began, sum(times) / usable_cpus()
    ending = sweep.began + sweep.seconds - files[-1].stat().st_mtime
    return (
        f"{len(files)} trials in {sweep.seconds:.1f} s: start-up {start_up:.1f} s, then "
        f"{(sweep.seconds - start_up) / ideal - 1:+.1%} over {ideal:.1f} s, "
        f"of which {ending:.1f} s comes after the last trial"
    )


def running(code: Path) -> dict[str, Any]:
    return {"cwd": code, "env": os.environ | {"PYTHONPATH": str(code)}}
