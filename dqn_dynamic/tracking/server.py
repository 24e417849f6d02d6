"""The MLflow UI over a results folder, for whoever has the printed link.

It serves MLflow's tracking app alone, from a thread beside the mirrors. `mlflow server` would add a
large idle process, and an assistant that runs shell commands.
"""

import json
import logging
import os
import secrets
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from dqn_dynamic.archive import digest
from dqn_dynamic.errors import BadInput, Error
from dqn_dynamic.store.folder import Say, SweepFolder
from dqn_dynamic.tracking import embedded, view
from dqn_dynamic.tracking.handle import Task
from dqn_dynamic.tracking.stores import Store, mlflow_environment

HOST = "127.0.0.1"
_FUTURE_SWEEPS = 100  # those that start later get their view in advance, since ids count up
_REFUSAL = "Open the link that `dqn-dynamic ui` printed. It carries the token for this page.\n"


def serve_ui(shown: SweepFolder, port: int, say: Say, ready: Callable[[str], None]) -> None:
    """Serves and mirrors `shown` and every sweep beside it, until Ctrl-C.

    `ready` gets the link to that sweep's prepared view. This sets the process's environment
    and imports MLflow into it, so it is only for the command line.
    """
    out = shown.out
    with _listen(port) as listener, suppress(KeyboardInterrupt):
        os.environ.update(
            mlflow_environment(),
            _MLFLOW_SERVER_FILE_STORE=embedded.uri(out),
            _MLFLOW_SERVER_ARTIFACT_ROOT=embedded.artifact_root(out),
            MLFLOW_TRACKING_URI=embedded.uri(out),
            MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",
        )
        logging.disable()  # MLflow logs a traceback for requests that its own pages make
        from dqn_dynamic.tracking.process import Mirror, pause_after

        mirrors = {shown.name: Mirror(shown, Store(), Task.SERVE, say)}
        token = None
        while True:
            began = time.monotonic()
            for folder in (SweepFolder(file.parent) for file in out.glob("*/identity.json")):
                if folder.name not in mirrors:
                    mirrors[folder.name] = Mirror(folder, Store(), Task.SERVE, say)
                mirrors[folder.name].keep_up(folder.is_running())
                mirrors[folder.name].release()  # a launch must be able to take over
            if not token:
                if mirrors[shown.name].problem:
                    raise Error(
                        f"Cannot show {shown.name}, since it could not be copied to MLflow."
                    )
                # A running launch makes its experiment itself, which may take a few seconds more.
                if experiment := Store().find_experiment(Store().open(out, say), shown):
                    token = _start_server(listener)
                    ready(f"http://{HOST}:{port}/sweep/{experiment.experiment_id}?token={token}")
            time.sleep(pause_after(began) if token else 1)


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except (OSError, OverflowError) as error:
        reason = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
        raise BadInput(f"Cannot use port {port}: {reason}. Choose another with --port.") from None


def _opening_page(experiment_id: int, last_id: int) -> str:
    """Gives the browser our views, and goes on. It keeps a view as long as ours is unchanged."""
    return f"""<!doctype html><script>try {{
        const isCurrent = localStorage.getItem("dqn-dynamic") === "{digest(view.overview())}";
        localStorage.setItem("dqn-dynamic", "{digest(view.overview())}");
        const items = {json.dumps(view.local_storage(last_id + _FUTURE_SWEEPS))};
        for (const [key, value] of Object.entries(items))
            if (!isCurrent || localStorage.getItem(key) === null) localStorage.setItem(key, value);
    }} finally {{ location.replace("/{view.own_link(str(experiment_id))}"); }}</script>"""


def _start_server(listener: socket.socket) -> str:
    """Serves from a thread that ends with the process. Returns the token that lets a browser in."""
    import uvicorn
    from flask import make_response, request
    from mlflow import MlflowClient
    from mlflow.server import app

    cookie = f"dqn-dynamic-{listener.getsockname()[1]}"
    token = secrets.token_urlsafe(24)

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

    app.add_url_rule("/sweep/<int:experiment_id>", view_func=open_sweep)
    app.before_request_funcs.setdefault(None, []).insert(0, admit_the_owner)
    config = uvicorn.Config(app, interface="wsgi", ws="none", access_log=False)
    threading.Thread(target=uvicorn.Server(config).run, args=([listener],), daemon=True).start()
    return token
