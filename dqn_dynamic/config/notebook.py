"""A function from a notebook as a Python file. One that would not be the same is refused."""

import ast
import dis
import inspect
import linecache
import pickle
import re
import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numpy as np

from dqn_dynamic.errors import BadInput, describe
from dqn_dynamic.usercode.marks import Function, mark_of
from dqn_dynamic.usercode.sources import NOTEBOOK_PREFIX, Source

# Python or our decorators fill these in, and they differ between two runs of one class statement.
_BOOKKEEPING = re.compile(
    r"dqn_dynamic|_abc_impl|"
    r"__(dict|weakref|module|qualname|doc|firstlineno|slotnames|annotat\w+|dataclass\w+)__"
)


class _Inexact(Exception):
    """The reason why a function cannot be written down as it is."""


def notebook_source(function: Function) -> Source:
    """Writes down a marked function, with the functions, classes and constants that it uses."""
    mark = mark_of(function)
    if not mark:
        raise BadInput(f"{function!r} needs a decorator, such as @dqn_dynamic.heir.")
    name = function.__name__
    writer = _Writer(function.__module__)
    try:
        writer.define(name, function)
        writer.check(name, function)
    except _Inexact as reason:
        raise BadInput(
            f"{name} cannot be frozen exactly, since {reason}. Begin its cell with "
            '`%%writefile idea.py`, put all that it uses there, and pass code="idea.py".'
        ) from None
    options = {key: value for key, value in asdict(mark).items() if key in _options_of(mark.kind)}
    marking = f"import dqn_dynamic\n\ndqn_dynamic.{mark.kind}({name}, **{options})\n"
    path = Path.cwd() / f"{NOTEBOOK_PREFIX}{name}.py"
    return Source(str(path), f"{writer.text()}\n\n{marking}")


def _options_of(kind: str) -> Any:
    return inspect.signature(getattr(sys.modules["dqn_dynamic"], kind)).parameters


class _Writer:
    """Collects a statement for each name. `module` is the notebook's, whose code is copied."""

    def __init__(self, module: str) -> None:
        self._module = module
        self._values: dict[str, Any] = {}
        self._statements: list[str] = []

    def text(self) -> str:
        return "\n\n".join(self._statements)

    def define(self, name: str, value: Any) -> None:
        if name in self._values:
            if self._values[name] is not value:
                raise _Inexact(f"{name} stands for two different things")
            return
        self._values[name] = value
        if isinstance(value, ModuleType):
            self._statements.append(f"import {value.__name__} as {name}")
        elif self._is_copied(value) and name != value.__name__:
            self.define(value.__name__, value)
            self._statements.append(f"{name} = {value.__name__}")
        elif self._is_copied(value):
            self._define_by_source(value)
        elif _is_importable(value):
            self._statements.append(f"from {value.__module__} import {value.__name__} as {name}")
        else:
            self._statements.append(f"{name} = {_literal(name, value)}")

    def check(self, name: str, function: Function) -> None:
        """Runs the text, and compares what it defines with the live function."""
        namespace: dict[str, Any] = {"__name__": self._module}
        try:
            exec(compile(self.text(), "<frozen>", "exec", dont_inherit=True), namespace)
        except Exception as error:
            raise _Inexact(f"its source does not run by itself ({describe(error)})") from None
        live = dict(self._contents(function, name, ()))
        rebuilt = dict(self._contents(namespace[name], name, ()))
        for place in live | rebuilt:
            if live.get(place) != rebuilt.get(place):
                part = ".".join([word for word in place.split(".") if not word.isdigit()][-2:])
                raise _Inexact(f"running its source again would give {part} another value")

    def _is_copied(self, value: Any) -> bool:
        is_definition = inspect.isclass(value) or inspect.isfunction(inspect.unwrap(value))
        return is_definition and getattr(value, "__module__", None) == self._module

    def _define_by_source(self, value: Any) -> None:
        node, scope = _definition(value)
        node.decorator_list = [d for d in node.decorator_list if not _is_our_decorator(d, scope)]
        statement = ast.unparse(node)
        names = _global_names(compile(statement, "<frozen>", "exec", dont_inherit=True))
        if names & {"eval", "exec", "globals"}:
            raise _Inexact(f"{value.__name__} looks names up while it runs")
        for name in sorted(names & scope.keys() - {"__name__"}):
            self.define(name, scope[name])
        self._statements.append(statement)

    def _contents(self, value: Any, place: str, around: tuple[int, ...]) -> Iterator[Any]:
        """All that `value` holds and refers to, as pairs of a place and something comparable."""
        if id(value) in around:
            return
        parts = self._parts(value)
        if parts is None:
            yield place, _comparable(value)
            return
        yield place, (type(value).__name__, list(parts))
        for key, part in parts.items():
            yield from self._contents(part, f"{place}.{key}", (*around, id(value)))

    def _parts(self, value: Any) -> dict[Any, Any] | None:
        if isinstance(value, list | tuple):
            return dict(enumerate(value))
        if isinstance(value, dict):
            return value
        if isinstance(value, staticmethod | classmethod | property):
            return {"function": getattr(value, "__func__", None) or getattr(value, "fget", None)}
        if not self._is_copied(value):
            return None
        if inspect.isclass(value):
            members = {k: v for k, v in vars(value).items() if not _BOOKKEEPING.fullmatch(k)}
            return members | {"bases": value.__bases__}
        if not inspect.isfunction(value):  # Such as what functools.cache returns.
            return {"function": inspect.unwrap(value)}
        closure = _closure(value)
        is_ours = value.__globals__.get("__name__") == self._module
        names = _global_names(value.__code__) & value.__globals__.keys() if is_ours else ()
        parts = {name: value.__globals__[name] for name in names} | closure
        parts |= {key: part for key, part in vars(value).items() if key != "dqn_dynamic"}
        parts["defaults"] = value.__defaults__, value.__kwdefaults__
        return dict(sorted(parts.items()))


