"""A user's code as text: from a file, or from functions that were typed into a notebook."""

import ast
import inspect
import textwrap
from collections.abc import Sequence
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any

from dqn_dynamic.config.files import read_text
from dqn_dynamic.errors import BadInput
from dqn_dynamic.usercode.loading import Source
from dqn_dynamic.usercode.marks import Function, mark_of

Given = str | Path | Function


def freeze(given: Sequence[Given]) -> list[Source]:
    sources = [_from_file(Path(each).expanduser()) for each in given if not callable(each)]
    return sources + [_from_function(each) for each in given if callable(each)]


def parsed(source: Source) -> ast.Module:
    try:
        return ast.parse(source.text, source.path)
    except (SyntaxError, ValueError) as error:
        line = getattr(error, "lineno", None) or 1
        raise BadInput(f"{source.path}, line {line}: {getattr(error, 'msg', error)}.") from None


def names_in(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def imported_by(tree: ast.AST) -> set[str]:
    modules = [alias.name for n in ast.walk(tree) if isinstance(n, ast.Import) for alias in n.names]
    modules += [n.module or "" for n in ast.walk(tree) if isinstance(n, ast.ImportFrom)]
    return {module.partition(".")[0] for module in modules}


def _from_file(path: Path) -> Source:
    text = read_text(path, decode_source)
    return Source(str(path.resolve()), text)


def _from_function(function: Function) -> Source:
    """A file of its own, with the modules, constants and helpers that it refers to."""
    if not mark_of(function):
        raise BadInput(f"{function!r} needs a decorator, such as @dqn_dynamic.heir.")
    parts: dict[str, str] = {}

    def add(name: str, value: Any, scope: dict[str, Any]) -> None:
        if name in parts:
            return
        if isinstance(value, ModuleType):
            parts[name] = f"import {value.__name__} as {name}"
        elif getattr(value, "__module__", None) == function.__module__ and callable(value):
            parts[name], text = "", textwrap.dedent(_source_of(value))
            if inspect.isfunction(value):
                scope = {**value.__globals__, **inspect.getclosurevars(value).nonlocals}
            tree = ast.parse(text)
            for other in sorted((names_in(tree) - _own_names(value)) & scope.keys() - {name}):
                add(other, scope[other], scope)
            del parts[name]  # so that it comes after what it needs
            parts[name] = text + f"{name} = {value.__name__}" * (name != value.__name__)
        elif callable(value) and hasattr(value, "__name__") and getattr(value, "__module__", None):
            parts[name] = f"from {value.__module__} import {value.__name__} as {name}"
        else:
            parts[name] = f"{name} = {_literal(name, value, function)}"

    add(function.__name__, function, {})
    return Source(f"<notebook>/{function.__name__}.py", "\n\n".join(parts.values()))


def _own_names(value: Any) -> set[str]:
    """Its locals, and those of the functions and comprehensions in it."""
    codes = [value.__code__] if inspect.isfunction(value) else []
    for code in codes:
        codes += [each for each in code.co_consts if inspect.iscode(each)]
    local = {name for code in codes for name in (*code.co_varnames, *code.co_cellvars)}
    return local - {name for code in codes for name in code.co_names}


def _source_of(value: Any) -> str:
    try:
        return inspect.getsource(value)
    except (OSError, TypeError):
        raise BadInput(f"Python has no source for {value.__name__}. Put it in a file.") from None


def _literal(name: str, value: Any, function: Function) -> str:
    try:
        ast.literal_eval(repr(value))
    except (SyntaxError, ValueError):
        problem = f"{function.__name__} uses {name}, a {type(value).__name__} that cannot be frozen"
        raise BadInput(f"{problem}. Make it inside the function, or put both in a file.") from None
    return repr(value)
