"""Running a user's frozen code. Nothing else in this package executes it.

The frozen files are written to a temp folder under their old absolute paths. While the code runs,
its working folder, its `__file__` and its imports lead there, so it sees the same files in `train`,
in a notebook and on any worker. Opening a file of the user's that was not frozen is an error.
"""

import linecache
import os
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, chdir, contextmanager, nullcontext
from functools import cached_property, lru_cache, wraps
from importlib import import_module, invalidate_caches
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import find_spec, spec_from_file_location
from pathlib import Path
from types import CodeType
from typing import Any

from dqn_dynamic.errors import Error, describe
from dqn_dynamic.usercode.marks import SCORING, Function, collecting, mark_of
from dqn_dynamic.usercode.sources import (
    DATA,
    FOLDER,
    LISTED,
    MODEL,
    MODULE,
    VARIABLE,
    Source,
    data_source,
    file_hash,
    is_local,
    variable_source,
)

_NOT_FROZEN = "was not frozen with your code, since the rehearsal before training did not use it"

_running: list["FrozenCode"] = []  # the innermost is last
_watching = threading.local()  # its `code` is told of each file that the thread opens


class FrozenCode:
    """The user's code, ready to run.

    Args:
        sources: What has been frozen.
        explores: Whether the code may also use files that are not frozen yet. They are then added
            to `self.sources`.
    """

    def __init__(self, sources: Sequence[Source], explores: bool = False) -> None:
        self.sources = list(sources)
        self.written: set[Path] = set()
        self._explores = explores
        self._scratch = tempfile.TemporaryDirectory(prefix="dqn-code-")
        self._root = Path(self._scratch.name).resolve()
        self._listed = [source for source in sources if source.kind == LISTED]
        self._folder = next((Path(s.path) for s in sources if s.kind == FOLDER), Path("/"))
        self._own_folders = [*(Path(source.path).parent for source in self._listed), self._folder]
        self._importable = {source.alias: source for source in sources if source.kind == MODULE}
        self._modules: dict[str, Any] = {}
        self._is_scoring = False
        self._trouble: Error | None = None
        self._write_copies()

    @cached_property
    def components(self) -> list[tuple[Source, Function]]:
        """Runs the listed files. Each marked function, with the listed file that led to it."""
        for source in self.sources:
            if source.kind == VARIABLE and source != variable_source(source.path):
                raise Error(f"Your code reads ${source.path}, which has changed since its launch.")
        components = []
        with self.running():
            invalidate_caches()
            listed = {_module_name(source): source for source in self._listed}
            self._importable |= listed
            for name, source in listed.items():
                with collecting() as marked:
                    namespace = vars(import_module(name))
                for function in dict.fromkeys(marked):
                    # Its name may stand for what a further decorator has made of it.
                    outer = namespace.get(function.__name__)
                    is_wrapped = callable(outer) and outer not in marked
                    components.append((source, self._guarded(function, is_wrapped and outer)))
        return components

    @contextmanager
    def running(self) -> Iterator[None]:
        """Gives the code its own working folder and local modules, and the caller's back after."""
        if _running[-1:] == [self]:
            yield
            return
        callers_modules = _take_local_modules()
        callers_path = list(sys.path)
        if self._explores:
            sys.path += map(str, self._own_folders)
        sys.modules.update(self._modules)
        sys.meta_path.insert(0, self)
        _running.append(self)
        try:
            with chdir(self._copy_of(self._folder)), _watched_by(self):
                yield
        finally:
            _running.pop()
            sys.meta_path.remove(self)
            sys.path[:] = callers_path
            self._modules = {n: sys.modules.pop(n) for n in self._importable if n in sys.modules}
            self._modules |= _take_local_modules()
            sys.modules.update(callers_modules)
        for name, module in self._modules.items():
            if name not in self._importable and module.__spec__.has_location:
                self._add_module(name, self._original_of(module.__spec__.origin))
        if self._trouble:  # The code may have caught it, and gone on with a fallback.
            raise self._trouble

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """Python's import system calls this first, so that the frozen modules are the ones used."""
        if source := self._importable.get(name):
            copy = str(self._copy_of(source.path))
            return spec_from_file_location(name, copy, loader=_Loader(name, copy, source))
        for inner, source in self._importable.items():
            if inner.startswith(f"{name}."):  # Its package has no __init__.py.
                depth = inner.count(".") - name.count(".") - (source.name != "__init__")
                package = ModuleSpec(name, None, is_package=True)
                package.submodule_search_locations = [
                    str(self._copy_of(source.path).parents[depth])
                ]
                return package
        return None

    def on_open(self, file: str, is_written: bool) -> None:
        """Checks, or when exploring freezes, a file that the code is about to open."""
        opened = Path(os.path.abspath(file))  # noqa: PTH100
        path = self._original_of(opened)
        if path.name == ".pdbrc" or not is_local(str(path)):
            return
        if is_written:
            if opened != path:
                self._refuse(f"Your code writes {path} by a relative path. Give an absolute one.")
            self.written.add(path)
            return
        if path in self.written:
            return
        real = path.resolve()
        frozen = [s for s in self.sources if s.kind != VARIABLE and Path(s.path).resolve() == real]
        source = next((s for s in frozen if s.path == str(path)), frozen[0] if frozen else None)
        if source:
            self._check_use(source)
            if opened == path and source.sha256 and file_hash(path) != source.sha256:
                self._refuse(f"{path} has changed since the launch. Launch your code again.")
        if path.is_file() and self._explores:
            if not source or source.path != str(path):
                is_near = opened != path or any(map(path.is_relative_to, self._own_folders))
                self._add(data_source(path, self.sources, is_copied=is_near))
        elif path.is_file() and not source:
            self._refuse(f"{path} {_NOT_FROZEN}. List it under `code`.")

    def model_file(self, name: str, find: Callable[[], Path]) -> Path:
        """The file that a model's name stood for at the launch. `find` looks the name up now."""
        for source in self.sources:
            if (source.kind, source.alias) == (MODEL, name):
                self._check_use(source)
                return self._write_copy(source)
        if not self._explores:
            self._refuse(f"The model {name} {_NOT_FROZEN}.")
        with _watched_by(None), chdir(self._folder):
            source = data_source(find().absolute(), self.sources)
        self._add(source._replace(kind=MODEL, alias=name))
        return self._write_copy(self.sources[-1])

    def _guarded(self, marked: Function, outer: Any) -> Function:
        function = outer or marked
        is_scoring = getattr(mark_of(marked), "kind", "") in SCORING

        @wraps(marked)
        def guarded(*arguments: Any, **settings: Any) -> Any:
            if not _running or _running[-1] is not self:
                with self.running():
                    return guarded(*arguments, **settings)
            was_scoring = self._is_scoring
            self._is_scoring = was_scoring or is_scoring
            try:
                return function(*arguments, **settings)
            finally:
                self._is_scoring = was_scoring

        guarded.running = self.running  # type: ignore[attr-defined]
        return guarded

    def _add(self, source: Source) -> None:
        self.sources.append(source._replace(only_scores=self._is_scoring))

    def _add_module(self, name: str, path: Path) -> None:
        if path.suffix != ".py":
            self._refuse(f"{path} cannot be frozen, since it is compiled. Install it.")
        if not self._explores:
            self._refuse(f"{path} {_NOT_FROZEN}. Import it at the top of your file.")
        text = SourceFileLoader(name, str(path)).get_source(name) or ""
        self._importable[name] = Source(str(path), text, MODULE, name)
        self.sources = [s for s in self.sources if (s.kind, s.path) != (DATA, str(path))]
        self.sources.append(self._importable[name])

    def _check_use(self, source: Source) -> None:
        """A file that training reads has to count in the training's identity."""
        if source.only_scores and not self._is_scoring:
            if not self._explores:
                self._refuse(
                    f"Training read {source.path}, unlike the rehearsal. List it under `code`."
                )
            self.sources[self.sources.index(source)] = source._replace(only_scores=False)

    def _refuse(self, message: str) -> None:
        self._trouble = Error(message)
        raise self._trouble

    def _copy_of(self, path: str | Path) -> Path:
        return self._root / os.path.normpath(f"/{path}").lstrip("/")

    def _original_of(self, path: str | Path) -> Path:
        return Path(os.path.normpath(path).removeprefix(str(self._root)) or "/")

    def _write_copy(self, source: Source) -> Path:
        """Returns the copy, or the original of a file that was not copied."""
        content = source.content()
        if content is None:
            return Path(source.path)
        copy = self._copy_of(source.path)
        if source.kind == MODEL:  # It goes by its name, and can be added after the links are made.
            copy = self._root / ".cache" / f"{source.sha256}.npz"
        with _watched_by(None):
            if not copy.exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(content)
        return copy

    def _write_copies(self) -> None:
        (self._root / ".cache").mkdir()
        self._copy_of(self._folder).mkdir(parents=True, exist_ok=True)
        for source in self.sources:
            self._write_copy(source)
        if self._explores:  # Links to the user's other files go beside the copies.
            for folder, _, _ in list(os.walk(self._root)):
                for entry in self._original_of(folder).glob("*"):
                    if not Path(folder, entry.name).exists():
                        Path(folder, entry.name).symlink_to(entry)


