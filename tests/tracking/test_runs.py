"""What the runs hold, and what becomes of the user's edits. The mirror runs in this process."""

import lzma
import shutil
import sqlite3
import tarfile
import tracemalloc
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from dqn_dynamic import archive, load_curves, load_results
from dqn_dynamic.report.build import write_report
from dqn_dynamic.store.adoption import leftovers
from dqn_dynamic.store.curves import read_sampled, sample_steps
from dqn_dynamic.store.folder import SweepFolder
from dqn_dynamic.store.results import Results
from dqn_dynamic.tracking import view
from dqn_dynamic.tracking.handle import Task
from dqn_dynamic.tracking.process import Mirror
from dqn_dynamic.tracking.stores import Store
from dqn_dynamic.tracking.view import COLOUR, NAME, NOTE, PARENT
from tests.commands import QUICK, ROOT, client, config
from tests.stored_sweeps import FakePool, in_short_slices, read_curves, stored_sweep
from tests.tracking.mirroring import artifacts_of, experiment_of, mirror, mlflow_view, runs_of


def swept(out, *words, **options):
    """The folder of a short sweep of p1, after its launch has mirrored it."""
    settings = dict(word.split("=") for word in ("variant=p1", *QUICK, *words))
    folder = stored_sweep(out, *map("=".join, settings.items()), **options).folder
    mirror(folder, Task.FOLLOW)
    return folder


def clean(folder):
    for leftover in leftovers(Results.read(folder)):
        for path in leftover.files:
            path.unlink()
    mirror(folder, Task.CLEAN)


def edit(folder, run, tags):
    for key, value in tags.items():
        client(folder.out).set_tag(run.info.run_id, key, value)


def ids(runs):
    return [run.info.run_id for run in runs]


def names(runs):
    return [run.info.run_name for run in runs]


def history(folder, run, metric):
    points = client(folder.out).get_metric_history(run.info.run_id, metric)
    return dict(sorted((point.step, point.value) for point in points))


def test_what_a_seeds_run_holds(tmp_path):
    folder = swept(tmp_path, "variant=p2", "seed=0", "episodes=400", "soinn.max_age=50")
    (run,) = runs_of(folder, "seed")
    row = load_results(out=tmp_path).iloc[0]
    assert run.data.params["soinn.max_age"] == "50"
    assert run.data.params["p2"] == "true"
    assert runs_of(folder, "arm")[0].data.params["q.gamma"] == "0.99"
    assert {"version", "commit", "cpu"} <= run.data.tags.keys()
    assert run.data.metrics["train_seconds"] == row["train_seconds"]
    assert run.data.metrics["deletions"] == row["deletions"]
    assert list(history(folder, run, "nodes")) == [80, 160, 240, 320, 400]
    rates = history(folder, run, "win_rate")
    window = int(runs_of(folder, "mean")[0].data.params["evaluation.window"])
    expected = load_curves(row["model"])["won"].rolling(window, min_periods=1).mean()
    assert rates == pytest.approx({step: expected[step] for step in range(16, 401, 16)})
    assert (artifacts_of(run) / "config.yaml").exists()


def test_a_users_game_goes_by_the_name_of_its_class(tmp_path):
    folder = swept(tmp_path, "seed=0", sweep=ROOT / "examples/othello6/sweep.yaml")
    for level in ("arm", "mean", "seed"):
        assert runs_of(folder, level)[0].data.params["game"] == "Othello6"


def test_a_mean_has_the_t_interval_over_its_seeds(tmp_path):
    folder = swept(tmp_path, "seed=range(4)")
    (mean,) = runs_of(folder, "mean")
    for metric, step in (("win_rate", 14), ("mean_win_rate", 30)):
        values = [history(folder, run, metric)[step] for run in runs_of(folder, "seed")]
        low, high = stats.t.interval(0.95, 3, np.mean(values), stats.sem(values))
        assert history(folder, mean, f"{metric}_low")[step] == pytest.approx(low)
        assert history(folder, mean, f"{metric}_high")[step] == pytest.approx(high)


