"""The researcher's second step: change something, train longer, come back."""

import shutil

import pytest

from dqn_dynamic import archive, load_model, load_results
from dqn_dynamic.errors import BadInput
from dqn_dynamic.store.adoption import check_same_sweep
from dqn_dynamic.sweep.running import beginnings
from tests.commands import QUICK, ROOT, Launch, edited_copy, hashes, plan, runs, table
from tests.stored_sweeps import FakePool, in_short_slices, started_from, stored_sweep

ONE = ("variant=p1", "seed=0")
GAMES = QUICK[1]
RELEASE_FILE = ROOT / "tests/release/release.yaml"


def run(out, *overrides, **options):
    """The episode that each trial that had to run started from."""
    stored_sweep(out, *overrides, pool=(pool := FakePool()), **options)
    return started_from(pool)


def test_training_longer_goes_on_and_the_shorter_result_stays(tmp_path):
    assert run(tmp_path, *ONE, GAMES, "episodes=30") == [0]
    shorter = table(tmp_path)
    assert run(tmp_path, *ONE, GAMES, "episodes=70") == [30]
    run(tmp_path / "fresh", *ONE, GAMES, "episodes=70")
    assert hashes(tmp_path) == hashes(tmp_path / "fresh")
    assert run(tmp_path, *ONE, GAMES, "episodes=50") == [30]
    assert run(tmp_path, *ONE, GAMES, "episodes=30") == []
    assert table(tmp_path) == shorter


def test_other_final_games_retrain_nothing(tmp_path):
    run(tmp_path, *ONE, *QUICK)
    assert run(tmp_path, *ONE, "episodes=30", "evaluation.noise=0.5") == [30]
    run(tmp_path / "fresh", *ONE, "episodes=30", "evaluation.noise=0.5")
    (ours,), (fresh,) = table(tmp_path), table(tmp_path / "fresh")
    assert ours == fresh | {"train_seconds": ours["train_seconds"]}


def test_a_falling_rate_starts_again_and_says_so(tmp_path):
    falling = (*ONE, GAMES, "q.final_rate_share=0.1")
    run(tmp_path, *falling, "episodes=30")
    stopped = FakePool(stop_after=0)
    stopped.stop.signal = 1
    (fate,) = beginnings(stored_sweep(tmp_path, *falling, "episodes=60", pool=stopped))
    assert "start again, since a falling learning rate" in fate
    assert run(tmp_path, *falling, "episodes=60") == [0]


def test_a_renamed_variant_keeps_its_trials(tmp_path):
    for name, expected in (("old", [0]), ("new", [])):
        (tmp_path / "x.yaml").write_text(f"variants: {{{name}: {{p2: true}}}}")
        assert run(tmp_path, *QUICK, sweep=tmp_path / "x.yaml") == expected
        assert [row["variant"] for row in table(tmp_path, "x")] == [name]


def test_coming_back_changes_only_what_is_typed(tmp_path, monkeypatch):
    (conf := tmp_path / "conf/variant").mkdir(parents=True)
    (conf / "mine.yaml").write_text("q.gamma: ${oc.decode:${oc.env:GAMMA}}\nq.alpha: 0.5")
    (tmp_path / "x.yaml").write_text("axes: {variant: [p1, mine]}\nsettings: {q.epsilon: 0.3}")
    monkeypatch.setenv("GAMMA", "0.5")
    run(tmp_path, *QUICK, sweep=tmp_path / "x.yaml", config_dir=conf.parent, name="first")
    shutil.rmtree(conf.parent)
    (tmp_path / "x.yaml").unlink()
    monkeypatch.setenv("GAMMA", "0.7")
    assert run(tmp_path, "seed=range(2)", sweep=tmp_path / "first") == [0, 0]
    assert run(tmp_path, "variant=mine,p2", "episodes=40", sweep=tmp_path / "first") == [30, 0] * 2
    loaded = load_results(tmp_path / "first")[["q.epsilon", "q.alpha", "evaluation.final_games"]]
    assert loaded.to_numpy().tolist() == [[0.3, 0.5, 10], [0.3, 1, 10]] * 2


def test_two_files_of_one_name_do_not_share_a_folder_unnoticed(tmp_path):
    ours, theirs = (tmp_path / name / "x.yaml" for name in "ab")
    for path, text in ((ours, "axes: {variant: p1}"), (theirs, "axes: {variant: p2}")):
        path.parent.mkdir()
        path.write_text(text)
    folder = stored_sweep(tmp_path, *QUICK, sweep=ours).folder
    with pytest.raises(BadInput, match="--name"):
        check_same_sweep(folder, plan(theirs))
    ours.write_text("axes: {variant: p1+p2}")
    check_same_sweep(folder, plan(ours))


@pytest.mark.slow
def test_edited_code_makes_other_trials_and_resumes_no_checkpoint(tmp_path):
    words = ("variant=p1", "episodes=60", "soinn.max_age=3", GAMES)
    run(tmp_path, *words, "seed=0")
    stored_sweep(tmp_path, *words, pool=FakePool(answer=in_short_slices, stop_after=3))
    (before,) = table(tmp_path)
    edited = edited_copy(tmp_path / "fork", "learners/method.py", "[dying], 1.0)", "[dying], 0.5)")
    output = Launch("sweep", "smoke", *words, "--out", tmp_path, env=edited).succeed()
    assert "The code of dynamic is not what" in output
    assert "go on from" not in output
    (code,) = {row["code"] for row in table(tmp_path)}
    assert code != before["code"]
    assert table(tmp_path)[0]["weights_sha256"] != before["weights_sha256"]
    assert run(tmp_path, *words) == [6]


