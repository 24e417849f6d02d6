"""One launch of a sweep, from the checks before it to the mirror's last word."""

import re
import signal
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from dqn_dynamic import archive
from dqn_dynamic.config.plan import Plan, counted
from dqn_dynamic.errors import BadInput
from dqn_dynamic.report.build import write_brief_report, write_report
from dqn_dynamic.store.adoption import adopt, check_same_sweep, forget_crashes
from dqn_dynamic.store.checkpoints import Starts
from dqn_dynamic.store.folder import SweepFolder, check_writable
from dqn_dynamic.store.inventory import Inventory
from dqn_dynamic.store.results import Results
from dqn_dynamic.store.table import write_tables
from dqn_dynamic.sweep.pool import Pool
from dqn_dynamic.sweep.progress import Progress, TuningProgress, say
from dqn_dynamic.sweep.resources import local_workers
from dqn_dynamic.sweep.scheduler import Scheduler
from dqn_dynamic.sweep.strategies import strategy_for
from dqn_dynamic.sweep.trials import Trials
from dqn_dynamic.sweep.workers import Workers
from dqn_dynamic.system.signals import Interrupted, Stop, catch_stop_signals
from dqn_dynamic.tracking.handle import MirrorHandle, Task
from dqn_dynamic.tracking.stores import Store

MOST_WORKERS = 100_000


@dataclass(frozen=True)
class Options:
    out: Path
    workers: int | None = None
    address: str | None = None
    store: Store = field(default_factory=Store)
    in_process: bool = False
    is_named: bool = False  # the user chose the folder, and so may share it between files


@dataclass(frozen=True)
class Launched:
    results: Results
    experiment_id: str | None  # None where the mirror is behind


def check_workers(workers: int | None) -> None:
    if workers is not None and not 1 <= workers <= MOST_WORKERS:
        raise BadInput(f"--workers cannot be {workers}: it takes 1 to {MOST_WORKERS:,}.")


def check(plan: Plan, options: Options) -> None:
    """All that can be refused without starting or writing anything, wherever it is to run."""
    check_workers(options.workers)
    if re.search(r"^/tmp/ray(/|$)|/session_(latest|\d{4}-\d\d-\d\d_)", str(options.out.resolve())):
        raise BadInput(f"--out {options.out} is inside Ray's temp folder, where results get lost.")
    if not options.is_named:
        check_same_sweep(SweepFolder(options.out / plan.name), plan)


def launch(plan: Plan, options: Options) -> Launched:
    """Run what is not stored yet, then write the report."""
    check(plan, options)
    check_writable(options.out)
    workers = options.workers
    if not options.address:
        workers = local_workers(plan, workers, options.in_process)
    folder = SweepFolder(options.out / plan.name)
    with catch_stop_signals() as stop, ExitStack() as held:
        pools = Workers(plan, options.address, workers, options.in_process, stop)
        held.callback(pools.close)
        held.enter_context(folder.claim())
        say(plan.introduction())
        if plan.tuning:
            plan = _tune(folder, plan, pools, options.store, stop)
        results = adopt(folder, plan, say)
        _say_what_is_stored(results)
        pool = pools.pool_for(results.missing())
        mirror = MirrorHandle(Task.FOLLOW, [folder], options.store, say)
        held.callback(mirror.close)
        held.callback(pools.release)
        if results.missing():
            write_brief_report(results, is_running=True)
        _train(results, pool, stop, mirror)
        pools.release()
        mirror.wind_down()
        if not stop.requested():
            write_report(results, say)
        mirror.finish(stop)
    _end_if_stopped(
        stop, f"with {len(results.finished())} of {len(results.trials())} trials finished"
    )
    return Launched(results, mirror.experiments.get(folder.name) if mirror.is_current else None)


def _tune(folder: SweepFolder, plan: Plan, pools: Workers, store: Store, stop: Stop) -> Plan:
    """Returns the plan that confirms its winners."""
    from dqn_dynamic.sweep.tuning import Tune

    with (inner := folder.tuning).claim():
        archive.write(inner.manifest, archive.versioned_json(plan.to_json()))
        inventory = Inventory(inner, partial(inner.set_aside, say=say), verify=True)
        forget_crashes(inventory)
        strategy = Tune(plan, inventory)
        if strategy.missing():
            results = adopt(folder, plan, say)
            write_tables(results)
            write_brief_report(results, is_running=True)
            pool = pools.pool_for(strategy.missing())
            with (
                closing(MirrorHandle(Task.FOLLOW, [folder], store, say)) as mirror,
                closing(TuningProgress(strategy.ledger().tuning.budget)) as progress,
            ):

                def show(_: dict[str, int]) -> None:
                    strategy.ledger().write(folder)
                    progress.show([search.spent for search in strategy.searches.values()])
                    mirror.listen(0)

                Scheduler(Trials(plan, inventory, strategy, say, show), say).run(pool, stop)
                if strategy.missing():
                    write_brief_report(results, is_running=False)
        strategy.ledger().write(folder)
    _end_if_stopped(stop, "while tuning, with the finished trials kept")
    return strategy.confirmation(folder)


def _train(results: Results, pool: Pool, stop: Stop, mirror: MirrorHandle) -> None:
    """However this ends, no page is left that tells of other trials than the folder's."""
    progress, tabled = Progress(results), -1

    def show(underway: dict[str, int]) -> None:
        nonlocal tabled
        if tabled != results.recorded:
            tabled = results.recorded
            write_tables(results)
        progress.show(underway)
        mirror.listen(0)

    try:
        trials = Trials(results.plan, results.inventory, strategy_for(results), say, show)
        Scheduler(trials, say).run(pool, stop)
    finally:
        progress.close()
        if results.missing() or stop.requested():
            results.folder.check_in_place()
            write_brief_report(results, is_running=False)


def _end_if_stopped(stop: Stop, when: str) -> None:
    if stop.requested():
        raise Interrupted(
            f"Stopped by {signal.Signals(stop.signal).name}, {when} and the running ones saved. "
            "Run the same command again to go on.",
            stop.signal,
        )


def _say_what_is_stored(results: Results) -> None:
    trials, missing = results.trials(), results.missing()
    if len(missing) < len(trials):
        say(f"{len(trials) - len(missing):,} of {len(trials):,} trials are stored already.")
    for fate, count in beginnings(results).items():
        say(f"{counted(count, 'trial')} will {fate}.")


def beginnings(results: Results) -> Counter[str]:
    """What becomes of the missing trials for which something is stored."""
    starts, fates = Starts(results.inventory), list[str]()
    for trial in results.missing():
        for start in starts.of(trial)[:1]:
            if start.obstacle:
                fates.append(f"start again, since {start.obstacle}")
            elif start.episode == trial.arm.config.episodes:
                fates.append("only play the final games")
            else:
                is_result = start.path.parent == results.folder.result("").parent
                fates.append(
                    f"go on from {f'episode {start.episode:,}' if is_result else 'a checkpoint'}"
                )
    return Counter(fates)
