import csv
import os
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from dqn_dynamic.compiled.bits import bitboard, first, rest, squares
from dqn_dynamic.compiled.jit import kernel
from dqn_dynamic.games.base import BLACK, Position
from dqn_dynamic.games.reversi import ReversiConfig
from dqn_dynamic.games.reversi_rules import legal_moves
from dqn_dynamic.games.transcript import planes_of, replay
from tests.commands import ROOT
from tests.positions import random_game
from tests.references import reversi as naive

GAME = ReversiConfig().new_game()
TOURNAMENT = Path(os.environ.get("TOURNAMENT_GAMES", ROOT.parent / "shared/tournament-games.tsv"))


@kernel
def perft(game, depth, stack):
    """A pass is a ply, and a finished game is one leaf."""
    own, other, legal, player = game.start()
    stack[0, 0], stack[0, 1], stack[0, 2], stack[0, 3], stack[0, 4] = own, other, legal, player, 0
    leaves, size = 0, 1
    while size:
        size -= 1
        own, other, moves, player, plies = stack[size]
        position = Position(own, other, moves, player)
        while moves:
            after, moves = game.play(position, first(moves)), rest(moves)
            reached = plies + (2 if after.player == player else 1)
            if reached >= depth or not after.legal:
                leaves += 1
            else:
                for field in range(4):
                    stack[size, field] = after[field]
                stack[size, 4], size = reached, size + 1
    return leaves


def test_perft():
    counts = [perft(GAME, depth, np.zeros((400, 5), np.int64)) for depth in range(1, 11)]
    assert counts == [4, 12, 56, 244, 1396, 8200, 55092, 390216, 3005288, 24571284]


def test_h8_is_a_square_like_any_other():
    own, other, h8 = 1 << 61, 1 << 62, bitboard(1 << 63)
    assert legal_moves(own, other) == h8
    assert legal_moves(h8, other) == own
    assert squares(GAME.play(Position(own, other, h8, BLACK), 63).own) == [61, 62, 63]


@pytest.mark.skipif(not TOURNAMENT.exists(), reason="needs WTHOR games in $TOURNAMENT_GAMES")
def test_tournament_games_replay():
    with TOURNAMENT.open() as file:
        records = list(csv.DictReader(file, delimiter="\t"))
    assert records
    for record in records:
        *before, end = replay(GAME, record["moves"])
        black, white = end[:2] if end.player == BLACK else end[1::-1]
        assert not end.legal
        assert len(squares(black)) == int(record["black_discs"])
        assert len(squares(white)) == int(record["white_discs"])
        assert sum(a.player == b.player for a, b in pairwise(before)) == int(record["passes"])


@pytest.mark.parametrize("seed", range(12))
def test_planes_match_the_reference(seed):
    for position, _ in random_game(GAME, seed):
        assert planes_of(GAME, position).reshape(4, 64).tolist() == naive.planes(
            naive.board_of(position)
        )


def test_no_stable_disc_is_ever_flipped():
    for seed in range(400):
        promised = np.zeros(64)
        for position, _ in random_game(GAME, seed):
            discs, _, _, stable = planes_of(GAME, position).reshape(4, 64) * (
                1 - 2 * position.player
            )
            assert (discs == promised)[promised != 0].all()
            promised = np.where(stable, stable, promised)
        assert promised.any() or discs.tolist().count(0)


def test_the_heuristic_ranks_moves_by_the_weighted_disc_sum():
    half = [
        [1.00, -0.25, 0.10, 0.05, 0.05, 0.10, -0.25, 1.00],
        [-0.25, -0.25, 0.01, 0.01, 0.01, 0.01, -0.25, -0.25],
        [0.10, 0.01, 0.05, 0.02, 0.02, 0.05, 0.01, 0.10],
        [0.05, 0.01, 0.02, 0.01, 0.01, 0.02, 0.01, 0.05],
    ]
    weights = np.ravel(half + half[::-1])
    for position, move in random_game(GAME, 5)[:-1]:
        board = naive.board_of(position)
        change = np.subtract(
            list(naive.play(board, divmod(move, 8), 1).values()), list(board.values())
        )
        assert GAME.heuristic(position, move) == pytest.approx(100 * weights @ change)