def test_an_arm_keeps_its_run_and_edits_through_more_seeds_longer_training_and_clean(tmp_path):
    folder = swept(tmp_path)
    (arm,) = runs_of(folder, "arm")
    edits = {NAME: "mine", COLOUR: "#123456", NOTE: "A note.", "report": "a", "seeds": "b"}
    edit(folder, arm, edits)
    swept(tmp_path, "variant=p1,p2", "seed=range(3)")
    swept(tmp_path, "episodes=40")
    clean(folder)
    (kept,) = runs_of(folder, "arm")
    assert kept.info.run_id == arm.info.run_id
    assert edits.items() <= kept.data.tags.items()
    (mean,) = runs_of(folder, "mean")
    assert mean.info.run_name == "μ mine"
    assert mean.data.tags[COLOUR] == "#123456"
    assert len(runs_of(folder)) == 5  # with the report and two seeds


def test_what_is_written_on_a_mean_goes_to_its_arm_and_its_link_leads_there(tmp_path):
    folder = swept(tmp_path)
    (old,) = runs_of(folder, "mean")
    edit(folder, old, {NOTE: f"{old.data.tags[NOTE]} Misplaced.", COLOUR: "#123456"})
    swept(tmp_path, "seed=range(3)")
    (arm,) = runs_of(folder, "arm")
    assert view.without_links(arm.data.tags[NOTE]) == "Misplaced."
    assert runs_of(folder, "mean")[0].data.tags[COLOUR] == "#123456"
    replaced = client(tmp_path).get_run(old.info.run_id)
    assert f"runs/{arm.info.run_id})" in replaced.data.tags[NOTE]
    assert replaced.info.status == "FINISHED"


def test_a_means_edits_do_not_replace_those_of_its_arm(tmp_path):
    folder = swept(tmp_path)
    edit(folder, runs_of(folder, "mean")[0], {NAME: "μ mine", "k": "old", NOTE: "One."})
    edit(folder, runs_of(folder, "arm")[0], {"k": "new", NOTE: "Two."})
    swept(tmp_path, "seed=range(3)")
    (arm,) = runs_of(folder, "arm")
    assert arm.data.tags["k"] == "new"
    assert arm.data.tags[NOTE].split() == ["Two.", "One."]
    assert names(runs_of(folder, "mean")) == ["μ mine"]


@pytest.mark.parametrize("old", [" is undecided", "Open the"])
def test_what_is_typed_into_the_line_of_verdicts_stays(tmp_path, old):
    folder = swept(tmp_path, "variant=baseline,p1")
    experiment = experiment_of(folder)
    typed = experiment.tags[NOTE].replace(old, f" (my idea){old}")
    assert "my idea" in typed
    client(tmp_path).set_experiment_tag(experiment.experiment_id, NOTE, typed)
    for variants in ("baseline,p2", "baseline,p1+p2"):
        swept(tmp_path, f"variant={variants}")
    current, kept = experiment_of(folder).tags[NOTE].split("\n\n")
    assert "p1+p2 is undecided" in current
    assert kept == typed


def test_clean_keeps_a_file_that_the_user_has_logged(tmp_path):
    folder = swept(tmp_path)
    client(tmp_path).log_text(runs_of(folder, "seed")[0].info.run_id, "Mine.", "plot.txt")
    swept(tmp_path, "episodes=40")
    clean(folder)
    (kept,) = runs_of(folder, "removed")
    assert (artifacts_of(kept) / "plot.txt").read_text() == "Mine."


def test_failures_are_on_the_landing_page(tmp_path):
    folder = swept(tmp_path, "q.learning_rate=0.01,1000", "q.td_clip=1e30", "seed=range(2)")
    assert "failed on 2 of 2 seeds" in experiment_of(folder).tags[NOTE]
    assert runs_of(folder, "arm")[1].data.tags["verdict"].startswith("2 of 2 seeds failed")


def test_the_compared_measure_has_a_chart(tmp_path):
    folder = swept(tmp_path, "compare.measure=deletions")
    key, _ = view.overview()
    assert '"metricKey": "deletions"' in experiment_of(folder).tags[key]


