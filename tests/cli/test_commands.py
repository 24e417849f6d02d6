import json
import re
import shutil
import socket
import subprocess
import sys

import pytest
import yaml

import dqn_dynamic
from dqn_dynamic.games.reversi import ReversiConfig
from dqn_dynamic.games.transcript import replay
from dqn_dynamic.registry import SETTINGS
from tests.commands import (
    EXAMPLE,
    QUICK,
    ROOT,
    Launch,
    checkpoints,
    client,
    hashes,
    runs,
    table,
    verdicts,
    wait_for,
)
from tests.stored_sweeps import stored_sweep


def test_inspect():
    lines = [
        json.loads(line)
        for line in Launch("inspect", "F5 d6", "C3", "--json").succeed().splitlines()
    ]
    assert [line["to_move"] for line in lines] == ["black", "white", "black", "white"]
    assert list(lines[0]) == ["to_move", "discs", "legal", "stable_gain", "stable"]
    assert [at for at, value in enumerate(lines[0]["legal"]) if value] == [19, 26, 37, 44]
    wipe_out = Launch("inspect", "e6f4e3f6g5d6e7f5c5", "--json").succeed()
    assert json.loads(wipe_out.splitlines()[-1])["to_move"] is None
    assert "5 . . . X X X . ." in Launch("inspect", "f5").succeed()


def test_settings_are_all_listed():
    listing = Launch("settings").succeed()
    assert all(f"\n{key}=" in f"\n{listing}" for key in SETTINGS)


@pytest.mark.parametrize(
    "written", ["1. F5 D6 2. C3 D3", "f5-d6-c3-d3", "1.f5 d6; 2.c3 d3", "ｆ５ｄ６，ｃ３ｄ３"]
)
def test_transcripts_as_people_write_them(written):
    assert replay(ReversiConfig().new_game(), written) == replay(
        ReversiConfig().new_game(), "f5d6c3d3"
    )


@pytest.mark.parametrize("word", ["PA", " pass ", "--", " -- "])
def test_a_forced_pass_may_be_written(word):
    before = "d3c3b3b2f5a3a1c1"  # black has no move
    assert replay(ReversiConfig().new_game(), f"{before}{word}e3") == replay(
        ReversiConfig().new_game(), f"{before}e3"
    )


def test_names_in_any_language_under_the_c_locale(tmp_path):
    (tmp_path / "私.yaml").write_text("variants: {提案: {p1: true}}", encoding="utf-8")
    words = ("私.yaml", "variant=提案", "--cfg", "job")
    assert "提案" in Launch("sweep", *words, env={"LC_ALL": "C"}, cwd=tmp_path).succeed()


def test_what_will_run_is_shown_and_nothing_is_written(tmp_path):
    shown = Launch("sweep", "-m", "soinn.max_age=12,50", "--dry-run", cwd=tmp_path).succeed()
    assert "80 trials" in shown
    assert "p1, soinn.max_age=12: p1=true p2=false soinn.max_age=12" in shown
    assert "memory: about" in shown
    configs = yaml.safe_load_all(Launch("sweep", "--cfg", "job", cwd=tmp_path).succeed())
    switches = [(c["variant"], c["p1"], c["q"]["gamma"]) for c in configs]
    assert switches[::3] == [("baseline", False, 0.99), ("p1+p2", True, 0.99)]
    listed = Launch("sweep", "--help").succeed()
    assert "variant: baseline, p1, p1+p2, p2" in listed
    assert "turnover" in listed
    assert not list(tmp_path.iterdir())


def test_evaluate_by_path_and_by_run_id(undisturbed):
    row, other = table(undisturbed)[:2]
    (run,) = (
        r for r in runs(undisturbed) if r.data.tags["weights_sha256"] == row["weights_sha256"]
    )
    path = undisturbed / "smoke" / row["model"]
    by_path = Launch("evaluate", path, "--opponent", "heuristic").succeed()
    assert "95% interval" in by_path
    assert (
        Launch(
            "evaluate", run.info.run_id, "--opponent", "heuristic", "--out", undisturbed
        ).succeed()
        == by_path
    )
    duel = Launch(
        "evaluate", path, "--opponent", undisturbed / "smoke" / other["model"], "--games", 50
    )
    assert "probability 0.1" in duel.succeed()
    typo = Launch("evaluate", path, "--opponent", "heuristc")
    assert typo.exit_code() == 2
    assert "Did you mean heuristic?" in typo.output


