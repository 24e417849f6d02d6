"""Openings, and engines as opponents."""

import os
import shlex
import sys
from pathlib import Path

import numpy as np
import psutil
import pyspiel
import pytest

import dqn_dynamic as dqn
from benchmarks.published import published
from dqn_dynamic.compiled.random import Purpose, stream
from dqn_dynamic.games.base import square_name
from dqn_dynamic.games.reversi import ReversiConfig
from dqn_dynamic.training.matches import play_series
from dqn_dynamic.training.model import Model
from dqn_dynamic.training.players import HEURISTIC, FunctionPlayer
from dqn_dynamic.training.trainer import Trainer
from tests.commands import ROOT, config, title

RHINO = Path("/usr/games/gtp-rhino")
FAULTY = f"gtp:{shlex.join([sys.executable, str(Path(__file__).with_name('faulty_engine.py'))])}"
STRICT = f"gtp:{shlex.join([sys.executable, str(Path(__file__).with_name('strict_engine.py'))])}"
OPENINGS = ["f5d6c3d3c4", "f5f6e6f4", "f5f4e3f6d3", "d3c3b3b2f5a3a1c1"]  # the last ends in a pass


def trained(*overrides):
    (trainer := Trainer(config("learner=raw", *overrides))).train()
    return Model(trainer.config, trainer.learner.model())


@pytest.fixture(scope="module")
def model():
    return trained("episodes=1000")


def listed(tmp_path, text, encoding="utf-8"):
    (path := tmp_path / "openings.txt").write_bytes(text.encode(encoding))
    return path


def refereed(model, opening, colour):
    """The model against the lowest legal square, with OpenSpiel keeping the rules."""
    state, position = pyspiel.load_game("othello").new_initial_state(), model.game.start()
    squares = {square_name(square): square for square in range(64)}
    moves = [squares[opening[at : at + 2]] for at in range(0, len(opening), 2)]
    while not state.is_terminal():
        if (move := min(state.legal_actions())) < 64:
            if moves:
                move = moves.pop(0)
            elif state.current_player() == colour:
                move = max(values := model.move_values(position), key=values.get)
            position = model.game.play(position, move)
        state.apply_action(move)
    return state.returns()[colour]


def test_each_opening_is_played_once_from_each_side_without_noise(model, tmp_path):
    results = [refereed(model, opening, colour) for opening in OPENINGS for colour in (0, 1)]
    file = listed(tmp_path, "\n".join(OPENINGS))
    score = dqn.evaluate(model, lambda board: min(board.legal), openings=file)
    assert [score.wins, score.draws, score.losses] == [
        results.count(result) for result in (1, 0, -1)
    ]
    assert 0 < score.wins < 8


def test_a_model_draws_every_pair_with_itself(model):
    score = dqn.evaluate(model, model, openings="random", games=200)
    assert score.score == 0.5
    assert score.noise == 0
    assert score.wins > 80
    assert score.interval == pytest.approx((0.404, 0.596), abs=1e-3)  # Wilson's for 100, not 200


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_openings_file_as_people_save_it(model, tmp_path, encoding):
    clean = dqn.evaluate(model, "heuristic", openings=listed(tmp_path, "\n".join(OPENINGS)))
    lines = [
        "# mine",
        *(f" {opening.upper()}  # a note" for opening in OPENINGS),
        "",
        ",,",
        "1. f5 f6 2. e6 f4",
        "F5f6E6f4  Parallel",
        "f5 f6 e6 f4 - X-square opening (t3)",
        '"f5f6e6f4","No-Kung, 1982"',
        "f5f6e6f4\u3000虎",
    ]
    assert (
        dqn.evaluate(model, "heuristic", openings=listed(tmp_path, "\r\n".join(lines), encoding))
        == clean
    )


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("f5\nf5f5", {}, "openings.txt, line 2: Move 2, 'f5', is not legal"),
        ('[Event "Open"]\n\n1. F5 D6', {}, "line 1: .* not a list of moves.* one opening on each"),
        (f"f5\n{'.' * 27}12......21{'.' * 27}", {}, "line 2: .* not a list of moves"),
        ("f5 d6 c9", {}, "not a list of moves"),
        ("f5 d6 c", {}, "not a list of moves"),
        ("f5 d6 then c3", {}, "not a list of moves"),
        ("e6f4e3f6g5d6e7f5c5", {}, "line 1: that is a finished game"),
        ("\n# nothing\n", {}, "holds no opening"),
        ("f5\nd3", {"games": 6}, "2 different openings, enough for 4 games"),
        ("f5\nd3", {"games": 3}, "must be even"),
        ("f5\n" * 10**6, {}, "larger than the limit"),
    ],
    ids=range(11),
)
def test_bad_openings_are_named(model, tmp_path, text, options, cause):
    with pytest.raises(dqn.BadInput, match=cause):
        dqn.evaluate(model, openings=listed(tmp_path, text), **options)


