"""What the game loop needs from a game and from a player.

A compiled game lies on one 8×8 grid, and a move is the square that the disc lands on:

       a  b  c  d  e  f  g  h
    1  0  1  2  3  4  5  6  7
    2  8  9 10 11 12 13 14 15
       ...
    8 56 57 58 59 60 61 62 63
"""

from functools import cache
from typing import NamedTuple, Protocol

import numpy as np

from dqn_dynamic.component import GameFacts

BLACK = 0
WHITE = 1
COLOURS = ("black", "white")
NO_MOVE = -1
MOST_ACTIONS = 64  # one for each bit of a bitboard


class Position(NamedTuple):
    """Seen by the side to move, after any forced pass."""

    own: int  # bitboard
    other: int  # bitboard
    legal: int  # bitboard, empty once the game is over
    player: int  # BLACK or WHITE: whose discs `own` are


class Game(Protocol):
    """A NamedTuple whose first six methods are compiled, or any Python object."""

    def start(self) -> Position:
        """The position before the first move."""

    def play(self, position: Position, move: int) -> Position:
        """The position after a legal move, and after any pass that it forces."""

    def outcome(self, position: Position) -> int:
        """+1, 0 or -1 for `position.player`, once the game is over."""

    def margin(self, position: Position) -> float:
        """The outcome, scaled by how clear it is."""

    def fill_planes(self, position: Position, planes: np.ndarray) -> None:
        """Write int64[n, 2]: the +1 and the -1 squares of the first n planes."""

    def heuristic(self, position: Position, move: int) -> float:
        """How much the fixed opponent likes a move."""

    def facts(self) -> GameFacts:
        """Its sizes, and its squares if it has any."""

    def symmetries(self) -> np.ndarray:
        """int[n, 64]: where each square goes under each symmetry, if the game has squares."""

    def notation(self, move: int) -> str:
        """The move as a transcript has it. All moves of a game are equally long."""


class Player(Protocol):
    """One side of a match: a NamedTuple with compiled methods, or any Python object."""

    def choose(self, game: Game, position: Position, rng: np.ndarray) -> int:
        """A legal move, or NO_MOVE to resign. `rng` is the match's random stream."""

    def observe(self, colour: int, move: int) -> None:
        """An opponent is told every move, whoever chose it. NO_MOVE begins a new game."""


@cache
def square_name(square: int) -> str:
    """Such as `a1` for square 0."""
    return f"{'abcdefgh'[square % 8]}{square // 8 + 1}"
