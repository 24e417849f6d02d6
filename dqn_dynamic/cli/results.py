"""`status`, `report`, `sync` and `ui`."""

from argparse import Namespace
from contextlib import closing

from dqn_dynamic.cli.terminal import format_table, print_summary
from dqn_dynamic.cluster.slurm import latest_job
from dqn_dynamic.errors import Damaged
from dqn_dynamic.sweep.mirror.handle import MirrorHandle
from dqn_dynamic.sweep.mirror.server import serve_ui
from dqn_dynamic.sweep.mirror.tracking import check_uri, chosen_uri
from dqn_dynamic.sweep.progress import say
from dqn_dynamic.sweep.signals import catch_stop_signals
from dqn_dynamic.sweep.status import status_of
from dqn_dynamic.sweep.store import sweep_folders

_MOST_DETAILS, _LOG_LINES = 10, 5


def status(args: Namespace) -> None:
    rows, details = [["sweep", "done", "running", "failed", "pending"]], []
    for folder in sweep_folders(args.out, args.sweep):
        try:
            now = status_of(folder)
        except Damaged as error:
            details.append(f"{error}. Run the sweep again to repair it.")
            continue
        rows.append(
            [folder.name, *map(str, (now.done, len(now.running), len(now.failed), now.pending))]
        )
        lines = [f"held by {now.holder}"] if now.holder else []
        for verb, trials in (("running", now.running), ("failed", now.failed)):
            lines += [f"{verb}: {label}: {how}" for label, how in trials.items()][:_MOST_DETAILS]
        if job := latest_job(folder):
            number, state, log = job
            lines.append(f"Slurm job {number}: {state}; log: {log}")
            tail = (
                log.read_text(errors="replace").splitlines()[-_LOG_LINES:] if log.exists() else []
            )
            lines += [f"| {line}" for line in tail]
        if lines:
            details.append("\n  ".join([f"{folder.name}:", *lines]))
    print("\n\n".join([format_table(rows), *details]))


def report(args: Namespace) -> None:
    folder = sweep_folders(args.out, args.sweep)[-1]
    from dqn_dynamic.report.build import build_report

    summary = build_report(folder, force=True)
    print_summary(summary.table, summary.findings)
    for label, seeds in list(summary.missing.items())[:_MOST_DETAILS]:
        print(f"Missing from {label}: seeds {', '.join(map(str, seeds))}")
    print(f"Report:  {folder.report}")


def sync(args: Namespace) -> int:
    uri, is_behind = chosen_uri(args.tracking_uri), False
    check_uri(uri)
    with catch_stop_signals() as stop:
        for folder in sweep_folders(args.out, args.sweep):
            if stop.requested():
                break
            if folder.is_running():
                say(f"{folder.name} is running, and mirrors itself. Sync it when it has ended.")
            elif stored := folder.stored(folder.result, folder.checkpoint, folder.failure):
                with closing(MirrorHandle(folder, uri, say, live=False)) as mirror:
                    if mirror.finish(stop) and not mirror.skipped:
                        print(f"{folder.name}: {len(stored):,} trials are mirrored.")
                    else:
                        is_behind = True
    return 128 + stop.signal if stop.requested() else int(is_behind)


def ui(args: Namespace) -> None:
    folder = sweep_folders(args.out, args.sweep)[-1]
    serve_ui(folder, args.port, say, lambda link: print(f"{link}\nCtrl-C stops it.", flush=True))
