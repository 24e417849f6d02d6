"""The one way to write in a sweep's folder: a launch holds its lock, a pool and MLflow's mirror."""

import re
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, Self

from dqn_dynamic.cluster.ray_pool import RayPool
from dqn_dynamic.config.options import Request
from dqn_dynamic.errors import BadInput
from dqn_dynamic.report.build import write_brief_report, write_report
from dqn_dynamic.store.folder import Say, SweepFolder, check_writable
from dqn_dynamic.store.results import Results
from dqn_dynamic.store.table import write_tables
from dqn_dynamic.sweep import progress
from dqn_dynamic.sweep.scheduler import Agenda, Pool, Scheduler
from dqn_dynamic.system.signals import Interrupted, Stop, catch_stop_signals
from dqn_dynamic.tracking.handle import MirrorHandle, Task
from dqn_dynamic.tracking.stores import Store

MOST_WORKERS = 100_000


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
