"""`sweep` and `train`."""

import os
import shlex
import textwrap
from argparse import Namespace
from collections import Counter
from pathlib import Path

from dqn_dynamic.cli.terminal import format_table, print_summary
from dqn_dynamic.config.plan import Plan
from dqn_dynamic.config.planner import plan_sweep, plan_trial
from dqn_dynamic.errors import redact
from dqn_dynamic.sweep.launch import Options, check
from dqn_dynamic.sweep.mirror import view
from dqn_dynamic.sweep.mirror.tracking import chosen_uri
from dqn_dynamic.sweep.progress import say
from dqn_dynamic.sweep.store import SweepFolder


def planned(args: Namespace) -> Plan:
    words = args.words
    has_target = words and ("=" not in words[0] or os.path.isfile(words[0]))  # noqa: PTH113
    return plan_sweep(
        words[0] if has_target else "paper", words[bool(has_target) :], args.config_dir
    )


def sweep(args: Namespace) -> int:
    options = Options(args.out, args.workers, args.address, chosen_uri(args.tracking_uri))
    return run(planned(args), options, args.dry_run)


def train(args: Namespace) -> int:
    options = Options(args.out, tracking_uri=chosen_uri(args.tracking_uri), in_process=True)
    return run(plan_trial(args.words, args.config_dir), options, args.dry_run)


def run(plan: Plan, options: Options, dry_run: bool = False) -> int:
    check(options)
    if dry_run:
        return _preview(plan, SweepFolder(options.out / plan.name))
    from dqn_dynamic.api import execute

    outcome, summary = execute(plan, options)
    print_summary(summary.table, summary.findings)
    uri = options.tracking_uri
    out = "" if options.out == Path("runs") else f" --out {shlex.quote(str(options.out))}"
    print(f"Report:  {outcome.folder.report}\nTrials:  {outcome.folder.table}")
    if options.in_process and outcome.results:
        print(f"Model:   {outcome.folder.result(plan.trials[0].name)}")
    if not uri:
        print(f"MLflow:  dqn-dynamic ui{out}")
    elif uri.startswith("http") and outcome.experiment_id:
        print(f"MLflow:  {redact(view.link(uri, outcome.experiment_id))}")
    if outcome.failures:
        say(
            f"{len(outcome.failures):,} of {len(plan.trials):,} "
            f"trials failed; see dqn-dynamic status{out}"
        )
    return 1 if outcome.failures else 0


def _preview(plan: Plan, folder: SweepFolder) -> int:
    print(plan.introduction())
    stored = folder.stored(folder.result)
    done = Counter(trial.arm.id for trial in plan.trials if trial.name in stored)
    rows = [["arm", "episodes", "stored", "to run"]]
    for arm in plan.arms:
        counts = (arm.config.episodes, done[arm.id], len(plan.seeds) - done[arm.id])
        rows.append([plan.label(arm), *(f"{count:,}" for count in counts)])
    print(format_table(rows))
    print(
        textwrap.shorten(f"seeds: {', '.join(map(str, plan.seeds[:99]))}", 100, placeholder=" ...")
    )
    return 0
