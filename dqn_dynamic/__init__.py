"""Multi-seed experiments with the Dynamic Q-Network."""

import importlib
from typing import TYPE_CHECKING, Any

from dqn_dynamic.errors import BadInput, Error
from dqn_dynamic.usercode.marks import (
    cleanup,
    game,
    heir,
    learner,
    measure,
    network,
    nominee,
    opponent,
)
from dqn_dynamic.version import __version__

if TYPE_CHECKING:
    from dqn_dynamic.api.models import evaluate, load_model
    from dqn_dynamic.api.running import run_sweep, run_trial, tournament, tune
    from dqn_dynamic.api.tables import compare, load_curves, load_deletions, load_results
    from dqn_dynamic.learners.soinn.view import SoinnView
    from dqn_dynamic.training.players import Board

_HOMES = ("training.players", "learners.soinn.view", "api.models", "api.tables", "api.running")

__all__ = [
    "BadInput",
    "Board",
    "Error",
    "SoinnView",
    "__version__",
    "cleanup",
    "compare",
    "evaluate",
    "game",
    "heir",
    "learner",
    "load_curves",
    "load_deletions",
    "load_model",
    "load_results",
    "measure",
    "network",
    "nominee",
    "opponent",
    "run_sweep",
    "run_trial",
    "tournament",
    "tune",
]


def __getattr__(name: str) -> Any:
    """The API loads on first use, so that workers and `--help` do not pay for it."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    modules = (importlib.import_module(f"{__name__}.{home}") for home in _HOMES)
    return next(getattr(module, name) for module in modules if hasattr(module, name))
