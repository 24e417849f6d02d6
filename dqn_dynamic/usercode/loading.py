"""Running a user's frozen files. Nothing else in this package executes them."""

import builtins
import linecache
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import PurePath
from types import ModuleType
from typing import Any, NamedTuple

from dqn_dynamic.archive import digest
from dqn_dynamic.usercode.marks import Function, mark_of


class Source(NamedTuple):
    path: str  # where it was, for tracebacks and debuggers
    text: str

    @property
    def name(self) -> str:
        return PurePath(self.path).stem


def files_of(sources: Sequence[Source]) -> dict[str, bytes]:
    """The content of each frozen file, by its path in a sweep's `code/`."""
    return {f"{source.name}.py": source.text.encode() for source in sources}


def load(sources: Sequence[Sequence[str]]) -> dict[str, Function]:
    """The components, by name."""
    return {each.__name__: each for _, each in components(tuple(Source(*s) for s in sources))}


@cache
def components(sources: tuple[Source, ...]) -> list[tuple[Source, Function]]:
    """The files can import each other by name, but hide no module from anybody else."""
    by_name, modules = {source.name: source for source in sources}, dict[str, ModuleType]()

    def importing(name: str, *rest: Any, **options: Any) -> ModuleType:
        return (
            run(by_name[name]) if name in by_name else builtins.__import__(name, *rest, **options)
        )

    def run(source: Source) -> ModuleType:
        if source.name not in modules:
            module = modules[source.name] = ModuleType(f"{source.name}_{digest(sources)}")
            sys.modules[module.__name__] = module
            vars(module).update(
                __file__=source.path, __builtins__=vars(builtins) | {"__import__": importing}
            )
            lines = source.text.splitlines(keepends=True)
            linecache.cache[source.path] = len(source.text), None, lines, source.path
            exec(compile(source.text, source.path, "exec", dont_inherit=True), vars(module))
        return modules[source.name]

    found: dict[Function, Source] = {}
    for source in sources:
        for value in vars(module := run(source)).values():
            if mark_of(value) and value.__module__ == module.__name__:
                found[value] = source
    return [(source, function) for function, source in found.items()]