def test_an_opponent_file_may_be_named_by_a_plain_word(undisturbed, tmp_path):
    shutil.copy(undisturbed / "smoke" / table(undisturbed)[0]["model"], tmp_path / "best")
    duel = Launch("evaluate", "best", "--opponent", "best", "--games", 10, cwd=tmp_path)
    assert "Score against best" in duel.succeed()


@pytest.mark.slow
def test_a_stored_plan_reproduces_its_sweep(tmp_path):
    overrides = ("variant=p1", "learner=patches", "seed=3", *QUICK)
    first, second = tmp_path / "first", tmp_path / "second"
    Launch("sweep", "smoke", *overrides, "--out", first).succeed()
    Launch("sweep", first / "smoke/sweep.json", "--out", second).succeed()
    assert hashes(first) == hashes(second) != []
    assert (second / "smoke/figures/prototypes.png").exists()


def test_play_to_the_end(undisturbed):
    game = Launch(
        "play",
        undisturbed / "smoke" / table(undisturbed)[0]["model"],
        "--q-values",
        stdin=subprocess.PIPE,
    )
    every_square = "".join(f"{file}{rank}\n" for file in "abcdefgh" for rank in range(1, 9))
    game.process.communicate(every_square.encode() * 40)
    assert "is not a legal move" in game.succeed()
    assert game.output.endswith(("You win.\n", "The model wins.\n", "A draw.\n"))


def test_the_python_api(tmp_path):
    frame = dqn_dynamic.run_sweep("smoke", "variant=p2", *QUICK, out=tmp_path, workers=1)
    row = dqn_dynamic.run_trial("variant=p2", "seed=1", *QUICK, out=tmp_path)
    assert list(frame["seed"]) == [0, 1]
    assert row["weights_sha256"] == frame["weights_sha256"][1]
    assert dqn_dynamic.load_results("smoke", out=tmp_path).equals(frame)
    curves = dqn_dynamic.load_curves(row["model"])
    assert curves["won"].mean() == curves["win_rate"][30] == row["mean_win_rate"]
    model = dqn_dynamic.load_model(row["model"])
    assert model.sha256() == row["weights_sha256"]
    score = dqn_dynamic.evaluate(model, games=40)
    assert dqn_dynamic.evaluate(row["model"], games=40) == score
    assert (
        score.interval[0] < score.score == (score.wins + score.draws / 2) / 40 < score.interval[1]
    )


def test_other_questions_and_two_sweeps_side_by_side(tmp_path):
    common = ("learner=raw", "seed=range(6)", "episodes=600", QUICK[1])
    stored_sweep(tmp_path, *common, "q.epsilon=0.1,0.2", "q.learning_rate=1e-9", name="idle")
    stored_sweep(tmp_path, *common, "q.epsilon=0.1,0.2", "q.learning_rate=0.03", name="keen")
    compared = dqn_dynamic.compare("idle", tmp_path / "keen", out=tmp_path)
    assert (
        list(compared["arm"]) == list(compared["reference"]) == ["q.epsilon=0.1", "q.epsilon=0.2"]
    )
    assert list(compared["difference"]) == pytest.approx(
        compared["arm_mean"] - compared["reference_mean"]
    )
    assert (compared["difference"] > 0.1).all()
    shown = Launch("compare", "idle", "keen", "--out", tmp_path).succeed()
    assert "What differs: q.learning_rate: 1e-09 → 0.03" in shown

    declared = (tmp_path / "keen/comparisons.csv").read_bytes()
    asked = ("--reference", "0.2", "--measure", "heuristic_score")
    Launch("report", tmp_path / "keen", *asked).succeed()
    ((row,),) = map(verdicts, tmp_path.glob("keen/questions/*"))
    assert row["reference"] == "q.epsilon=0.2"
    assert row["measure"] == "heuristic_score"
    assert (tmp_path / "keen/comparisons.csv").read_bytes() == declared

    stored_sweep(tmp_path, "learner=raw", "seed=0", *QUICK, name="keen")
    everything = dqn_dynamic.load_results("keen", out=tmp_path, all=True)
    assert everything.groupby(["in_plan", "q.learning_rate"]).size().to_dict() == {
        (False, 0.03): 12,
        (True, 0.01): 1,
    }
    curves = dqn_dynamic.load_curves("idle", out=tmp_path)
    joined = curves.merge(dqn_dynamic.load_results("idle", out=tmp_path), on=["arm", "seed"])
    assert len(joined) == len(curves)
    assert set(joined.groupby(["arm", "seed"]).size()) == {600}


