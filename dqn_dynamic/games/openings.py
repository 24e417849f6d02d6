"""The first moves of a match's games. No two openings lead to the same position."""

from collections.abc import Iterable

import numpy as np

from dqn_dynamic.compiled.random import Purpose, pick, stream
from dqn_dynamic.errors import BadInput
from dqn_dynamic.games.base import NO_MOVE, Game, Position
from dqn_dynamic.games.transcript import moves_of

RANDOM_MOVES = 8


def random_openings(game: Game, count: int, seed: int) -> np.ndarray:
    """int64[count, moves]: different openings of random moves, which the seed fixes."""
    rng = stream(seed, Purpose.OPENINGS)
    openings: dict[Position, list[int]] = {}
    while len(openings) < count:
        position = game.start()
        moves: list[int] = []
        while position.legal and len(moves) < RANDOM_MOVES:
            moves.append(pick(rng, position.legal))
            position = game.play(position, moves[-1])
        if position.legal:
            openings.setdefault(position, moves)
    return _rows(openings.values())


def listed_openings(game: Game, text: str, name: str) -> np.ndarray:
    """int64[openings, moves], from the text of the file `name`, which has one transcript a line.

    Blank lines, and what follows a #, are left out.
    """
    openings: dict[Position, list[int]] = {}
    for number, line in enumerate(text.splitlines(), 1):
        try:
            played = list(moves_of(game, line.partition("#")[0]))
        except BadInput as error:
            raise BadInput(f"{name}, line {number}: {error}") from None
        if played and not played[-1][1].legal:
            raise BadInput(f"{name}, line {number}: that game is over, so it is no opening.")
        if played:
            openings.setdefault(played[-1][1], [move for move, _ in played])
    if not openings:
        raise BadInput(f"{name} holds no opening. Write one transcript a line.")
    return _rows(openings.values())


def _rows(openings: Iterable[list[int]]) -> np.ndarray:
    """int64[openings, moves], with NO_MOVE after the end of a shorter one."""
    listed = list(openings)
    longest = max(map(len, listed))
    return np.array([moves + [NO_MOVE] * (longest - len(moves)) for moves in listed])
