"""The child process that talks to MLflow. For one sweep and one store, it is the only writer."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from dqn_dynamic import archive
from dqn_dynamic.errors import Damaged, describe
from dqn_dynamic.store.folder import SweepFolder
from dqn_dynamic.store.inventory import Inventory
from dqn_dynamic.store.results import Results
from dqn_dynamic.system.child import CLOSED, Channel
from dqn_dynamic.system.passwords import redact
from dqn_dynamic.tracking.experiment import Experiment, find_experiment
from dqn_dynamic.tracking.handle import Task
from dqn_dynamic.tracking.reconcile import Memory, Mode, Pass
from dqn_dynamic.tracking.stores import Store

# New means replace the arms' runs, so they come soon at first and then at a capped interval.
FIRST_MEANS_SECONDS, MEANS_SECONDS = 20.0, 120.0
_LOOK_SECONDS, _RETRY_SECONDS, _PARTING_SECONDS = 2.0, 5.0, 3.0
_LONGEST_LIVE_PASS = 20.0  # then what is running comes first again


class Mirror:
    """One sweep's folder, kept in step with one store."""

    def __init__(self, folder: SweepFolder, store: Store, channel: Channel, task: Task) -> None:
        self.folder, self._store, self._channel, self._task = folder, store, channel, task
        self.lock = FileLock(folder.path / f".mlflow-{store.key}.lock")
        self._damaged: set[Path] = set()
        self._inventory = Inventory(folder, self._name_damage)
        self._memory, self._seen, self._is_behind = Memory(), object(), True
        self._means_at, self._means_wait = 0.0, FIRST_MEANS_SECONDS
        self._is_thorough = task is not Task.FOLLOW
        self.experiment: Experiment | None = None

    def update(self, is_live: bool) -> None:
        """Does nothing unless the files have changed, or the means are due."""
        running = set(self.folder.activity()["running"]) if is_live else None
        files = (
            path.stat().st_mtime_ns
            for path in (self.folder.manifest, self.folder.report, self.folder.ledger)
            if path.exists()
        )
        seen, began = [running, *files], time.monotonic()
        has_changed = self._inventory.refresh() or seen != self._seen
        with_means = not is_live or began > self._means_at
        if not has_changed and not (self._is_behind and with_means):
            return
        self._seen, self._is_behind = object(), True
        if not self.experiment:
            client = self._store.open(self.folder.out, self._say, self._is_thorough)
            self.experiment = Experiment(
                client, self.folder, self._store, self._is_thorough, self.beat
            )
            self._memory.artifact_trouble = None
        if with_means and is_live:
            self._means_at = began + self._means_wait
            self._means_wait = min(2 * self._means_wait, MEANS_SECONDS)
        mode = Mode(running, with_means, self._is_thorough, removes=self._task is Task.CLEAN)
        results, began = Results(self.folder.plan(), self._inventory), time.monotonic()
        told_at = began
        for path in set(self._inventory.results.values()) if self._task is Task.SYNC else ():
            self._inventory.attempt(path, partial(archive.read_meta, verify=True))
        for left in Pass(self.experiment, results, mode, self._memory).steps():
            if (now := time.monotonic()) > told_at + 1:
                told_at = now
                self._channel.send("progress", left=left)
            is_wanted_elsewhere = self._task is Task.FOLLOW and not self._channel.inbox.empty()
            if is_live and (is_wanted_elsewhere or now > began + _LONGEST_LIVE_PASS):
                return
        self._seen, self._is_behind, self._is_thorough = seen, not with_means, False
        if not is_live or self._task is Task.SERVE:
            self.experiment.save_index()

    def report_done(self) -> None:
        assert self.experiment
        if trouble := self._memory.artifact_trouble:
            reason = redact(trouble, self._store.uri or "")[:300]
            self._say(f"MLflow has {self.folder.name}'s numbers, but took no files ({reason}).")
        is_whole = not trouble and not self._damaged
        self._channel.send("done", sweep=self.folder.name, id=self.experiment.id, is_whole=is_whole)

    def beat(self) -> None:
        self._channel.send("progress", left=0)

    @contextmanager
    def telling_trouble(self, is_final: bool) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.experiment, self._is_thorough = (
                None,
                self._is_thorough or "malformed" in str(error),
            )
            reason = redact(describe(error), self._store.uri or "")[:300]
            self._channel.send("trouble", sweep=self.folder.name, reason=reason, is_final=is_final)

    def _name_damage(self, path: Path, problem: Damaged) -> None:
        if path not in self._damaged:
            self._damaged.add(path)
            self._say(f"{problem}. Run the sweep again to recompute it.")

    def _say(self, text: str) -> None:
        self._channel.send("say", text=text)


