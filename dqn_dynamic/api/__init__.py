"""The Python interface. docs/python.md has examples."""

from dqn_dynamic.api.models import evaluate, load_model, tournament
from dqn_dynamic.api.running import run_sweep, run_trial, tune
from dqn_dynamic.api.tables import compare, load_curves, load_deletions, load_results

__all__ = [
    "compare",
    "evaluate",
    "load_curves",
    "load_deletions",
    "load_model",
    "load_results",
    "run_sweep",
    "run_trial",
    "tournament",
    "tune",
]
