"""`status`, `report`, `compare`, `clean`, `sync` and `ui`."""

import shlex
import shutil
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from dqn_dynamic.cli.running import asked
from dqn_dynamic.cli.terminal import (
    format_table,
    print_side_by_side,
    print_summary,
    print_tournament,
)
from dqn_dynamic.cluster.slurm import latest_job
from dqn_dynamic.config.files import Entry
from dqn_dynamic.config.plan import counted, seed_ranges
from dqn_dynamic.config.question import Question
from dqn_dynamic.errors import BadInput, Error
from dqn_dynamic.report.build import write_answer, write_report
from dqn_dynamic.report.summary import Summary
from dqn_dynamic.store import checkpoints, leftovers
from dqn_dynamic.store.folder import SweepFolder, sweep_folders
from dqn_dynamic.store.inventory import Inventory
from dqn_dynamic.store.results import Results
from dqn_dynamic.store.table import write_tables
from dqn_dynamic.sweep.progress import say
from dqn_dynamic.sweep.status import status_of
from dqn_dynamic.system.cache import old_kernel_caches
from dqn_dynamic.system.machine import show_bytes
from dqn_dynamic.system.signals import catch_stop_signals
from dqn_dynamic.tracking import embedded
from dqn_dynamic.tracking.handle import MirrorHandle, Task
from dqn_dynamic.tracking.server import serve_ui
from dqn_dynamic.tracking.stores import Store

_MOST_DETAILS, _LOG_LINES = 10, 5


def status(args: Namespace) -> None:
    rows, details = [["sweep", "done", "running", "failed", "pending"]], []
    for folder in sweep_folders(args.out, args.sweep):
        try:
            now = status_of(folder)
        except Error as error:
            details.append(f"{folder.name}: {error}")
            continue
        counts = (now.done, len(now.running), len(now.failed), now.pending)
        rows.append([folder.name, *map(str, counts)])
        lines = [f"held by {now.holder}"] if now.holder else []
        for verb, trials in (("running", now.running), ("failed", now.failed)):
            lines += [f"{verb}: {label}: {how}" for label, how in trials.items()][:_MOST_DETAILS]
        if job := latest_job(folder):
            number, state, log = job
            lines.append(f"Slurm job {number}: {state}; log: {log}")
            tail = log.read_text(errors="replace").splitlines() if log.exists() else []
            lines += [f"| {line}" for line in tail[-_LOG_LINES:]]
        if lines:
            details.append("\n  ".join([f"{folder.name}:", *lines]))
    print("\n\n".join([format_table(rows), *details]))


def report(args: Namespace) -> None:
    results = Results.read(sweep_folders(args.out, args.sweep)[-1])
    summary, into = Summary(results, _question(results, args)), results.folder
    if summary.question != results.plan.compare:
        results.panels.pairs(summary.question.reference)  # refuses one that is not there
        into = write_answer(results, summary.question, say)
    else:
        write_tables(results)
        write_report(results, say, force=True)
    print_summary(summary)
    print_tournament(results)
    print(f"Report:    {into.report}\nVerdicts:  {into.comparisons}")


def compare(args: Namespace) -> None:
    first, second = (Results.read(sweep_folders(args.out, s)[0]) for s in (args.first, args.second))
    names = [each.folder.name for each in (first, second)]
    names = names if names[0] != names[1] else [args.first, args.second]
    print_side_by_side(first, second, names, _question(first, args))


def clean(args: Namespace) -> int:
    store, folders, total = Store.chosen(args.tracking_uri, None, say), [], 0
    for folder in sweep_folders(args.out, args.sweep):
        if folder.is_running():
            say(f"{folder.name} is running, and is left as it is.")
        elif args.yes:
            with folder.claim():
                total += _clean(folder, removes=True)
            folders.append(folder)
        else:
            total += _clean(folder, removes=False)
    for cache in old_kernel_caches():
        total += (size := _size(list(cache.rglob("*"))))
        print(f"old kernel cache {cache}: {show_bytes(size)}")
        if args.yes:
            shutil.rmtree(cache, ignore_errors=True)
    if not total:
        print("Nothing is outside the current plans.")
    elif args.yes:
        print(f"Removed {show_bytes(total)}.")
    else:
        print(f"With --yes, this removes {show_bytes(total)}, and those trials' MLflow runs.")
    stores = (
        {store} | {Store()} if folders and embedded.database(folders[0].out).exists() else {store}
    )
    return max(_mirror(Task.CLEAN, folders, each) for each in stores) if folders else 0


def sync(args: Namespace) -> int:
    store = Store.chosen(args.tracking_uri, args.experiment, say)
    return _mirror(Task.SYNC, sweep_folders(args.out, args.sweep), store)


def ui(args: Namespace) -> None:
    shown = sweep_folders(args.out, args.sweep)[-1]
    if not shown.identity_file.exists():
        raise BadInput(f"{shown.name} has not started yet. See dqn-dynamic status.")
    others = [each for each in sweep_folders(shown.out) if each.name != shown.name]
    folders = [shown, *(each for each in others if each.identity_file.exists())]
    serve_ui(folders, args.port, say, lambda link: print(f"{link}\nCtrl-C stops it.", flush=True))


def _question(results: Results, args: Namespace) -> Question:
    changes = {
        key: Entry(text, f"--{key} {shlex.quote(text)}") for key, text in asked(args).items()
    }
    return results.plan.compare.changed(changes, results.plan.measures)


def _clean(folder: SweepFolder, removes: bool) -> int:
    total = 0
    for title, paths in _unused(folder):
        files = [file for path in paths for file in checkpoints.files_of(path)]
        total += (size := _size(files))
        print(f"{folder.name}: {title}, {show_bytes(size)}")
        for file in files if removes else ():
            file.unlink()
    return total


def _unused(folder: SweepFolder) -> Iterator[tuple[str, list[Path]]]:
    """Groups of trials that nothing counts, each under a title."""
    results, by_arm = Results.read(folder), defaultdict(list)
    for each in leftovers.leftovers(results):
        by_arm[each.arm].append(each)
    for arm, found in by_arm.items():
        trials, seeds = counted(len(found), "trial"), seed_ranges([each.seed for each in found])
        paths = [path for each in found for path in each.files]
        yield f"{leftovers.label(results, arm)}: {trials} (seeds {seeds})", paths
    if results.ledger and not results.plan.tuning:
        used = set(results.ledger.files)
        if paths := [path for path in Inventory(folder.tuning).files() if path.name not in used]:
            yield counted(len(paths), "old tuning trial"), paths


def _size(files: list[Path]) -> int:
    return sum(file.lstat().st_size for file in files)


def _mirror(task: Task, folders: list[SweepFolder], store: Store) -> int:
    folders = [folder for folder in folders if folder.identity_file.exists()]  # or it is in a queue
    if not folders:
        return 0
    with catch_stop_signals() as stop, closing(MirrorHandle(task, folders, store, say)) as mirror:
        mirror.finish(stop)
    if task is Task.SYNC and mirror.is_current:
        for name in mirror.experiments:
            print(f"{name} is mirrored to {store.shown(folders[0].out)}.")
    return 128 + stop.signal if stop.requested() else int(not mirror.is_current)
