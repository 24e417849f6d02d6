"""Where compiled kernels and the empty MLflow store are kept. All of it can be made again."""

import fcntl
import os
import shutil
import stat
import sys
import tempfile
from functools import cache
from importlib import metadata
from pathlib import Path

from platformdirs import user_cache_path

from dqn_dynamic.errors import Error
from dqn_dynamic.system.machine import cpu_type
from dqn_dynamic.version import fingerprint

_ROOM = 50e6


@cache
def cache_root() -> Path:
    """At home, unless that is read-only, full or refuses locks, as on many compute nodes."""
    usual = Path(os.environ.get("DQN_DYNAMIC_CACHE") or user_cache_path("dqn-dynamic")).absolute()
    if _is_usable(usual):
        return usual
    spare = Path(tempfile.gettempdir(), f"dqn-dynamic-{os.getuid()}")
    if _is_usable(spare) and _is_private(spare):  # the kernels in it will be run
        return spare
    raise Error(f"Neither {usual} nor {spare} can hold a cache. Set DQN_DYNAMIC_CACHE to a folder.")


@cache
def kernel_cache() -> Path:
    """Named by the sources, because Numba misses edits to a cached kernel's callees."""
    options = [os.environ.get(f"NUMBA_{name}", "") for name in ("BOUNDSCHECK", "OPT", "CPU_NAME")]
    parts = [fingerprint(), metadata.version("numba"), sys.implementation.cache_tag, cpu_type()]
    return cache_root() / "-".join([*parts, *options]).rstrip("-")


def _is_usable(folder: Path) -> bool:
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            fcntl.flock(probe, fcntl.LOCK_EX | fcntl.LOCK_NB)
            probe.write(bytes(4096))  # a quota does not show as a lack of room
        return shutil.disk_usage(folder).free > _ROOM
    except OSError:
        return False


def _is_private(folder: Path) -> bool:
    status = folder.lstat()
    is_ours = stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid()
    return is_ours and not status.st_mode & 0o022
