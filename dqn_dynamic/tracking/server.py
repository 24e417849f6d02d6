"""The MLflow UI over a results folder, for whoever has the printed link.

It serves MLflow's tracking app alone, in a child process. `mlflow server` would add a large idle
process, and an assistant that runs shell commands.
"""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from dqn_dynamic.archive import digest
from dqn_dynamic.errors import BadInput, Error
from dqn_dynamic.store.folder import Say, SweepFolder
from dqn_dynamic.system.processes import catch_stop_signals
from dqn_dynamic.tracking import embedded, view
from dqn_dynamic.tracking.handle import MirrorHandle, Task
from dqn_dynamic.tracking.stores import Store, mlflow_environment

HOST = "127.0.0.1"
_START_SECONDS = 120
_FUTURE_SWEEPS = 100  # those that start later get their view in advance, since ids count up
_REFUSAL = "Open the link that `dqn-dynamic ui` printed. It carries the token for this page.\n"


def serve_ui(folders: list[SweepFolder], port: int, say: Say, ready: Callable[[str], None]) -> None:
    """Runs until a stop signal. `ready` gets the link to the first sweep's prepared view."""
    first = folders[0]
    token = secrets.token_urlsafe(24)
    with (
        _listen(port) as listener,
        catch_stop_signals() as stop,
        tempfile.TemporaryFile() as log,
        closing(MirrorHandle(Task.SERVE, folders, Store(), say)) as mirror,
        _start_server(first.out, listener, log.fileno()) as server,
    ):
        address = f"http://{HOST}:{port}"
        try:
            mirror.finish(stop)
            if first.name not in mirror.experiments and not stop.requested():
                raise Error(
                    f"{first.name} could not be mirrored to {embedded.database(first.out)}."
                )
            assert server.stdin
            os.write(server.stdin.fileno(), f"{token}\n".encode())  # the store is sound now
            deadline: float | None = time.monotonic() + _START_SECONDS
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
        [sys.executable, "-P", "-m", __name__, str(listener.fileno())],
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


def _opening_page(experiment_id: int, last_id: int) -> str:
    """Gives the browser our views, and goes on. It keeps a view as long as ours is unchanged."""
    return f"""<!doctype html><script>try {{
        const isCurrent = localStorage.getItem("dqn-dynamic") === "{digest(view.overview())}";
        localStorage.setItem("dqn-dynamic", "{digest(view.overview())}");
        const items = {json.dumps(view.local_storage(last_id + _FUTURE_SWEEPS))};
        for (const [key, value] of Object.entries(items))
            if (!isCurrent || localStorage.getItem(key) === null) localStorage.setItem(key, value);
    }} finally {{ location.replace("/{view.own_link(str(experiment_id))}"); }}</script>"""


def _serve(listener: socket.socket) -> None:
    """The child's side. It reads the token from its input, and ends when that is closed."""
    import uvicorn
    from flask import make_response, request
    from mlflow import MlflowClient
    from mlflow.server import app

    cookie = f"dqn-dynamic-{listener.getsockname()[1]}"
    if not (token := sys.stdin.readline().strip()):
        return

    def open_sweep(experiment_id: int) -> Any:
        last_id = max(int(stored.experiment_id) for stored in MlflowClient().search_experiments())
        response = make_response(_opening_page(experiment_id, last_id))
        response.set_cookie(cookie, token, httponly=True, samesite="Lax")
        return response

    def admit_the_owner() -> Any:
        given = request.args.get("token") or request.cookies.get(cookie, "")
        # A browser sends its cookies to every port of a host, also for a page on another one.
        is_ours = urlsplit(request.origin or request.host_url).netloc == request.host
        is_owner = is_ours and secrets.compare_digest(given.encode(), token.encode())
        if is_owner or request.path == "/health":
            return None
        return _REFUSAL, 403, {"Content-Type": "text/plain"}

    def leave_with_the_parent() -> None:
        sys.stdin.read()
        os._exit(0)

    app.add_url_rule("/sweep/<int:experiment_id>", view_func=open_sweep)
    app.before_request_funcs.setdefault(None, []).insert(0, admit_the_owner)
    threading.Thread(target=leave_with_the_parent, daemon=True).start()
    config = uvicorn.Config(app, interface="wsgi", ws="none", access_log=False)
    uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