def test_earlier_runs_keep_the_axes_that_tell_them_apart(tmp_path):
    swept(tmp_path, "soinn.max_age=12,50", "seed=0")
    folder = swept(tmp_path, "soinn.max_age=12,50", "seed=0", "q.gamma=0.9")
    assert len(set(names(runs_of(folder, "earlier")))) == 6


def test_clean_leaves_a_seed_with_a_note_below_its_arm_but_takes_its_model(tmp_path):
    folder = swept(tmp_path)
    edit(folder, runs_of(folder, "seed")[0], {NOTE: "An outlier."})
    swept(tmp_path, "episodes=40")
    clean(folder)
    (kept,) = runs_of(folder, "removed")
    assert kept.data.tags[NOTE] == "An outlier."
    assert [kept.data.tags[PARENT]] == ids(runs_of(folder, "arm"))
    assert not list(artifacts_of(kept).rglob("*.npz"))


def test_an_arms_first_seed_gets_it_a_mean_at_once(tmp_path):
    words = ("variant=p1,p2", "seed=0", *QUICK)
    folder = stored_sweep(tmp_path, *words, pool=FakePool(stop_after=1)).folder
    live = Mirror(folder, Store(), Task.FOLLOW, print)
    live.update(is_live=True)
    assert len(runs_of(folder, "mean")) == 1
    stored_sweep(tmp_path, *words)
    live.update(is_live=True)
    assert len(runs_of(folder, "mean")) == 2


def test_an_arm_that_is_stopped_before_any_seed_ends_shows_their_curves(tmp_path):
    folder = swept(tmp_path, "seed=0", pool=FakePool(1, in_short_slices, stop_after=3))
    (seed,) = runs_of(folder, "seed")
    assert seed.info.status == "KILLED"
    assert seed.data.tags["shown"] == "yes"
    assert history(folder, seed, "win_rate")
    swept(tmp_path, "seed=0")
    assert "shown" not in runs_of(folder, "seed")[0].data.tags


def test_arms_on_two_axes_differ_early_in_their_names_and_in_colour(tmp_path):
    folder = swept(tmp_path, "variant=baseline,p1", "soinn.max_age=12,50", "seed=0")
    means = runs_of(folder, "mean")
    assert len({name[:15] for name in names(means)}) == 4
    assert len({run.data.tags[COLOUR] for run in means}) == 4


@pytest.mark.parametrize("experiment_id", ["1", "2", "3"])
def test_every_colour_is_distinct_and_shows_on_the_dark_theme(experiment_id):
    def luminance(colour):
        rgb = np.array(list(bytes.fromhex(colour[1:]))) / 255
        return ((rgb + 0.055) / 1.055) ** 2.4 @ [0.2126, 0.7152, 0.0722]

    colours = view.colours_of(["baseline", *map(str, range(29))], experiment_id).values()
    assert len(set(colours)) == 30
    assert (min(map(luminance, colours)) + 0.05) / (luminance("#11171C") + 0.05) > 3


def test_runs_of_two_sweeps_and_two_plans_are_told_apart(tmp_path):
    a = swept(tmp_path, "seed=0", "q.epsilon=0.1", name="a")
    swept(tmp_path, "seed=0", "q.epsilon=0.1", name="b")
    b = swept(tmp_path, "seed=0", "q.epsilon=0.2", name="b")
    runs = [run for run in (*runs_of(a), *runs_of(b)) if "trial" in run.data.tags]
    assert len({run.data.tags[COLOUR] for run in runs}) == 3
    assert names(runs) == [
        "p1, seed 0 · a",
        "(earlier) p1, q.epsilon=0.1, seed 0 · b",
        "p1, seed 0 · b",
    ]


def test_an_undecided_verdict_is_on_the_landing_page(tmp_path):
    folder = swept(tmp_path, "variant=baseline,p1")
    assert runs_of(folder, "arm")[1].data.tags["verdict"].startswith("undecided")
    assert "undecided" in experiment_of(folder).tags[NOTE]


