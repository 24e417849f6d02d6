"""Which code this is."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from functools import cache
from importlib import metadata
from pathlib import Path

from platformdirs import user_cache_path

__version__ = "0.1.0"

# Part of every trial's identity. Raise it when a change alters what a config computes.
BEHAVIOUR = 1

PACKAGE = Path(__file__).parent
_TRAINING_SOURCES = (
    *(f"{folder}/**/*.py" for folder in ("compiled", "games", "learners", "training")),
    *("archive.py", "config/inputs.py", "config/schema.py", "sweep/worker.py"),
)


@cache
def fingerprint() -> str:
    """A hash of the sources that a worker runs."""
    digest = hashlib.sha256(str(BEHAVIOUR).encode())
    for pattern in _TRAINING_SOURCES:
        for source in sorted(PACKAGE.glob(pattern)):
            digest.update(source.read_text(encoding="utf-8").encode())
    return digest.hexdigest()[:16]


def cache_root() -> Path:
    return Path(os.environ.get("DQN_DYNAMIC_CACHE") or user_cache_path("dqn-dynamic"))


@cache
def kernel_cache() -> Path:
    """Named by the sources, because Numba misses edits to a cached kernel's callees."""
    options = [os.environ.get(f"NUMBA_{name}", "") for name in ("BOUNDSCHECK", "OPT", "CPU_NAME")]
    parts = [fingerprint(), metadata.version("numba"), sys.implementation.cache_tag, cpu_type()]
    return cache_root() / "-".join([*parts, *options]).rstrip("-")


def cpu_type() -> str:
    from llvmlite.binding import get_host_cpu_name

    return str(get_host_cpu_name())


@cache
def commit() -> str:
    """The git commit of this checkout, or the one that pip installed from."""
    if (PACKAGE.parent / ".git").exists() and shutil.which("git"):
        describe = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        found = subprocess.run(describe, cwd=PACKAGE, capture_output=True, text=True).stdout
        return found.strip() or "unknown"
    origins = (d.read_text("direct_url.json") for d in metadata.distributions(name="dqn-dynamic"))
    return json.loads(next(origins, None) or "{}").get("vcs_info", {}).get("commit_id", "unknown")
