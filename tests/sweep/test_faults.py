"""Faults injected into real processes. Each sweep must end as the undisturbed one did."""

import re
import resource
import select
import shutil
import signal
import socket

import pytest

from dqn_dynamic import archive
from tests.commands import (
    QUICK,
    STUDY,
    Launch,
    checkpoints,
    hashes,
    is_alive,
    mirrored,
    runs,
    table,
    title,
    verdicts,
    wait_for,
)

pytestmark = pytest.mark.slow


def start(out, *more, **options):
    return Launch("sweep", *STUDY, "--out", out, *more, **options)


def assert_same(out, undisturbed):
    assert hashes(out) == hashes(undisturbed)
    assert mirrored(out) == mirrored(undisturbed)
    assert not checkpoints(out)


def progress(out):
    """Finished trials, then the episodes of those that are saved half way."""
    episodes = [archive.read_meta(path)["episode"] for path in checkpoints(out)]
    return len(list(out.glob("smoke/trials/*.npz"))), episodes


def test_each_stop_signal_saves_and_the_same_command_goes_on(tmp_path, undisturbed):
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
        before, known = progress(tmp_path), {*checkpoints(tmp_path)}
        launch = start(tmp_path, "--workers", 1)
        wait_for(lambda known=known: {*checkpoints(tmp_path)} - known)
        family = launch.family()
        launch.process.send_signal(number)
        assert launch.exit_code() == 128 + number
        assert "Run the same command again" in launch.output
        assert progress(tmp_path) > before
        assert (
            f"{len(table(tmp_path))} of 4 trials finished"
            in (tmp_path / "smoke/report.html").read_text()
        )
        wait_for(lambda family=family: not any(map(is_alive, family)), 10)
    assert "will go on from a checkpoint" in start(tmp_path).succeed()
    assert_same(tmp_path, undisturbed)


def test_a_stopped_trial_is_not_left_running_in_mlflow(tmp_path):
    launch = Launch("sweep", "smoke", "variant=p1", "seed=0", "episodes=1e6", "--out", tmp_path)
    wait_for(lambda: checkpoints(tmp_path) and (tmp_path / "mlflow.db").exists())
    wait_for(lambda: [run.info.status for run in runs(tmp_path)] == ["RUNNING"])
    launch.process.send_signal(signal.SIGINT)
    assert launch.exit_code() == 130
    assert [run.info.status for run in runs(tmp_path)] == ["KILLED"]


def test_after_sigkill_nothing_lives_on_and_a_damaged_checkpoint_is_recomputed(
    tmp_path, undisturbed
):
    launch = start(tmp_path)
    wait_for(lambda: checkpoints(tmp_path))
    family = launch.family()
    launch.process.kill()
    wait_for(lambda: not any(map(is_alive, family)), 10)
    checkpoint = checkpoints(tmp_path)[0]
    checkpoint.write_bytes(checkpoint.read_bytes()[:-100])
    assert f"{checkpoint} is damaged" in start(tmp_path).succeed()
    assert_same(tmp_path, undisturbed)


def test_dead_workers_and_a_dead_ray_are_retried_while_a_second_launch_is_refused(
    tmp_path, undisturbed
):
    launch = start(tmp_path)
    wait_for(launch.busy_workers)[0].kill()
    second, status = start(tmp_path), Launch("status", "--out", tmp_path)
    assert second.exit_code() == 2
    assert f"process {launch.process.pid}" in second.output
    assert "running: " in status.succeed()
    next(process for process in launch.family() if "raylet/raylet" in title(process)).kill()
    assert "lost its worker" in launch.succeed()
    assert_same(tmp_path, undisturbed)


def test_a_ray_that_dies_while_starting_is_started_again(tmp_path):
    launch = Launch("sweep", "smoke", "variant=p1", "seed=0", *QUICK, "--out", tmp_path)
    wait_for(lambda: [process for process in launch.family() if "gcs_server" in title(process)])
    (driver,) = [process for process in launch.family() if "cluster.ray_driver" in title(process)]
    driver.kill()
    launch.succeed()
    assert len(hashes(tmp_path)) == 1


def test_a_trial_that_always_kills_its_worker_fails_in_the_end(tmp_path):
    launch = Launch("sweep", "smoke", "variant=p1", "seed=0", "episodes=100000", "--out", tmp_path)

    def kill_until_it_ends():
        if launch.process.poll() is not None:
            return True
        for worker in launch.busy_workers():
            worker.kill()

    wait_for(kill_until_it_ends)
    assert launch.exit_code() == 1
    assert "lost 4 times" in launch.output


def test_a_failing_trial_is_reported_and_the_others_go_on(tmp_path):
    overrides = ("variant=p1", "seed=0", "q.td_clip=1e30", "q.learning_rate=1000,0.01")
    launch = Launch("sweep", "smoke", *overrides, "--out", tmp_path)
    assert launch.exit_code() == 1
    assert "q.learning_rate=1000.0, seed 0 failed: diverged" in launch.output
    assert [row["q.learning_rate"] for row in table(tmp_path)] == ["0.01"]
    assert sorted(run.info.status for run in runs(tmp_path)) == ["FAILED", "FINISHED"]
    assert sorted(run.info.status for run in runs(tmp_path, "arm")) == ["FAILED", "FINISHED"]
    assert "diverged" in Launch("status", "--out", tmp_path).succeed()