def test_loading_a_model_leaves_the_caller_as_it_was(undisturbed, tmp_path):
    (cnn,) = (
        stored_sweep(tmp_path, "learner=cnn", "seed=0", "episodes=1", QUICK[1]).finished().values()
    )
    script = f"""
import os, sys, torch, dqn_dynamic as dqn
def state(): return dict(os.environ), torch.get_num_threads(), torch.get_rng_state().tolist()
torch.set_num_threads(3); before = state()
dqn.load_model({runs(undisturbed)[0].info.run_id!r}, out={str(undisturbed)!r}).to_torch()
dqn.evaluate({str(cnn.path)!r}, games=2)
assert state() == before and "mlflow" not in sys.modules"""
    Launch("-c", script, program=[sys.executable]).succeed()


def test_a_busy_port_is_named(undisturbed):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        ui = Launch("ui", "--out", undisturbed, "--port", busy.getsockname()[1])
        assert ui.exit_code() == 2
        assert "--port" in ui.output


@pytest.mark.slow
def test_the_wheel_runs_a_sweep_in_an_empty_folder(tmp_path):
    site, work = tmp_path / "site", tmp_path / "work"
    work.mkdir()
    Launch(
        program=[sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=ROOT,
    ).succeed()
    (wheel,) = tmp_path.glob("*.whl")
    Launch(
        "install",
        "--no-deps",
        "--no-index",
        "--target",
        site,
        wheel,
        program=[sys.executable, "-m", "pip"],
    ).succeed()
    installed = {"cwd": work, "env": {"PYTHONPATH": site}}
    where = "from dqn_dynamic.version import shipped; print(shipped('conf'))"
    assert str(site) in Launch("-c", where, program=[sys.executable], **installed).succeed()
    program = {"program": [site / "bin/dqn-dynamic"], **installed}
    Launch("sweep", "smoke", **program).succeed()
    assert len(hashes(work / "runs")) == 8

    for path in EXAMPLE.parent.glob("*.*"):
        shutil.copy(path, work)
    words = ("sweep", "sweep.yaml", "variant=bias", "seed=0", "episodes=20000")
    killed = Launch(*words, **program)
    wait_for(lambda: checkpoints(work / "runs"))
    killed.process.kill()
    assert "go on from a checkpoint" in Launch(*words, **program).succeed()
    stored_sweep(tmp_path, *words[2:], sweep=EXAMPLE)
    assert hashes(work / "runs", "sweep") == hashes(tmp_path, "sweep")
    (run,) = [run for run in runs(work / "runs") if run.data.params["variant"] == "bias"]
    listed = client(work / "runs").list_artifacts(run.info.run_id, "code")
    assert [file.path for file in listed] == ["code/bias_heir.py"]


def test_play_marks_the_last_move_and_takes_one_back(undisturbed):
    game = Launch("play", "best:smoke", "--out", undisturbed, stdin=subprocess.PIPE)
    game.process.communicate(b"undo\nf5\nUndo\nf5\nquit\n")
    start, again, reply, back, same = re.findall(r"(?m)^  a b.*(?:\n\d.*){8}", game.succeed())
    assert start == again == back != reply == same
    file, rank = re.search(r"The model plays (\w)(\d)", game.output).groups()
    assert reply.splitlines()[int(rank)].index(">O") == 1 + 2 * "abcdefgh".index(file)
    assert ">" not in start
    assert "You have not moved yet." in game.output
