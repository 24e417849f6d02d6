"""Games as text: reading moves, and drawing boards."""

import unicodedata
from collections.abc import Callable, Mapping

import numpy as np

from dqn_dynamic.compiled.bits import squares, unpack
from dqn_dynamic.errors import BadInput
from dqn_dynamic.games.base import BLACK, COLOURS, Game, Position

DISCS = ("X", "O")


def to_move(position: Position) -> str | None:
    return COLOURS[position.player] if position.legal else None


def legal_by_name(game: Game, position: Position) -> dict[str, int]:
    return {game.notation(move): move for move in squares(position.legal)}


def normalise(text: str) -> str:
    """Case, spacing, commas and full-width letters make no difference."""
    return "".join(unicodedata.normalize("NFKC", text).lower().replace(",", " ").split())


def replay(game: Game, transcript: str) -> list[Position]:
    """The position before each move, and the last. Passes are not written."""
    text, width, positions = normalise(transcript), len(game.notation(0)), [game.start()]
    for number, start in enumerate(range(0, len(text), width), 1):
        name, legal = text[start : start + width], legal_by_name(game, positions[-1])
        if name not in legal:
            colour = to_move(positions[-1])
            reason = f"{colour} can play {', '.join(legal)}" if legal else "the game is over"
            raise BadInput(f"Move {number}, {name!r}, is not legal: {reason}.")
        positions.append(game.play(positions[-1], legal[name]))
    return positions


def planes_of(game: Game, position: Position) -> np.ndarray:
    """float32[4, 8, 8], indexed by plane, rank and file."""
    planes = np.zeros((4, 2), np.int64)
    game.fill_planes(position, planes)
    return unpack(planes)


def draw(game: Game, cell: Callable[[int], str], width: int = 2) -> list[str]:
    grid = game.grid()
    header = " " + "".join(file.rjust(width) for file in "abcdefgh"[: len(grid[0])])
    rows = (f"{row[0] // 8 + 1}" + "".join(cell(at).rjust(width) for at in row) for row in grid)
    return [header, *rows]


def draw_board(game: Game, position: Position, values: Mapping[int, float] = {}) -> list[str]:
    """Legal moves show as stars, or as their values."""
    own, other = DISCS if position.player == BLACK else DISCS[::-1]
    marks = dict.fromkeys(squares(position.own), own) | dict.fromkeys(
        squares(position.other), other
    )
    marks |= dict.fromkeys(squares(position.legal), "*")
    marks |= {move: f"{value:+.2f}" for move, value in values.items()}
    return draw(game, lambda square: marks.get(square, "."), 6 if values else 2)
