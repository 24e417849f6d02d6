"""Today's code beside version 0.1.0, through the command line, which both have."""

import csv
import shutil
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measure import COMMAND, ROOT, Rows, cost, released, running

TURNS = 3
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
    whole = cost(*COMMAND, "train", *overrides, "--out", out, **running(code))
    (row,) = csv.DictReader(next(out.glob("*/trials.csv")).read_text().splitlines())
    seconds = float(row["train_seconds"])
    return int(row["episodes"]) / seconds, whole.seconds - seconds


def rows() -> Rows:
    with tempfile.TemporaryDirectory() as name:
        release, out = released(Path(name)), Path(name, "runs")

        def in_turns(*overrides: str) -> np.ndarray:
            for code in (ROOT, release):  # compiles
                train(code, out, *overrides[:1], "episodes=2")
            rates = [
                [train(code, out, *overrides) for code in (ROOT, release)] for _ in range(TURNS)
            ]
            return np.median(rates, axis=0).T

        (now, then), (beyond, beyond_then) = in_turns()
        yield "default, episodes/s", f"{now:,.0f}; 0.1.0 {then:,.0f}; {now / then:.2f}×"
        yield (
            "train, beyond its training",
            f"{beyond:.2f} s; 0.1.0 {beyond_then:.2f} s; {beyond_then / beyond:.2f}×",
        )
        for case in CASES:
            now, then = in_turns(*case.split(), NO_GAMES)[0]
            yield f"`{case}`, episodes/s", f"{now:,.0f}; 0.1.0 {then:,.0f}; {now / then:.2f}×"
