"""Today's code beside version 0.1.0, through the command line, which both have."""

import csv
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measure import COMMAND, ROOT, Rows, cost, overhead

RELEASE, TURNS = "d694987", 3
NO_GAMES = "evaluation.final_games=2"
CASES = (
    "network.hidden=16",
    "learner=patches episodes=10000",
    "learner=dynamic_torch episodes=200",
    "learner=cnn episodes=200",
)


def train(code: Path, out: Path, *overrides: str) -> tuple[float, float]:
    """Episodes a second, and the command's seconds beyond its training."""
    shutil.rmtree(out, ignore_errors=True)
    whole = cost(*COMMAND, "train", *overrides, "--out", out, env=running(code))
    (row,) = csv.DictReader(next(out.glob("*/trials.csv")).read_text().splitlines())
    seconds = float(row["train_seconds"])
    return int(row["episodes"]) / seconds, whole.seconds - seconds


def running(code: Path) -> dict[str, str]:
    return os.environ | {"PYTHONPATH": str(code)}


def rows() -> Rows:
    with tempfile.TemporaryDirectory() as name:
        release, out = Path(name, "release"), Path(name, "runs")
        release.mkdir()
        tar = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=tar, cwd=release, check=True)

        def in_turns(*overrides: str) -> np.ndarray:
            for code in (ROOT, release):  # compiles
                train(code, out, *overrides, "episodes=2")
            found = [
                [train(code, out, *overrides) for code in (ROOT, release)] for _ in range(TURNS)
            ]
            return np.median(found, axis=0).T

        (now, then), (beyond, beyond_then) = in_turns()
        yield "default, episodes/s", f"{now:,.0f}; 0.1.0 {then:,.0f}; {now / then:.2f}×"
        yield (
            "train, beyond its training",
            f"{beyond:.2f} s; 0.1.0 {beyond_then:.2f} s; {beyond_then / beyond:.2f}×",
        )
        for case in CASES:
            now, then = in_turns(*case.split(), NO_GAMES)[0]
            yield f"`{case}`, episodes/s", f"{now:,.0f}; 0.1.0 {then:,.0f}; {now / then:.2f}×"
        for title, code, more in (
            ("now", ROOT, []),
            ("0.1.0", release, []),
            ("--settle", ROOT, ["--settle"]),
        ):
            shutil.rmtree(out)
            whole = cost(*COMMAND, "sweep", "paper", *more, "--out", out, env=running(code))
            yield f"sweep paper, {title}", overhead(whole, out / "paper")
