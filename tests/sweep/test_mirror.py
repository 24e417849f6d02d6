import shutil
import socket
from urllib.parse import unquote, urlsplit

import numpy as np
import pytest

from dqn_dynamic import load_curves, load_results
from tests.commands import QUICK, STUDY, Launch, client, hashes, mirrored, runs, table


def test_what_a_run_holds(undisturbed):
    results = load_results(out=undisturbed).set_index(["variant", "seed"])
    for run in runs(undisturbed):
        row = results.loc[run.data.params["variant"], int(run.data.params["seed"])]
        assert run.data.params["soinn.max_nodes"] == "32"
        assert {"version", "commit", "cpu"} <= run.data.tags.keys()
        assert {
            "win_rate",
            "td_error",
            "nodes_0",
            "nodes_1",
            "deletions",
        } <= run.data.metrics.keys()
        assert run.data.metrics["train_seconds"] == row["train_seconds"]
        assert run.data.metrics.get("p2_acceptance", np.nan) == pytest.approx(
            row["p2_acceptance"], nan_ok=True
        )
        points = client(undisturbed).get_metric_history(run.info.run_id, "win_rate")
        expected = load_curves(row["model"])["won"].rolling(200, min_periods=1).mean()
        assert [point.value for point in points] == pytest.approx(
            list(expected[[p.step for p in points]])
        )
        assert "config.yaml" in [
            file.path for file in client(undisturbed).list_artifacts(run.info.run_id)
        ]


def test_more_seeds_reuse_and_a_changed_setting_overwrites_nothing(tmp_path):
    command = ("sweep", "smoke", "variant=p1", *QUICK, "--out", tmp_path)
    Launch(*command).succeed()
    stored = {path: path.read_bytes() for path in tmp_path.glob("smoke/trials/*")}
    assert "2 of 3 trials are stored" in Launch(*command, "seed=range(3)").succeed()
    (parent,), first = runs(tmp_path, "mean"), table(tmp_path)
    assert parent.data.metrics["seeds"] == 3
    assert parent.data.metrics["win_rate"] == pytest.approx(
        np.mean([float(r["mean_win_rate"]) for r in first])
    )
    assert [run.data.tags["mlflow.parentRunId"] for run in runs(tmp_path)] == [
        parent.info.run_id
    ] * 3

    Launch(*command, "q.epsilon=0.5").succeed()
    assert not {row["weights_sha256"] for row in first} & {
        row["weights_sha256"] for row in table(tmp_path)
    }
    assert all(path.read_bytes() == content for path, content in stored.items())
    (earlier,) = tmp_path.glob("smoke/earlier/*")
    assert table(earlier.parent, earlier.name) == first
    assert [run.data.metrics["seeds"] for run in runs(tmp_path, "mean")] == [2]
    assert len(runs(tmp_path)) == 5


def test_sync_after_a_move_a_deletion_and_into_another_store(tmp_path, undisturbed):
    out, expected = shutil.copytree(undisturbed, tmp_path / "別の machine"), mirrored(undisturbed)
    client(out).delete_run(runs(out)[0].info.run_id)
    client(out).delete_run(runs(out, "mean")[0].info.run_id)
    Launch("sync", "--out", out).succeed()
    assert mirrored(out) == expected
    assert all(
        unquote(urlsplit(run.info.artifact_uri).path).startswith(str(out)) for run in runs(out)
    )

    client(out).delete_experiment(runs(out)[0].info.experiment_id)
    Launch("sync", "--out", out).succeed()
    assert mirrored(out) == expected

    other = f"sqlite:///{tmp_path / 'other.db'}"
    for _ in range(2):
        Launch("sync", "--out", out, env={"MLFLOW_TRACKING_URI": other}).succeed()
    assert mirrored(other) == expected


def test_a_hung_server_holds_nothing_up_and_its_password_stays_secret(tmp_path, undisturbed):
    with socket.create_server(("127.0.0.1", 0)) as hung:
        uri = f"http://me:s3cr%40t@127.0.0.1:{hung.getsockname()[1]}"
        output = Launch("sweep", *STUDY, "--out", tmp_path, "--tracking-uri", uri).succeed()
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
