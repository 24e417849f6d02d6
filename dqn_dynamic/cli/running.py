"""The commands that run a plan: `sweep`, `tune`, `train` and `submit`."""

import os
import shlex
from argparse import Namespace
from contextlib import closing
from pathlib import Path

import yaml

from dqn_dynamic import archive
from dqn_dynamic.cli.main import request_of
from dqn_dynamic.cli.terminal import format_table, print_summary
from dqn_dynamic.cluster import ray_jobs, slurm
from dqn_dynamic.cluster.ray_pool import ClusterLost
from dqn_dynamic.config.plan import Plan, TuningPlan, counted, plan_from_json, seed_ranges
from dqn_dynamic.errors import Error, redact
from dqn_dynamic.report.summary import Summary
from dqn_dynamic.report.words import trials_spent
from dqn_dynamic.settings import nest
from dqn_dynamic.store.folder import SweepFolder, check_writable
from dqn_dynamic.store.inventory import Inventory
from dqn_dynamic.store.ledger import Ledger
from dqn_dynamic.store.results import Results
from dqn_dynamic.sweep.launch import Launch, local_workers, memory_on, trial_memory
from dqn_dynamic.sweep.progress import say
from dqn_dynamic.sweep.running import (
    beginnings,
    check_folder,
    prepare_sweep,
    prepare_trial,
    run_plan,
)
from dqn_dynamic.system.machine import show_bytes
from dqn_dynamic.system.processes import Interrupted
from dqn_dynamic.tracking import view


def sweep(args: Namespace) -> int:
    return _preview_or_run(*_prepared(args, args.words, tunes=False), args)


def tune(args: Namespace) -> int:
    return _preview_or_run(*_prepared(args, args.words, tunes=True), args)


def train(args: Namespace) -> int:
    return _preview_or_run(*prepare_trial(request_of(args, overrides=args.words)), args)


def submit_slurm(args: Namespace) -> None:
    plan, launch = _prepared_job(args)
    check_writable(launch.folder.out)
    wanted = slurm.Allocation(
        args.nodes,
        args.cpus_per_node,
        args.time or os.environ.get("SBATCH_TIMELIMIT") or "01:00:00",
        args.partition,
        args.account,
        args.sbatch,
        args.setup,
        args.max_requeues,
    )
    if args.cfg:
        _print_configs(plan)
    elif args.dry_run:
        print(slurm.batch_script(plan, launch.folder, wanted), end="")
    else:
        job = slurm.submit(plan, launch.folder, wanted, launch.store.variables())
        print(f"{plan.introduction()}\nSubmitted Slurm job {job}. ", end="")
        print(f"Follow it with: dqn-dynamic status --out {shlex.quote(str(launch.folder.out))}")


def slurm_job(args: Namespace) -> int:
    """What a Slurm job runs. A job that is cut short saves, and puts itself back in the queue."""
    if slurm.restarts() > args.max_requeues:
        raise Error(f"The job has been requeued {args.max_requeues} times. Submit it again.")
    plan = plan_from_json(archive.read_json(Path(args.plan)))
    with closing(slurm.JobStep(local_workers(plan, None, in_process=False))) as step:
        name = Path(args.plan).parents[1].name  # The plan is in that sweep's jobs/.
        request = request_of(args, tunes=None, address=step.address, name=name)
        try:
            return _run(*prepare_sweep(args.plan, request))
        except (Interrupted, ClusterLost) as cause:
            goes_on = not isinstance(cause, Interrupted) or step.is_cut_short(cause.signal)
            if goes_on and step.requeue(args.max_requeues):
                say(f"{getattr(cause, 'what_happened', cause)} Saved, and requeued to go on.")
                return cause.exit_code
            raise


def submit_ray(args: Namespace) -> None:
    plan, launch = _prepared_job(args)
    # This machine's MLFLOW_TRACKING_URI need not mean anything on the cluster.
    where = launch.folder.out, args.workers, args.tracking_uri, launch.store.prefix
    command = ray_jobs.entrypoint(plan, args.name, *where)
    if args.cfg:
        _print_configs(plan)
    elif args.dry_run:
        print(command)
    else:
        job = ray_jobs.submit(plan, args.address, command)
        print(plan.introduction())
        print(f"Submitted Ray job {job}. Results go to {launch.folder.path} on the head.")
        print(f"Follow it with: ray job logs --follow --address {shlex.quote(args.address)} {job}")


