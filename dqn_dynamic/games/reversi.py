"""Reversi as a `Game`."""

from typing import NamedTuple

import numpy as np

from dqn_dynamic.compiled.bits import count, first, rest, set_plane
from dqn_dynamic.compiled.jit import method
from dqn_dynamic.component import Config, GameFacts
from dqn_dynamic.games.base import BLACK, Game, Position, square_name
from dqn_dynamic.games.reversi_rules import (
    edge_table,
    legal_moves,
    place,
    stable_discs,
    stable_gain,
)

# Lucas and Runarsson's weighted piece counter, in hundredths so that ties are exact.
_QUADRANT = [[100, -25, 10, 5], [-25, -25, 1, 1], [10, 1, 5, 2], [5, 1, 2, 1]]
_SQUARE_WEIGHTS = np.pad(_QUADRANT, (0, 4), mode="symmetric").ravel()

_BLACK_START = 1 << 28 | 1 << 35  # e4, d5
_WHITE_START = 1 << 27 | 1 << 36  # d4, e5
_FACTS = GameFacts(
    usual_moves=60,
    planes=["discs", "legal", "stable_gain", "stable"],
    grid=np.arange(64).reshape(8, 8).tolist(),
)


class Reversi(NamedTuple):
    edges: np.ndarray  # uint8[2, 256, 256], from `edge_table`

    @method
    def start(self) -> Position:
        return Position(_BLACK_START, _WHITE_START, legal_moves(_BLACK_START, _WHITE_START), BLACK)

    @method
    def play(self, position: Position, move: int) -> Position:
        own, other = place(position.own, position.other, move)
        replies = legal_moves(other, own)
        if replies:
            return Position(other, own, replies, 1 - position.player)
        return Position(own, other, legal_moves(own, other), position.player)

    @method
    def outcome(self, position: Position) -> int:
        return np.sign(count(position.own) - count(position.other))

    @method
    def margin(self, position: Position) -> float:
        own = count(position.own)
        other = count(position.other)
        return (own - other) / (own + other)

    @method
    def fill_planes(self, position: Position, planes: np.ndarray) -> None:
        own, other, legal, _ = position
        set_plane(planes, 0, own, other)
        set_plane(planes, 1, legal, 0)
        if len(planes) > 2:
            stable = stable_discs(self.edges, own, other)
            good, bad = stable_gain(self.edges, own, other, legal, stable)
            set_plane(planes, 2, good, bad)
            if len(planes) > 3:
                set_plane(planes, 3, stable, stable_discs(self.edges, other, own))

    @method
    def heuristic(self, position: Position, move: int) -> float:
        own, _ = place(position.own, position.other, move)
        flipped = own & position.other
        gain = _SQUARE_WEIGHTS[move]
        while flipped:
            gain += 2 * _SQUARE_WEIGHTS[first(flipped)]
            flipped = rest(flipped)
        return float(gain)

    def facts(self) -> GameFacts:
        return _FACTS

    def symmetries(self) -> np.ndarray:
        board = np.array(_FACTS.grid)
        return np.array([np.rot90(side, n).ravel() for side in (board, board.T) for n in range(4)])

    def notation(self, move: int) -> str:
        return square_name(move)


class ReversiConfig(Config):
    behaviour = 1

    def new_game(self) -> Game:
        return Reversi(edge_table())

    def game_facts(self) -> GameFacts:
        return _FACTS
