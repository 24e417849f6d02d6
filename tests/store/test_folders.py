"""A folder is one sweep: no typo, copy or second command changes or loses it."""

import json
import shutil
from pathlib import Path

import pytest

import dqn_dynamic as dqn
from dqn_dynamic.store.adoption import unneeded_files
from dqn_dynamic.training.worker import Slice, State
from tests.commands import QUICK, command, hashes, table
from tests.stored_sweeps import FakePool, started_from, stored_sweep, stored_tournament

ONE = ("variant=p1", "seed=0", *QUICK)
GAMMA = "q.gamma='${oc.decode:${oc.env:GAMMA,0.9}}'"
SPACE = "q.epsilon=interval(0,1)"
MEASURE = "import dqn_dynamic as dqn\n@dqn.measure\ndef number(model): return {}"


@pytest.fixture
def out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "runs"


def run(out, *overrides, **options):
    stored_sweep(out, *overrides, pool=(pool := FakePool()), **options)
    return started_from(pool)


def remove_unneeded(folder):
    for _, files in list(unneeded_files(folder)):
        for file in files:
            file.unlink()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", ["/typo/smoke", "smoke.v2", "old/smoke", "smoke.yaml", ""])
def test_a_name_is_never_guessed(out, name):
    run(out, *ONE)
    for use in (dqn.load_results, dqn.load_curves, lambda name: dqn.load_model(f"best:{name}")):
        if name or use is not dqn.load_curves:
            with pytest.raises(dqn.BadInput, match="neither a sweep's folder"):
                use(name)
    assert command("clean", name, "--yes").exit_code == 2


def test_a_name_that_fits_two_folders_is_refused(out, tmp_path):
    run(out, *ONE)
    shutil.copytree(out / "smoke", tmp_path / "smoke")
    assert "could be ./smoke or runs/smoke" in command("status", "smoke").output
    assert command("status", "./smoke").exit_code == 0


def test_clean_keeps_the_models_that_a_failed_measure_will_start_from(out):
    run(out, *ONE)
    Path("m.py").write_text(MEASURE.format("1"))
    failing = FakePool(answer=lambda job: Slice(State.FAILED, reason="NameError"))
    results = stored_sweep(out, sweep=out / "smoke", code="m.py", pool=failing)
    remove_unneeded(results.folder)
    assert run(out, sweep=out / "smoke") == [30]
    assert [title for title, _ in unneeded_files(results.folder)] == [
        "p1, without your measures: 1 trial (seeds 0)"
    ]


def test_clean_keeps_the_seeds_behind_a_gap_in_a_stopped_settle(out):
    words = ("variant=baseline,p1", *QUICK)
    stored_sweep(out, *words, "seed=0,2,3")
    stopped = FakePool()
    stopped.stop.signal = 2
    results = stored_sweep(out, *words, "seed=0", settle=True, max_seeds=4, pool=stopped)
    remove_unneeded(results.folder)
    assert run(out, sweep=out / "smoke") == [0, 0]


def test_clean_keeps_everything_while_a_search_is_unfinished(out):
    stored_sweep(out, *ONE, SPACE, tunes=True, budget=1)
    results = stored_sweep(
        out, sweep=out / "smoke-tuned", tunes=True, budget=4, pool=FakePool(stop_after=1)
    )
    assert results.is_tuning
    assert not list(unneeded_files(results.folder))
    path = results.folder.path
    assert "has not ended" in command("sweep", path).output
    assert "has not ended" in command("compare", path, path).output


@pytest.mark.parametrize("verb", ["report", "sweep", "clean"])
def test_the_record_of_an_earlier_plan_is_left_as_it_is(out, verb):
    run(out, *ONE)
    run(out, *ONE, "q.gamma=0.5")
    (record,) = out.glob("smoke/earlier/*")
    before = contents(record)
    refused = command(verb, record)
    assert refused.exit_code == 2
    assert f"sweep {record}/sweep.json" in refused.output
    assert contents(record) == before
    assert run(out, sweep=record / "sweep.json") == []


def test_report_writes_nothing_in_a_folder_that_a_sweep_holds(out):
    folder = stored_sweep(out, *ONE).folder
    with folder.claim():
        before = contents(folder.path)
        shown = command("report", "smoke").output
        assert contents(folder.path) == before
    page = Path(shown.partition("Report:")[2].split()[0])
    assert "1 of 1 trials finished" in page.read_text()
    shutil.rmtree(page.parents[1])