def test_clean_lists_then_removes_what_is_outside_the_plan(tmp_path):
    run(tmp_path, "variant=p1,p2", *QUICK)
    cache = {"DQN_DYNAMIC_CACHE": tmp_path / "cache"}
    Launch("sync", "--out", tmp_path, env=cache).succeed()
    run(tmp_path, *ONE, *QUICK)
    (old := tmp_path / "cache/0123456789abcdef-0.68.1-cpython-311-znver3").mkdir()
    listed = Launch("clean", "--out", tmp_path, env=cache).succeed()
    assert "p2, p1=false, p2=true: 2 trials (seeds 0–1)" in listed
    assert len(list(tmp_path.rglob("*.npz"))) == 8
    Launch("clean", "--yes", "--out", tmp_path, env=cache).succeed()
    assert [path.name for path in tmp_path.rglob("*.npz")] == [table(tmp_path)[0]["model"][7:]] * 2
    assert [len(runs(tmp_path, level)) for level in ("seed", "mean", "extra", "earlier")] == [
        1,
        1,
        0,
        0,
    ]
    assert old.exists()  # It may be another checkout's.


def test_a_default_trial_takes_under_its_budget_with_mlflow(tmp_path):
    Launch("train", "--out", tmp_path).succeed()
    files = {path.stat().st_ino: path.stat().st_size for path in tmp_path.rglob("*.npz")}
    assert sum(files.values()) < 1.0e6  # which leaves room for its rows in mlflow.db
    assert (
        "go on from episode 5,000" in Launch("train", "episodes=5010", "--out", tmp_path).succeed()
    )


class TestTheRelease:
    """The folder that version 0.1.0 wrote."""

    @pytest.fixture
    def out(self, tmp_path):
        return shutil.copytree(ROOT / "tests/release/runs", tmp_path / "runs")

    def test_it_opens_as_it_is(self, out):
        stored, loaded = table(out, "release"), load_results(out=out)
        assert [load_model(path).sha256() for path in loaded["model"]] == [
            row["weights_sha256"] for row in stored
        ]
        shown = " ".join(Launch("report", "--out", out).succeed().split())
        assert "diverging failed on 2 of 2 seeds" in shown
        assert "Missing from both: seed 1" in shown
        assert [row | old for row, old in zip(table(out, "release"), stored, strict=True)] == table(
            out, "release"
        )
        assert "Score against" in Launch("evaluate", loaded["model"][0], "--games", 10).succeed()

    @pytest.mark.parametrize("by_folder", [False, True])
    def test_its_results_are_reused_and_its_checkpoint_goes_on(self, out, by_folder):
        stored = {path: path.read_bytes() for path in out.glob("release/trials/*")}
        sweep = out / "release" if by_folder else RELEASE_FILE
        assert run(out, sweep=sweep) == [0, 18, 0]  # the failures are tried again
        assert ("both", "1", RESUMED) in hashes(out, "release")
        assert len(table(out, "release")) == 12
        assert all(path.read_bytes() == content for path, content in stored.items())
        assert not list(out.glob("release/checkpoints/*")) + list(out.glob("release/earlier/*"))

    def test_it_replays_final_games_but_cannot_train_longer(self, out):
        before, both = hashes(out, "release"), {"sweep": RELEASE_FILE}
        words = ("variant=baseline,raw,cnn", "seed=0")
        assert run(out, *words, "evaluation.noise=0.3", **both) == [40, 40, 4]
        assert set(hashes(out, "release")) < set(before)
        assert run(out, "variant=baseline", "seed=0", "episodes=50", **both) == [0]

    def test_a_change_to_its_folder_points_to_its_sweep_file(self, out):
        with pytest.raises(BadInput, match="name its sweep file"):
            run(out, "seed=5", sweep=out / "release")

    def test_a_result_of_edited_code_is_shown_but_not_reused(self, out):
        path = next(out.glob("release/trials/raw-seed0-*"))
        meta = archive.read_meta(path)
        meta["provenance"]["code"] = "0123456789abcdef"
        path.write_bytes(archive.pack(meta, archive.read_arrays(path)))
        assert "raw@01234567 reversi@01234567" in set(load_results(out=out)["code"])
        assert run(out, "variant=raw", "seed=0", sweep=RELEASE_FILE) == [0]

    def test_a_result_that_blew_up_is_a_failure(self, out):
        path = next(out.glob("release/trials/raw-seed0-*"))
        arrays = archive.read_arrays(path)
        arrays["curves/td_error"][7] = 1e19
        path.write_bytes(archive.pack(archive.read_meta(path), arrays))
        assert "raw, seed 0: diverged" in Launch("status", "--out", out).succeed()


RESUMED = "345cac10060929d001834de0f5c1665753fcc22f2b4d0cc95b197ddc58ec3df4"  # by 0.1.0, in one go
