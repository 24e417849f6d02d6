"""`submit slurm`, `submit ray`, and the command that a Slurm job runs."""

import shlex
from argparse import Namespace

from dqn_dynamic.cli.running import planned, run
from dqn_dynamic.cluster import allocation, ray_jobs, slurm
from dqn_dynamic.config.planner import plan_sweep
from dqn_dynamic.errors import Error
from dqn_dynamic.sweep.launch import Options, check
from dqn_dynamic.sweep.mirror.tracking import chosen_uri
from dqn_dynamic.sweep.progress import say
from dqn_dynamic.sweep.signals import Interrupted
from dqn_dynamic.sweep.store import SweepFolder, check_writable


def submit_slurm(args: Namespace) -> None:
    plan, uri = planned(args), chosen_uri(args.tracking_uri)
    check(Options(args.out, tracking_uri=uri))
    check_writable(args.out)
    folder = SweepFolder(args.out / plan.name)
    wanted = slurm.Allocation(
        args.nodes,
        args.cpus_per_node,
        args.time,
        args.partition,
        args.account,
        args.sbatch,
        args.setup,
        args.max_requeues,
    )
    if args.dry_run:
        print(slurm.batch_script(plan, folder, wanted), end="")
        return
    job = slurm.submit(plan, folder, wanted, uri)
    print(plan.introduction())
    print(
        f"Submitted Slurm job {job}. Follow it with: "
        f"dqn-dynamic status --out {shlex.quote(str(args.out))}"
    )


def slurm_job(args: Namespace) -> int:
    if allocation.restarts() > args.max_requeues:
        raise Error(
            f"The job has been requeued {args.max_requeues} times. Submit it again to go on."
        )
    plan = plan_sweep(args.plan)
    with allocation.ray_across_nodes() as address:
        try:
            return run(plan, Options(args.out, None, address, chosen_uri(args.tracking_uri)))
        except Interrupted as interruption:
            if allocation.requeue_if_cut_short(interruption.signal, args.max_requeues):
                say("Saved, and requeued to go on.")
                return interruption.exit_code
            raise


def submit_ray(args: Namespace) -> None:
    plan, options = planned(args), Options(args.out, args.workers, tracking_uri=args.tracking_uri)
    check(options)
    if args.dry_run:
        print(ray_jobs.entrypoint(options))
        return
    job = ray_jobs.submit(plan, args.address, options)
    print(plan.introduction())
    print(f"Submitted Ray job {job}. Results go to {args.out / plan.name} on the cluster's head.")
    print(f"Follow it with: ray job logs --follow --address {shlex.quote(args.address)} {job}")
