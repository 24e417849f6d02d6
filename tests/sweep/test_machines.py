"""Homes, caches, temp folders and limits as real machines have them."""

import fcntl
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from dqn_dynamic.cluster import environment, ray_pool
from dqn_dynamic.errors import BadInput, Error
from dqn_dynamic.sweep import launch
from dqn_dynamic.system import cache
from dqn_dynamic.system.processes import Stop
from tests.commands import QUICK, Launch, plan, table


def test_without_a_usable_home_the_cache_is_in_the_temp_folder(tmp_path):
    nowhere = {"HOME": "/dev/null/home", "XDG_CACHE_HOME": "", "DQN_DYNAMIC_CACHE": ""}
    assert "X X X" in Launch("inspect", "f5", env=nowhere | {"TMPDIR": tmp_path}).succeed()
    assert list(tmp_path.glob("dqn-dynamic-*/**/*.nbc"))


def test_a_home_that_refuses_locks_is_passed_over(tmp_path, monkeypatch):
    def flock(file, operation):
        if "locked" in Path(f"/proc/self/fd/{file.fileno()}").readlink().parts:
            raise OSError("No locks available")

    monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("DQN_DYNAMIC_CACHE", str(tmp_path / "locked"))
    assert cache.cache_root.__wrapped__() == tmp_path / f"dqn-dynamic-{os.getuid()}"
    (tmp_path / f"dqn-dynamic-{os.getuid()}").chmod(0o777)  # where others could plant kernels
    with pytest.raises(Error, match="Set DQN_DYNAMIC_CACHE"):
        cache.cache_root.__wrapped__()


@pytest.mark.slow
def test_a_damaged_cache_is_made_again(tmp_path):
    words, env = ("train", "learner=raw", *QUICK), {"DQN_DYNAMIC_CACHE": tmp_path / "cache"}
    first = Launch(*words, "--out", tmp_path / "a", env=env)
    beside = Launch("train", *QUICK, "--out", tmp_path / "other", env=env)  # compiles at once
    assert first.exit_code() == 0
    assert beside.exit_code() == 0
    for index, path in enumerate(sorted(tmp_path.glob("cache/**/*.*[ibc]"))):
        if index % 2 or path.suffix == ".db":
            os.truncate(path, path.stat().st_size // 2)
    assert "Not mirrored" not in Launch(*words, "--out", tmp_path / "b", env=env).succeed()
    rows = [table(tmp_path / out, next(tmp_path.glob(f"{out}/train*")).name) for out in "ab"]
    assert rows[0][0]["weights_sha256"] == rows[1][0]["weights_sha256"]


def test_a_full_temp_folder_is_passed_over_or_named(monkeypatch):
    def usage(folder):
        return type("Usage", (), {"free": 1e9 * (folder in roomy)})

    monkeypatch.setattr(shutil, "disk_usage", usage)
    roomy = ["/var/tmp"]
    (scratch := environment.scratch_folder()).rmdir()
    assert str(scratch.parent) == "/var/tmp"
    roomy.clear()
    with pytest.raises(BadInput, match="Set TMPDIR"):
        environment.scratch_folder()


def test_workers_are_as_many_as_fit_and_a_trial_that_cannot_fit_is_refused(monkeypatch):
    monkeypatch.setattr(launch, "usable_cpus", lambda: 64)
    monkeypatch.setattr(launch, "usable_memory", lambda: 4e9)
    assert launch.local_workers(plan("paper"), None, in_process=False) == 10
    huge = plan("paper", "learner=cnn", "cnn.channels=512", "network.hidden=4096")
    with pytest.raises(BadInput, match=r"A trial of baseline needs about 1\d.\d GB"):
        launch.local_workers(huge, None, in_process=False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("limit", "message"),
    [("_START_SECONDS", "did not start"), ("_WORK_SECONDS", "No work was done")],
)
def test_no_wait_for_ray_is_without_an_end(monkeypatch, limit, message):
    monkeypatch.setattr(ray_pool, limit, 0.2)
    pool = ray_pool.RayPool(None, 1, print)
    with pytest.raises(Error, match=message):
        pool.wait_until_joined(Stop())
    pool.close()
