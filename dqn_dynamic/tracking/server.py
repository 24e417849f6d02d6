"""The MLflow UI over a results folder."""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from dqn_dynamic.errors import BadInput, Error
from dqn_dynamic.store.folder import Say, SweepFolder
from dqn_dynamic.system.signals import catch_stop_signals
from dqn_dynamic.tracking import embedded
from dqn_dynamic.tracking.handle import MirrorHandle, Task
from dqn_dynamic.tracking.stores import Store, mlflow_environment

HOST = "127.0.0.1"
_START_SECONDS = 120


def serve_ui(folders: list[SweepFolder], port: int, say: Say, ready: Callable[[str], None]) -> None:
    """Runs until a stop signal. `ready` gets the link to the first sweep's prepared view."""
    first, token = folders[0], secrets.token_urlsafe(24)
    with (
        _listen(port) as listener,
        catch_stop_signals() as stop,
        tempfile.TemporaryFile() as log,
        closing(MirrorHandle(Task.SERVE, folders, Store(), say)) as mirror,
        _start_server(first.out, listener, log.fileno()) as server,
    ):
        address, deadline = f"http://{HOST}:{port}", None
        try:
            mirror.finish(stop)
            if first.name not in mirror.experiments and not stop.requested():
                raise Error(
                    f"{first.name} could not be mirrored to {embedded.database(first.out)}."
                )
            assert server.stdin
            os.write(server.stdin.fileno(), f"{token}\n".encode())  # the store is sound now
            deadline = time.monotonic() + _START_SECONDS
            while not stop.requested() and server.poll() is None:
                if deadline and _answers(address):
                    deadline = None
                    ready(f"{address}/sweep/{mirror.experiments[first.name]}?token={token}")
                elif deadline and time.monotonic() > deadline:
                    break
                mirror.listen(0.1)
        except BrokenPipeError:
            if server.poll() is None:
                raise
        finally:
            server.kill()
        if not stop.requested():
            log.seek(0)
            raise Error(f"MLflow's server stopped:\n{log.read().decode(errors='replace')[-1000:]}")


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except (OSError, OverflowError) as error:
        reason = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
        raise BadInput(f"Cannot listen on port {port}: {reason}. Choose one with --port.") from None


def _start_server(out: Path, listener: socket.socket, log: int) -> subprocess.Popen[bytes]:
    environment = mlflow_environment() | {
        "_MLFLOW_SERVER_FILE_STORE": embedded.uri(out),
        "_MLFLOW_SERVER_ARTIFACT_ROOT": embedded.artifact_root(out),
        "MLFLOW_TRACKING_URI": embedded.uri(out),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "dqn_dynamic.tracking.ui_app", str(listener.fileno())],
        env=environment,
        stdin=subprocess.PIPE,
        stdout=log,
        stderr=log,
        pass_fds=[listener.fileno()],
    )


def _answers(address: str) -> bool:
    with suppress(OSError):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        direct.open(f"{address}/health", timeout=1).close()
        return True
    return False
