"""The mirror as a process: its commands, other stores, and faults."""

import lzma
import os
import shutil
import signal
import socket
import sqlite3
import sys
from contextlib import closing, contextmanager
from urllib.parse import unquote, urlsplit

import numpy as np
import pytest

from dqn_dynamic.cluster.environment import free_port
from dqn_dynamic.errors import BadInput
from dqn_dynamic.tracking.stores import Store, mlflow_environment
from tests.commands import (
    QUICK,
    ROOT,
    STUDY,
    Launch,
    client,
    hashes,
    mirrored,
    runs,
    table,
    wait_for,
)
from tests.stored_sweeps import stored_sweep

slow = pytest.mark.slow


@pytest.fixture
def out(tmp_path, undisturbed):
    return shutil.copytree(undisturbed, tmp_path / "別の machine")


def sync(out, *options, **more):
    return Launch("sync", "--out", out, *options, **more)


@slow
def test_a_stop_leaves_the_means_of_trials_csv(tmp_path):
    command = ("sweep", "smoke", "variant=p1", "episodes=3000", "--out", tmp_path)
    Launch(*command).succeed()
    launch = Launch(*command, "seed=range(100)", env={"MLFLOW_ENABLE_ASYNC_LOGGING": "true"})
    wait_for(lambda: len(runs(tmp_path)) > 4)
    launch.process.send_signal(signal.SIGINT)
    assert launch.exit_code() == 130
    (mean,) = runs(tmp_path, "mean")
    rates = [float(row["mean_win_rate"]) for row in table(tmp_path)]
    assert mean.data.metrics["seeds"] == len(rates)
    assert mean.data.metrics["mean_win_rate"] == pytest.approx(np.mean(rates))
    assert [run.info.status for run in runs(tmp_path, "arm")] == ["KILLED"]


@slow
def test_a_sweep_in_a_copied_folder_leaves_the_original_alone(tmp_path):
    def files(folder):
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    original, words = tmp_path / "original", ("sweep", "smoke", "variant=p1", *QUICK)
    Launch(*words, "--out", original).succeed()
    copy, before = shutil.copytree(original, tmp_path / "copy"), files(original)
    Launch(*words, "seed=range(3)", "--out", copy).succeed()
    assert files(original) == before
    (mirrored_page,) = copy.glob("mlflow-artifacts/**/report.html")
    assert mirrored_page.read_bytes() == (copy / "smoke/report.html").read_bytes()


@slow
def test_sync_after_a_move_a_deletion_and_into_another_store(tmp_path, out, undisturbed):
    expected = mirrored(undisturbed)
    client(out).delete_run(runs(out)[0].info.run_id)
    client(out).delete_run(runs(out, "mean")[0].info.run_id)
    sync(out).succeed()
    assert mirrored(out) == expected
    assert all(
        unquote(urlsplit(run.info.artifact_uri).path).startswith(str(out)) for run in runs(out)
    )

    client(out).delete_experiment(runs(out)[0].info.experiment_id)
    sync(out).succeed()
    assert mirrored(out) == expected

    other = f"sqlite:///{tmp_path / 'other.db'}"
    for _ in range(2):
        sync(
            out, env={"MLFLOW_TRACKING_URI": other, "MLFLOW_EXPERIMENT_NAME": "/Users/x"}
        ).succeed()
    assert mirrored(other) == expected
    assert client(other).get_experiment_by_name("/Users/x/smoke")


@slow
def test_a_damaged_store_is_set_aside_and_a_damaged_model_is_named(out, undisturbed):
    os.truncate(out / "mlflow.db", 100_000)
    shutil.rmtree(out / "mlflow-artifacts")
    damaged = next(out.glob("smoke/trials/*"))
    with damaged.open("r+b") as file:
        file.seek(damaged.read_bytes().index(b"model/layers.0.weight") + 1000)
        file.write(b"oops")
    launch = sync(out)
    assert launch.exit_code() == 1
    assert f"{damaged} is damaged" in launch.output
    assert [path.stat().st_size for path in out.glob("mlflow-*.db")] == [100_000]
    assert len(runs(out)) == 3
    assert len(list(out.glob("mlflow-artifacts/**/*.npz"))) == 3


@slow
@pytest.mark.parametrize("is_older", [True, False])
def test_a_store_of_another_mlflow_is_kept_and_migrated_or_rebuilt(out, undisturbed, is_older):
    from alembic import command
    from mlflow.store.db.utils import _get_alembic_config

    client(out).set_tag(runs(out)[0].info.run_id, "mine", "kept")
    if is_older:
        command.downgrade(_get_alembic_config(f"sqlite:///{out / 'mlflow.db'}"), "-1")
    else:
        with closing(sqlite3.connect(out / "mlflow.db")) as database, database:
            database.execute("UPDATE alembic_version SET version_num = 'from-the-future'")
    assert ("is migrated" if is_older else "is set aside") in sync(out).succeed()
    assert len(list(out.glob("mlflow-*.db"))) == 1
    copy = shutil.copytree(out, out.with_name("read afresh"))  # MLflow keeps its connections
    assert mirrored(copy) == mirrored(undisturbed)
    assert any("mine" in run.data.tags for run in runs(copy)) == is_older