def _follow(mirror: Mirror, channel: Channel) -> None:
    """A launch's own mirror: live until the training ends, then once more for the report."""
    orders: list[str] = []
    while not _try(mirror.lock, _LOOK_SECONDS):
        mirror.beat()
    while mirror.folder.manifest.exists():  # or it has been moved
        began, is_last = time.monotonic(), "finish" in orders or CLOSED in orders
        with mirror.telling_trouble(is_final=is_last):
            mirror.update(is_live=not orders)
            if is_last:
                mirror.report_done()
        if is_last:
            return
        # Looking takes longer as a sweep grows, and must stay a small share of the time.
        pause = _LOOK_SECONDS if mirror.experiment else _RETRY_SECONDS
        pause = max(pause, min(5 * (time.monotonic() - began), 2 * _RETRY_SECONDS))
        orders += [message.kind for message in channel.receive(pause)]


def _sync(mirror: Mirror, store: Store, channel: Channel, task: Task) -> None:
    folder = mirror.folder
    with mirror.telling_trouble(is_final=True):
        while not _try(mirror.lock, 0.5):
            if not folder.is_running():
                mirror.beat()
            elif task is not Task.SERVE:
                return channel.send("busy", sweep=folder.name)
            elif found := find_experiment(store.open(folder.out, lambda _: None), folder):
                return channel.send(
                    "done", sweep=folder.name, id=found.experiment_id, is_whole=True
                )
        try:
            mirror.update(is_live=folder.is_running())
            mirror.report_done()
        finally:
            mirror.experiment = None
            mirror.lock.release()
    return None


def _keep_serving(mirrors: list[Mirror], channel: Channel) -> None:
    """For sweeps that mirror themselves elsewhere, or whose launch is killed."""
    while not channel.closed.wait(_RETRY_SECONDS):
        for mirror in mirrors:
            if mirror.folder.manifest.exists() and _try(mirror.lock, 0):
                with mirror.telling_trouble(is_final=False):
                    mirror.update(is_live=mirror.folder.is_running())
                mirror.experiment = None
                mirror.lock.release()


def _try(lock: FileLock, seconds: float) -> bool:
    with suppress(Timeout):
        return bool(lock.acquire(seconds))
    return False


def _leave_soon_after(channel: Channel) -> None:
    channel.closed.wait()
    time.sleep(_PARTING_SECONDS)
    os._exit(1)


def main(channel: Channel, start: dict[str, Any]) -> None:
    threading.Thread(target=_leave_soon_after, args=(channel,), daemon=True).start()
    task, store = Task(start["task"]), Store(**start["store"])
    mirrors = [Mirror(SweepFolder(Path(path)), store, channel, task) for path in start["folders"]]
    if task is Task.FOLLOW:
        _follow(mirrors[0], channel)
    else:
        for mirror in mirrors:
            _sync(mirror, store, channel, task)
        if task is Task.SERVE:
            _keep_serving(mirrors, channel)
    channel.closed.wait()
    os._exit(0)  # unloading MLflow takes a second, and nothing is left to write
