"""Feeds tasks to a pool slice by slice, and gives a lost slice to another worker."""

import time
from collections import Counter, deque
from typing import Generic, Protocol, TypeVar

from dqn_dynamic.store.folder import Say
from dqn_dynamic.sweep.pool import Pool
from dqn_dynamic.system.signals import Stop
from dqn_dynamic.training.jobs import Job, Slice, State

MOST_RETRIES = 3  # in a row, with no progress between them


class Task(Protocol):
    """A trial or a match under way."""

    name: str
    label: str
    gpus: float

    def is_wanted(self) -> bool: ...

    def job(self, workers: int) -> Job:
        """Its next slice."""

    def take(self, done: Slice) -> None: ...

    def place(self) -> str:
        """How far it is, such as `episode 300`."""

    def save(self) -> None: ...


T = TypeVar("T", bound=Task)


class Agenda(Protocol[T]):
    def ask(self) -> T | None:
        """A task not yet asked for, or None until more have ended."""

    def demand(self) -> tuple[int, float]:
        """The tasks that are known to be left, and their GPUs."""

    def show(self, running: list[T]) -> None:
        """Called about once a second."""


class Scheduler(Generic[T]):
    def __init__(self, agenda: Agenda[T], say: Say) -> None:
        self._agenda, self._say = agenda, say
        self._waiting: deque[T] = deque()
        self._running: dict[str, T] = {}
        self._losses: Counter[str] = Counter()

    def run(self, pool: Pool, stop: Stop) -> None:
        show_at = 0.0
        try:
            while not stop.requested() and self._fill(pool):
                if (began := time.monotonic()) > show_at:
                    tasks, gpus = self._agenda.demand()
                    pool.expect(max(tasks, len(self._running)), gpus)
                    self._agenda.show(list(self._running.values()))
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
        while self._waiting or self._ask():
            if not (task := self._waiting[0]).is_wanted():
                self._waiting.popleft()
            elif pool.has_room(task.gpus):
                self._running[task.name] = self._waiting.popleft()
                pool.submit(task.name, task.job(pool.capacity), task.gpus)
            else:
                return True
        return any(task.is_wanted() for task in self._running.values())

    def _ask(self) -> bool:
        if task := self._agenda.ask():
            self._waiting.append(task)
        return task is not None

    def _take(self, task: T, done: Slice, stop: Stop) -> None:
        if done.state is State.LOST and self._losses[task.name] == MOST_RETRIES:
            reason = f"its worker was lost {MOST_RETRIES + 1} times ({done.reason})"
            done = Slice(State.FAILED, reason=reason)
        if done.state in (State.PAUSED, State.LOST, State.REFUSED):
            self._waiting.appendleft(task)  # ahead of one that has not begun
        if done.state is State.LOST and not stop.requested():
            self._losses[task.name] += 1
            self._say(
                f"{task.label} lost its worker ({done.reason}); going on from {task.place()}."
            )
        elif done.state not in (State.LOST, State.REFUSED):
            del self._losses[task.name]
            task.take(done)
