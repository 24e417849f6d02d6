"""Kill a worker or the driver at random moments, and check that nothing is lost or doubled.

python -m tests.soak [KILLS]
"""

import os
import random
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from dqn_dynamic.tracking.stores import mlflow_environment
from tests.commands import Launch, hashes, is_alive, mirrored, title, wait_for

SWEEP = ("sweep", "smoke", "seed=range(3)", "episodes=8000")


def soak(folder, kills, rng):
    Launch(*SWEEP, "--out", folder / "calm").succeed()
    expected, done, rounds = (hashes(folder / "calm"), mirrored(folder / "calm")), 0, 0
    while done < kills:
        rounds += 1
        out = folder / str(rounds)
        launch, stored = Launch(*SWEEP, "--out", out), {}
        while done < kills:
            if rng.random() < 0.7:  # or most kills would fall in Ray's start-up
                wait_for(lambda it=launch: it.process.poll() is not None or it.busy_workers())
            time.sleep(rng.uniform(0, 5))
            if launch.process.poll() is not None:
                break
            family = launch.family()
            workers = launch.busy_workers() or [
                process for process in family if title(process).startswith("ray::")
            ]
            stored |= {
                path: path.read_bytes()
                for path in out.glob("smoke/trials/*.npz")
                if path not in stored
            }
            if workers and rng.random() < 0.6:
                with suppress(psutil.NoSuchProcess):
                    rng.choice(workers).kill()
                victim = "a worker"
            else:
                launch.process.kill()
                wait_for(lambda family=family: not any(map(is_alive, family)), 10)
                launch, victim = Launch(*SWEEP, "--out", out), "the driver"
            done += 1
            print(f"kill {done}: {victim}, with {len(stored)} trials stored", flush=True)
        launch.succeed()
        assert all(path.read_bytes() == content for path, content in stored.items())
        assert (hashes(out), mirrored(out)) == expected
    print(f"{done} kills over {rounds} sweeps: nothing was lost or doubled")


if __name__ == "__main__":
    os.environ.update(mlflow_environment())
    with tempfile.TemporaryDirectory() as name:
        try:
            soak(Path(name), int(sys.argv[1]) if sys.argv[1:] else 50, random.Random(0))
        finally:
            Launch.end_all()
