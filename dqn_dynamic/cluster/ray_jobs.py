"""Submitting a sweep through the Ray Jobs API, so that its driver runs on the cluster's head."""

import logging
import os
import shlex
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

from dqn_dynamic import archive
from dqn_dynamic.cluster.environment import route_to
from dqn_dynamic.config.plan import Plan, TuningPlan
from dqn_dynamic.errors import BadInput, Error, redact

_PLAN_FILE = "plan.json"
_START_SECONDS = 60
_PYTHON = "DQN_DYNAMIC_PYTHON"


def entrypoint(
    plan: Plan, name: str | None, out: Path, workers: int | None, uri: str | None, prefix: str
) -> str:
    """The shell command that runs the plan on the head. The rest are that command's options."""
    if not out.is_absolute():
        raise BadInput(
            f"--out {out}: give an absolute path on the cluster's head. "
            "A relative one would land in Ray's temp folder and be lost."
        )
    if uri and redact(uri) != uri:
        raise BadInput(
            "The tracking URI has a password, which Ray would write to its logs. "
            "Set MLFLOW_TRACKING_URI where the cluster's head is started instead."
        )
    options = {
        "name": name,
        "out": out,
        "workers": workers,
        "tracking-uri": uri,
        "experiment": prefix,
    }
    given = [f"--{flag}={value}" for flag, value in options.items() if value]
    verb = "tune" if isinstance(plan, TuningPlan) else "sweep"
    command = ["-P", "-m", "dqn_dynamic", verb, _PLAN_FILE, "--address", "auto", *given]
    return f'"${{{_PYTHON}:-python}}" {shlex.join(command)}'


def name_python() -> None:
    """Ray runs this on the head before the job, whose PATH need not lead to Ray's own Python."""
    os.environ[_PYTHON] = sys.executable


def submit(plan: Plan, jobs_address: str, command: str) -> str:
    """Uploads the plan, starts `command`, and returns the job's id."""
    parts = urlsplit(jobs_address)
    if parts.scheme not in ("http", "https"):
        raise BadInput(
            f"--address must be the Ray Jobs API, such as http://HEAD:8265, not {jobs_address}."
        )
    usual_port = 80 if parts.scheme == "http" else 443
    route_to(parts.netloc if ":" in parts.netloc else f"{parts.netloc}:{usual_port}")
    for overriding in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"):
        os.environ.pop(overriding, None)
    from ray.job_submission import JobSubmissionClient

    logging.disable(logging.INFO)
    with tempfile.TemporaryDirectory() as upload:
        archive.write(Path(upload, _PLAN_FILE), archive.versioned_json(plan.to_json()))
        hook = f"{__name__}.{name_python.__name__}"
        environment = {"working_dir": upload, "worker_process_setup_hook": hook}
        try:
            client = JobSubmissionClient(jobs_address)
            job = str(client.submit_job(entrypoint=command, runtime_env=environment))
        except Exception as error:
            raise BadInput(f"{jobs_address} refused the job: {error}") from None
    # A job that cannot start says so within seconds, and should not be called submitted.
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        info = client.get_job_info(job)
        if info.status == "FAILED":
            reason = (client.get_job_logs(job).strip() or str(info.message)).splitlines()[-5:]
            raise Error("\n".join([f"Ray job {job} failed on the cluster's head:", *reason]))
        if info.driver_info or info.status.is_terminal():  # Its sweep has joined the cluster.
            break
        time.sleep(0.5)
    return job
