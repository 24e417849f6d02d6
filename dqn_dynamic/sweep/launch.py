"""The one way to write in a sweep's folder: a launch holds its lock, its workers and its mirror."""

import re
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, Self

from dqn_dynamic.cluster.ray_pool import RayPool
from dqn_dynamic.config.options import Request
from dqn_dynamic.config.plan import Arm, Plan, TuningPlan
from dqn_dynamic.errors import BadInput
from dqn_dynamic.report.build import write_brief_report, write_report
from dqn_dynamic.store.folder import Say, SweepFolder, check_writable
from dqn_dynamic.store.results import Results
from dqn_dynamic.store.table import write_tables
from dqn_dynamic.sweep import progress
from dqn_dynamic.sweep.scheduler import Agenda, Pool, Scheduler
from dqn_dynamic.system.machine import show_bytes, usable_cpus, usable_memory
from dqn_dynamic.system.processes import Interrupted, Stop, catch_stop_signals
from dqn_dynamic.tracking.handle import MirrorHandle, Task
from dqn_dynamic.tracking.stores import Store

MOST_WORKERS = 100_000
_DRIVER_BYTES = 900e6  # with Ray's own processes, the mirror and the report
_MIRROR_BYTES = 250e6
_BYTES_PER_EPISODE = 40  # of the curves, which the driver joins at the end


class Launch:
    """One command's hold on a sweep's folder. It begins with `with`.

    Args:
        folder: The sweep's folder.
        request: The options for workers and for MLflow.
        new_pool: Makes a pool that runs its jobs in this process, in place of Ray.
        say: What tells the user.
        reports: Whether it keeps the report up to date.
        mirrors: Whether it keeps MLflow up to date.

    Attributes:
        stop: Tells whether a stop signal has come.
        workers: How many to use. A private Ray has to be told.
    """

    def __init__(
        self,
        folder: SweepFolder,
        request: Request,
        *,
        new_pool: Callable[[Stop], Pool] | None = None,
        say: Say = progress.say,
        reports: bool = True,
        mirrors: bool = True,
    ) -> None:
        if request.workers is not None and not 1 <= request.workers <= MOST_WORKERS:
            raise BadInput(
                f"--workers cannot be {request.workers}: it takes 1 to {MOST_WORKERS:,}."
            )
        if re.search(
            r"^/tmp/ray(/|$)|/session_(latest|\d{4}-\d\d-\d\d_)", str(folder.out.resolve())
        ):
            raise BadInput(
                f"--out {folder.out} is inside Ray's temp folder, where results get lost."
            )
        self.folder = folder
        self.request = request
        self.say = say
        self.store = Store.chosen(request.tracking_uri, request.experiment, say)
        self.workers = request.workers
        self.is_in_process = new_pool is not None
        self._new_pool = new_pool
        self._reports = reports
        self._mirrors = mirrors
        self._ray: RayPool | None = None
        self._mirror: MirrorHandle | None = None

    def __enter__(self) -> Self:
        check_writable(self.folder.out)
        with ExitStack() as held:
            self.stop = held.enter_context(catch_stop_signals())
            held.callback(self._close_ray)
            if self.request.address:  # A wrong address is bad input, so nothing is written first.
                self._ray = RayPool(self.request.address, self.workers, self.say)
                self._ray.wait_until_joined(self.stop)
            held.enter_context(self.folder.claim())
            held.callback(self._close_mirror)
            self._held = held.pop_all()
        return self

    def __exit__(self, *exception: Any) -> None:
        self._held.close()

    def start_workers(self) -> None:
        """Starts a private Ray, unless there is another pool. That takes some seconds."""
        if not self._ray and not self._new_pool:
            self._ray = RayPool(None, self.workers, self.say)

    def run(self, agenda: Agenda[Any]) -> None:
        """Runs the agenda's tasks until they have ended or a stop comes, with MLflow following."""
        if agenda.demand()[0]:
            self.start_workers()
        if self._mirrors and not self._mirror:
            self._mirror = MirrorHandle(Task.FOLLOW, [self.folder], self.store, self.say)
        if pool := self._new_pool(self.stop) if self._new_pool else self._ray:
            Scheduler(agenda, self.say, self._hear_mirror).run(pool, self.stop)

    def write_brief_views(self, results: Results, is_running: bool) -> None:
        """The tables, and a page without figures, for when there is no time to draw."""
        self.folder.check_in_place()
        write_tables(results)
        if self._reports:
            write_brief_report(results, is_running)

    def finish(self, results: Results) -> None:
        """Lets the workers go, writes the tables and the report, and waits for MLflow."""
        if self._ray:
            self._ray.release()
        self.folder.check_in_place()
        write_tables(results)
        if self._mirror:
            self._mirror.wind_down()
        if self._reports and not self.stop.requested():
            write_report(results, self.say)
        if self._mirror:
            self._mirror.finish(self.stop)

    def end_if_stopped(self, what_is_kept: str) -> None:
        """Raises Interrupted if a stop signal has come."""
        if self.stop.requested():
            raise Interrupted(self.stop.signal, what_is_kept)

    def experiment_id(self) -> str | None:
        """The sweep's experiment in MLflow, if that is up to date."""
        if self._mirror and self._mirror.is_current:
            return self._mirror.experiments.get(self.folder.name)
        return None

    def _hear_mirror(self) -> None:
        if self._mirror:
            self._mirror.listen(0)

    def _close_mirror(self) -> None:
        if self._ray:
            self._ray.release()  # Ray ends while the mirror does.
        if self._mirror:
            self._mirror.close()

    def _close_ray(self) -> None:
        if self._ray:
            self._ray.close()


def trial_memory(arm: Arm) -> float:
    """About how many bytes a trial needs, in its worker and in the driver."""
    config = arm.config
    return config.memory() + 2 * config.state_bytes() + _BYTES_PER_EPISODE * config.episodes


def memory_on(plan: Plan, workers: int) -> float:
    """About how many bytes the plan needs with that many workers."""
    return _DRIVER_BYTES + workers * max(map(trial_memory, plan.arms))


def local_workers(plan: Plan, asked: int | None, in_process: bool) -> int:
    """The number of workers for the plan's trials on this machine. Refuses what cannot run here."""
    trials = len(plan.possible_seeds)
    if isinstance(plan, TuningPlan):
        trials = max(trials, min(plan.tuning.budget, plan.tuning.batch))
    workers = fitting_workers(plan, asked, len(plan.arms) * trials, in_process)
    if any(arm.config.gpus() for arm in plan.arms):
        import torch

        if not torch.cuda.is_available():
            raise BadInput("device=cuda, but torch finds no GPU on this machine.")
    return workers


def fitting_workers(plan: Plan, asked: int | None, tasks: int, in_process: bool = False) -> int:
    """Those asked for, or else one for each CPU as far as the memory goes, for that many tasks."""
    largest = max(plan.arms, key=trial_memory)
    memory = usable_memory()
    room = memory - (_MIRROR_BYTES if in_process else _DRIVER_BYTES)
    fitting = int(room // trial_memory(largest))
    workers = 1 if in_process else min(asked or min(usable_cpus(), fitting), tasks)
    here = f"of memory, and this machine or job has {show_bytes(memory)}."
    if fitting < 1:
        needed = show_bytes(memory_on(plan, 1))
        raise BadInput(f"A trial of {plan.label(largest)} needs about {needed} {here}")
    if workers > fitting:
        needed = show_bytes(memory_on(plan, workers))
        raise BadInput(
            f"--workers {asked} needs about {needed} {here} At most {fitting} workers fit."
        )
    return workers
