"""Phases, measurements, other games and a user's learner, each at two sizes of sweep."""

import tempfile
from functools import partial
from pathlib import Path

import dqn_dynamic as dqn
from benchmarks.commands import timed
from benchmarks.measure import ROOT, Rows

SHORT = ("variant=baseline", "episodes=120", "evaluation.final_games=20")
PLASTICITY = ROOT / "examples/plasticity/plasticity.py"
NIM = ROOT / "tests/release/nim.py"
# Each has its overrides and its code.
CASES = {
    "phases": (
        ("phases.60.task.permutation=1", "measure_every=30", "measure_games=20"),
        PLASTICITY,
    ),
    "openspiel": (("game=openspiel",), None),
    "own": (("game=Nim", "learner=Table"), NIM),
}


def rows() -> Rows:
    with tempfile.TemporaryDirectory() as folder:
        for name, (overrides, code) in CASES.items():
            dqn.run_trial(*SHORT, *overrides, code=code, out=Path(folder, "warm"))  # compiles
            for trials in (10, 100):
                (out := Path(folder, f"{name}{trials}", "runs")).mkdir(parents=True)
                words = ["smoke", *SHORT, *overrides, f"seed=range({trials})"]
                typed = ["sweep", *words, *(["--code", code] if code else [])]
                call = partial(dqn.run_sweep, *words, code=code)
                what, seconds = timed(f"{name}, {trials} trials", typed, call, out)
                trained = dqn.load_results(out=out)["train_seconds"].sum()
                yield what, f"{seconds}; the trials train for {trained:.1f} CPU s"
