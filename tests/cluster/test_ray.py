"""Real Ray nodes on separate hosts, and an MLflow server on PostgreSQL."""

import os
import secrets
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from tests.cluster.hosts import network
from tests.commands import QUICK, ROOT, STUDY, checkpoints, hashes, mirrored, table, wait_for

pytestmark = pytest.mark.cluster


@pytest.fixture
def hosts(tmp_path):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(16), "PATH": path}
    with network(tmp_path, environment) as hosts:
        yield hosts


def test_a_sweep_outlives_a_killed_node_and_a_cut_one_and_uses_a_late_one(
    hosts, tmp_path, undisturbed
):
    head, killed, cut, late = hosts
    out = tmp_path / "out"
    out.mkdir()
    head.ray_node("--head", "--cpus", 0)
    for node in hosts[1:]:
        node.run("mount", "-t", "tmpfs", "none", out)  # so that no file system is shared
    for node in (killed, cut):
        node.ray_node("--cpus", 1)
    wait_for(lambda: killed.processes("raylet/raylet") and cut.processes("raylet/raylet"))
    sweep = head.launch("sweep", *STUDY, "--address", "head:6379", "--out", out)
    wait_for(lambda: checkpoints(out) and killed.busy_workers() and cut.busy_workers())
    killed.kill()
    cut.cut_off()
    late.ray_node("--cpus", 2)
    wait_for(lambda: sweep.output.count("lost its worker") >= 2, 60)
    sweep.succeed()
    assert mirrored(out) == mirrored(undisturbed)


def test_ray_jobs_with_a_team_server_and_a_node_that_has_other_code(hosts, tmp_path):
    head, good, stale, laptop = hosts
    (postgres,) = sorted(Path("/usr/lib/postgresql").glob("*/bin"))[-1:]
    other_code = shutil.copytree(ROOT / "dqn_dynamic", tmp_path / "other/dqn_dynamic")
    with (other_code / "training/selfplay.py").open("a") as source:
        source.write("# edited\n")
    head.ray_node("--head", "--cpus", 0, "--jobs-port", 8265)
    stale.ray_node("--cpus", 1, env={"PYTHONPATH": other_code.parent})
    good.ray_node("--cpus", 1)

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as data:
        shutil.chown(data, "postgres")
        as_postgres = ("runuser", "-u", "postgres", "--")
        good.run(*as_postgres, postgres / "initdb", "--no-sync", "-E", "UTF8", "-D", data)
        good.daemon(*as_postgres, postgres / "postgres", "-D", data, "-k", data)
        good.wait_for_port("127.0.0.1", 5432)
        good.daemon(
            *(
                "mlflow",
                "server",
                "--host",
                good.ip,
                "--workers",
                1,
                "--allowed-hosts",
                "node1:5000",
            ),
            *("--backend-store-uri", "postgresql+psycopg://postgres@127.0.0.1/postgres"),
            *("--artifacts-destination", tmp_path / "artifacts"),
            env={"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
        )
        laptop.wait_for_port("node1", 5000)
        laptop.wait_for_port("head", 8265)

        out, server = tmp_path / "out", "http://node1:5000"
        options = ("--address", "http://head:8265", "--out", out, "--tracking-uri", server)
        submitted = laptop.launch("submit", "ray", "smoke", *QUICK, *options).succeed()
        follow = shlex.split(submitted.rpartition("Follow it with: ")[2])
        log = laptop.run(*follow)
        assert "succeeded" in log, log
        assert "Refusing the workers on node2" in log
        assert not (out / "mlflow.db").exists()

        listing = (
            "import sys; from tests.commands import runs\n"
            "for run in runs(sys.argv[1]):\n"
            "  print(run.info.run_id, run.info.status, "
            "*map(run.data.tags.get, ['host', 'weights_sha256']))"
        )
        listed = laptop.launch(
            "-c", listing, server, program=[sys.executable], env={"PYTHONPATH": ROOT}
        )
        found = [line.split() for line in listed.succeed().splitlines()]
        assert sorted(line[1:] for line in found) == sorted(
            ["FINISHED", "node1", h] for *_, h in hashes(out)
        )
        assert len(table(out)) == 8
        assert "Score" in laptop.launch("evaluate", found[0][0], "--tracking-uri", server).succeed()
