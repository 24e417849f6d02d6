"""Slurm: submitting a sweep, asking after its job, and starting a Ray inside that job."""

import os
import re
import secrets
import select
import shlex
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dqn_dynamic import archive
from dqn_dynamic.cluster.environment import free_port, public_ip
from dqn_dynamic.config.plan import Plan
from dqn_dynamic.errors import BadInput, Error
from dqn_dynamic.store.folder import Busy, SweepFolder

_WARNING_SECONDS = 60  # Slurm may signal up to a minute earlier still
_SHORTEST_MINUTES = 3
_PATIENCE = 120
_TIME = re.compile(r"(?:(\d+)-(\d+)(?::(\d+)(?::\d+)?)?|(?:(\d+):(?=\d+:))?(\d+)(?::\d+)?)")
_START_SECONDS = 180
# These lead to the cluster. Slurm's other variables describe a job that we are submitting from.
_SITE_VARIABLES = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT")


@dataclass(frozen=True)
class Allocation:
    """What a job asks Slurm for."""

    nodes: int
    cpus_per_node: int
    time: str
    partition: str | None
    account: str | None
    sbatch_options: list[str]
    setup_lines: list[str]
    max_requeues: int

    def __post_init__(self) -> None:
        if min(self.nodes, self.cpus_per_node) < 1 or self.max_requeues < 0:
            raise BadInput(
                "--nodes and --cpus-per-node must be at least 1, and --max-requeues at least 0."
            )
        if not (parts := _TIME.fullmatch(self.time)):
            raise BadInput(f"--time must be MINUTES, HH:MM:SS or DAYS-HH:MM:SS, not {self.time}.")
        weights = (1440, 60, 1, 60, 1)
        minutes = sum(int(n or 0) * w for n, w in zip(parts.groups(), weights, strict=True))
        if minutes < _SHORTEST_MINUTES:
            raise BadInput(
                f"--time {self.time} is too short. Give at least {_SHORTEST_MINUTES} minutes."
            )
        for option in self.sbatch_options:
            if not re.fullmatch(r"--[a-z][\w-]*(=.*)?", option, re.DOTALL):
                raise BadInput(f"--sbatch={option}: give one long option, as in --sbatch=--mem=8G.")


def _frozen_plan(folder: SweepFolder, plan: Plan) -> Path:
    return folder.path.resolve() / "jobs" / f"plan-{archive.digest(plan.to_json())}.json"


def _sbatch_options(plan: Plan, folder: SweepFolder, allocation: Allocation) -> list[str]:
    logs = str(folder.path.resolve() / "jobs").replace("%", "%%")
    options = [
        f"--job-name=dqn-{plan.name}",
        f"--nodes={allocation.nodes}",
        "--ntasks-per-node=1",
        f"--cpus-per-task={allocation.cpus_per_node}",
        f"--time={allocation.time}",
        f"--output={logs}/slurm-%j.log",
        "--open-mode=append",
        "--requeue",
        "--no-kill",  # a lost node costs its slices, not the allocation
        f"--signal=B:USR1@{_WARNING_SECONDS}",
        *([f"--partition={allocation.partition}"] if allocation.partition else []),
        *([f"--account={allocation.account}"] if allocation.account else []),
        *allocation.sbatch_options,
    ]
    for option in options:
        if not option.isprintable() or "\\" in option:
            raise BadInput(f"Remove the line break or backslash from the sbatch option {option!r}.")
    return options


def _export_option(options: list[str], environment: dict[str, str]) -> str:
    """What the user or the site exports, and MLflow's variables in any case, by name."""
    asked = [option.partition("=")[2] for option in options if option.startswith("--export=")]
    chosen = [os.environ.get("SBATCH_EXPORT") or "ALL", *asked][-1]
    kept = [] if chosen.upper() in ("NONE", "NIL") else [chosen]
    names = [] if chosen.upper().startswith("ALL") else sorted(environment)
    return f"--export={','.join(kept + [n for n in names if n.startswith('MLFLOW_')]) or chosen}"


