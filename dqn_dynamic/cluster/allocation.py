"""Inside a Slurm job: a Ray of the job's own across its nodes, and requeueing."""

import os
import re
import secrets
import select
import signal
import subprocess
import sys
import threading
from contextlib import suppress

from dqn_dynamic.cluster.addresses import free_port, public_ip
from dqn_dynamic.cluster.slurm import job_field, slurm_command
from dqn_dynamic.errors import Error

_START_SECONDS = 180


def restarts() -> int:
    """How often this job has been put back in the queue."""
    return int(os.environ.get("SLURM_RESTART_COUNT", 0))


class JobStep:
    """The job's Ray nodes. On one node a sweep's private Ray will do, and the step only waits.

    A pre-emption with a grace time signals the steps alone, so their end is passed on to us.
    """

    def __init__(self) -> None:
        self.address: str | None = None
        self._job = os.environ["SLURM_JOB_ID"]
        self._is_wanted = True
        nodes = int(os.environ["SLURM_JOB_NUM_NODES"])
        cpus = os.environ["SLURM_CPUS_PER_TASK"]
        command = ["srun", f"--nodes={nodes}", "--ntasks-per-node=1", "--export=ALL"]
        command += [f"--cpus-per-task={cpus}", "--kill-on-bad-exit=0", "--wait=0", "--no-kill"]
        if nodes == 1:
            command += ["sh", "-c", "echo; exec cat"]
        else:
            head = os.environ["SLURMD_NODENAME"]
            ip = _ip_among_nodes(head)
            self.address = f"{ip}:{free_port(ip)}"
            os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
            command += [sys.executable, "-P", "-m", "dqn_dynamic.cluster.ray_node", self.address]
            command += ["--head-node", head, "--cpus", cpus]
        self._step = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._step.stdout
        has_spoken, _, _ = select.select([self._step.stdout], [], [], _START_SECONDS)
        if not has_spoken or not self._step.stdout.readline():
            self.close()
            raise Error("The job's Ray did not start; the lines above may say why.")
        threading.Thread(target=self._pass_on_its_end, daemon=True).start()

    def is_cut_short(self, stop_signal: int) -> bool:
        """Whether the time limit, a pre-emption or lost nodes stopped it, and not `scancel`."""
        is_preempted = job_field(self._job, "PreemptTime") not in (None, "None")
        is_lost = self._step.poll() is not None and job_field(self._job, "JobState") == "RUNNING"
        return stop_signal == signal.SIGUSR1 or is_preempted or is_lost

    def requeue(self, most: int) -> bool:
        """Puts the job back in the queue, up to `most` times. Returns whether it did."""
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # Requeueing sends it at once.
        return restarts() < most and slurm_command("scontrol", "requeue", self._job).returncode == 0

    def close(self) -> None:
        self._is_wanted = False
        assert self._step.stdin
        self._step.stdin.close()  # Each node leaves when its input ends.
        with suppress(subprocess.TimeoutExpired):
            self._step.wait(3)

    def _pass_on_its_end(self) -> None:
        self._step.wait()
        if self._is_wanted:
            os.kill(os.getpid(), signal.SIGTERM)


def _ip_among_nodes(head: str) -> str:
    shown = slurm_command("scontrol", "show", "node", os.environ["SLURM_JOB_NODELIST"]).stdout
    addresses = dict(re.findall(r"NodeName=(\S+).*?NodeAddr=(\S+)", shown, re.DOTALL))
    return public_ip(addresses.pop(head), peer=next(iter(addresses.values())))
