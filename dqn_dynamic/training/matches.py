"""Games between two players who learn nothing, and how any loop over games is run.

A loop runs compiled if all that it is given can be, and as plain Python otherwise. Compiled code
ignores signals, so callers run it in short chunks.
"""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from dqn_dynamic.compiled.jit import jitable, kernel
from dqn_dynamic.compiled.random import pick, uniform
from dqn_dynamic.games.base import NO_MOVE, Game, Player, Position

_CHUNK_SECONDS = 0.05


@jitable
def play_match(
    game: Game,
    player: Player,
    opponent: Player,
    colour: int,
    opening: np.ndarray,
    noise: float,
    rng: np.ndarray,
) -> int:
    """Play one game, and return +1, 0 or -1 for `player`, who has `colour`.

    It begins with the moves of `opening`, as far as its first NO_MOVE. After that, either side
    moves at random with probability `noise`.
    """
    position = game.start()
    ply = 0
    opponent.observe(position.player, NO_MOVE)
    while position.legal:
        if ply < len(opening) and opening[ply] != NO_MOVE:
            move = int(opening[ply])
        elif noise > 0 and uniform(rng) < noise:
            move = pick(rng, position.legal)
        elif position.player == colour:
            move = player.choose(game, position, rng)
        else:
            move = opponent.choose(game, position, rng)
        if move == NO_MOVE:
            return -1 if position.player == colour else 1
        opponent.observe(position.player, move)
        position = game.play(position, move)
        ply += 1
    return game.outcome(position) * (1 if position.player == colour else -1)


def series(
    game: Game,
    player: Player,
    opponent: Player,
    games: int,
    noise: float,
    rng: np.ndarray,
    openings: np.ndarray | None = None,
    played: int = 0,
    on_gpu: bool = False,
) -> np.ndarray:
    """As `Model.series`, for any player."""
    if openings is None:
        openings = np.zeros((played + games, 0), np.int64)
    players = _paired(game, player, opponent)
    results = np.zeros(games, np.int8)
    for start, stop in chunks(0, games):
        terms = openings, noise, rng, played + start, results[start:stop]
        run(play_series, game, *players, *terms, on_gpu=on_gpu)
    return results


def play_series(
    game: Game,
    player: Player,
    opponent: Player,
    openings: np.ndarray,
    noise: float,
    rng: np.ndarray,
    first: int,
    results: np.ndarray,
) -> None:
    """Fill int8[games] with the results of a series' games from number `first` on.

    `player` is black in the even games. Each pair shares a row of `openings`, int64[pairs, moves].
    """
    for index in range(first, first + len(results)):
        opening = openings[index // 2]
        results[index - first] = play_match(game, player, opponent, index % 2, opening, noise, rng)


def run(loop: Callable[..., None], *args: Any, on_gpu: bool = False) -> None:
    """Call a loop over games, compiled if the arguments allow it."""
    if _is_compilable(args):
        _compiled(loop)(*args)
    else:
        with _repeatable_torch(on_gpu):
            loop(*args)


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


def _paired(game: Game, *players: Player) -> list[Player]:
    """Beside a Python player, the other still runs compiled if the game does."""
    if _is_compilable(players) or not _is_compilable(game):
        return list(players)
    return [_CompiledPlayer(player) if _is_compilable(player) else player for player in players]


@kernel
def _choose(player: Player, game: Game, position: Position, rng: np.ndarray) -> int:
    return player.choose(game, position, rng)


class _CompiledPlayer(NamedTuple):
    """In a Python loop, it makes one call for each move, not several for each position valued."""

    player: Player

    def choose(self, game: Game, position: Position, rng: np.ndarray) -> int:
        return _choose(self.player, game, position, rng)

    def observe(self, colour: int, move: int) -> None:
        pass


@cache
def _compiled(loop: Callable[..., None]) -> Callable[..., None]:
    return kernel(loop, nogil=True)


def _is_compilable(value: Any) -> bool:
    """Any player or learner that is not made of tuples, arrays and numbers is plain Python."""
    if isinstance(value, tuple):
        return all(map(_is_compilable, value))
    return isinstance(value, np.ndarray | np.generic | int | float)


@contextmanager
def _repeatable_torch(on_gpu: bool) -> Iterator[None]:
    """Use one thread and fixed kernels, so that a seed fixes the result, and then undo that."""
    with ExitStack() as undo:
        if torch := sys.modules.get("torch"):
            undo.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
            cudnn = torch.backends.cudnn
            for flag, value in (("deterministic", True), ("benchmark", False)):
                undo.callback(setattr, cudnn, flag, getattr(cudnn, flag))
                setattr(cudnn, flag, value)
            gpus = [torch.cuda.current_device()] if on_gpu else []
            undo.enter_context(torch.random.fork_rng(devices=gpus))
        if torch and on_gpu:
            undo.callback(torch.set_deterministic_debug_mode, torch.get_deterministic_debug_mode())
            torch.set_deterministic_debug_mode("error")  # as `use_deterministic_algorithms` does
            # Autograd's own thread starts without a CUDA context, which cuBLAS warns of.
            undo.enter_context(torch.autograd.set_multithreading_enabled(False))
        yield
