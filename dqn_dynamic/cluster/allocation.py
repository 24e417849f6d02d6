"""Inside a Slurm job: a Ray of the job's own across its nodes, and requeueing."""

import os
import re
import secrets
import select
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from dqn_dynamic.cluster.ray_node import free_port
from dqn_dynamic.cluster.slurm import job_field
from dqn_dynamic.errors import Error

_START_SECONDS = 180


def restarts() -> int:
    return int(os.environ.get("SLURM_RESTART_COUNT", 0))


def requeue_if_cut_short(stop_signal: int, max_requeues: int) -> bool:
    """After the time-limit warning or a pre-emption, but not after `scancel`."""
    job = os.environ["SLURM_JOB_ID"]
    is_preempted = job_field(job, "PreemptTime") not in (None, "None")
    if not (stop_signal == signal.SIGUSR1 or is_preempted) or restarts() >= max_requeues:
        return False
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # requeueing sends it at once
    return subprocess.run(["scontrol", "requeue", job]).returncode == 0


@contextmanager
def ray_across_nodes() -> Iterator[str | None]:
    """Yields the head's address, or None on one node, where a sweep's private Ray will do."""
    nodes = int(os.environ["SLURM_JOB_NUM_NODES"])
    if nodes == 1:
        yield None
        return
    head = os.environ["SLURMD_NODENAME"]
    shown = subprocess.check_output(["scontrol", "show", "node", head], text=True)
    ip = socket.gethostbyname(re.findall(r"NodeAddr=(\S+)", shown)[0])
    port = free_port(ip)
    os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
    command = ["srun", f"--nodes={nodes}", "--ntasks-per-node=1", "--export=ALL"]
    command += [f"--cpus-per-task={os.environ['SLURM_CPUS_PER_TASK']}"]
    command += ["--kill-on-bad-exit=0", "--wait=0", "--no-kill"]
    command += [sys.executable, "-P", "-m", "dqn_dynamic.cluster.ray_node", f"{ip}:{port}"]
    command += ["--head-node", head, "--cpus", os.environ["SLURM_CPUS_PER_TASK"]]
    step = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert step.stdin
    assert step.stdout
    try:
        has_spoken, _, _ = select.select([step.stdout], [], [], _START_SECONDS)
        if not has_spoken or not step.stdout.readline():
            raise Error("Ray's head did not start; the lines above may say why.")
        yield f"{ip}:{port}"
    finally:
        step.stdin.close()  # each node leaves when its input ends
        with suppress(subprocess.TimeoutExpired):
            step.wait(3)
