"""Where slices run. `cluster.ray_pool` is the other kind."""

from typing import Protocol

from dqn_dynamic.errors import Error
from dqn_dynamic.system.signals import Stop
from dqn_dynamic.training.jobs import Job, Slice, State
from dqn_dynamic.training.worker import advance


class Pool(Protocol):
    """Answers each job that it is given with one slice, under the same name."""

    capacity: int

    def has_room(self, gpus: float) -> bool: ...

    def expect(self, trials: int, gpus: float) -> None:
        """This much work is left."""

    def submit(self, name: str, job: Job, gpus: float) -> None: ...

    def poll(self, timeout: float) -> list[tuple[str, Slice]]: ...

    def close(self) -> None: ...


class InProcessPool:
    """A trial that raises is left to the debugger."""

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
        if (done := advance(job, self._stop.requested)).state is State.REFUSED:
            raise Error("dqn-dynamic's sources were edited while they were being loaded.")
        return [(name, done)]

    def close(self) -> None:
        pass
