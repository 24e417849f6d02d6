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
    from dqn_dynamic.api import (
        compare,
        evaluate,
        load_curves,
        load_deletions,
        load_model,
        load_results,
        run_sweep,
        run_trial,
        tournament,
        tune,
    )
    from dqn_dynamic.learners.soinn.view import SoinnView
    from dqn_dynamic.training.players import Board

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
    module = {"SoinnView": "learners.soinn.view", "Board": "training.players"}.get(name, "api")
    return getattr(importlib.import_module(f"dqn_dynamic.{module}"), name)
