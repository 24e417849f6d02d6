"""Moves and positions as text: transcripts, drawings and lists of openings."""

import re
import textwrap
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np

from dqn_dynamic.compiled.bits import squares, unpack
from dqn_dynamic.compiled.random import Purpose, pick, stream
from dqn_dynamic.errors import BadInput
from dqn_dynamic.games.base import BLACK, COLOURS, NO_MOVE, Game, Position
from dqn_dynamic.games.python import PythonGame

DISCS = ("X", "O")
_PASS = "@"
# A name follows the last square. A word such as `c9` or `c` is a mistyped move, and not a name.
_OPENING_NAME = re.compile(r"(?<=[a-h][1-8])\W+(?![a-z](\d|\W*$))[^\W\d](?!.*[a-h][1-8]).*")
_EXPECTED = "Write moves one after another, as in f5d6c3 for Reversi or ddc for Connect Four."
_ONE_A_LINE = "The file needs one opening on each line, with any notes after a #."
RANDOM_MOVES = 8
_MOST_MISSES = 2000  # tries in a row that give no new opening


def to_move(position: Position) -> str | None:
    """The colour whose turn it is, or None once the game is over."""
    return COLOURS[position.player] if position.legal else None


def legal_by_name(game: Game, position: Position) -> dict[str, int]:
    """The square of each legal move, by its notation."""
    return {game.notation(move): move for move in squares(position.legal)}


def normalise(text: str) -> str:
    """Case, spacing, punctuation, move numbers and full-width letters make no difference."""
    text = re.sub(r"(?<![a-z\d])\d+\s*[.)]+", "", unicodedata.normalize("NFKC", text).lower())
    return re.sub(r'[\s,;."-]', "", re.sub(r"pass|pa|ps|--", _PASS, text))


def moves_of(game: Game, transcript: str) -> Iterator[tuple[int, Position]]:
    """Each move, and the position after it.

    A forced pass may be written, or left out. An opening's name after the moves is ignored.
    """
    text = normalise(_OPENING_NAME.sub("", unicodedata.normalize("NFKC", transcript).lower()))
    names = re.findall(rf"{_PASS}|[^{_PASS}]{{1,{len(game.notation(0))}}}", text)
    known = {_PASS, *map(game.notation, range(64))}
    # A board drawn in dots and digits looks like move numbers, and leaves no names at all.
    if not known.issuperset(names) or (not names and re.search(r'[^\s,;"]', transcript)):
        raise BadInput(f"{transcript.strip()[:80]!r} is not a list of moves. {_EXPECTED}")
    position = game.start()
    number = 1
    can_pass = False
    for name in names:
        last = position
        legal = legal_by_name(game, position)
        if name == _PASS and (can_pass or not legal):
            can_pass = False
        elif name in legal:
            position = game.play(last, legal[name])
            number += 1
            can_pass = position.player == last.player
            yield legal[name], position
        else:
            reason = f"{to_move(last)} can play {', '.join(legal)}" if legal else "the game is over"
            shown = "a pass" if name == _PASS else repr(name)
            raise BadInput(f"Move {number}, {shown}, is not legal: {reason}.")


def replay(game: Game, transcript: str) -> list[Position]:
    """The position before each move, and the last."""
    return [game.start(), *(position for _, position in moves_of(game, transcript))]


def planes_of(game: Game, position: Position) -> np.ndarray:
    """float32[planes, 8, 8], indexed by plane, rank and file."""
    planes = np.zeros((game.facts().plane_count, 2), np.int64)
    game.fill_planes(position, planes)
    return unpack(planes)


def draw(game: Game, cell: Callable[[int], str], width: int = 2) -> list[str]:
    """The lines of a board, in which `cell` gives each square's text of up to `width` letters."""
    grid = game.facts().grid
    header = " " + "".join(file.rjust(width) for file in "abcdefgh"[: len(grid[0])])
    rows = (f"{row[0] // 8 + 1}" + "".join(cell(at).rjust(width) for at in row) for row in grid)
    return [header, *rows]


def draw_board(
    game: Game, position: Position, values: Mapping[int, float] = {}, last: int | None = None
) -> list[str]:
    """Legal moves show as stars, or as their values. An arrow points at the last move."""
    if isinstance(game, PythonGame):
        shown = [f"{game.notation(move)}: {value:+.2f}" for move, value in values.items()]
        return [*game.drawing(position), *textwrap.wrap(", ".join(shown))]
    own, other = DISCS if position.player == BLACK else DISCS[::-1]
    marks = dict.fromkeys(squares(position.own), own)
    marks |= dict.fromkeys(squares(position.other), other)
    marks |= dict.fromkeys(squares(position.legal), "*")
    marks |= {move: f"{value:+.2f}" for move, value in values.items()}
    if last is not None:
        marks[last] = f">{marks[last]}"
    return draw(game, lambda square: marks.get(square, "."), 6 if values else 2)


def random_openings(game: Game, count: int, seed: int, length: int) -> np.ndarray:
    """int64[count, moves]: different openings of random moves, which the seed fixes."""
    rng = stream(seed, Purpose.OPENINGS)
    openings: dict[bytes, list[int]] = {}
    misses = 0
    while len(openings) < count:
        position = game.start()
        moves: list[int] = []
        while position.legal and len(moves) < length:
            moves.append(pick(rng, position.legal))
            position = game.play(position, moves[-1])
        if position.legal and (key := _key(game, position)) not in openings:
            openings[key] = moves
            misses = 0
        elif (misses := misses + 1) > _MOST_MISSES:
            raise BadInput(
                f"This game has only about {len(openings):,} random openings, and {count:,} are "
                "needed. Play fewer games or rounds."
            )
    return _rows(openings.values())


def _key(game: Game, position: Position) -> bytes:
    """It is the same for the same position. A Python game's states may not be comparable."""
    return planes_of(game, position).astype(np.int8).tobytes() + bytes([position.player])


def listed_openings(game: Game, text: str, name: str) -> np.ndarray:
    """int64[openings, moves], from the text of the file `name`, which has one transcript a line.

    Blank lines, and what follows a #, are left out.
    """
    openings: dict[bytes, list[int]] = {}
    for number, line in enumerate(text.splitlines(), 1):
        try:
            played = list(moves_of(game, line.partition("#")[0]))
        except BadInput as error:
            raise BadInput(f"{name}, line {number}: {error} {_ONE_A_LINE}") from None
        if played and not played[-1][1].legal:
            raise BadInput(f"{name}, line {number}: that is a finished game, not an opening.")
        if played:
            openings.setdefault(_key(game, played[-1][1]), [move for move, _ in played])
    if not openings:
        raise BadInput(f"{name} holds no opening. {_ONE_A_LINE}")
    return _rows(openings.values())


def _rows(openings: Iterable[list[int]]) -> np.ndarray:
    """int64[openings, moves], with NO_MOVE after the end of a shorter one."""
    listed = list(openings)
    longest = max(map(len, listed))
    return np.array([moves + [NO_MOVE] * (longest - len(moves)) for moves in listed])
