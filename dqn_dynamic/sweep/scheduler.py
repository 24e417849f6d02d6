"""Feeds tasks to a pool slice by slice, and gives a lost slice to another worker."""

import time
from collections import Counter, deque
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

from dqn_dynamic.errors import Error
from dqn_dynamic.store.folder import Say
from dqn_dynamic.system.processes import Stop
from dqn_dynamic.training.worker import Job, Slice, State, advance

MOST_RETRIES = 3  # in a row, with no progress between them


class Pool(Protocol):
    """Where slices run. It answers each job with one slice, under the same name."""

    capacity: int  # how many jobs it can run at once

    def has_room(self, gpus: float) -> bool:
        """Whether a job that needs this share of a GPU could start now."""

    def expect(self, trials: int, gpus: float) -> None:
        """Learns how much work is left, which an autoscaler wants to know."""

    def submit(self, name: str, job: Job, gpus: float) -> None:
        """Starts a job."""

    def poll(self, timeout: float) -> list[tuple[str, Slice]]:
        """The answers that have come, after waiting up to `timeout` seconds for the first."""


class InProcessPool:
    """Runs one job at a time in this process. A trial that raises is left to the debugger."""

    capacity = 1

    def __init__(self, stop: Stop) -> None:
        self._stop = stop
        self._jobs: list[tuple[str, Job]] = []

    def has_room(self, gpus: float) -> bool:
        return not self._jobs

    def expect(self, trials: int, gpus: float) -> None:
        pass

    def submit(self, name: str, job: Job, gpus: float) -> None:
        self._jobs.append((name, job))

    def poll(self, timeout: float) -> list[tuple[str, Slice]]:
        name, job = self._jobs.pop()
        done = advance(job, self._stop.requested)
        if done.state is State.REFUSED:
            raise Error("dqn-dynamic's source files changed during start-up. Run this again.")
        return [(name, done)]


class Task(Protocol):
    """A trial or a match under way."""

    name: str  # unique among the tasks
    label: str  # for the user
    gpus: float

    def is_wanted(self) -> bool:
        """Whether its result may still count."""

    def job(self, workers: int) -> Job:
        """Its next slice, for a pool with that many workers."""

    def take(self, done: Slice) -> None:
        """Takes the answer to its last job."""

    def place(self) -> str:
        """How far it is, such as `episode 300`."""

    def save(self) -> None:
        """Stores how far it is, because the launch is ending."""


T = TypeVar("T", bound=Task)


class Agenda(Protocol[T]):
    """Where the tasks come from."""

    def ask(self) -> T | None:
        """A task not yet asked for, or None until more have ended."""

    def demand(self) -> tuple[int, float]:
        """The number of tasks that are known to be left, and their GPUs."""

    def show(self, running: list[T]) -> None:
        """Shows the progress. It is called about once a second."""


class Scheduler(Generic[T]):
    """Runs an agenda's tasks. `on_tick` is called whenever their progress is shown."""

    def __init__(
        self, agenda: Agenda[T], say: Say, on_tick: Callable[[], None] = lambda: None
    ) -> None:
        self._agenda = agenda
        self._say = say
        self._on_tick = on_tick
        self._waiting: deque[T] = deque()
        self._running: dict[str, T] = {}
        self._losses: Counter[str] = Counter()

    def run(self, pool: Pool, stop: Stop) -> None:
        """Returns when no task is left or a stop has come, with the unfinished ones saved."""
        show_at = 0.0
        try:
            while not stop.requested() and self._fill(pool):
                if (began := time.monotonic()) > show_at:
                    tasks, gpus = self._agenda.demand()
                    pool.expect(max(tasks, len(self._running)), gpus)
                    self._agenda.show(list(self._running.values()))
                    self._on_tick()
                    # Showing takes longer as a sweep grows, and must stay a small share.
                    show_at = began + max(1.0, 50 * (time.monotonic() - began))
                answers = [(self._running.pop(name), done) for name, done in pool.poll(0.1)]
                for task, done in answers:
                    self._take(task, done, stop)
        finally:
            for task in (*self._running.values(), *self._waiting):
                if task.is_wanted():
                    task.save()
            self._agenda.show([])

    def _fill(self, pool: Pool) -> bool:
        """Returns whether anything that is wanted is left."""
        while task := self._waiting.popleft() if self._waiting else self._agenda.ask():
            if not task.is_wanted():
                continue
            if not pool.has_room(task.gpus):
                self._waiting.appendleft(task)
                return True
            self._running[task.name] = task
            pool.submit(task.name, task.job(pool.capacity), task.gpus)
        return any(task.is_wanted() for task in self._running.values())

    def _take(self, task: T, done: Slice, stop: Stop) -> None:
        if done.state is State.LOST and self._losses[task.name] == MOST_RETRIES:
            reason = f"its worker was lost {MOST_RETRIES + 1} times ({done.reason})"
            done = Slice(State.FAILED, reason=reason)
        if done.state in (State.PAUSED, State.LOST, State.REFUSED):
            self._waiting.appendleft(task)  # It goes ahead of those that have not begun.
        if done.state is State.LOST and not stop.requested():
            self._losses[task.name] += 1
            self._say(
                f"{task.label} lost its worker ({done.reason}); going on from {task.place()}."
            )
        elif done.state not in (State.LOST, State.REFUSED):
            del self._losses[task.name]
            task.take(done)
