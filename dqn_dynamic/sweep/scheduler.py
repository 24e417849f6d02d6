"""Feeds a strategy's trials to a pool slice by slice, and stores what comes back."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from dqn_dynamic.config.plan import Plan
from dqn_dynamic.store.checkpoints import Starts, Work
from dqn_dynamic.store.folder import Say
from dqn_dynamic.store.inventory import Inventory
from dqn_dynamic.sweep.pool import Pool
from dqn_dynamic.sweep.strategies import Strategy
from dqn_dynamic.system.signals import Stop
from dqn_dynamic.system.sources import fingerprint
from dqn_dynamic.training.worker import Job, Slice, State

CHECKPOINT_SECONDS = 30.0
MOST_RETRIES = 3  # in a row, with no progress between them
_SHORTEST_SLICE = 2.0
_GPU_SLICE = 60.0  # each starts a process, and CUDA in it
_SNAPSHOT_BYTES_PER_SECOND = 20e6  # slices lengthen to keep the driver's traffic below this
_TYPICAL_SNAPSHOT_BYTES = 1e6


@dataclass
class _Underway:
    work: Work
    losses: int = 0
    began: float = field(default_factory=time.monotonic)
    saved_at: float = field(default_factory=time.monotonic)


class Scheduler:
    """`show` is given the episode of each trial under way, about once a second."""

    def __init__(
        self,
        plan: Plan,
        inventory: Inventory,
        strategy: Strategy,
        say: Say,
        show: Callable[[dict[str, int]], None],
    ) -> None:
        self._plan, self._inventory, self._strategy = plan, inventory, strategy
        self._say, self._show = say, show
        self._starts = Starts(inventory)
        self._waiting: deque[_Underway] = deque()
        self._traces: set[str] = set()
        self._running: dict[str, _Underway] = {}

    def run(self, pool: Pool, stop: Stop) -> None:
        publish_at = 0.0
        try:
            while not stop.requested() and self._fill(pool):
                if (began := time.monotonic()) > publish_at:
                    missing = self._strategy.missing()
                    trials = max(len(missing), len(self._running))
                    pool.expect(trials, sum(trial.arm.config.gpus() for trial in missing))
                    self._publish()
                    publish_at = began + max(1.0, 50 * (time.monotonic() - began))
                answers = [(self._running.pop(name), done) for name, done in pool.poll(0.1)]
                for underway, done in answers:
                    self._take(underway, done, stop)
        finally:
            unfinished = [*self._running.values(), *self._waiting]
            self._running.clear()
            self._waiting.clear()
            for work in (each.work for each in unfinished):
                if self._strategy.wants(work.trial):
                    work.save()
            self._publish()

    def _fill(self, pool: Pool) -> bool:
        """Returns whether anything that is wanted is left."""
        wants = self._strategy.wants
        while self._waiting or self._ask():
            if not wants((work := self._waiting[0].work).trial):
                self._waiting.popleft()
            elif pool.has_room(gpus := work.trial.arm.config.gpus()):
                self._running[work.trial.name] = self._waiting.popleft()
                pool.submit(work.trial.name, _job(work, self._plan, pool.capacity), gpus)
            else:
                return True
        return any(wants(each.work.trial) for each in self._running.values())

    def _ask(self) -> bool:
        if trial := self._strategy.ask():
            self._waiting.append(_Underway(Work(trial, self._inventory, self._starts)))
        return trial is not None

    def _take(self, underway: _Underway, done: Slice, stop: Stop) -> None:
        work, state, reason = underway.work, done.state, done.reason
        label = self._plan.describe(work.trial)
        if state is State.LOST and underway.losses == MOST_RETRIES:
            state, reason = State.FAILED, f"its worker was lost {MOST_RETRIES + 1} times ({reason})"
        work.advance(done.snapshot, done.curves)
        if state is State.FINISHED:
            result = work.finish()
            self._starts.add(work.trial, result)
            self._strategy.tell(work.trial, result)
        elif state in (State.FAILED, State.DIVERGED):
            self._strategy.tell(work.trial, work.fail(reason, done.trace, state is State.DIVERGED))
            if state is State.FAILED or not self._plan.tuning:  # there, diverging is only a score
                self._say(f"{label} failed: {reason}")
            if done.trace and done.trace not in self._traces:
                self._traces.add(done.trace)
                self._say(done.trace.rstrip())
        else:
            self._waiting.appendleft(underway)  # ahead of a trial that has not begun
            if state is State.PAUSED:
                underway.losses = 0
                self._save_if_due(underway)
            elif state is State.LOST and not stop.requested():
                underway.losses += 1
                self._say(
                    f"{label} lost its worker ({reason}); going on from episode {work.episode}."
                )

    def _save_if_due(self, underway: _Underway) -> None:
        # A young trial is saved more often, because its curves reach MLflow through the file.
        age_when_saved = underway.saved_at - underway.began
        if time.monotonic() - underway.saved_at >= min(age_when_saved, CHECKPOINT_SECONDS):
            underway.work.save()
            underway.saved_at = time.monotonic()

    def _publish(self) -> None:
        folder = self._inventory.folder
        folder.check_in_place()
        episodes = {name: each.work.episode for name, each in self._running.items()}
        folder.announce(episodes)
        self._show(episodes)


def _job(work: Work, plan: Plan, capacity: int) -> Job:
    trial, traffic = work.trial, capacity * (len(work.snapshot) or _TYPICAL_SNAPSHOT_BYTES)
    seconds = min(max(_SHORTEST_SLICE, traffic / _SNAPSHOT_BYTES_PER_SECOND), CHECKPOINT_SECONDS)
    seconds = _GPU_SLICE if trial.arm.config.gpus() else seconds
    settings, sources = trial.config.model_dump(), plan.sources_for(trial.arm)
    return Job(settings, trial.arm.code, fingerprint(), seconds, work.snapshot, sources)