@pytest.mark.slow
def test_figures_and_tables_are_artifacts_only_as_long_as_they_are_current(tmp_path):
    results = stored_sweep(tmp_path, "variant=baseline,p1", *QUICK)
    folder = results.folder
    write_report(results, print)
    mirror(folder, Task.FOLLOW)
    copies = artifacts_of(runs_of(folder, "report")[0])
    for path in (folder.table, folder.comparisons, *folder.figures.iterdir()):
        assert (copies / path.relative_to(folder.path)).read_bytes() == path.read_bytes()
    swept(tmp_path, "seed=range(3)")
    assert [path.name for path in copies.iterdir()] == ["report.html"]


def test_inherited_asynchronous_logging_loses_nothing(tmp_path, monkeypatch):
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    expected = mlflow_view(swept(tmp_path / "plain"))
    monkeypatch.setenv("MLFLOW_ENABLE_ASYNC_LOGGING", "true")
    # Whatever is queued is lost, as when the mirror's process ends.
    monkeypatch.setattr(SqlAlchemyStore, "log_batch_async", lambda *args, **options: 1 / 0)
    assert mlflow_view(swept(tmp_path / "asynchronous")) == expected


def test_a_copied_sweep_is_another_sweep(tmp_path):
    ages = swept(tmp_path, name="ages")
    before = mlflow_view(ages)
    edit(ages, runs_of(ages, "arm")[0], {NOTE: "Mine."})
    backup = SweepFolder(shutil.copytree(ages.path, tmp_path / "backup"))
    swept(tmp_path, "seed=range(3)", name="ages")
    originals = ids(runs_of(ages))
    mirror(backup, Task.CLEAN)
    assert experiment_of(backup).name == "backup"
    assert mlflow_view(backup) == before
    assert experiment_of(ages).name == "ages"
    assert ids(runs_of(ages)) == originals
    assert runs_of(ages, "arm")[0].data.tags[NOTE] == "Mine."


@pytest.mark.parametrize("is_deleted_in_mlflow", [False, True])
def test_a_deleted_sweep_gives_up_its_name_and_is_marked(tmp_path, is_deleted_in_mlflow):
    old = experiment_of(swept(tmp_path)).experiment_id
    if is_deleted_in_mlflow:
        client(tmp_path).delete_experiment(old)
    shutil.rmtree(tmp_path / "smoke")
    assert experiment_of(swept(tmp_path)).name == "smoke"
    assert client(tmp_path).get_experiment(old).name == f"smoke (folder gone, {old})"


@pytest.mark.parametrize("is_name_used_again", [False, True])
def test_a_renamed_sweep_takes_its_experiment_along(tmp_path, is_name_used_again):
    folder = swept(tmp_path)
    seeds = ids(runs_of(folder, "seed"))
    renamed = SweepFolder(folder.path.rename(tmp_path / "renamed"))
    if is_name_used_again:
        assert experiment_of(swept(tmp_path)).name == "smoke"
    mirror(renamed)
    assert experiment_of(renamed).name == "renamed"
    assert ids(runs_of(renamed, "seed")) == seeds
    assert names(runs_of(renamed, "arm")) == ["p1 · renamed"]


def test_a_copied_results_folder_keeps_its_notes(tmp_path):
    folder = swept(tmp_path / "here")
    edit(folder, runs_of(folder, "arm")[0], {NOTE: "Mine."})
    shutil.copytree(tmp_path / "here", tmp_path / "there")
    copy = swept(tmp_path / "there", "seed=range(3)")
    assert experiment_of(copy).name == "smoke"
    assert runs_of(copy, "arm")[0].data.tags[NOTE] == "Mine."


def test_a_restored_experiment_brings_back_no_replaced_run(tmp_path):
    swept(tmp_path)
    folder = swept(tmp_path, "seed=range(3)")
    before = ids(runs_of(folder))
    client(tmp_path).delete_experiment(experiment_of(folder).experiment_id)
    mirror(folder, Task.FOLLOW)
    assert ids(runs_of(folder)) == before


def load_sql(out, script):
    with closing(sqlite3.connect(out / "mlflow.db")) as database:
        database.executescript(script)


