"""The records that a user's code is frozen into, and which files count as the user's."""

import base64
import hashlib
import os
import sys
import sysconfig
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path, PurePath
from typing import NamedTuple

from dqn_dynamic.archive import digest
from dqn_dynamic.system.cache import cache_root
from dqn_dynamic.version import PACKAGE

MAX_COPIED_BYTES = 8 << 20  # of all data files together, since they travel with every job
NOTEBOOK_PREFIX = "notebook-"

LISTED = "listed"  # a Python file that the user listed, or a function from a notebook
MODULE = "module"  # a local module that such a file imports
DATA = "data"  # a file that the code opens
MODEL = "model"  # a trial's file that it loads by a name, such as best:SWEEP
VARIABLE = "variable"  # an environment variable that it reads; only its hash is kept
FOLDER = "folder"  # the working folder, which relative paths start from

_SYSTEM_FOLDERS = ("/dev", "/etc", "/proc", "/run", "/sys", "/usr/bin", "/usr/lib", "/usr/share")
_LIBRARY_FOLDERS = (
    *("site-packages", "dist-packages", "__pycache__"),
    *(".cache", ".config", ".triton", "torchinductor_"),
)


class Source(NamedTuple):
    """One thing that the user's code depends on, as it was when the sweep was planned."""

    path: str  # where it was; for a variable, its name
    text: str = ""  # Python as it is, and data in base64; empty for data that is not copied
    kind: str = LISTED
    alias: str = ""  # what the code calls a module or a model
    sha256: str = ""  # of data, of a model or of a variable's value
    only_scores: bool = False  # whether only measures and opponents use it

    @property
    def name(self) -> str:
        """Of a listed file: its stem, or the name of the notebook's function."""
        return PurePath(self.path).stem.removeprefix(NOTEBOOK_PREFIX)

    @property
    def is_python(self) -> bool:
        return self.kind in (LISTED, MODULE)

    def content(self) -> bytes | None:
        """The frozen file's bytes, or None where no copy was made."""
        if self.is_python:
            return self.text.encode()
        return base64.b64decode(self.text[1:]) if self.text else None


def data_source(path: Path, others: Sequence[Source], is_copied: bool = True) -> Source:
    """Freezes a file's hash, and a copy of it if that is wanted and fits beside `others`.

    Hidden files are never copied, since passwords and keys are kept in them.
    """
    room = MAX_COPIED_BYTES - sum(len(s.text) * 3 // 4 for s in others if not s.is_python)
    is_hidden = path.name.startswith(".") or path.parent.name.startswith(".")
    text = ""
    if is_copied and not is_hidden and path.stat().st_size <= room:
        text = "=" + base64.b64encode(path.read_bytes()).decode()  # An empty file has a copy too.
    return Source(str(path), text, DATA, sha256=file_hash(path))


def variable_source(name: str) -> Source:
    """Freezes the hash of an environment variable, whose value may be a secret."""
    return Source(name, kind=VARIABLE, sha256=digest(os.environ.get(name)))


def files_of(sources: Sequence[Source]) -> dict[str, bytes]:
    """The content of each copied file, by its path from the folder that holds them all."""
    return {path: source.content() or b"" for source, path in _relative_paths(sources).items()}


def listed_paths(sources: Sequence[Source]) -> list[str]:
    """Those of the paths in `files_of` that the user listed."""
    return [path for s, path in _relative_paths(sources).items() if LISTED in (s.kind, s.alias)]


def _relative_paths(sources: Sequence[Source]) -> dict[Source, str]:
    copied = [s for s in sources if s.is_python or (s.kind == DATA and s.text)]
    paths = {source: os.path.normpath(f"/{source.path.lstrip('/')}") for source in copied}
    top = os.path.commonpath([str(PurePath(path).parent) for path in paths.values()] or ["/"])
    return {source: os.path.relpath(path, top) for source, path in paths.items()}


def file_hash(path: Path) -> str:
    """The SHA-256 of a file, which is read again only after it has changed."""
    status = path.stat()
    return _file_hash(path, status.st_ctime_ns, status.st_size)


@lru_cache(1000)
def _file_hash(path: Path, changed_at: int, size: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def is_local(path: str) -> bool:
    """Whether an absolute path is the user's, and not part of Python, a library or the system."""
    real = Path(path).resolve()
    if any(part.startswith(_LIBRARY_FOLDERS) for part in real.parts):
        return False
    if any(part.endswith((".dist-info", ".egg-info")) for part in real.parts):
        return False
    return not f"{real}/".startswith(_installed_folders())


@cache
def _installed_folders() -> tuple[str, ...]:
    python = [sysconfig.get_path("stdlib")]
    python += [f"{sys.prefix}/{folder}" for folder in ("bin", "lib", "share")]
    folders = (*_SYSTEM_FOLDERS, *python, str(PACKAGE), str(cache_root()))
    return tuple(f"{Path(folder).resolve()}/" for folder in folders)
