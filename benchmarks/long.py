"""The longest trial that is allowed. Its SOINNs are small, so that the slices' cost shows more."""

import json
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from benchmarks.measure import COMMAND, Rows, cost
from dqn_dynamic import archive

EPISODES = 10**7
PART = 10**5
LONG = (f"episodes={EPISODES}", "soinn.max_nodes=16", "variant=p1", "seed=0")


def rows() -> Rows:
    with tempfile.TemporaryDirectory() as name:
        out = Path(name)
        seen: dict[int, float] = {}  # when each episode was first reported
        ended = threading.Event()

        def follow() -> None:
            while not ended.wait(0.2):
                with suppress(FileNotFoundError):
                    activity = json.loads((out / "smoke/activity.json").read_text())
                    for episode in activity["running"].values():
                        seen.setdefault(episode, time.monotonic())

        threading.Thread(target=follow, daemon=True).start()
        sweep = cost(*COMMAND, "sweep", "smoke", *LONG, "--out", out, watch=True)
        ended.set()
        seconds = archive.read_arrays(next(out.glob("smoke/trials/*")), "curves/seconds")[""]
    yield f"{EPISODES:,} episodes", f"{sweep.seconds:.0f} s for {seconds[-1]:.0f} s of training"
    first = seconds[PART]
    last = seconds[-1] - seconds[-PART]
    yield f"training the first and last {PART:,}", f"{first:.1f} s and {last:.1f} s"
    episodes, times = np.transpose(sorted(seen.items())[1:])
    marks = [episodes[0], episodes[0] + 5 * PART, episodes[-1] - 5 * PART, episodes[-1]]
    first, _, last = np.diff(np.interp(marks, episodes, times))
    yield f"by the clock, the first and last {5 * PART:,}", f"{first:.1f} s and {last:.1f} s"
    yield "memory", f"the worker {sweep.worker_mb:.0f} MB; the driver {sweep.driver_mb:.0f} MB"
