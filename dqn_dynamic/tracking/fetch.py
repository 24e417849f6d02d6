"""A model by its run's id. MLflow is imported in a process of its own, to leave the caller's be."""

import json
import subprocess
import sys
from pathlib import Path

from dqn_dynamic.errors import BadInput, describe
from dqn_dynamic.system.passwords import redact
from dqn_dynamic.tracking import embedded
from dqn_dynamic.tracking.stores import Store, mlflow_environment


def fetch_model(run_id: str, out: Path, store: Store, into: Path) -> Path:
    """Downloads the model of a finished seed's run below `into`, and returns its file."""
    if not store.uri and not embedded.database(out).exists():
        raise BadInput(
            f"There is no {embedded.database(out)} to look run {run_id} up in. Use --out."
        )
    done = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=json.dumps([run_id, str(out), store.uri, str(into)]),
        env=mlflow_environment(),
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise BadInput(f"Cannot fetch run {run_id}: {redact(done.stdout.strip(), store.uri or '')}")
    if not (models := sorted(into.rglob("*.npz"))):
        raise BadInput(f"Run {run_id} has no model. Choose the run of one finished seed.")
    return models[0]


def _download(run_id: str, out: str, uri: str | None, into: str) -> None:
    client = Store(uri).open(Path(out), print)
    for file in client.list_artifacts(client.get_run(run_id).info.run_id, "model"):
        client.download_artifacts(run_id, file.path, into)


if __name__ == "__main__":
    try:
        _download(*json.load(sys.stdin))
    except Exception as error:
        print(describe(error))
        sys.exit(1)
