"""`submit slurm`, `submit ray`, and the command that a Slurm job runs."""

import os
import shlex
from argparse import Namespace
from contextlib import closing

from dqn_dynamic.cli.running import planned, print_configs, run
from dqn_dynamic.cluster import allocation, ray_jobs, slurm
from dqn_dynamic.cluster.ray_pool import ClusterLost
from dqn_dynamic.config.request import Request, plan_sweep
from dqn_dynamic.errors import Error
from dqn_dynamic.store.folder import SweepFolder, check_writable
from dqn_dynamic.sweep.launch import Options, check
from dqn_dynamic.sweep.progress import say
from dqn_dynamic.system.signals import Interrupted
from dqn_dynamic.tracking.stores import Store


def submit_slurm(args: Namespace) -> None:
    plan, options = planned(args, tunes=None)
    check(plan, options)
    check_writable(options.out)
    folder = SweepFolder(options.out / plan.name)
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
        print_configs(plan)
    elif args.dry_run:
        print(slurm.batch_script(plan, folder, wanted), end="")
    else:
        job = slurm.submit(plan, folder, wanted, options.store.variables())
        print(f"{plan.introduction()}\nSubmitted Slurm job {job}. ", end="")
        print(f"Follow it with: dqn-dynamic status --out {shlex.quote(str(options.out))}")


def slurm_job(args: Namespace) -> int:
    if allocation.restarts() > args.max_requeues:
        raise Error(f"The job has been requeued {args.max_requeues} times. Submit it again.")
    plan, store = plan_sweep(args.plan, Request(tunes=None)), Store.chosen(None, None, say)
    with closing(allocation.JobStep()) as step:
        try:
            return run(plan, Options(args.out, address=step.address, store=store, is_named=True))
        except (Interrupted, ClusterLost) as cause:
            goes_on = not isinstance(cause, Interrupted) or step.is_cut_short(cause.signal)
            if goes_on and step.requeue(args.max_requeues):
                say(f"{str(cause).partition(' Run the same')[0]} Saved, and requeued to go on.")
                return cause.exit_code
            raise


def submit_ray(args: Namespace) -> None:
    plan, options = planned(args, tunes=None)
    check(plan, options)
    # This machine's MLFLOW_TRACKING_URI need not mean anything on the cluster.
    where = options.out, options.workers, args.tracking_uri, options.store.prefix
    command = ray_jobs.entrypoint(plan, args.name, *where)
    if args.cfg:
        print_configs(plan)
    elif args.dry_run:
        print(command)
    else:
        job = ray_jobs.submit(plan, args.address, command)
        print(plan.introduction())
        print(f"Submitted Ray job {job}. Results go to {options.out / plan.name} on the head.")
        print(f"Follow it with: ray job logs --follow --address {shlex.quote(args.address)} {job}")