class _Loader(SourceFileLoader):
    """Compiles a frozen file under its old path, which tracebacks and debuggers then show."""

    def __init__(self, name: str, copy: str, source: Source) -> None:
        super().__init__(name, copy)
        self._source = source

    def get_code(self, fullname: str) -> CodeType:
        path, text = self._source[:2]
        linecache.cache[path] = len(text), None, text.splitlines(keepends=True), path
        return compile(text, path, "exec", dont_inherit=True)


def load(sources: Sequence[Sequence[Any]]) -> dict[str, Function]:
    """The components of frozen code, by name."""
    if not sources:
        return {}
    return {function.__name__: function for _, function in frozen_code(sources).components}


def running(sources: Sequence[Sequence[Any]]) -> AbstractContextManager[None]:
    """Sets up the code's folder and modules once, which each of its calls would otherwise do."""
    return frozen_code(sources).running() if sources else nullcontext()


def frozen_code(sources: Sequence[Sequence[Any]]) -> FrozenCode:
    """This process's copy of the code. `sources` may be lists, as JSON gives them back."""
    if _running and sources is _running[-1].sources:  # A rehearsal is exploring them.
        return _running[-1]
    return _frozen_code(tuple(Source(*fields) for fields in sources))


@lru_cache(4)
def _frozen_code(sources: tuple[Source, ...]) -> FrozenCode:
    return FrozenCode(sources)


