"""The real launch, with its trials run in this process and without the wait for Ray or MLflow."""

from dqn_dynamic import archive
from dqn_dynamic.api.models import play_tournament
from dqn_dynamic.config.options import Request
from dqn_dynamic.registry import parse_config
from dqn_dynamic.store.curves import read_records
from dqn_dynamic.store.results import Results
from dqn_dynamic.sweep.running import prepare_sweep, run_plan
from dqn_dynamic.system.processes import Interrupted, Stop
from dqn_dynamic.training.worker import advance, load_kernels


class FakePool:
    """Answers its jobs in this process, in any order. `answer` can stand in for the training."""

    def __init__(self, capacity=1, answer=advance, rng=None, stop_after=None):
        self.capacity, self._answer, self._rng = capacity, answer, rng
        self.stop, self._stop_after = Stop(), stop_after
        self.queue, self.jobs, self.loads = [], [], []

    def join(self, stop):
        stop.signal = stop.signal or self.stop.signal
        self.stop = stop
        return self

    def has_room(self, gpus):
        return len(self.queue) < self.capacity

    def expect(self, trials, gpus):
        pass

    def submit(self, name, job, gpus):
        self.queue.append((name, job))

    def poll(self, timeout):
        self.loads.append(len(self.queue))
        name, job = self.queue.pop(self._rng.randrange(len(self.queue)) if self._rng else 0)
        self.jobs.append(job)
        self.stop.signal = int(len(self.jobs) == self._stop_after)
        return [(name, self._answer(job))]


def launching(pool, say=print, reports=False):
    return {"new_pool": (pool or FakePool()).join, "say": say, "reports": reports, "mirrors": False}


def stored_sweep(out, *overrides, sweep="smoke", pool=None, say=print, reports=False, **options):
    """`options` are a Request's. A sweep that is stopped gives its results so far."""
    request = Request(overrides, out=out, **options)
    plan, launch = prepare_sweep(sweep, request, **launching(pool, say, reports))
    try:
        return run_plan(plan, launch)
    except Interrupted:
        return Results.read(launch.folder)


def stored_tournament(results, pool=None, opponents=("random",), reports=False, **options):
    folder = results.folder
    options = {"games": 40, "opponents": opponents, "out": folder.out} | options
    try:
        return play_tournament([folder.path], launching(pool, reports=reports), **options)
    except Interrupted:
        return Results.read(folder)


def in_short_slices(job):
    """Pauses after the first two episodes or games."""
    load_kernels(parse_config(job.settings), job.fingerprint)
    return advance(job, lambda: True)


def started_from(pool):
    """The episode of the snapshot that each job was given."""
    return [archive.read_meta(job.snapshot)["episode"] if job.snapshot else 0 for job in pool.jobs]


def read_curves(path):
    return dict(read_records(path))