@pytest.mark.skipif(not RHINO.exists(), reason="needs Debian's grhino")
def test_rhino_follows_openings_passes_and_random_moves(model, tmp_path):
    deep, shallow = (f"gtp:{RHINO} -m {n} -e {n} -w {n} -b 0 -r 0" for n in (3, 1))
    against_deep = dqn.evaluate(model, deep, openings="random", games=60)
    assert against_deep.score < dqn.evaluate(model, shallow, openings="random", games=60).score
    assert dqn.evaluate(model, deep, openings="random", games=60) == against_deep
    assert dqn.evaluate(model, deep, openings=listed(tmp_path, OPENINGS[-1])).losses
    assert dqn.evaluate(model, deep, noise=0.3, games=20).losses


@pytest.mark.parametrize("openings", ["random", "ending in a pass"])
def test_an_engine_that_must_be_told_of_passes_finishes_its_games(model, tmp_path, openings):
    options = {"openings": "random", "games": 40}
    if openings != "random":
        options = {"openings": listed(tmp_path, f"{OPENINGS[-1]}\n{OPENINGS[-1]}e3")}
    expected = dqn.evaluate(model, lambda board: min(board.legal), **options)
    assert dqn.evaluate(model, STRICT, **options) == expected


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("dies", "ended without answering `genmove white`. Its last words: my last words"),
        ("hangs", "did not answer `genmove white` in 2 s"),
        ("babbles", "did not answer `genmove white` in 2 s"),
        ("refuses", r"refused `play black \w\d`: no such move"),
        ("A1", r"played 'A1' after \w\d, and only"),
        ("pass", "played 'pass'"),
    ],
)
def test_a_faulty_engine_is_named_and_ended(model, fault, cause):
    with pytest.raises(dqn.Error, match=cause):
        dqn.evaluate(model, f"{FAULTY} {fault}", noise=1e-9, move_seconds=2)
    assert not any("faulty_engine" in title(child) for child in psutil.Process().children())


def test_a_resignation_is_a_win(model):
    score = dqn.evaluate(model, f"{FAULTY} resign", openings="random", games=6)
    assert score.wins == 6
    assert score.resignations == 6
    assert score.score == 1


@pytest.mark.parametrize(
    ("opponent", "options", "cause"),
    [
        (
            "gtp:no-such-engine -x",
            {},
            "Cannot start the engine gtp:no-such-engine -x: No such file",
        ),
        ("gtp:", {}, "it is empty"),
        ("gtp:'a", {}, "No closing quotation"),
        (f"{FAULTY} resign", {"noise": 0}, "would repeat the same two games"),
        (Path(f"{FAULTY} resign"), {}, "is neither a file"),
    ],
)
def test_engines_that_cannot_play_are_refused(model, opponent, options, cause):
    with pytest.raises(dqn.BadInput, match=cause):
        dqn.evaluate(model, opponent, **options)


def test_no_shell_reads_an_engines_command(model, tmp_path):
    dqn.evaluate(model, f"{FAULTY} resign ; touch {tmp_path}/made", games=2)
    assert not list(tmp_path.iterdir())


def test_connect_four_has_openings_but_no_engines():
    model = trained("game=connect_four", "episodes=2000")
    assert dqn.evaluate(model, openings="random", games=100).score > 0.7
    with pytest.raises(dqn.BadInput, match="Engines play reversi"):
        dqn.evaluate(model, f"{FAULTY} resign")


def test_the_published_players_score_as_published(monkeypatch):
    file = Path(os.environ.get("NTUPLE_PLAYER", ROOT.parent / "shared/othello/co-cma-es.player"))
    if not file.exists():
        pytest.skip("needs Co-CMA-ES's published weights in $NTUPLE_PLAYER")
    monkeypatch.setenv("NTUPLE_PLAYER", str(file))
    results, rng = np.zeros(600, np.int8), stream(0, Purpose.LATER_GAMES)
    play_series(
        ReversiConfig().new_game(),
        FunctionPlayer(published),
        HEURISTIC,
        np.zeros((300, 0)),
        0.1,
        rng,
        0,
        results,
    )
    assert (results.mean() + 1) / 2 == pytest.approx(0.746, abs=0.05)
