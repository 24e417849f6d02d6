"""The MLflow UI over a results folder, and models fetched by run id."""

import os
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from dqn_dynamic.errors import BadInput, Error, describe, redact
from dqn_dynamic.sweep.mirror.handle import MirrorHandle
from dqn_dynamic.sweep.mirror.tracking import (
    ENVIRONMENT,
    artifact_root,
    embedded_uri,
    follow_move,
    open_client,
)
from dqn_dynamic.sweep.signals import Stop, catch_stop_signals
from dqn_dynamic.sweep.store import Say, SweepFolder

_HOST = "127.0.0.1"
_APP = "dqn_dynamic.sweep.mirror.ui_app:app"


def serve_ui(folder: SweepFolder, port: int, say: Say, ready: Callable[[str], None]) -> None:
    """Runs until a stop signal. `ready` gets the link to the sweep's prepared view."""
    _check_port(port)
    with catch_stop_signals() as stop, tempfile.TemporaryFile() as log:
        experiment_id = _mirrored_experiment(folder) or _mirror(folder, say, stop)
        follow_move(folder.out)
        command = [sys.executable, "-m", "uvicorn", "--interface", "wsgi", _APP]
        command += ["--host", _HOST, "--port", str(port)]
        environment = os.environ | ENVIRONMENT
        environment |= {
            "_MLFLOW_SERVER_FILE_STORE": embedded_uri(folder.out),
            "_MLFLOW_SERVER_ARTIFACT_ROOT": str(artifact_root(folder.out, None)),
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        }
        with subprocess.Popen(command, env=environment, stdout=log, stderr=log) as server:
            address, announced = f"http://{_HOST}:{port}", False
            try:
                while not stop.requested() and server.poll() is None:
                    if not announced and (announced := _answers(address)):
                        ready(f"{address}/sweep/{experiment_id}")
                    time.sleep(0.1)
            finally:
                server.kill()
        if not stop.requested():
            log.seek(0)
            raise Error(f"MLflow's server stopped:\n{log.read().decode(errors='replace')[-1000:]}")


def fetch_model(run_id: str, out: Path, uri: str | None, into: Path) -> Path:
    if not uri and not (out / "mlflow.db").exists():
        raise BadInput(f"There is no {out / 'mlflow.db'} to look run {run_id} up in. Use --out.")
    try:
        client = open_client(out, uri)
        files = client.list_artifacts(client.get_run(run_id).info.run_id, "model")
        found = [client.download_artifacts(run_id, file.path, str(into)) for file in files]
    except Exception as error:
        raise BadInput(f"Cannot fetch run {run_id}: {redact(describe(error), uri or '')}") from None
    if not found:
        raise BadInput(f"Run {run_id} has no model. Choose the run of one finished seed.")
    return Path(found[0])


def _check_port(port: int) -> None:
    try:
        socket.create_server((_HOST, port)).close()
    except (OSError, OverflowError) as error:
        reason = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
        raise BadInput(f"Cannot listen on port {port}: {reason}. Choose one with --port.") from None


def _mirrored_experiment(folder: SweepFolder) -> str | None:
    """Its id, unless it is behind. Importing MLflow to ask would double the memory and the wait."""
    if not (folder.out / "mlflow.db").exists():
        return None
    query = """
        SELECT experiment_id,
               count(run_uuid) FILTER (WHERE status = 'FINISHED' AND tags.key = 'trial'),
               count(run_uuid) FILTER (WHERE status != 'FINISHED' AND tags.key = 'arm')
        FROM experiments JOIN experiment_tags USING (experiment_id)
        LEFT JOIN (SELECT * FROM runs WHERE lifecycle_stage = 'active') USING (experiment_id)
        LEFT JOIN tags USING (run_uuid)
        WHERE experiment_tags.value = ? AND experiments.lifecycle_stage = 'active'"""
    with closing(sqlite3.connect(folder.out / "mlflow.db", timeout=30)) as database:
        found, trials, open_arms = database.execute(query, [folder.identity()]).fetchone()
    is_current = trials == len(folder.stored(folder.result)) and not open_arms
    return str(found) if found is not None and (is_current or folder.is_running()) else None


def _mirror(folder: SweepFolder, say: Say, stop: Stop) -> str:
    say(f"Bringing {folder.out / 'mlflow.db'} up to date first.")
    with closing(MirrorHandle(folder, None, say, live=False)) as mirror:
        mirror.finish(stop)
    if not mirror.experiment_id:
        raise Error(f"{folder.name} could not be mirrored to {folder.out / 'mlflow.db'}.")
    return mirror.experiment_id


def _answers(address: str) -> bool:
    with suppress(OSError):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        direct.open(f"{address}/health", timeout=1).close()
        return True
    return False
