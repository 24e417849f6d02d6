"""Calls the game loop: compiled or not, and in chunks short enough to notice a signal."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from dqn_dynamic.compiled.jit import kernel
from dqn_dynamic.games.base import Game, Position
from dqn_dynamic.games.opponents import Player
from dqn_dynamic.training.matches import play_series
from dqn_dynamic.training.selfplay import train_episodes

_CHUNK_SECONDS = 0.05
_COMPILED: dict[Callable[..., None], Any] = {
    f: kernel(f, nogil=True) for f in (train_episodes, play_series)
}


def run(loop: Callable[..., None], *args: Any) -> None:
    if _is_compilable(args):
        _COMPILED[loop](*args)
    else:
        with _repeatable_torch():
            loop(*args)


@kernel
def _choose(player: Player, game: Game, position: Position, rng: np.ndarray) -> int:
    return player.choose(game, position, rng)


class _Compiled(NamedTuple):
    """In a Python loop, one call for each move and not several for each position valued."""

    player: Player

    def choose(self, game: Game, position: Position, rng: np.ndarray) -> int:
        return _choose(self.player, game, position, rng)

    def observe(self, colour: int, move: int) -> None:
        pass


def paired(*players: Player) -> list[Player]:
    """As `play_series` should be given them."""
    if _is_compilable(players):
        return list(players)
    return [_Compiled(each) if _is_compilable(each) else each for each in players]


def _is_compilable(value: Any) -> bool:
    """Any player or learner that is not made of tuples and arrays is plain Python."""
    if isinstance(value, tuple):
        return all(map(_is_compilable, value))
    return isinstance(value, np.ndarray | np.generic | int | float)


@contextmanager
def _repeatable_torch() -> Iterator[None]:
    """One thread and fixed kernels, so that a seed fixes every bit. The caller's choice returns."""
    if not (torch := sys.modules.get("torch")):
        yield
        return
    threads, was_fixed = torch.get_num_threads(), torch.backends.cudnn.deterministic
    torch.set_num_threads(1)
    torch.backends.cudnn.deterministic = True
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        torch.set_num_threads(threads)
        torch.backends.cudnn.deterministic = was_fixed


def chunks(start: int, stop: int, smallest: int = 2) -> Iterator[tuple[int, int]]:
    """Consecutive ranges from `start` to `stop`, sized by how long the caller took over the last.

    Each size but the last is a multiple of `smallest`, so that pairs of games stay together.
    """
    size = smallest
    while start < stop:
        began = time.perf_counter()
        end = min(start + size, stop)
        yield start, end
        fitting = size * _CHUNK_SECONDS / (time.perf_counter() - began)
        size = smallest * max(1, int(min(8 * size, fitting) / smallest))
        start = end
