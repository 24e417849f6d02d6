"""What `ui` serves: MLflow's tracking app alone, to whoever has the printed link.

`mlflow server` would add a large idle process, and an assistant that runs shell commands.
"""

import json
import os
import secrets
import socket
import sys
import threading
from typing import Any
from urllib.parse import urlsplit

import uvicorn
from flask import make_response, request
from mlflow import MlflowClient
from mlflow.server import app

from dqn_dynamic.tracking import view

_REFUSAL = "Open the link that `dqn-dynamic ui` printed. It carries the token for this page.\n"


@app.get("/sweep/<int:experiment_id>")
def open_sweep(experiment_id: int) -> Any:
    ids = [each.experiment_id for each in MlflowClient().search_experiments()]
    response = make_response(f"""<!doctype html><script>
        for (const [key, value] of Object.entries({json.dumps(view.local_storage(ids))}))
            if (localStorage.getItem(key) === null) localStorage.setItem(key, value);
        location.replace("{view.link("", str(experiment_id), is_shared=False)}");
    </script>""")
    response.set_cookie(app.config["COOKIE"], app.config["TOKEN"], httponly=True, samesite="Lax")
    return response


def _admit_the_owner() -> Any:
    if request.path == "/health":
        return None
    given = request.args.get("token") or request.cookies.get(app.config["COOKIE"], "")
    # A browser sends its cookies to every port of a host, also for a page on another one.
    is_ours = urlsplit(request.origin or request.host_url).netloc == request.host
    if is_ours and secrets.compare_digest(given.encode(), app.config["TOKEN"].encode()):
        return None
    return _REFUSAL, 403, {"Content-Type": "text/plain"}


def _leave_with_the_parent() -> None:
    sys.stdin.read()
    os._exit(0)


def main() -> None:
    listener = socket.socket(fileno=int(sys.argv[1]))
    if token := sys.stdin.readline().strip():
        app.config.update(TOKEN=token, COOKIE=f"dqn-dynamic-{listener.getsockname()[1]}")
        app.before_request_funcs.setdefault(None, []).insert(0, _admit_the_owner)
        threading.Thread(target=_leave_with_the_parent, daemon=True).start()
        config = uvicorn.Config(app, interface="wsgi", ws="none", access_log=False)
        uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    main()
