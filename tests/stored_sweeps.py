"""Sweep folders filled with real, very short trials, without the wait for Ray or MLflow."""

from dqn_dynamic import archive
from dqn_dynamic.registry import parse_config
from dqn_dynamic.store.adoption import adopt
from dqn_dynamic.store.folder import SweepFolder
from dqn_dynamic.store.table import write_tables
from dqn_dynamic.sweep.scheduler import Scheduler
from dqn_dynamic.sweep.strategies import strategy_for
from dqn_dynamic.sweep.trials import Trials
from dqn_dynamic.system.signals import Stop
from dqn_dynamic.training.worker import advance, load
from tests.commands import plan


class FakePool:
    """Answers its jobs in this process, in any order. `answer` can stand in for the training."""

    def __init__(self, capacity=1, answer=advance, rng=None, stop_after=None):
        self.capacity, self._answer, self._rng = capacity, answer, rng
        self.stop, self._stop_after = Stop(), stop_after
        self.queue, self.jobs, self.loads = [], [], []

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


def stored_sweep(out, *overrides, sweep="smoke", pool=None, say=print, **options):
    wanted, pool = plan(sweep, *overrides, **options), pool or FakePool()
    folder = SweepFolder(out / wanted.name)
    with folder.claim():
        results = adopt(folder, wanted, say)
        strategy = strategy_for(results)
        Scheduler(Trials(wanted, results.inventory, strategy, say, lambda _: None), say).run(
            pool, pool.stop
        )
        write_tables(results)
    return results


def in_short_slices(job):
    """Pauses after the first two episodes or games."""
    load(parse_config(job.settings), job.fingerprint)
    return advance(job, lambda: True)


def started_from(pool):
    """The episode of the snapshot that each job was given."""
    return [archive.read_meta(job.snapshot)["episode"] if job.snapshot else 0 for job in pool.jobs]
