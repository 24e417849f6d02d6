"""The commands for stored sweeps: `status`, `report`, `compare`, `clean`, `sync` and `ui`."""

import tempfile
from argparse import Namespace
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from dqn_dynamic.cli.main import request_of
from dqn_dynamic.cli.terminal import (
    format_table,
    print_side_by_side,
    print_summary,
    print_tournament,
)
from dqn_dynamic.cluster.slurm import latest_job
from dqn_dynamic.config.files import read_text
from dqn_dynamic.config.options import Request
from dqn_dynamic.config.request import asked_question
from dqn_dynamic.errors import BadInput, Error
from dqn_dynamic.report.build import write_answer, write_report
from dqn_dynamic.report.summary import Summary
from dqn_dynamic.report.words import answer
from dqn_dynamic.store.adoption import unneeded_files
from dqn_dynamic.store.folder import Busy, SweepFolder, sweep_folders
from dqn_dynamic.store.inventory import Inventory
from dqn_dynamic.store.results import Results
from dqn_dynamic.store.table import write_tables
from dqn_dynamic.sweep.progress import say
from dqn_dynamic.system.machine import show_bytes
from dqn_dynamic.system.processes import catch_stop_signals
from dqn_dynamic.tracking import embedded
from dqn_dynamic.tracking.handle import MirrorHandle, Task
from dqn_dynamic.tracking.server import serve_ui
from dqn_dynamic.tracking.stores import Store

_MOST_DETAILS = 10
_LOG_LINES = 5


def status(args: Namespace) -> None:
    rows = [["sweep", "done", "running", "failed", "pending"]]
    details = []
    for folder in _folders(args):
        try:
            counts, lines = _status_of(folder)
        except Error as error:
            details.append(f"{folder.name}: {error}")
            continue
        rows.append([folder.name, *map(str, counts)])
        if lines:
            details.append("\n  ".join([f"{folder.name}:", *lines]))
    print("\n\n".join([format_table(rows), *details]))


def report(args: Namespace) -> None:
    """While a sweep runs, its folder is its own to write in, so the page goes elsewhere."""
    folder = _folders(args)[-1]
    request = request_of(args)
    try:
        with folder.claim(is_brief=True):
            summary = _summary(folder, request)
            results = summary.results
            if summary.question != results.plan.compare:
                into = write_answer(results, summary.question, say)
            else:
                into = folder
                if request.style:
                    folder.write_style(results.plan.style)
                write_tables(results)
                write_report(results, say, force=True)
    except Busy as busy:
        say(f"{busy} This report of its trials so far goes to a temp folder.")
        summary = _summary(folder, request)
        parent = Path(tempfile.mkdtemp(prefix="dqn-report-"))
        into = write_answer(summary.results, summary.question, say, parent)
    print_summary(summary)
    print_tournament(summary.results)
    print(f"Report:    {into.report}\nVerdicts:  {into.comparisons}")


def compare(args: Namespace) -> None:
    request = request_of(args)
    typed = [args.first, args.second]
    first, second = (Results.read(sweep_folders(request.root, name)[0]) for name in typed)
    names = [first.folder.name, second.folder.name]
    question = asked_question(first.plan, request)
    print_side_by_side(first, second, typed if names[0] == names[1] else names, question)


def clean(args: Namespace) -> int:
    stores = {Store.chosen(args.tracking_uri, None, say)}
    cleaned = []
    total = 0
    for folder in _folders(args):
        if folder.is_running():
            say(f"{folder.name} is running, and is left as it is.")
        elif args.yes:
            with folder.claim(is_brief=True):
                total += _clean(folder, removes=True)
            cleaned.append(folder)
        else:
            total += _clean(folder, removes=False)
    if not total:
        print("There is nothing to remove.")
    elif args.yes:
        print(f"Removed {show_bytes(total)}.")
    else:
        print(f"With --yes, this removes {show_bytes(total)}, and those trials' MLflow runs.")
    if cleaned and embedded.database(cleaned[0].out).exists():
        stores.add(Store())
    return max(_mirror(Task.CLEAN, cleaned, store) for store in stores)


def sync(args: Namespace) -> int:
    return _mirror(Task.SYNC, _folders(args), Store.chosen(args.tracking_uri, args.experiment, say))


def ui(args: Namespace) -> None:
    shown = _folders(args)[-1]
    if not shown.identity_file.exists():
        raise BadInput(f"{shown.name} has not started yet. See dqn-dynamic status.")
    serve_ui(shown, args.port, say, lambda link: print(f"{link}\nCtrl-C stops it.", flush=True))


def _folders(args: Namespace) -> list[SweepFolder]:
    return sweep_folders(request_of(args).root, args.sweep)


def _status_of(folder: SweepFolder) -> tuple[list[int], list[str]]:
    """The numbers of done, running, failed and pending trials, and some lines of detail."""
    results = Results.read(folder)
    plan = results.plan
    missing = results.missing()
    lines = []
    running = []
    if folder.is_running():
        activity = folder.activity()
        lines.append(f"held by {activity['holder']}")
        for trial in missing:
            if (episode := activity["running"].get(trial.name)) is not None:
                length = trial.arm.config.episodes
                running.append(f"{plan.describe(trial)}: episode {episode:,} of {length:,}")
    pending = len(missing) - len(running)
    if results.is_settling:
        lines.append("more seeds will follow")
    if results.is_tuning:
        episodes = folder.tuning.activity()["running"] if lines else {}
        running = [f"tuning, {name}: episode {episode:,}" for name, episode in episodes.items()]
        lines.append(answer(Summary(results, plan.compare)))
    failed = [f"{plan.describe(t)}: {failure.reason}" for t, failure in results.failed().items()]
    lines += [f"running: {line}" for line in running[:_MOST_DETAILS]]
    lines += [f"failed: {line}" for line in failed[:_MOST_DETAILS]]
    if job := latest_job(folder):
        number, state, log = job
        lines.append(f"Slurm job {number}: {state}; log: {log}")
        log_lines = log.read_text(errors="replace").splitlines() if log.exists() else []
        lines += [f"| {line}" for line in log_lines[-_LOG_LINES:]]
    return [len(results.finished()), len(running), len(failed), pending], lines


def _summary(folder: SweepFolder, request: Request) -> Summary:
    plan = folder.plan()
    if request.style:
        from dqn_dynamic.report.canvas import check_style

        plan = replace(plan, style=read_text(request.style))
        check_style(plan.style, str(request.style))
    results = Results(plan, Inventory(folder))
    question = asked_question(plan, request)
    results.panels.pairs(question.reference)  # This refuses a reference that is not there.
    return Summary(results, question)


def _clean(folder: SweepFolder, removes: bool) -> int:
    """Lists what the folder does not need, and returns its size in bytes."""
    total = 0
    for title, files in list(unneeded_files(folder)):
        size = sum(file.lstat().st_size for file in files)
        total += size
        print(f"{folder.name}: {title}, {show_bytes(size)}")
        if removes:
            for file in files:
                file.unlink()
    return total


def _mirror(task: Task, folders: list[SweepFolder], store: Store) -> int:
    """Returns the exit code. A sweep without an identity is still in Slurm's queue."""
    folders = [folder for folder in folders if folder.identity_file.exists()]
    if not folders:
        return 0
    with catch_stop_signals() as stop, closing(MirrorHandle(task, folders, store, say)) as mirror:
        mirror.finish(stop)
    if task is Task.SYNC and mirror.is_current:
        for name in mirror.experiments:
            print(f"{name} is mirrored to {store.shown(folders[0].out)}.")
    return 128 + stop.signal if stop.requested() else int(not mirror.is_current)