def _definition(value: Any) -> tuple[Any, dict[str, Any]]:
    """The `def` or `class` statement behind a value, and the names that it could see.

    Python keeps no source for a class of a notebook's, so that is found around one of its methods.
    """
    members = vars(value).values() if inspect.isclass(value) else [value]
    functions = [inspect.unwrap(member) for member in members]
    functions = [function for function in functions if inspect.isfunction(function)]
    for function in functions:
        code = function.__code__
        for node in ast.walk(ast.parse("".join(linecache.getlines(code.co_filename)))):
            if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name == value.__name__:
                first_line = min(part.lineno for part in (node, *node.decorator_list))
                if first_line <= code.co_firstlineno <= (node.end_lineno or 0):
                    closures = {k: v for other in functions for k, v in _closure(other).items()}
                    return node, function.__globals__ | closures
    raise _Inexact(f"Python has no source for {value.__name__}")


def _closure(function: Any) -> dict[str, Any]:
    return dict(inspect.getclosurevars(function).nonlocals)


def _global_names(code: CodeType) -> set[str]:
    """The names that this code, and the code inside it, looks up outside itself."""
    loads = ("LOAD_GLOBAL", "LOAD_NAME")
    names = {step.argval for step in dis.get_instructions(code) if step.opname in loads}
    return names.union(*(_global_names(inner) for inner in code.co_consts if inspect.iscode(inner)))


def _is_our_decorator(decorator: ast.expr, scope: dict[str, Any]) -> bool:
    """Those are left out, since only the function that was passed is to be a component."""
    called = decorator.func if isinstance(decorator, ast.Call) else decorator
    first, *attributes = ast.unparse(called).split(".")
    value = scope.get(first)
    for attribute in attributes:
        value = getattr(value, attribute, None)
    return getattr(value, "__module__", None) == mark_of.__module__


def _is_importable(value: Any) -> bool:
    module = sys.modules.get(getattr(value, "__module__", None) or "")
    return getattr(module, str(getattr(value, "__name__", "")), None) is value is not None


def _literal(name: str, value: Any) -> str:
    if (type(value) is np.ndarray or isinstance(value, np.generic)) and value.dtype.kind in "biuf":
        order = "F" if value.flags.fnc else "C"
        content = f"bytearray.fromhex({value.tobytes('A').hex()!r})"
        array = f"__import__('numpy').frombuffer({content}, {value.dtype.str!r})"
        array += f".reshape({value.shape}, order={order!r})"
        return f"{array}[()]" if isinstance(value, np.generic) else array
    if isinstance(value, set) and value:  # Its order may differ from one run to the next.
        return "{" + ", ".join(sorted(_literal(name, member) for member in value)) + "}"
    try:
        ast.literal_eval(repr(value))
    except (SyntaxError, ValueError):
        raise _Inexact(f"it uses {name}, which is a {type(value).__name__}") from None
    return repr(value)


def _comparable(value: Any) -> Any:
    if type(value) is np.ndarray:
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, set | frozenset):
        return value
    try:
        return pickle.dumps(value)  # only to be compared: it is never stored or loaded
    except Exception:  # Each type has its own way to refuse.
        return re.sub(r" at 0x\w+", "", repr(value))
