"""Calls the game loop: compiled or not, and in chunks short enough to notice a signal."""

import time
from collections.abc import Callable, Iterator
from typing import Any

from dqn_dynamic.compiled.jit import kernel
from dqn_dynamic.training.matches import play_series
from dqn_dynamic.training.policy import Greedy
from dqn_dynamic.training.selfplay import train_episodes

_CHUNK_SECONDS = 0.05
_COMPILED: dict[Callable[..., None], Any] = {f: kernel(f) for f in (train_episodes, play_series)}


def run(loop: Callable[..., None], *args: Any) -> None:
    is_compiled = all(isinstance(arg.learner, tuple) for arg in args if isinstance(arg, Greedy))
    (_COMPILED[loop] if is_compiled else loop)(*args)


def chunks(start: int, stop: int) -> Iterator[tuple[int, int]]:
    """Consecutive ranges, sized by how long the caller took over the last one."""
    size = 2
    while start < stop:
        began, end = time.perf_counter(), min(start + size, stop)
        yield start, end
        fitting = size * _CHUNK_SECONDS / (time.perf_counter() - began)
        # Even, so that a series keeps alternating colours across chunks.
        start, size = end, 2 * max(1, min(4 * size, int(fitting / 2)))
