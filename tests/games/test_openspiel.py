"""OpenSpiel's games, and what is left out or refused for a game that does not offer it."""

import io
import sys

import numpy as np
import pyspiel
import pytest
import torch

import dqn_dynamic as dqn
from dqn_dynamic.compiled.bits import squares
from dqn_dynamic.games.transcript import planes_of
from dqn_dynamic.training.model import Model
from dqn_dynamic.training.trainer import Trainer
from tests.commands import command, config
from tests.positions import random_game
from tests.stored_sweeps import stored_sweep, stored_tournament
from tests.training.test_trainer import finish, finished, summary

UNLIKE_GAMES = [
    "hex(board_size=7)",  # 441 inputs
    "clobber(rows=4,columns=4)",  # Pieces move, and there are 64 actions.
    "go(board_size=7,komi=0.5)",  # Stones are captured, and games last over 64 moves.
    "dots_and_boxes(num_rows=2,num_cols=3)",  # A player may move again.
    "tic_tac_toe",  # It has draws.
]


def of(name):
    return "game=openspiel", f"openspiel.game='{name}'"


@pytest.mark.parametrize("name", UNLIKE_GAMES)
def test_positions_are_openspiels(name):
    game = config(*of(name)).new_game()
    for seed in range(5):
        state = pyspiel.load_game(name).new_initial_state()
        for position, move in random_game(game, seed):
            assert squares(position.legal) == state.legal_actions()
            if move is None:
                assert game.outcome(position) == state.returns()[position.player]
                break
            seen = np.abs(planes_of(game, position)).ravel()
            expected = state.observation_tensor(state.current_player())
            assert np.flatnonzero(seen).tolist() == np.flatnonzero(expected).tolist()
            assert position.player == state.current_player()
            state.apply_action(move)


@pytest.mark.parametrize(("name", "sign"), [("tic_tac_toe", -1), (UNLIKE_GAMES[1], 1)])
def test_a_tensor_that_both_players_share_is_negated_for_the_second(name, sign):
    game = config(*of(name)).new_game()
    second, _ = random_game(game, 0)[1]
    assert set(planes_of(game, second).ravel()) == {0, sign}


@pytest.mark.parametrize("name", UNLIKE_GAMES)
def test_training_resumes_to_identical_results(name):
    settings = config(
        *of(name), "variant=p1+p2", "q.trace=0.5", "episodes=12", "evaluation.final_games=4"
    )
    paused = Trainer(settings)
    paused.train(lambda: True)
    assert summary(finish(Trainer(settings, paused.snapshot()))) == summary(
        finish(Trainer(settings))
    )


def test_it_learns():
    trial = config(
        *of("connect_four"), "learner=raw", "episodes=1000", "evaluation.final_games=300"
    )
    assert summary(finish(Trainer(trial)))["final_win_rate"] > 0.65


@pytest.mark.parametrize("learner", ["dynamic", "raw"])
def test_a_model_gives_the_same_values_in_torch(learner):
    model = Model.read(finished(*of(UNLIKE_GAMES[0]), f"learner={learner}", "episodes=3"))
    position = model.sample_positions(3)[-1]
    values = model.move_values(position)
    outputs = model.to_torch()(torch.tensor(planes_of(model.game, position))[None])[0]
    assert outputs[list(values)].tolist() == pytest.approx(list(values.values()), abs=1e-5)


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        (of("hexx"), "no game hexx. Did you mean hex"),
        (of("hex(size=7)"), "cannot load hex.size=7.: Unknown parameter"),
        (of("backgammon"), "it has chance"),
        (of("dark_hex"), "it has hidden information"),
        (of("oshi_zumo"), "do not take turns"),
        (of("cliff_walking"), "not for two players"),
        (of("chess"), "4,674 actions, and the limit is 64"),
        (of("mancala"), "inputs are not binary"),
        ((*of("tic_tac_toe"), "learner=cnn"), "learner=cnn works only with"),
        ((*of("tic_tac_toe"), "learner=patches"), "learner=patches works only with"),
        ((*of("tic_tac_toe"), "measure_every=10"), "measure_every has no effect"),
        ((*of("tic_tac_toe"), "task.permutation=1"), "task.permutation works only with"),
        ((*of("tic_tac_toe"), "task.opponent=heuristic"), "a game that has a heuristic"),
        ((*of("tic_tac_toe"), "soinn.inputs=[0-27]"), "within the game's inputs, 0-26"),
        ((*of("tic_tac_toe"), "compare.measure=heuristic_score"), "No arm of this sweep has"),
    ],
)
def test_what_does_not_fit_is_refused_with_the_reason(overrides, reason):
    with pytest.raises(dqn.BadInput, match=reason):
        config(*overrides)


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    trials = ("seed=0", "episodes=20", "evaluation.final_games=4")
    return stored_sweep(tmp_path_factory.mktemp("runs"), *of("tic_tac_toe"), *trials, reports=True)


def test_the_report_leaves_out_the_heuristic_and_the_prototypes(swept):
    figures = swept.folder.figures
    assert dqn.load_results(swept.folder.path)["heuristic_score"].isna().all()
    assert "heuristic" not in (figures / "table.tex").read_text()
    assert (figures / "soinn.png").exists()
    assert not (figures / "prototypes.png").exists()


def test_a_report_needs_no_openspiel(swept, monkeypatch):
    monkeypatch.setitem(sys.modules, "dqn_dynamic.games.openspiel", None)
    assert command("report", swept.folder.path).exit_code == 0
    assert "pip install '.[openspiel]'" in command("train", "game=openspiel").output


def test_models_meet_only_at_their_own_game(swept):
    model = next(iter(swept.finished().values())).path
    other = Model.read(finished(*of("connect_four"), "episodes=1"))
    with pytest.raises(dqn.BadInput, match="tic_tac_toe and the other OpenSpiel's connect_four"):
        dqn.evaluate(model, other)
    with pytest.raises(dqn.BadInput, match="has no heuristic"):
        dqn.evaluate(model, "heuristic")
    with pytest.raises(dqn.BadInput, match=r"only about \d+ random openings"):
        dqn.evaluate(model, openings="random", games=5000)
    assert len(stored_tournament(swept).tournament.entrants) == len(swept.plan.arms) + 1


def test_a_person_can_play(swept, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("04\nquit\n"))
    played = command("play", next(iter(swept.finished().values())).path)
    assert "04: x(1,1)" in played.output
    assert "The model plays 0" in played.output