def batch_script(plan: Plan, folder: SweepFolder, allocation: Allocation) -> str:
    """The script that runs the frozen plan in `folder`."""
    options = _sbatch_options(plan, folder, allocation)
    command = [sys.executable, "-P", "-m", "dqn_dynamic"]
    command += ["slurm-job", str(_frozen_plan(folder, plan))]
    command += ["--out", str(folder.out.resolve()), "--max-requeues", str(allocation.max_requeues)]
    directives = [
        f"#SBATCH {name}{equals}{value and shlex.quote(value)}"
        for name, equals, value in (o.partition("=") for o in options)
    ]
    shell = "#!/bin/bash -l" if allocation.setup_lines else "#!/bin/bash"
    # Slurm's warning reaches only the batch process, so the driver has to be that process.
    body = ["set -e", *allocation.setup_lines, f"exec {shlex.join(command)}"]
    return "\n".join([shell, *directives, "", *body, ""])


def submit(
    plan: Plan, folder: SweepFolder, allocation: Allocation, variables: dict[str, str]
) -> str:
    """Submits the plan as it is now, with `variables` in its environment. Returns the job's id."""
    script = batch_script(plan, folder, allocation)
    if not shutil.which("sbatch"):
        raise BadInput("sbatch was not found. Run this on a login node, or add --dry-run.")
    # A tracking URI may hold a password, so it travels in the environment and not in a file.
    environment = {
        name: value
        for name, value in (os.environ | variables).items()
        if name in _SITE_VARIABLES or not name.startswith("SLURM_")
    }
    # Exported SBATCH_* variables beat a script's directives, but not the command line.
    options = _sbatch_options(plan, folder, allocation)
    options.append(_export_option(options, environment))

    def sbatch(mode: str) -> str:
        done = slurm_command("sbatch", *options, mode, input=script, env=environment)
        if done.returncode:
            raise BadInput(f"Slurm refused the job: {done.stderr.strip()}")
        return done.stdout

    sbatch("--test-only")
    frozen = _frozen_plan(folder, plan)
    frozen.parent.mkdir(parents=True, exist_ok=True)
    archive.write(frozen, archive.versioned_json(plan.to_json()))
    with suppress(Busy), folder.claim(is_brief=True):
        if not folder.manifest.exists():  # `status` then knows the sweep while it waits.
            folder.write_plan(plan)
    job = sbatch("--parsable").strip().partition(";")[0]
    archive.write(frozen.with_name(f"slurm-{job}.sh"), script.encode())
    return job


def slurm_command(*words: str, **options: Any) -> subprocess.CompletedProcess[str]:
    """Runs one of Slurm's commands, within a time limit."""
    try:
        return subprocess.run(words, capture_output=True, text=True, timeout=_PATIENCE, **options)
    except subprocess.TimeoutExpired:
        raise Error(f"Slurm's controller did not answer {words[0]} in {_PATIENCE} s.") from None


def job_field(job: str, name: str) -> str | None:
    """From `scontrol`, which works where accounting is off, but soon forgets an ended job."""
    if not shutil.which("scontrol"):
        return None
    shown = slurm_command("scontrol", "show", "job", job).stdout
    match = re.search(rf"\s{name}=(\S+)", shown)
    return match[1] if match else None


def latest_job(folder: SweepFolder) -> tuple[str, str, Path] | None:
    """The id, the state and the log of the sweep's latest job, if it has had one."""
    scripts = list(folder.path.glob("jobs/slurm-*.sh"))
    if not scripts:
        return None
    script = max(scripts, key=lambda path: path.stat().st_mtime_ns)
    job = script.stem.removeprefix("slurm-")
    return job, job_field(job, "JobState") or "not in the queue", script.with_suffix(".log")


def restarts() -> int:
    """How often this job has been put back in the queue."""
    return int(os.environ.get("SLURM_RESTART_COUNT", 0))


class JobStep:
    """The job's Ray nodes. On one node a sweep's private Ray will do, and the step only waits.

    A pre-emption with a grace time signals the steps alone, so their end is passed on to us.
    Each node runs a worker for each of its CPUs, but no more than `most_workers`.
    """

    def __init__(self, most_workers: int) -> None:
        self.address: str | None = None
        self._job = os.environ["SLURM_JOB_ID"]
        self._is_wanted = True
        nodes = int(os.environ["SLURM_JOB_NUM_NODES"])
        cpus = int(os.environ["SLURM_CPUS_PER_TASK"])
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
            command += ["--head-node", head, "--cpus", str(min(cpus, most_workers))]
        self._step = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._step.stdout
        has_spoken, _, _ = select.select([self._step.stdout], [], [], _START_SECONDS)
        if not has_spoken or not self._step.stdout.readline():
            self.close()
            raise Error("Ray did not start on the job's nodes. The lines above may say why.")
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
