"""Numba's cache, made safe to share, to damage and to fill up."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numba
from filelock import FileLock
from numba.core.caching import FunctionCache, UserProvidedCacheLocator

from dqn_dynamic.system.cache import kernel_cache


class SharedLocator(UserProvidedCacheLocator):
    """Numba would keep a cache for each place that the same sources are installed in."""

    @classmethod
    def get_suitable_cache_subpath(cls, py_file: str) -> str:
        return Path(py_file).parent.name

    def get_source_stamp(self) -> int:
        return 0  # the folder's name covers the sources


class KernelCache(FunctionCache):
    """Unlocked, two processes can file different signatures of a kernel under one number."""

    def __init__(self, function: Callable[..., Any]) -> None:
        locator = f"{__name__}.{SharedLocator.__name__}"
        with patch.multiple(
            numba.config, CACHE_DIR=str(kernel_cache()), CACHE_LOCATOR_CLASSES=locator
        ):
            super().__init__(function)

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(OSError), self._lock():
            try:
                # Numba would first load all that compiling needs, which takes a quarter second.
                return self._load_overload(signature, context)
            except Exception:  # pickle and LLVM each have many ways to reject a damaged file
                self.flush()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError), self._lock():
            super().save_overload(signature, compiled)

    def _lock(self) -> FileLock:
        return FileLock(kernel_cache() / "index.lock")
