"""One launch of a sweep, from the checks before it to the mirror's last word."""

import re
import signal
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from dqn_dynamic.archive import Meta
from dqn_dynamic.config.plan import Plan
from dqn_dynamic.errors import BadInput
from dqn_dynamic.sweep.mirror.handle import MirrorHandle
from dqn_dynamic.sweep.mirror.tracking import check_uri
from dqn_dynamic.sweep.pools import InProcessPool, Pool, RayPool, usable_cpus
from dqn_dynamic.sweep.progress import Progress, say
from dqn_dynamic.sweep.scheduler import Scheduler
from dqn_dynamic.sweep.signals import Interrupted, Stop, catch_stop_signals
from dqn_dynamic.sweep.store import SweepFolder, check_writable
from dqn_dynamic.sweep.worker import compiled_marker

MOST_WORKERS = 100_000


@dataclass(frozen=True)
class Options:
    out: Path
    workers: int | None = None
    address: str | None = None
    tracking_uri: str | None = None
    in_process: bool = False


@dataclass(frozen=True)
class Outcome:
    folder: SweepFolder
    results: dict[str, Meta]
    failures: dict[str, str]
    experiment_id: str | None  # None where the mirror is behind


def check(options: Options) -> None:
    """All that can be refused without starting or writing anything."""
    if options.workers is not None and not 1 <= options.workers <= MOST_WORKERS:
        raise BadInput(f"--workers cannot be {options.workers}: it takes 1 to {MOST_WORKERS:,}.")
    if re.search(r"^/tmp/ray(/|$)|/session_(latest|\d{4}-\d\d-\d\d_)", str(options.out.resolve())):
        raise BadInput(f"--out {options.out} is inside Ray's temp folder, where results get lost.")
    check_uri(options.tracking_uri)


def launch(
    plan: Plan,
    options: Options,
    summarise: Callable[[SweepFolder], object],
    while_ray_starts: Callable[[], object],
) -> Outcome:
    """Run what is not stored yet. `summarise` writes the report, which the mirror then attaches."""
    check(options)
    check_writable(options.out)
    folder = SweepFolder(options.out / plan.name)
    with catch_stop_signals() as stop, ExitStack() as held:
        with ExitStack() as computing:
            pool = _join_cluster(plan, options, stop, computing)
            held.enter_context(folder.claim())
            say(plan.introduction())
            folder.adopt(plan, say)
            results = folder.finished(plan, say)
            for name in folder.stored(folder.checkpoint) & results.keys():
                folder.checkpoint(name).unlink()
            if not pool and len(results) < len(plan.trials):
                pool = _local_pool(options, stop, len(plan.trials) - len(results))
                computing.callback(pool.close)
                if not all(compiled_marker(arm.config).exists() for arm in plan.arms):
                    say("Compiling the game loop, once for this machine: about 20 s.")
            mirror = MirrorHandle(folder, options.tracking_uri, say)
            held.callback(mirror.close)
            if isinstance(pool, RayPool):
                while_ray_starts()
            progress = computing.enter_context(closing(Progress(plan)))
            scheduler = Scheduler(folder, plan, results, progress, mirror.changed)
            scheduler.run(pool or InProcessPool(stop), stop)
        if not stop.requested():
            mirror.summarise()
            summarise(folder)
            mirror.finish(stop)
    if stop.requested():
        raise Interrupted(
            f"Stopped by {signal.Signals(stop.signal).name}, with {len(results)} of "
            f"{len(plan.trials)} trials finished and the running ones saved. "
            "Run the same command again to go on.",
            stop.signal,
        )
    return Outcome(folder, results, scheduler.failures, mirror.experiment_id)


def _join_cluster(plan: Plan, options: Options, stop: Stop, stack: ExitStack) -> Pool | None:
    """Comes before the first write, since a wrong address or a missing GPU is bad input."""
    needs_gpu = any(arm.settings.get("device") == "cuda" for arm in plan.arms)
    if not options.address:
        if needs_gpu:
            import torch

            if not torch.cuda.is_available():
                raise BadInput("device=cuda, but torch finds no GPU on this machine.")
        return None
    pool = RayPool(options.address, options.workers)
    stack.callback(pool.close)
    pool.wait_until_joined(stop)
    if needs_gpu and pool.gpus == 0:
        raise BadInput(f"device=cuda, but the cluster at {options.address} has no GPU.")
    return pool


def _local_pool(options: Options, stop: Stop, trials: int) -> Pool:
    if options.in_process:
        return InProcessPool(stop)
    return RayPool(None, min(options.workers or usable_cpus(), trials))
