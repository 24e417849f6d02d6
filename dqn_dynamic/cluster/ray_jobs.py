"""Submitting a sweep through the Ray Jobs API, so that its driver runs on the cluster's head."""

import logging
import os
import shlex
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

from dqn_dynamic import archive
from dqn_dynamic.config.plan import Plan
from dqn_dynamic.errors import BadInput, redact
from dqn_dynamic.sweep.launch import Options
from dqn_dynamic.sweep.pools import route_to

_PLAN_FILE = "plan.json"


def entrypoint(options: Options) -> str:
    if not options.out.is_absolute():
        raise BadInput(
            f"--out {options.out}: give an absolute path on the cluster's head. "
            "A relative one would land in Ray's temp folder and be lost."
        )
    command = ["dqn-dynamic", "sweep", _PLAN_FILE, "--address", "auto", "--out", str(options.out)]
    if options.workers:
        command += ["--workers", str(options.workers)]
    if uri := options.tracking_uri:
        if redact(uri) != uri:
            raise BadInput(
                "Ray would log the tracking URI's password. "
                "Set MLFLOW_TRACKING_URI where the cluster's head is started instead."
            )
        command += ["--tracking-uri", uri]
    return shlex.join(command)


def submit(plan: Plan, jobs_address: str, options: Options) -> str:
    command, parts = entrypoint(options), urlsplit(jobs_address)
    if parts.scheme not in ("http", "https"):
        raise BadInput(f"--address {jobs_address}: expected the Jobs API, as in http://HEAD:8265.")
    usual_port = 80 if parts.scheme == "http" else 443
    route_to(parts.netloc if ":" in parts.netloc else f"{parts.netloc}:{usual_port}")
    for overriding in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"):
        os.environ.pop(overriding, None)
    from ray.job_submission import JobSubmissionClient

    logging.disable(logging.INFO)
    with tempfile.TemporaryDirectory() as upload:
        archive.write(Path(upload, _PLAN_FILE), archive.versioned_json(plan.to_json()))
        try:
            client = JobSubmissionClient(jobs_address)
            return str(client.submit_job(entrypoint=command, runtime_env={"working_dir": upload}))
        except Exception as error:
            raise BadInput(f"{jobs_address} refused the job: {error}") from None
