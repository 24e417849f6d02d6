"""The child process that talks to MLflow. For one sweep and one store, it is the only writer."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from dqn_dynamic.errors import Damaged, describe, redact
from dqn_dynamic.store.folder import SweepFolder
from dqn_dynamic.store.inventory import Inventory
from dqn_dynamic.store.results import Results
from dqn_dynamic.system.processes import Channel, driver_channel
from dqn_dynamic.tracking.contents import CurveCache, Update, ids_today
from dqn_dynamic.tracking.experiment import Experiment
from dqn_dynamic.tracking.handle import Task
from dqn_dynamic.tracking.stores import Store

# Each new mean is a new run, so they come soon at first and then at a capped interval.
_FIRST_SUMMARY_SECONDS = 30.0
_LONGEST_SUMMARY_SECONDS = 120.0
_SHORTEST_PAUSE = 4.0
_LONGEST_PAUSE = 10.0
_RETRY_SECONDS = 5.0
_PARTING_SECONDS = 3.0
_LONGEST_LIVE_PASS = 20.0  # seconds, after which what is running comes first again


class Mirror:
    """One sweep's folder, kept in step with one store. `send` takes a message for the driver."""

    def __init__(
        self, folder: SweepFolder, store: Store, task: Task, send: Callable[..., None]
    ) -> None:
        self.folder = folder
        self.has_ended = False  # whether the driver has had the last word on this folder
        self.has_failed = False
        self._store = store
        self._task = task
        self._send = send
        self._lock = FileLock(folder.path / f".mlflow-{store.key}.lock")
        self._damaged: set[Path] = set()
        self._inventory: Inventory | None = None
        self._experiment: Experiment | None = None
        self._curves: CurveCache = {}
        self._is_thorough = task is not Task.FOLLOW
        self._mirrored: object = None  # the folder's state at the last whole pass
        self._are_summaries_behind = True
        self._summaries_at = 0.0
        self._summary_seconds = _FIRST_SUMMARY_SECONDS
        self._told_at = 0.0

    def visit(self, is_live: bool, is_last: bool, is_wanted: Callable[[], bool]) -> None:
        """Updates the store, unless another mirror is at it, and tells the driver of any trouble.

        Args:
            is_live: Whether a launch is training in the folder.
            is_last: Whether the driver waits to hear how it went.
            is_wanted: Says whether the driver has new orders, which end a live pass early.
        """
        try:
            if self._try_lock():
                self._update(is_live, is_wanted)
                if is_last:
                    self._say_done()
            elif self._task is Task.FOLLOW or not is_live:
                self._tell_progress(0)
            elif is_last:
                self._say_busy()
            self.has_failed = False
        except Exception as error:
            self._experiment = None
            self._mirrored = None
            self.has_failed = True
            self.has_ended |= is_last
            reason = self._redacted(describe(error))
            self._send("trouble", sweep=self.folder.name, reason=reason, is_final=is_last)
        if self._task is not Task.FOLLOW:  # a launch must be able to take over
            self.release()

    def release(self) -> None:
        """Lets another mirror write, after which what we know of the store no longer holds."""
        self._experiment = None
        self._lock.release()

    def _try_lock(self) -> bool:
        with suppress(Timeout):
            return self._lock.is_locked or bool(self._lock.acquire(0))
        return False

    def _update(self, is_live: bool, is_wanted: Callable[[], bool]) -> None:
        """Does nothing unless the files have changed, or the summaries are due."""
        folder = self.folder
        began = time.monotonic()
        if not self._inventory:
            self._inventory = Inventory(folder, self._name_damage, verify=self._task is Task.SYNC)
        running = set(folder.activity()["running"]) if is_live else None
        files = (folder.manifest, folder.report, folder.ledger, folder.identity_file)
        state = [running, *(path.stat().st_mtime_ns for path in files if path.exists())]
        has_changed = self._inventory.refresh() or state != self._mirrored
        with_summaries = not is_live or began > self._summaries_at
        if not has_changed and not (with_summaries and self._are_summaries_behind):
            return
        self._mirrored = None
        self._are_summaries_behind = True
        experiment = self._experiment or self._open(self._inventory)
        self._experiment = experiment
        if with_summaries and is_live:
            self._summaries_at = began + self._summary_seconds
            self._summary_seconds = min(2 * self._summary_seconds, _LONGEST_SUMMARY_SECONDS)
        update = Update(experiment, Results(folder.plan(), self._inventory), running, self._curves)
        can_wait = is_live and self._task is Task.FOLLOW
        deadline = time.monotonic() + _LONGEST_LIVE_PASS
        for left in update.steps(with_summaries, removes=self._task is Task.CLEAN):
            self._tell_progress(left)
            if can_wait and (is_wanted() or time.monotonic() > deadline):
                return
        self._mirrored = state
        self._are_summaries_behind = not with_summaries
        self._is_thorough = False
        experiment.checks_files = False

    def _open(self, inventory: Inventory) -> Experiment:
        # A failure may have come from a damaged database.
        client = self._store.open(self.folder.out, self._say, self._is_thorough or self.has_failed)
        stored = self._store.claim_experiment(client, self.folder)
        experiment = Experiment(client, stored, checks_files=self._is_thorough)
        for _ in experiment.load(ids_today(inventory)):
            self._tell_progress(0)
        return experiment

    def _say_done(self) -> None:
        assert self._experiment
        name = self.folder.name
        if error := self._experiment.upload_error:
            self._say(f"MLflow has {name}'s numbers, but took no files ({self._redacted(error)}).")
        is_whole = not error and not self._damaged
        self._send("done", sweep=name, id=self._experiment.id, is_whole=is_whole)
        self.has_ended = True

    def _say_busy(self) -> None:
        """`ui` waits until the running launch has made its experiment."""
        if self._task is not Task.SERVE:
            self._send("busy", sweep=self.folder.name)
            self.has_ended = True
            return
        client = self._store.open(self.folder.out, self._say)
        if stored := self._store.find_experiment(client, self.folder):
            self._send("done", sweep=self.folder.name, id=stored.experiment_id, is_whole=True)
            self.has_ended = True

    def _tell_progress(self, trials_left: int) -> None:
        if time.monotonic() > self._told_at + 1:
            self._told_at = time.monotonic()
            self._send("progress", left=trials_left)

    def _name_damage(self, path: Path, problem: Damaged) -> None:
        if path not in self._damaged:
            self._damaged.add(path)
            self._say(f"{problem}. Run the sweep again to recompute it.")

    def _say(self, text: str) -> None:
        self._send("say", text=text)

    def _redacted(self, reason: str) -> str:
        return redact(reason, self._store.uri or "")[:300]