@pytest.mark.parametrize("later", [None, "0.7"])
def test_the_environment_is_read_once(out, monkeypatch, later):
    monkeypatch.setenv("GAMMA", "0.5")
    run(out, *ONE, GAMMA)
    run(out, *ONE, GAMMA, SPACE, tunes=True, budget=1)
    monkeypatch.setenv("GAMMA", later) if later else monkeypatch.delenv("GAMMA")
    assert run(out, "episodes=40", sweep=out / "smoke") == [30]
    assert run(out, sweep=out / "smoke-tuned", tunes=True) == []
    assert list(dqn.load_results("smoke-tuned")["q.gamma"]) == [0.5]
    run(out, GAMMA, sweep=out / "smoke")
    assert list(dqn.load_results("smoke")["q.gamma"]) == [float(later or 0.9)]


def test_a_plan_that_stored_no_environment_is_not_planned_with_another(out, monkeypatch):
    monkeypatch.setenv("GAMMA", "0.5")
    manifest = stored_sweep(out, *ONE, GAMMA).folder.manifest
    stored = json.loads(manifest.read_text())
    del stored["recipe"]["environment"]
    manifest.write_text(json.dumps(stored | {"format": 2}))
    monkeypatch.delenv("GAMMA")
    with pytest.raises(dqn.BadInput, match=r"another \$GAMMA"):
        run(out, "episodes=40", sweep=out / "smoke")
    monkeypatch.setenv("GAMMA", "0.5")
    assert run(out, "episodes=40", sweep=out / "smoke") == [30]


def test_tuning_again_keeps_the_seeds_and_code_that_were_added(out):
    folder = stored_sweep(out, *ONE, SPACE, tunes=True, budget=1).folder
    Path("m.py").write_text(MEASURE.format("2"))
    run(out, "seed=0,1,2", sweep=folder.path, code="m.py")
    before = table(out, folder.name)
    assert run(out, sweep=folder.path, tunes=True) == []
    assert table(out, folder.name) == before
    stored_sweep(out, sweep=folder.path, tunes=True, budget=4, pool=FakePool(stop_after=1))
    run(out, sweep=folder.path, tunes=True)
    assert [(row["seed"], row["number"]) for row in table(out, folder.name)] == [
        (seed, "2.0") for seed in "012"
    ]


def test_a_copy_goes_by_its_own_name(out):
    run(out, *ONE)
    shutil.copytree(out / "smoke", out / "backup")
    assert stored_sweep(out, "seed=0,1", sweep=out / "backup").plan.name == "backup"
    assert len(hashes(out, "smoke")) == 1


def test_the_plans_inside_a_copy_run_in_that_copy(out):
    run(out, *ONE)
    run(out, *ONE, "q.gamma=0.5")
    shutil.copytree(out / "smoke", out / "backup")
    original = contents(out / "smoke")
    (record,) = out.glob("backup/earlier/*")
    for folder in (record, out / "backup"):
        assert stored_sweep(None, sweep=folder / "sweep.json").folder.path == out / "backup"
    assert list(dqn.load_results("backup")["q.gamma"]) == [0.99]
    assert contents(out / "smoke") == original


def test_a_dry_run_counts_a_crashed_trial_as_one_to_run(out):
    stored_sweep(out, *ONE, pool=FakePool(answer=lambda job: Slice(State.FAILED, reason="Error")))
    shown = command("sweep", out / "smoke", "--dry-run").output
    (row,) = [line.split() for line in shown.splitlines() if line.startswith("p1 ")]
    assert row[-2:] == ["0", "1"]


def test_a_stopped_tournament_keeps_its_matches_between_models(out):
    results = stored_sweep(out, "learner=raw", "q.epsilon=0.1,0.2,0.3", "seed=0", *QUICK)
    whole = stored_tournament(stored_sweep(out, sweep=results.folder.manifest, name="whole"))
    assert not stored_tournament(results, FakePool(stop_after=3)).tournament
    played = stored_tournament(results, pool := FakePool()).tournament
    assert [job.opponent for job in pool.jobs] == ["random", "q.epsilon=0.3", "random", "random"]
    assert played.digest() == whole.tournament.digest()
    stored_tournament(results, pool := FakePool(), seed=1)
    assert len(pool.jobs) == 6
    assert len(list(results.folder.matches.iterdir())) == 3
