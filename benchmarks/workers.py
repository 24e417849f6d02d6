"""How many of 256 pretended workers a strategy keeps busy, with the real driver."""

import heapq
import signal
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.measure import Rows
from dqn_dynamic import archive
from dqn_dynamic.config.options import Request
from dqn_dynamic.sweep.running import prepare_sweep, run_plan
from dqn_dynamic.system.processes import Interrupted, Stop
from dqn_dynamic.training.worker import Slice, State, TrialJob

WORKERS = 256
TRIAL_SECONDS = 30.0
GAPS = {"baseline": 0, "p1": 0.007, "p2": -0.002, "p1+p2": 0.01}  # as the paper's sweep has them
SPACE = ("q.learning_rate=tag(log,interval(1e-3,0.3))", "q.epsilon=interval(0.01,0.5)")


class PretendedPool:
    """Its clock jumps to the next end of a trial, and also runs while the driver works."""

    capacity = WORKERS

    def __init__(self) -> None:
        self.busy_seconds, self._jumps, self._began = 0.0, 0.0, time.perf_counter()
        self.jobs: list[tuple[float, str, TrialJob]] = []
        self._rng = np.random.default_rng(0)
        self.ended_at = 0.0

    def join(self, stop: Stop) -> "PretendedPool":
        """A search's winners are not swept, since that is not what is measured."""
        stop.signal = signal.SIGINT if self.ended_at else 0
        return self

    def now(self) -> float:
        return time.perf_counter() - self._began + self._jumps

    def has_room(self, gpus: float) -> bool:
        return len(self.jobs) < WORKERS

    def expect(self, trials: int, gpus: float) -> None:
        pass

    def submit(self, name: str, job: TrialJob, gpus: float) -> None:
        seconds = TRIAL_SECONDS * self._rng.uniform(0.9, 1.1)
        self.busy_seconds += seconds
        heapq.heappush(self.jobs, (self.now() + seconds, name, job))

    def poll(self, timeout: float) -> list[tuple[str, Slice]]:
        self._jumps += max(0.0, self.jobs[0][0] - self.now())
        now, ended = self.now(), []
        self.ended_at = now
        while self.jobs and self.jobs[0][0] <= now:
            ended.append(heapq.heappop(self.jobs))
        return [(name, self._result(job)) for _, name, job in ended]

    def _result(self, job: TrialJob) -> Slice:
        config = job.settings
        rate = self._rng.normal(
            0.8 + GAPS.get(config["variant"], 0) - config["q"]["epsilon"] / 5, 0.009
        )
        meta = {"config": config, "episode": config["episodes"], "has_state": True}
        meta |= {"summary": {"mean_win_rate": rate}, "provenance": {"code": job.code, "cpu": ""}}
        return Slice(State.FINISHED, archive.pack(meta, {}), archive.pack({}, {"won": np.ones(1)}))


def busy(request: Request) -> str:
    pool = PretendedPool()
    with tempfile.TemporaryDirectory() as out, suppress(Interrupted):
        quietly = {"say": lambda _: None, "reports": False, "mirrors": False}
        request = replace(request, out=Path(out))
        run_plan(*prepare_sweep("paper", request, new_pool=pool.join, **quietly))
    end = pool.ended_at
    unused = sum(max(0.0, due - end) for due, *_ in pool.jobs)
    return f"{(pool.busy_seconds - unused) / end:.0f} busy on average, for {end:,.0f} s"


def rows() -> Rows:
    yield "--settle, 4 arms", busy(Request(settle=True))
    yield "--settle, 12 arms", busy(Request(["soinn.max_age=12,25,50"], settle=True))
    for budget, batch in ((60, 4), (384, 64)):
        request = Request(SPACE, tunes=True, budget=budget, batch=batch)
        yield f"tune, 4 arms, budget {budget}, batch {batch}", busy(request)