def test_damaged_results_are_named_set_aside_and_recomputed(tmp_path, undisturbed):
    out = shutil.copytree(undisturbed, tmp_path / "copy")
    flipped, swapped, source, _ = sorted(out.glob("smoke/trials/*.npz"))
    content = bytearray(flipped.read_bytes())
    content[len(content) // 2] ^= 1
    flipped.write_bytes(content)
    shutil.copy(source, swapped)
    (out / "smoke/sweep.json").write_text("{")
    output = start(out).succeed()
    assert all(str(path) in output for path in (flipped, swapped, out / "smoke/sweep.json"))
    assert len(list(out.glob("smoke/damaged/*"))) == 3
    assert_same(out, undisturbed)


def test_a_newer_format_is_left_alone(tmp_path, undisturbed, monkeypatch):
    out = shutil.copytree(undisturbed, tmp_path / "copy")
    monkeypatch.setattr(archive, "FORMAT", archive.FORMAT + 1)
    newer = next(out.glob("smoke/trials/*.npz"))
    newer.write_bytes(archive.pack({}, {}))
    launch = start(out)
    assert launch.exit_code() == 1
    assert "upgrade" in launch.output
    assert newer.exists()


def test_a_write_that_fails_half_way_harms_nothing(tmp_path):
    """A file size limit fails a write just as a full disk does, and needs no root."""
    command = ("train", "episodes=20000", "--out", tmp_path)
    first = Launch(*command)
    (checkpoint,) = wait_for(lambda: checkpoints(tmp_path))
    first.process.terminate()
    first.exit_code()
    saved = checkpoint.read_bytes()
    limited = Launch(
        *command, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000,) * 2)
    )
    assert limited.exit_code() == 1
    assert "Cannot write" in limited.output
    assert "Traceback" not in limited.output
    assert checkpoint.read_bytes() == saved
    assert not list(tmp_path.rglob("*.partial"))


def test_two_sweeps_share_an_empty_folder_with_an_awkward_name(tmp_path):
    out, long_tmp = tmp_path / "結果 100%?", tmp_path / ("t" * 120)
    long_tmp.mkdir()
    launches = [
        Launch(
            "sweep", name, "seed=0", *QUICK, "--out", out, "--workers", 1, env={"TMPDIR": long_tmp}
        )
        for name in ("smoke", "paper")
    ]
    assert all("Not mirrored" not in launch.succeed() for launch in launches)
    assert hashes(out, "smoke") == hashes(out, "paper")
    assert [run.info.status for run in runs(out)] == ["FINISHED"] * 8


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_a_default_sweep_stays_on_loopback_and_past_a_proxy(tmp_path):
    log = tmp_path / "strace.log"
    strace = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-qq",
        "-o",
        log,
        "-e",
        "trace=bind,connect,sendto,sendmsg",
    ]
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        proxied = dict.fromkeys(
            ("http_proxy", "https_proxy"), f"http://127.0.0.1:{proxy.getsockname()[1]}"
        )
        words = ("sweep", "smoke", "episodes=9000", "--out", tmp_path)
        Launch(*words, prefix=strace, env=proxied | {"no_proxy": "", "NO_PROXY": ""}).succeed()
        assert not select.select([proxy], [], [], 0)[0]
    addresses = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', log.read_text()))
    assert addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def test_a_killed_settling_sweep_ends_with_the_same_verdicts_and_seeds(tmp_path):
    words = (
        "sweep",
        "smoke",
        "variant=baseline",
        "learner=raw",
        "q.epsilon=0.1,0.9",
        "episodes=1500",
    )
    words += ("--settle", "--max-seeds", 60)
    Launch(*words, "--out", tmp_path / "calm", "--workers", 1).succeed()
    expected = verdicts(tmp_path / "calm/smoke")
    assert expected[0]["verdict"] == "worse"
    assert int(expected[0]["seeds"]) > 4
    killed = Launch(*words, "--out", tmp_path)
    wait_for(lambda: len(list(tmp_path.glob("smoke/trials/*"))) > 2)
    killed.process.kill()
    Launch(*words, "--out", tmp_path, "--workers", 3).succeed()
    assert verdicts(tmp_path / "smoke") == expected
    assert hashes(tmp_path) == hashes(tmp_path / "calm")


def test_a_stop_during_the_final_games_keeps_the_training(tmp_path):
    launch = Launch(
        "sweep", "smoke", "variant=p1", "seed=0", "evaluation.final_games=1e6", "--out", tmp_path
    )
    (checkpoint,) = wait_for(lambda: checkpoints(tmp_path))
    launch.process.send_signal(signal.SIGINT)
    assert launch.exit_code() == 130
    meta = archive.read_meta(checkpoint)
    assert meta["episode"] == 200
    assert meta["final"]["random"]["games"] > 0


def test_moving_the_results_stops_the_sweep_and_splits_nothing(tmp_path):
    launch = start(tmp_path / "here")
    wait_for(lambda: checkpoints(tmp_path / "here"))
    (tmp_path / "here").rename(tmp_path / "there")
    assert launch.exit_code() == 1
    assert "was moved" in launch.output
    assert not (tmp_path / "here").exists()
