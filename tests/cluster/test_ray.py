"""Real Ray nodes on separate hosts, and an MLflow server on PostgreSQL."""

import re
import secrets
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from dqn_dynamic import archive
from dqn_dynamic.system.cache import cache_root
from tests.cluster.hosts import network
from tests.commands import (
    EXAMPLE,
    QUICK,
    ROOT,
    STUDY,
    checkpoints,
    edited_copy,
    hashes,
    mirrored,
    table,
    wait_for,
)
from tests.stored_sweeps import stored_sweep

pytestmark = pytest.mark.cluster
BIN = Path(sys.executable).parent


@pytest.fixture
def hosts(tmp_path):
    """With the token in a file at home, and without the environment's programs on the PATH."""
    (tmp_path / "home/.ray").mkdir(parents=True)
    (tmp_path / "home/.ray/auth_token").write_text(secrets.token_hex(16))
    environment = {
        "RAY_AUTH_MODE": "token",
        "HOME": tmp_path / "home",
        "PATH": "/usr/sbin:/usr/bin",
    }
    environment["DQN_DYNAMIC_CACHE"] = cache_root()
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


def test_a_sweep_goes_on_when_its_head_returns_and_saves_when_it_does_not(hosts, tmp_path):
    head, *_ = hosts
    head.ray_node("--head", "--cpus", 1)
    wait_for(lambda: head.processes("raylet/raylet"))
    words = ("smoke", "variant=p1", "seed=0", "episodes=1e6", "--address", "localhost:6379")
    sweep = head.launch("sweep", *words, "--out", tmp_path)
    wait_for(lambda: checkpoints(tmp_path) or sweep.process.poll() is not None)
    assert checkpoints(tmp_path), sweep.output
    head.kill_ray()
    head.ray_node("--head", "--cpus", 1)
    resumed = wait_for(lambda: re.search(r"going on from episode (\d+)", sweep.output), 90)

    def saved():
        return archive.read_meta(*checkpoints(tmp_path))["episode"]

    wait_for(lambda: saved() > int(resumed[1]) > 0, 90)
    head.kill_ray()
    assert (sweep.exit_code(120), "is gone" in sweep.output) == (1, True), sweep.output


def test_a_users_code_reaches_workers_that_share_no_disk(hosts, tmp_path):
    head, worker, _, laptop = hosts
    own = shutil.copytree(EXAMPLE.parent, tmp_path / "own")
    for host in (head, worker):
        host.run("mount", "-t", "tmpfs", "none", own)
    head.ray_node("--head", "--cpus", 0, "--jobs-port", 8265)
    worker.ray_node("--cpus", 1)
    laptop.wait_for_port("head", 8265)
    words = (own / "sweep.yaml", "seed=0", *QUICK, "--settle", "--max-seeds", 2)
    laptop.launch(
        "submit", "ray", *words, "--address", "http://head:8265", "--out", tmp_path
    ).succeed()
    stored_sweep(tmp_path / "here", "seed=0,1", *QUICK, sweep=EXAMPLE)
    wait_for(lambda: (tmp_path / "sweep/figures/win_rate.pdf").exists())
    assert hashes(tmp_path, "sweep") == hashes(tmp_path / "here", "sweep")
    space = ("bias.share=interval(0,2)", "--budget", 3, "--address", "http://head:8265")
    laptop.launch("submit", "ray", *words, *space, "--out", tmp_path).succeed()
    wait_for((tmp_path / "sweep-tuned/figures/tuning_settings.pdf").exists)


def test_an_autoscaler_grows_as_far_as_it_may_and_gpu_slices_get_fresh_processes(hosts):
    head, *_ = hosts
    # Only a head that is set up for the second autoscaler reports what is asked of it.
    environment = {"RAY_OVERRIDE_RESOURCES": '{"GPU": 1}', "RAY_enable_autoscaler_v2": "1"}
    head.ray_node("--head", "--cpus", 4, env=environment)
    wait_for(lambda: head.processes("raylet/raylet"))
    probe = [sys.executable, "-m", "tests.cluster.pool_probe"]
    assert "all hold" in head.launch(program=probe, env={"PYTHONPATH": ROOT}).succeed()


def test_ray_jobs_with_a_team_server_and_a_node_that_has_other_code(hosts, tmp_path):
    head, good, stale, laptop = hosts
    (postgres,) = sorted(Path("/usr/lib/postgresql").glob("*/bin"))[-1:]
    other_code = edited_copy(tmp_path / "other", "training/matches.py", "= 0.05", "= 0.06")
    head.ray_node("--head", "--cpus", 0, "--jobs-port", 8265)
    stale.ray_node("--cpus", 1, env=other_code)
    good.ray_node("--cpus", 1)

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as data:
        shutil.chown(data, "postgres")
        as_postgres = ("runuser", "-u", "postgres", "--")
        good.run(*as_postgres, postgres / "initdb", "--no-sync", "-E", "UTF8", "-D", data)
        good.daemon(*as_postgres, postgres / "postgres", "-D", data, "-k", data)
        good.wait_for_port("127.0.0.1", 5432)
        good.daemon(
            *(
                BIN / "mlflow",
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
        log = laptop.run(BIN / follow[0], *follow[1:])
        assert "succeeded" in log, log
        assert "The workers on node2 will not be used" in log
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
        rows = [line.split() for line in listed.succeed().splitlines()]
        assert sorted(line[1:] for line in rows) == sorted(
            ["FINISHED", "node1", h] for *_, h in hashes(out)
        )
        assert len(table(out)) == 8
        refused = laptop.launch("submit", "ray", "smoke", *options[:2], "--out", "/dev/null/x")
        assert refused.exit_code() == 1
        assert "Cannot write" in refused.output
        assert "Score" in laptop.launch("evaluate", rows[0][0], "--tracking-uri", server).succeed()
