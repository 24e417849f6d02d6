"""Multi-seed experiments with the Dynamic Q-Network."""

import importlib
from typing import TYPE_CHECKING, Any

from dqn_dynamic.errors import BadInput, Error
from dqn_dynamic.version import __version__

if TYPE_CHECKING:
    from dqn_dynamic.api import (
        compare,
        evaluate,
        load_curves,
        load_model,
        load_results,
        run_sweep,
        run_trial,
    )

__all__ = [
    "BadInput",
    "Error",
    "__version__",
    "compare",
    "evaluate",
    "load_curves",
    "load_model",
    "load_results",
    "run_sweep",
    "run_trial",
]


def __getattr__(name: str) -> Any:
    """The API loads on first use, so that workers and `--help` do not pay for it."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module("dqn_dynamic.api"), name)