def _prepared(args: Namespace, words: list[str], tunes: bool | None) -> tuple[Plan, Launch]:
    """The first word names the sweep, unless it is an override."""
    first = words[0] if words else "="
    is_override = "=" in first or (first.startswith("~") and "/" not in first)
    if is_override and not os.path.exists(first):  # noqa: PTH110
        words = ["paper", *words]
    return prepare_sweep(words[0], request_of(args, overrides=words[1:], tunes=tunes))


def _prepared_job(args: Namespace) -> tuple[Plan, Launch]:
    if args.words[:1] == ["tune"]:  # as in `submit slurm tune paper ...`
        plan, launch = _prepared(args, args.words[1:], tunes=True)
    else:
        plan, launch = _prepared(args, args.words, tunes=None)
    check_folder(plan, launch)
    return plan, launch


def _preview_or_run(plan: Plan, launch: Launch, args: Namespace) -> int:
    if args.cfg:
        _print_configs(plan)
    elif args.dry_run:
        _preview(plan, launch)
    else:
        return _run(plan, launch)
    return 0


def _run(plan: Plan, launch: Launch) -> int:
    results = run_plan(plan, launch)
    folder = results.folder
    print_summary(Summary(results, results.plan.compare))
    print(f"Report:  {folder.report}\nTrials:  {folder.table}")
    if isinstance(plan, TuningPlan):
        print(f"Winners: {folder.tuned}")
    if launch.is_in_process:
        for result in results.finished().values():
            print(f"Model:   {result.path}")
    out = "" if folder.out == Path("runs") else f" --out {shlex.quote(str(folder.out))}"
    if not launch.store.uri:
        print(f"MLflow:  dqn-dynamic ui{out}")
    elif launch.store.uri.startswith("http") and (experiment := launch.experiment_id()):
        print(f"MLflow:  {redact(view.link(launch.store.uri, experiment))}")
    if failed := len(results.failed()):
        say(f"{failed:,} of {len(results.trials()):,} trials failed; see dqn-dynamic status{out}")
    return 1 if failed else 0


def _print_configs(plan: Plan) -> None:
    for arm in plan.arms:
        settings = arm.config.effective() | {"seed": plan.seeds[0]}
        print(f"--- # {plan.label(arm)}; seeds {seed_ranges(plan.seeds)}")
        print(yaml.safe_dump(nest(settings), allow_unicode=True, sort_keys=False), end="")


def _preview(plan: Plan, launch: Launch) -> None:
    check_folder(plan, launch)
    workers = 0
    if not launch.request.address:
        workers = local_workers(plan, launch.workers, launch.is_in_process)
    print(plan.introduction(most_arms=None))
    folder = launch.folder
    if isinstance(plan, TuningPlan):
        from dqn_dynamic.sweep.tuning import Tune

        search = Tune(plan, _stored(folder.tuning), Ledger.read(folder))
        print(f"So far: {trials_spent(search.ledger())}. Then the winners run as follows.")
        if search.missing():
            # The winners are unknown. This folder has none of their seeds, so all count as to run.
            folder = folder.tuning
        else:
            plan = search.confirmation()
    results = Results(plan, _stored(folder))
    rows = [["arm", "episodes", "memory", "stored", "to run"]]
    for arm in plan.arms:
        to_run = len(results.missing(arm))
        stored = len(results.seeds(arm)) - to_run
        size = [f"{arm.config.episodes:,}", show_bytes(trial_memory(arm))]
        rows.append([plan.label(arm), *size, f"{stored:,}", f"{to_run:,}"])
    print(f"\n{format_table(rows)}\n\nseeds: {seed_ranges(plan.seeds)[:90]}")
    for fate, count in beginnings(results).items():
        print(f"{counted(count, 'trial')} would {fate}.")
    if workers:
        memory = show_bytes(memory_on(plan, workers))
        print(f"memory: about {memory} with {counted(workers, 'worker')}")
    print(f"results: {launch.folder.path}")


def _stored(folder: SweepFolder) -> Inventory:
    """The trials that a launch would keep."""
    inventory = Inventory(folder, on_damage=lambda *_: None)
    inventory.forget_crashes()
    return inventory