@slow
def test_the_store_of_the_release_keeps_its_runs_when_the_sweep_goes_on(tmp_path):
    out = shutil.copytree(ROOT / "tests/release/runs", tmp_path / "runs")
    with closing(sqlite3.connect(out / "mlflow.db")) as database:
        database.executescript(
            lzma.decompress((ROOT / "tests/release/mlflow.sql.xz").read_bytes()).decode()
        )
    before = {run.info.run_id for run in runs(out) if "diverging" not in run.info.run_name}
    sync(out).succeed()
    assert Launch("sweep", out / "release").exit_code() == 1  # as it diverges again
    assert {run.info.run_id for run in runs(out) if run.info.status == "FINISHED"} == before
    assert len(list(out.glob("mlflow-artifacts/**/*.npz"))) == len(before) == 12


@contextmanager
def server(folder, *options):
    port = free_port("127.0.0.1")
    words = (
        "server",
        "--port",
        port,
        "--workers",
        1,
        "--backend-store-uri",
        f"sqlite:///{folder}/s.db",
    )
    quiet = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    launch = Launch(
        *words, *options, program=[sys.executable, "-m", "mlflow"], env=quiet, cwd=folder
    )
    wait_for(lambda: "startup complete" in launch.output)
    family = launch.family()
    try:
        yield f"http://127.0.0.1:{port}"
    finally:
        for process in family:
            process.kill()


@slow
def test_a_server_with_its_own_artifact_storage(tmp_path, out, undisturbed):
    with server(tmp_path, "--artifacts-destination", tmp_path / "theirs") as uri:
        sync(out, "--tracking-uri", uri).succeed()
        shutil.rmtree(tmp_path / "theirs")
        sync(out, "--tracking-uri", uri).succeed()
        assert mirrored(uri) == mirrored(undisturbed)
        assert len(list(tmp_path.glob("theirs/**/*.npz"))) == 4
        run = runs(uri)[0].info.run_id
        assert "Score" in Launch("evaluate", run, "--games", 2, "--tracking-uri", uri).succeed()


@slow
def test_an_artifact_store_that_fails_stops_no_metric(tmp_path, out, undisturbed):
    with server(
        tmp_path, "--no-serve-artifacts", "--default-artifact-root", "nothing://here"
    ) as uri:
        launch = sync(out, "--tracking-uri", uri)
        assert launch.exit_code() == 1
        assert "took no files" in launch.output
        assert mirrored(uri) == mirrored(undisturbed)


def test_which_stores_are_accepted(monkeypatch):
    for uri in ("databricks", "databricks://team", "databricks-uc", "mysql+pymysql://a:b%40@h/d"):
        assert Store.chosen(uri, None, print).uri == uri
    for uri in (
        "http://ann:se/cret@host",
        "postgresql://ann:se?cret@host",
        "htp://ann:secret@host",
    ):
        with pytest.raises(BadInput) as refusal:
            Store.chosen(uri, None, print)
        assert "cret" not in str(refusal.value)
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "300")
    assert mlflow_environment()["MLFLOW_HTTP_REQUEST_TIMEOUT"] == "300"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "file:./mlruns")
    assert Store.chosen(None, None, print).uri is None
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    assert Store.chosen(None, None, print).uri == "file:./mlruns"


@slow
def test_in_a_shared_store_a_copy_elsewhere_is_another_sweep_and_a_moved_one_is_not(tmp_path):
    uri = f"sqlite:///{tmp_path / 'shared.db'}"
    stored_sweep(tmp_path / "first", "variant=p1", "seed=0", *QUICK)
    sync(tmp_path / "first", "--tracking-uri", uri).succeed()
    moved = (tmp_path / "first").rename(tmp_path / "moved")
    sync(moved, "--tracking-uri", uri).succeed()
    assert len(runs(uri)) == 1
    sync(shutil.copytree(moved, tmp_path / "copy"), "--tracking-uri", uri).succeed()
    assert len({run.info.experiment_id for run in runs(uri)}) == 2


@slow
def test_a_hung_server_holds_nothing_up_and_its_password_stays_secret(tmp_path, undisturbed):
    with socket.create_server(("127.0.0.1", 0)) as hung:
        uri = f"http://me:s3cr%40t@127.0.0.1:{hung.getsockname()[1]}"
        output = Launch(
            "sweep",
            *STUDY,
            "--out",
            tmp_path,
            "--tracking-uri",
            uri,
            env={"MLFLOW_HTTP_REQUEST_TIMEOUT": 2},
        ).succeed()
    assert "Not mirrored" in output
    assert hashes(tmp_path) == hashes(undisturbed)
    down = Launch("sync", "--out", tmp_path, "--tracking-uri", uri)
    assert down.exit_code() == 1
    Launch("sync", "--out", tmp_path).succeed()
    assert mirrored(tmp_path) == mirrored(undisturbed)
    assert "s3cr" not in output + down.output
    assert not any(
        b"s3cr%40t" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()
    )