def mirror_until_dismissed(channel: Channel, task: Task, store: Store, paths: list[Path]) -> None:
    """Visits each folder until the driver has had its answer. For `ui` it goes on after that."""
    mirrors = {path: Mirror(SweepFolder(path), store, task, channel.send) for path in paths}
    orders: list[str] = []
    while True:
        began = time.monotonic()
        is_dismissed = channel.closed.is_set()
        if task is Task.SERVE:
            for file in paths[0].parent.glob("*/identity.json"):
                if file.parent not in mirrors:
                    mirrors[file.parent] = Mirror(
                        SweepFolder(file.parent), store, task, channel.send
                    )
                    mirrors[file.parent].has_ended = True  # the driver is not waiting for it
        for mirror in mirrors.values():
            if task is Task.FOLLOW:
                is_live = not orders and not is_dismissed
                is_last = "finish" in orders or is_dismissed
            else:
                is_live = mirror.folder.is_running()
                is_last = not mirror.has_ended
            is_due = not mirror.has_ended or task is Task.SERVE
            if is_due and (is_last or mirror.folder.manifest.exists()):
                mirror.visit(is_live, is_last, lambda: not channel.inbox.empty())
        if is_dismissed:
            return
        # A pass takes longer as a sweep grows, and must stay a small share of the time.
        pause = min(max(_SHORTEST_PAUSE, 5 * (time.monotonic() - began)), _LONGEST_PAUSE)
        if any(mirror.has_failed for mirror in mirrors.values()):
            pause = _RETRY_SECONDS
        orders += [message.kind for message in channel.receive(pause)]


def _leave_soon_after(channel: Channel) -> None:
    channel.closed.wait()
    time.sleep(_PARTING_SECONDS)
    os._exit(1)


def main() -> None:
    """Runs the task that the driver's first message names."""
    channel = driver_channel()
    start = channel.inbox.get().fields
    threading.Thread(target=_leave_soon_after, args=(channel,), daemon=True).start()
    paths = [Path(path) for path in start["folders"]]
    mirror_until_dismissed(channel, Task(start["task"]), Store(**start["store"]), paths)
    os._exit(0)  # unloading MLflow takes a second, and nothing is left to write


if __name__ == "__main__":
    main()
