import csv
import re
import shutil
from unittest.mock import Mock

import pytest

import dqn_dynamic as dqn
from dqn_dynamic.report.build import write_report
from dqn_dynamic.training.model import Model
from dqn_dynamic.training.worker import Slice, State, advance
from tests.commands import QUICK, Launch, client, runs
from tests.stored_sweeps import FakePool, stored_sweep, stored_tournament
from tests.training.test_matches import FAULTY

ARMS = ("learner=raw", "episodes=1500", QUICK[1], "q.learning_rate=1e-9,0.03")


def test_short_and_lost_slices_change_no_game(tmp_path):
    results = stored_sweep(tmp_path, *ARMS, "seed=0,1")
    expected, fates = stored_tournament(results).tournament, iter(range(10**6))

    def answer(job):
        return advance(job._replace(seconds=0)) if next(fates) % 3 else Slice(State.LOST)

    shutil.rmtree(results.folder.matches)
    played = stored_tournament(results, pool := FakePool(1, answer)).tournament
    assert len(pool.jobs) > 100
    assert all((played.matches[pair] == scores).all() for pair, scores in expected.matches.items())


def test_the_tournament_counts_as_long_as_its_models_do(tmp_path):
    def shows(*overrides):
        write_report(results := stored_sweep(tmp_path, *ARMS, *overrides), print)
        page = results.folder.report.read_text()
        assert ('id="old-tournament"' in page) != ('id="ratings"' in page)
        assert (results.folder.figures / "tournament.csv").exists() == ('id="ratings"' in page)
        return 'id="ratings"' in page

    stored_tournament(stored_sweep(tmp_path, *ARMS, "seed=0,1"))
    assert shows("seed=0,1,2")
    assert not shows("seed=1,2")
    assert not shows("seed=0,1", "q.epsilon=0.2")
    assert shows("seed=0,1")


def test_best_goes_by_the_tournament_and_else_by_the_measure(tmp_path, capsys):
    results = stored_sweep(tmp_path, *ARMS, "seed=range(3)", "compare.measure=train_seconds")
    frame = dqn.load_results(out=tmp_path)
    leader = frame[frame["arm"] == frame.groupby("arm")["train_seconds"].mean().idxmin()]
    quickest = leader.sort_values("train_seconds")["weights_sha256"].iloc[0]
    assert dqn.load_model("best:smoke", out=tmp_path).sha256() == quickest

    played = stored_tournament(results).tournament
    by_seed = (played.scores(1, 0) + played.scores(1, 2)).sum(1)
    best = dqn.load_model(f"best:{results.folder.path}").config
    assert best.q.learning_rate == 0.03
    assert best.seed == by_seed.argmax()
    assert capsys.readouterr().err.endswith("by its tournament.\n")


@pytest.mark.parametrize(
    ("sweeps", "options", "cause"),
    [
        (["one"], {}, "takes 2 to 32 players"),
        (["one", "one"], {}, "named twice"),
        (["one", "four"], {}, "One model plays reversi and the other connect_four"),
        (["one"], {"opponents": "heuristc"}, "Did you mean heuristic"),
        (["one"], {"opponents": "gtp:no-such-engine"}, "Cannot start the engine"),
        (["one"], {"opponents": "random", "games": 10**6}, "would repeat some"),
    ],
)
def test_bad_input_is_refused(tmp_path, sweeps, options, cause):
    for name, game in (("one", "reversi"), ("four", "connect_four"))[: 1 + ("four" in sweeps)]:
        stored_sweep(tmp_path, "learner=raw", f"game={game}", *QUICK, name=name)
    with pytest.raises(dqn.BadInput, match=cause):
        dqn.tournament(*sweeps, out=tmp_path, **options)
    assert not list(tmp_path.glob("*/tournament.npz"))


def test_an_unfinished_search_is_named_with_the_command_that_goes_on(tmp_path):
    space = ("learner=raw", "q.epsilon=interval(0.01,0.5)", *QUICK)
    results = stored_sweep(tmp_path, *space, pool=FakePool(stop_after=1), tunes=True, budget=4)
    advice = f"has not ended.* dqn-dynamic tune {re.escape(str(results.folder.path))}$"
    with pytest.raises(dqn.BadInput, match=advice):
        dqn.tournament("smoke-tuned", out=tmp_path, opponents="random")
    with pytest.raises(dqn.BadInput, match=advice):
        dqn.load_model("best:smoke-tuned", out=tmp_path)


def test_stored_matches_are_taken_without_packing_their_models(tmp_path, monkeypatch):
    results = stored_sweep(tmp_path, "learner=raw", "q.epsilon=0.1,0.2", "seed=range(3)", *QUICK)
    expected = stored_tournament(results, opponents=()).tournament
    packed = Mock(wraps=Model.packed)
    monkeypatch.setattr(Model, "packed", packed)
    again = stored_tournament(results, pool := FakePool(), opponents=()).tournament
    assert again.digest() == expected.digest()
    assert not pool.jobs
    assert packed.call_count == 2  # the first round's, to check that they can play


@pytest.mark.slow
def test_on_ray_the_terminal_files_report_and_mlflow_agree(undisturbed, tmp_path):
    out = shutil.copytree(undisturbed, tmp_path / "runs")
    stored_sweep(out, *ARMS, "seed=range(3)", name="=<b>raw")
    (tmp_path / "mine.py").write_text(
        "import dqn_dynamic as dqn\n@dqn.opponent\ndef lowest(board): return board.legal[0]"
    )
    (tmp_path / "engine").write_text(f"#!/bin/sh\necho >>started\nexec {FAULTY[4:]} $1")
    (tmp_path / "engine").chmod(0o755)
    words = ("tournament", "smoke", "=<b>raw", "--games", 20, "--code", "mine.py")
    named = ("lowest", "gtp:./engine resign", "best:smoke")
    shown = Launch(*words, *(f"--opponent={name}" for name in named), cwd=tmp_path).succeed()

    with (out / "smoke/figures/tournament.csv").open() as file:
        rows = list(csv.DictReader(file))
    page = (out / "smoke/report.html").read_text()
    assert len(rows) == 2 * (6 + 4 * 3)
    assert {row["seeds"] for row in rows} == {"2"}
    assert {row["score"] for row in rows if row["opponent"] == named[1]} == {"1.0"}
    assert rows[-1]["player"] == named[1]
    assert "<b>raw" not in page
    assert any(row["player"].startswith("'=<b>raw: ") for row in rows)
    for row in rows:
        rating = f"{round(float(row['rating'])):+d}".replace("-", "−")
        assert f" {rating} " in shown
        assert f"<td>{rating} [" in page or f"<td>{rating}</td>" in page
    (report,) = runs(out, "report")
    uploaded = client(out).download_artifacts(report.info.run_id, "report.html", tmp_path)
    assert (tmp_path / uploaded).read_text() == page

    failed = Launch(*words, "--opponent", "gtp:./engine dies", cwd=tmp_path)
    assert failed.exit_code() == 1
    assert "ended without answering" in failed.output
    (tmp_path / "started").unlink()
    assert shown.partition("\nplayer")[2][:300] in Launch("report", "smoke", cwd=tmp_path).succeed()
    assert not (tmp_path / "started").exists()