def model_file(name: str, find: Callable[[], Path]) -> Path:
    """What `find` returns. Inside a user's component, it is what `find` returned at the launch."""
    return _running[-1].model_file(name, find) if _running else find()


def located(error: BaseException, sources: Sequence[Source]) -> str:
    """The error in one line, after the last line of the user's that it passed through."""
    paths = {source.path for source in sources}
    message = describe(error)
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.filename in paths:
            return f"{frame.filename}, line {frame.lineno}: {message}"
    return message


def _module_name(source: Source) -> str:
    """A listed file can be imported by its stem, unless that would hide an installed module."""
    stem = Path(source.path).stem.replace(".", "_")
    if stem not in sys.modules and not ((spec := find_spec(stem)) and not _is_local_module(spec)):
        return stem
    return f"{stem}_of_the_user"


def _is_local_module(spec: Any) -> bool:
    if getattr(spec, "has_location", False):
        return is_local(spec.origin)
    if getattr(spec, "origin", "") is not None:  # It is built in, or has no spec.
        return False
    return any(map(is_local, spec.submodule_search_locations or ()))


def _take_local_modules() -> dict[str, Any]:
    """Removes them from `sys.modules`, since a notebook's may be older than their files."""
    names = [
        name
        for name, module in list(sys.modules.items())
        if name != "__main__" and _is_local_module(getattr(module, "__dict__", {}).get("__spec__"))
    ]
    return {name: sys.modules.pop(name) for name in names}


@contextmanager
def _watched_by(code: FrozenCode | None) -> Iterator[None]:
    _install_audit_hook()
    earlier = getattr(_watching, "code", None)
    _watching.code = code
    try:
        yield
    finally:
        _watching.code = earlier


@lru_cache(1)
def _install_audit_hook() -> None:
    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or not (code := getattr(_watching, "code", None)):
            return
        file, _, flags = arguments
        # Tracebacks and warnings read source files through tokenize, only to show them.
        if isinstance(file, int) or sys._getframe(1).f_globals.get("__name__") == "tokenize":
            return
        with _watched_by(None):
            is_written = bool(flags & (os.O_WRONLY | os.O_CREAT))
            code.on_open(os.fsdecode(file), is_written)

    sys.addaudithook(on_event)
