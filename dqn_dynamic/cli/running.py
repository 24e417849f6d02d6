"""`sweep` and `train`."""

import os
import shlex
from argparse import Namespace
from pathlib import Path

import yaml

from dqn_dynamic.cli.terminal import format_table, print_summary
from dqn_dynamic.config.plan import Plan, counted, seed_ranges
from dqn_dynamic.config.request import Request, plan_sweep, plan_trial, results_folder
from dqn_dynamic.report.summary import Summary
from dqn_dynamic.settings import nest
from dqn_dynamic.store.folder import SweepFolder
from dqn_dynamic.store.inventory import Inventory
from dqn_dynamic.store.results import Results
from dqn_dynamic.sweep.launch import Options, beginnings, check, launch
from dqn_dynamic.sweep.progress import say
from dqn_dynamic.sweep.resources import local_workers, memory_on, trial_memory
from dqn_dynamic.system.machine import show_bytes
from dqn_dynamic.system.passwords import redact
from dqn_dynamic.tracking import view
from dqn_dynamic.tracking.stores import Store


def asked(args: Namespace) -> dict[str, str]:
    """What the options say of `compare`."""
    given = {"measure": args.measure and ",".join(args.measure), "margin": args.margin}
    given["reference"] = getattr(args, "reference", None)
    return {key: value for key, value in given.items() if value is not None}


def planned(args: Namespace, tunes: bool | None) -> tuple[Plan, Options]:
    words = args.words
    if tunes is None and words[:1] == ["tune"]:  # as in `submit slurm tune paper ...`
        words, tunes = words[1:], True
    has_target = (
        bool(words)
        and (not words[0].startswith("~") or "/" in words[0])
        and (
            "=" not in words[0] or os.path.exists(words[0])  # noqa: PTH110
        )
    )
    target = words[0] if has_target else "paper"
    overrides = words[has_target:] + [f"compare.{key}={text}" for key, text in asked(args).items()]
    request = Request(
        overrides,
        args.config_dir,
        args.config_name,
        args.name,
        args.settle,
        args.max_seeds,
        args.code,
        tunes,
        getattr(args, "budget", None),
    )
    plan = plan_sweep(target, request)
    return plan, Options(
        results_folder(target, args.out if args.has_out else None),
        getattr(args, "workers", None),
        getattr(args, "address", None),
        Store.chosen(args.tracking_uri, args.experiment, say),
        is_named=args.name is not None,
    )


def sweep(args: Namespace) -> int:
    return _preview_or_run(*planned(args, tunes=False), args)


def tune(args: Namespace) -> int:
    return _preview_or_run(*planned(args, tunes=True), args)


def train(args: Namespace) -> int:
    request = Request(args.words, args.config_dir, args.config_name, args.name, code=args.code)
    plan = plan_trial(request, args.out)
    store = Store.chosen(args.tracking_uri, args.experiment, say)
    return _preview_or_run(plan, Options(args.out, store=store, in_process=True), args)


def run(plan: Plan, options: Options) -> int:
    launched = launch(plan, options)
    results, folder, uri = launched.results, launched.results.folder, options.store.uri
    print_summary(Summary(results, results.plan.compare))
    out = "" if options.out == Path("runs") else f" --out {shlex.quote(str(options.out))}"
    print(f"Report:  {folder.report}\nTrials:  {folder.table}")
    if plan.tuning:
        print(f"Winners: {folder.tuned}")
    for result in results.finished().values() if options.in_process else ():
        print(f"Model:   {result.path}")
    if not uri:
        print(f"MLflow:  dqn-dynamic ui{out}")
    elif uri.startswith("http") and launched.experiment_id:
        print(f"MLflow:  {redact(view.link(uri, launched.experiment_id))}")
    if failed := len(results.failed()):
        say(f"{failed:,} of {len(results.trials()):,} trials failed; see dqn-dynamic status{out}")
    return 1 if failed else 0


def print_configs(plan: Plan) -> None:
    for arm in plan.arms:
        settings = arm.config.effective() | {"seed": plan.seeds[0]}
        print(f"--- # {plan.label(arm)}; seeds {seed_ranges(plan.seeds)}")
        print(yaml.safe_dump(nest(settings), allow_unicode=True, sort_keys=False), end="")


def _preview_or_run(plan: Plan, options: Options, args: Namespace) -> int:
    if args.cfg:
        print_configs(plan)
    elif args.dry_run:
        _preview(plan, options)
    else:
        return run(plan, options)
    return 0


def _preview(plan: Plan, options: Options) -> None:
    check(plan, options)
    workers = 0 if options.address else local_workers(plan, options.workers, options.in_process)
    folder = SweepFolder(options.out / plan.name)
    results = Results(plan, Inventory(folder, on_damage=lambda *_: None))
    print(plan.introduction(most_arms=None))
    rows = [["arm", "episodes", "memory", "stored", "to run"]]
    for arm in plan.arms:
        to_run = len(results.missing(arm))
        counts = (f"{len(results.seeds(arm)) - to_run:,}", f"{to_run:,}")
        rows.append(
            [plan.label(arm), f"{arm.config.episodes:,}", show_bytes(trial_memory(arm)), *counts]
        )
    print(f"\n{format_table(rows)}\n\nseeds: {seed_ranges(plan.seeds)[:90]}")
    for fate, count in beginnings(results).items():
        print(f"{counted(count, 'trial')} would {fate}.")
    if workers:
        memory = show_bytes(memory_on(plan, workers))
        print(f"memory: about {memory} with {counted(workers, 'worker')}")
    print(f"results: {folder.path}")
