import json
import shutil
import socket
import subprocess
import sys

import pytest

import dqn_dynamic
from dqn_dynamic.config.files import shipped
from dqn_dynamic.config.planner import plan_sweep
from dqn_dynamic.component import SETTINGS
from dqn_dynamic.training.worker import FINISHED, advance
from tests.commands import QUICK, ROOT, Launch, hashes, runs, table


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


def test_a_dry_run_writes_nothing(tmp_path):
    assert "40 trials" in Launch("sweep", "--dry-run", cwd=tmp_path).succeed()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", sorted(path.stem for path in shipped("sweeps").glob("*.yaml")))
def test_every_arm_of_every_shipped_sweep_runs(name):
    for trial in plan_sweep(name, ["seed=0", "episodes=2", "evaluation.final_games=2"]).trials:
        assert advance(trial.config.model_dump(), b"", 60)[0] == FINISHED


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
    assert (typo.exit_code(), "Did you mean heuristic?" in typo.output) == (2, True)


def test_an_opponent_file_may_be_named_by_a_plain_word(undisturbed, tmp_path):
    shutil.copy(undisturbed / "smoke" / table(undisturbed)[0]["model"], tmp_path / "best")
    duel = Launch("evaluate", "best", "--opponent", "best", "--games", 10, cwd=tmp_path)
    assert "Score against best" in duel.succeed()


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
    assert (
        score.interval[0] < score.score == (score.wins + score.draws / 2) / 40 < score.interval[1]
    )


def test_a_busy_port_is_named(undisturbed):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        ui = Launch("ui", "--out", undisturbed, "--port", busy.getsockname()[1])
        assert (ui.exit_code(), "--port" in ui.output) == (2, True)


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
    where = "from dqn_dynamic.config.files import shipped; print(shipped('conf'))"
    assert str(site) in Launch("-c", where, program=[sys.executable], **installed).succeed()
    Launch("sweep", "smoke", program=[site / "bin/dqn-dynamic"], **installed).succeed()
    assert len(hashes(work / "runs")) == 8