def notes(runs):
    """What the user has written, by the name of each run that has a note."""
    written = {r.info.run_name: view.without_links(r.data.tags.get(NOTE, "")) for r in runs}
    return {name: note for name, note in written.items() if note}


def test_the_store_of_0_2_0_keeps_every_note(tmp_path):
    """0.2.0 swept twice, with 6 and 10 episodes. Then each run got a note, and p1 a new look."""
    with tarfile.open(Path(__file__).with_name("store-0.2.0.tar.xz")) as stored:
        stored.extractall(tmp_path, filter="data")
    load_sql(tmp_path, (tmp_path / "mlflow.sql").read_text())
    folder = SweepFolder(tmp_path / "smoke")
    before = sorted(notes(runs_of(folder)).values())
    seeds = ids(runs_of(folder, "seed"))
    assert len(before) == 11
    mirror(folder, Task.FOLLOW)
    clean(folder)
    assert sorted(notes(runs_of(folder)).values()) == before
    assert ids(runs_of(folder, "seed")) == seeds
    assert notes(runs_of(folder, "arm")) == {
        "baseline · smoke": "A note on baseline · smoke.",
        "my favourite": "A note on p1 · smoke.",
    }
    assert runs_of(folder, "arm")[1].data.tags["seeds"] == "too few"
    assert runs_of(folder, "mean")[1].data.tags[COLOUR] == "#123456"
    assert view.without_links(experiment_of(folder).tags[NOTE]) == "A note on the sweep."


def test_the_store_of_0_1_0_keeps_every_note(tmp_path):
    out = shutil.copytree(ROOT / "tests/release/runs", tmp_path / "runs")
    load_sql(out, lzma.decompress((ROOT / "tests/release/mlflow.sql.xz").read_bytes()).decode())
    folder = SweepFolder(out / "release")
    for run in runs_of(folder):
        edit(folder, run, {NOTE: f"{run.data.tags.get(NOTE, '')}\nOn {run.info.run_name}."})
    before = sorted(notes(runs_of(folder)).values())
    seeds = set(ids(runs_of(folder, "seed")))
    mirror(folder)
    assert sorted(notes(runs_of(folder)).values()) == before
    assert set(ids(runs_of(folder, "seed"))) == seeds
    assert notes(runs_of(folder, "arm")) == {
        name: f"On {name.removesuffix(' · release')}." for name in names(runs_of(folder, "arm"))
    }
    assert all("seeds" not in run.data.tags for run in runs_of(folder, "arm"))


def test_a_checkpoints_curves_are_read_as_they_would_be_whole(tmp_path):
    pool = FakePool(1, in_short_slices, stop_after=9)
    results = stored_sweep(tmp_path, "variant=p2", "seed=0", *QUICK, pool=pool)
    (path,) = tmp_path.glob("smoke/checkpoints/*.npz")
    settings = results.plan.arms[0].config
    steps = np.array([1, 4, 11, 18])
    in_segments = read_sampled(path, steps, settings)
    (finished,) = stored_sweep(tmp_path, "variant=p2", "seed=0", *QUICK).finished().values()
    np.testing.assert_equal(in_segments, read_sampled(finished.path, steps, settings))


def test_a_long_trials_curves_are_read_in_little_memory(tmp_path):
    results = stored_sweep(tmp_path, "variant=p2", "seed=0", *QUICK)
    (short,) = results.finished().values()
    episodes = 3_000_000
    records = {
        name: np.resize(rows, (episodes, *rows.shape[1:]))
        for name, rows in read_curves(short.path).items()
    }
    path = tmp_path / "long.npz"
    archive.write(path, archive.pack({}, {f"curves/{k}": rows for k, rows in records.items()}))
    steps = sample_steps(config(f"episodes={episodes}"), 50)
    tracemalloc.start()
    curves = read_sampled(path, steps, config())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6
    assert curves["win_rate"] == pytest.approx(records["won"].reshape(50, -1).mean(1))
    np.testing.assert_equal(curves["seconds"], records["seconds"][steps - 1])
