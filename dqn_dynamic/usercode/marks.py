"""The decorators that make a function or a class a component. docs/extending.md has examples.

A component goes by the name of its function or class. Its parameters with defaults are settings:
`share` of `bias` is `bias.share`.
"""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from dqn_dynamic.errors import BadInput

Function = Callable[..., Any]

# What each kind is called with, before its settings.
ARGUMENTS = {
    "cleanup": ("soinn",),
    "heir": ("soinn", "dying"),
    "nominee": ("soinn", "candidates"),
    "network": ("shape", "outputs"),
    "opponent": ("board",),
    "measure": ("model",),
    "game": (),
    "learner": ("inputs", "actions", "rng"),
}
# The kinds that are classes, and the methods that each must have.
METHODS = {
    "game": ("start", "player", "legal", "play", "outcome", "observe"),
    "learner": ("q_values", "update", "state_dict", "load_state_dict"),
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


def game(rules: type | None = None, /) -> Any:
    """Marks a class with a game's rules, as docs/games.md describes. Chosen by `game=NAME`."""
    return _marked(rules, Mark("game"))


def learner(agent: type | None = None, /) -> Any:
    """Marks a class that learns Q-values, as docs/games.md describes. Chosen by `learner=NAME`."""
    return _marked(agent, Mark("learner"))


def declaring_function(component: Function) -> Any:
    """The function that declares a component's parameters: itself, or a class's `__init__`."""
    inner: Any = inspect.unwrap(component)
    return inner.__init__ if inspect.isclass(inner) else inner


def misuse(instance: Any, method: str, problem: str) -> BadInput:
    """An error about a method of a user's game or learner, which begins with the method's line."""
    code = getattr(inspect.unwrap(getattr(instance, method)), "__code__", None)
    line = f"{code.co_filename}, line {code.co_firstlineno}: " if code else ""
    return BadInput(f"{line}{type(instance).__name__}.{method} {problem}.")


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
    if lacking := [name for name in METHODS.get(mark.kind, ()) if not hasattr(function, name)]:
        raise TypeError(f"@{mark.kind} goes above a class with the methods {', '.join(lacking)}")
    function.dqn_dynamic = mark  # type: ignore[attr-defined]
    if _collections:
        _collections[-1].append(function)
    return function
