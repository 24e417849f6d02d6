"""The decorators that make a function a component. docs/extending.md has examples.

A component goes by its function's name. Its parameters with defaults are settings: `share` of
`bias` is `bias.share`.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

Function = Callable[..., Any]

# What each kind is called with, before its settings.
ARGUMENTS = {
    "cleanup": ("soinn",),
    "heir": ("soinn", "dying"),
    "nominee": ("soinn", "candidates"),
    "network": ("shape", "outputs"),
    "opponent": ("board",),
    "measure": ("model",),
}
RULES = ("cleanup", "heir", "nominee")
SCORING = ("opponent", "measure")  # these only look at a trained model

_collections: list[list[Function]] = []


@dataclass(frozen=True)
class Mark:
    """The kind of a component, and the options that its decorator was given."""

    kind: str
    counters: Sequence[str] = ()
    is_rate: bool = False
    more_is_better: bool = True


def cleanup(function: Function | None = None, /, *, counters: Sequence[str] = ()) -> Any:
    """`f(soinn)` returns the slots of the nodes to delete. Chosen by `soinn.cleanup`."""
    return _marked(function, Mark("cleanup", counters))


def heir(function: Function | None = None, /, *, counters: Sequence[str] = ()) -> Any:
    """`f(soinn, dying)` passes a dying node's weights on. Chosen by `deletion.heir`, under p1."""
    return _marked(function, Mark("heir", counters))


def nominee(function: Function | None = None, /, *, counters: Sequence[str] = ()) -> Any:
    """`f(soinn, candidates)` returns one or None. Chosen by `deletion.nominee`, under p2."""
    return _marked(function, Mark("nominee", counters))


def network(function: Function | None = None, /) -> Any:
    """`f(shape, outputs)` returns an `nn.Module`. Chosen by `torch.network`."""
    return _marked(function, Mark("network"))


def opponent(function: Function | None = None, /) -> Any:
    """`f(board)` returns a move. Each model's score against it is the measure `NAME_score`."""
    return _marked(function, Mark("opponent", is_rate=True))


def measure(
    function: Function | None = None, /, *, is_rate: bool = False, more_is_better: bool = True
) -> Any:
    """`f(model)` or `f(model, curves)` returns a number. A rate lies between 0 and 1."""
    return _marked(function, Mark("measure", (), is_rate, more_is_better))


def mark_of(value: Any) -> Mark | None:
    """The mark that one of the decorators gave `value`, if any."""
    mark = getattr(value, "__dict__", {}).get("dqn_dynamic")
    return mark if isinstance(mark, Mark) else None


@contextmanager
def collecting() -> Iterator[list[Function]]:
    """Yields a list that gets each function that is marked meanwhile."""
    _collections.append([])
    try:
        yield _collections[-1]
    finally:
        _collections.pop()


def _marked(function: Function | None, mark: Mark) -> Any:
    if function is None:
        return lambda later: _marked(later, mark)
    if not hasattr(function, "__name__") or isinstance(mark.counters, str):
        raise TypeError(f"@{mark.kind} goes above a function, and its counters are a list of names")
    function.__dict__["dqn_dynamic"] = mark
    if _collections:
        _collections[-1].append(function)
    return function
