"""The first moves of a match's games. No two openings lead to the same position."""

from collections.abc import Iterable

import numpy as np

from dqn_dynamic.compiled.random import Purpose, pick, stream
from dqn_dynamic.errors import BadInput
from dqn_dynamic.games.base import Game, Position
from dqn_dynamic.games.opponents import NO_MOVE
from dqn_dynamic.games.transcript import moves_of

RANDOM_MOVES = 8


def random_openings(game: Game, count: int, seed: int) -> np.ndarray:
    rng, found = stream(seed, Purpose.OPENINGS), dict[Position, list[int]]()
    while len(found) < count:
        position, moves = game.start(), list[int]()
        while position.legal and len(moves) < RANDOM_MOVES:
            moves.append(pick(rng, position.legal))
            position = game.play(position, moves[-1])
        if position.legal:
            found.setdefault(position, moves)
    return _rows(found.values())


def listed_openings(game: Game, text: str, name: str) -> np.ndarray:
    """One transcript a line. Blank lines, and what follows a #, are left out."""
    found: dict[Position, list[int]] = {}
    for number, line in enumerate(text.splitlines(), 1):
        try:
            played = list(moves_of(game, line.partition("#")[0]))
        except BadInput as error:
            raise BadInput(f"{name}, line {number}: {error}") from None
        if played and not played[-1][1].legal:
            raise BadInput(f"{name}, line {number}: that game is over, so it is no opening.")
        if played:
            found.setdefault(played[-1][1], [move for move, _ in played])
    if not found:
        raise BadInput(f"{name} holds no opening. Write one transcript a line.")
    return _rows(found.values())


def _rows(openings: Iterable[list[int]]) -> np.ndarray:
    """int64[openings, moves], with NO_MOVE after the end of a shorter one."""
    listed = list(openings)
    longest = max(map(len, listed))
    return np.array([moves + [NO_MOVE] * (longest - len(moves)) for moves in listed])
