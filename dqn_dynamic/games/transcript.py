"""Games as text: reading moves, and drawing boards."""

import re
import unicodedata
from collections.abc import Callable, Mapping

import numpy as np

from dqn_dynamic.compiled.bits import squares, unpack
from dqn_dynamic.errors import BadInput
from dqn_dynamic.games.base import BLACK, COLOURS, Game, Position

DISCS = ("X", "O")
_PASS = "@"


def to_move(position: Position) -> str | None:
    return COLOURS[position.player] if position.legal else None


def legal_by_name(game: Game, position: Position) -> dict[str, int]:
    return {game.notation(move): move for move in squares(position.legal)}


def normalise(text: str) -> str:
    """Case, spacing, punctuation, move numbers and full-width letters make no difference."""
    text = re.sub(r"(?<![a-z\d])\d+\s*[.)]+", "", unicodedata.normalize("NFKC", text).lower())
    return re.sub(r"[\s,;.-]", "", re.sub(r"pass|pa|ps|--", _PASS, text))


def replay(game: Game, transcript: str) -> list[Position]:
    """The position before each move, and the last. A forced pass may be written, or left out."""
    positions, width = [game.start()], len(game.notation(0))
    can_pass = False
    for name in re.findall(rf"{_PASS}|[^{_PASS}]{{1,{width}}}", normalise(transcript)):
        last, legal = positions[-1], legal_by_name(game, positions[-1])
        if name == _PASS and (can_pass or not legal):
            can_pass = False
        elif name in legal:
            positions.append(game.play(last, legal[name]))
            can_pass = positions[-1].player == last.player
        else:
            reason = f"{to_move(last)} can play {', '.join(legal)}" if legal else "the game is over"
            shown = "a pass" if name == _PASS else repr(name)
            raise BadInput(f"Move {len(positions)}, {shown}, is not legal: {reason}.")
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
