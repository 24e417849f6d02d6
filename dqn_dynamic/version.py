"""Which code this is."""

import hashlib
import os
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

__version__ = "0.1.0"

# Part of every trial's identity. Raise it when a change alters what a config computes.
BEHAVIOUR = 1

PACKAGE = Path(__file__).parent
_TRAINING_SOURCES = ("compiled/*.py", "games/**/*.py", "learners/**/*.py", "training/*.py")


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
