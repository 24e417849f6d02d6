"""What every compiled game must do."""

import numpy as np
import pyspiel
import pytest

from dqn_dynamic.compiled.bits import squares
from dqn_dynamic.compiled.random import Purpose, stream
from dqn_dynamic.games.base import BLACK
from dqn_dynamic.games.transcript import planes_of, replay
from dqn_dynamic.registry import GAMES
from dqn_dynamic.training.matches import play_match
from dqn_dynamic.training.players import HEURISTIC, RANDOM
from tests.positions import random_game

# OpenSpiel's name for each game, and its action for a square.
OPEN_SPIEL = {
    "reversi": ("othello", lambda square: square),
    "connect_four": ("connect_four", lambda square: square % 8),
}
PASS = 64

pytestmark = pytest.mark.parametrize("name", OPEN_SPIEL)


def test_rules_agree_with_open_spiel(name):
    game = GAMES[name]().new_game()
    their_name, action = OPEN_SPIEL[name]
    for seed in range(300):
        state = pyspiel.load_game(their_name).new_initial_state()
        for position, move in random_game(game, seed):
            if state.legal_actions() == [PASS]:
                state.apply_action(PASS)
            assert sorted(map(action, squares(position.legal))) == state.legal_actions()
            if move is None:
                assert game.outcome(position) == state.returns()[position.player]
            else:
                assert position.player == state.current_player()
                state.apply_action(action(move))


def test_planes_begin_with_the_discs_and_the_legal_moves(name):
    game = GAMES[name]().new_game()
    assert len(GAMES[name]().game_facts().planes) == 4
    assert game.start().player == BLACK
    for position, _ in random_game(game, 0):
        discs, legal, *_ = planes = planes_of(game, position).reshape(4, 64)
        assert list(np.flatnonzero(discs > 0)) == squares(position.own)
        assert list(np.flatnonzero(discs < 0)) == squares(position.other)
        assert list(np.flatnonzero(legal)) == squares(position.legal)
        assert set(np.flatnonzero(planes.any(0))) <= set(np.ravel(game.facts().grid))


def test_planes_turn_with_the_board(name):
    game = GAMES[name]().new_game()
    for symmetry in game.symmetries():
        for position, _ in random_game(game, 1):
            boards = (sum(1 << int(symmetry[s]) for s in squares(board)) for board in position[:3])
            turned = type(position)(*(b - (b >> 63 << 64) for b in boards), position.player)
            expected = planes_of(game, position).reshape(4, 64)
            assert (planes_of(game, turned).reshape(4, 64)[:, symmetry] == expected).all()


def test_transcripts_replay(name):
    game = GAMES[name]().new_game()
    played = random_game(game, 2)
    transcript = " ".join(game.notation(move).upper() for _, move in played[:-1])
    assert replay(game, transcript) == [position for position, _ in played]


def test_the_heuristic_beats_a_random_mover(name):
    game = GAMES[name]().new_game()
    rng = stream(0, Purpose.EVALUATION)
    results = [
        play_match(game, HEURISTIC, RANDOM, n % 2, np.zeros(0), 0.0, rng) for n in range(300)
    ]
    assert np.mean(np.array(results) > 0) > 0.72
