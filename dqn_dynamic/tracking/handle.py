"""The caller's side of MLflow: starting the mirror, and fetching a model.

A launch leaves MLflow to other processes, so nothing here can hold training up.
"""

import shlex
import subprocess
import time
from contextlib import suppress
from enum import StrEnum
from pathlib import Path

import psutil

from dqn_dynamic.errors import BadInput, redact
from dqn_dynamic.store.folder import Say, SweepFolder
from dqn_dynamic.system.processes import CLOSED, Child, Stop, call_in_child
from dqn_dynamic.tracking import embedded
from dqn_dynamic.tracking.stores import Store, mlflow_environment

_SILENCE_SECONDS = 20.0  # beyond a request's time-out, for stores whose client has none
PARTING_SECONDS = 3.0  # for the last update after a stop


class Task(StrEnum):
    """What the mirror is started for."""

    FOLLOW = "follow"  # keep up with one launch
    SYNC = "sync"  # also check every artifact and every result's checksums
    SERVE = "serve"  # check every artifact, then keep up with any launch; for `ui`
    CLEAN = "clean"  # also remove the runs whose files are gone


class MirrorHandle:
    """Starts the mirror's process, which does `task` for the folders of one results folder."""

    def __init__(self, task: Task, folders: list[SweepFolder], store: Store, say: Say) -> None:
        self._task = task
        self._store = store
        self._say = say
        self._out = folders[0].out
        self._pending = [folder.name for folder in folders]
        self.experiments: dict[str, str] = {}  # ids, by sweep
        self.is_current = True
        environment = mlflow_environment()
        self._patience = _SILENCE_SECONDS
        with suppress(ValueError):
            self._patience += float(environment["MLFLOW_HTTP_REQUEST_TIMEOUT"])
        # Its output could hold the URI's password, so it reports through the channel alone.
        self._mirror = Child("dqn_dynamic.tracking.process", environment, subprocess.DEVNULL)
        paths = [folder.path.absolute() for folder in folders]
        self._mirror.send("start", task=task, folders=paths, store=store)

    def wind_down(self) -> None:
        """The training has ended. The means can be made while the report is."""
        self._mirror.send("wind down")

    def finish(self, stop: Stop) -> None:
        """Waits as long as the mirror makes progress, and says what it could not do."""
        self._mirror.send("finish")
        alive_at = time.monotonic()
        cpu_seconds = 0.0
        while not stop.requested() and self._pending:
            if self.listen(0.05) or self._cpu_seconds() > cpu_seconds + 1:
                alive_at = time.monotonic()
                cpu_seconds = self._cpu_seconds()
            elif time.monotonic() > alive_at + self._patience:
                self._mirror.process.kill()
                self._give_up(list(self._pending), "MLflow does not answer")

    def close(self) -> None:
        """Gives the mirror a few seconds for its last pass, and ends it."""
        self._mirror.dismiss(PARTING_SECONDS)

    def listen(self, timeout: float) -> bool:
        """Acts on the mirror's messages. Returns whether any came within `timeout` seconds."""
        messages = self._mirror.receive(timeout)
        for kind, fields in messages:
            if kind == "say":
                self._say(fields["text"])
            elif kind == "done":
                self._pending.remove(fields["sweep"])
                self.is_current &= fields["is_whole"]
                if fields["id"]:
                    self.experiments[fields["sweep"]] = fields["id"]
            elif kind == "failed":
                self._give_up([fields["sweep"]], fields["reason"])
            elif kind == CLOSED and self._pending:
                self._give_up(list(self._pending), "the process that updates MLflow has died")
        return bool(messages)

    def _give_up(self, sweeps: list[str], reason: str) -> None:
        self._pending = [sweep for sweep in self._pending if sweep not in sweeps]
        self.is_current = False
        store = self._store.shown(self._out)
        text = f"Not mirrored to MLflow at {store}: {', '.join(sweeps)} ({reason})."
        if self._task is Task.FOLLOW:
            text += " All results are stored. To copy them to MLflow later, run: dqn-dynamic sync"
            text += f" --out {shlex.quote(str(self._out))}"
            if self._store.uri:
                text += " --tracking-uri URI"
        self._say(text)

    def _cpu_seconds(self) -> float:
        """Checking or migrating a large store is silent, but not idle."""
        with suppress(psutil.Error):
            process = psutil.Process(self._mirror.process.pid)
            return float(sum(member.cpu_times().user for member in (process, *process.children())))
        return 0.0


def fetch_model(run_id: str, out: Path, store: Store, into: Path) -> Path:
    """Downloads the model of a finished seed's run below `into`, and returns its file."""
    if not store.uri and not embedded.database(out).exists():
        raise BadInput(
            f"Cannot look up the MLflow run {run_id}, because {embedded.database(out)} does not "
            "exist. Give its results folder with --out, or its server with --tracking-uri."
        )
    try:
        places = run_id, str(out), store.uri, str(into)
        call_in_child(_download, *places, environment=mlflow_environment())
    except BadInput as error:
        raise BadInput(
            f"Cannot fetch the MLflow run {run_id}: {redact(str(error), store.uri or '')}"
        ) from None
    if not (models := sorted(into.rglob("*.npz"))):
        raise BadInput(f"The MLflow run {run_id} has no model. Choose a finished seed's run.")
    return models[0]


def _download(run_id: str, out: str, uri: str | None, into: str) -> None:
    client = Store(uri).open(Path(out), print)
    for file in client.list_artifacts(client.get_run(run_id).info.run_id, "model"):
        client.download_artifacts(run_id, file.path, into)
