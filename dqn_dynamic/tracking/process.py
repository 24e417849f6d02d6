"""The mirror, which copies a sweep's files to MLflow, and the child process that runs it.

For one sweep and one store, the mirror that holds the lock is the only writer.
"""

import os
import threading
import time
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock, Timeout

from dqn_dynamic.errors import Damaged, describe, redact
from dqn_dynamic.store.folder import Say, SweepFolder
from dqn_dynamic.store.inventory import Inventory
from dqn_dynamic.store.results import Results
from dqn_dynamic.system.processes import CLOSED, Channel, driver_channel
from dqn_dynamic.tracking.contents import CurveCache, Update, ids_today
from dqn_dynamic.tracking.experiment import Experiment
from dqn_dynamic.tracking.handle import PARTING_SECONDS, Task
from dqn_dynamic.tracking.stores import Store

# Each new mean is a new run, so they come soon at first and then at a capped interval.
_FIRST_SUMMARY_SECONDS = 30.0
_LONGEST_SUMMARY_SECONDS = 120.0
_LONGEST_LIVE_PASS = 20.0  # seconds, after which what is running comes first again
_NOTICEABLE_SECONDS = 10.0


class Mirror:
    """One sweep's folder, kept in step with one store.

    Args:
        folder: The sweep's folder.
        store: Where its runs go.
        task: What the mirror is started for.
        say: What tells the user.
        on_progress: Called about once a second, as long as an update gets further.

    Attributes:
        problem: Why the latest update failed, if it did.
        experiment_id: The sweep's experiment, once an update has opened it.
        is_whole: Whether the latest complete update left no file out.
    """

    def __init__(
        self,
        folder: SweepFolder,
        store: Store,
        task: Task,
        say: Say,
        on_progress: Callable[[], None] = lambda: None,
    ) -> None:
        self.folder = folder
        self.problem: str | None = None
        self.experiment_id: str | None = None
        self.is_whole = False
        self._store = store
        self._task = task
        self._say = say
        self._on_progress = on_progress
        self._lock = FileLock(folder.path / f".mlflow-{store.key}.lock")
        self._topics: set[object] = set()  # what the user has been told about
        self._has_damage = False
        self._inventory: Inventory | None = None
        self._experiment: Experiment | None = None
        self._curves: CurveCache = {}
        self._mirrored: object = None  # the folder's state at the last whole pass
        self._summaries_at = 0.0
        self._summary_seconds = _FIRST_SUMMARY_SECONDS
        self._progress_at = 0.0

    def update(self, is_live: bool, should_pause: Callable[[], bool] = lambda: False) -> bool:
        """Brings the store up to date, or sets `problem`. Returns False if another mirror is at it.

        Otherwise this mirror remains the only writer until `release`.

        Args:
            is_live: Whether a launch is training in the folder.
            should_pause: Says whether to leave the rest to the next update.
        """
        try:
            if not self._try_lock():
                return False
            self._apply_changes(is_live, should_pause)
            self.problem = None
        except Exception as error:
            self._experiment = None
            self._mirrored = None
            self.problem = self._redacted(describe(error))
        return True

    def keep_up(self, is_live: bool, should_pause: Callable[[], bool] = lambda: False) -> None:
        """An update that others will follow, so that a failure is only a warning."""
        if self.folder.manifest.exists() and self.update(is_live, should_pause) and self.problem:
            self._say_once(
                "failure",
                f"MLflow at {self._store.shown(self.folder.out)} cannot be updated just now "
                f"({self.problem}). No result is lost, and the update will be tried again.",
            )

    def release(self) -> None:
        """Lets another mirror write, after which what we know of the store no longer holds."""
        self._experiment = None
        self._lock.release()

    def _try_lock(self) -> bool:
        try:
            return self._lock.is_locked or bool(self._lock.acquire(0))
        except Timeout:
            return False

    def _apply_changes(self, is_live: bool, should_pause: Callable[[], bool]) -> None:
        """Does nothing unless the files have changed, or the summaries are due."""
        folder = self.folder
        began = time.monotonic()
        if not self._inventory:
            self._inventory = Inventory(folder, self._name_damage, verify=self._task is Task.SYNC)
        running = set(folder.activity()["running"]) if is_live else None
        files = (folder.manifest, folder.report, folder.ledger, folder.identity_file)
        state = [running, *(path.stat().st_mtime_ns for path in files if path.exists())]
        has_changed = self._inventory.refresh() or state != self._mirrored
        are_summaries_due = is_live and began > self._summaries_at
        if not has_changed and not are_summaries_due:
            return
        self._mirrored = None
        experiment = self._experiment or self._open(self._inventory)
        self._experiment = experiment
        self.experiment_id = experiment.id
        if are_summaries_due:
            self._summaries_at = began + self._summary_seconds
            self._summary_seconds = min(2 * self._summary_seconds, _LONGEST_SUMMARY_SECONDS)
        update = Update(experiment, Results(folder.plan(), self._inventory), running, self._curves)
        with_summaries = are_summaries_due or not is_live
        for _ in update.steps(with_summaries, removes=self._task is Task.CLEAN):
            self._note_progress()
            if should_pause():
                return
            if not is_live and time.monotonic() > began + _NOTICEABLE_SECONDS:
                self._say_once("backlog", f"Still copying the trials of {folder.name} to MLflow.")
        if experiment.upload_error:
            self._say_once(
                "upload",
                f"MLflow has the metrics of {folder.name}, but its artifact store took no files "
                f"({self._redacted(experiment.upload_error)}). "
                "Once that store works, run dqn-dynamic sync.",
            )
        self.is_whole = not experiment.upload_error and not self._has_damage
        self._mirrored = state

    def _open(self, inventory: Inventory) -> Experiment:
        is_thorough = self._task is not Task.FOLLOW and not self.is_whole
        # A failure may have come from a damaged database.
        client = self._store.open(self.folder.out, self._say, is_thorough or bool(self.problem))
        stored = self._store.claim_experiment(client, self.folder)
        experiment = Experiment(client, stored, checks_files=is_thorough)
        for _ in experiment.load(ids_today(inventory)):
            self._note_progress()
        return experiment

    def _note_progress(self) -> None:
        if time.monotonic() > self._progress_at + 1:
            self._progress_at = time.monotonic()
            self._on_progress()

    def _name_damage(self, path: Path, problem: Damaged) -> None:
        self._has_damage = True
        self._say_once(path, f"{problem}. Run the sweep again to recompute it.")

    def _say_once(self, topic: object, text: str) -> None:
        if topic not in self._topics:
            self._topics.add(topic)
            self._say(text)

    def _redacted(self, reason: str) -> str:
        return redact(reason, self._store.uri or "")[:300]


def pause_after(began: float) -> float:
    """The seconds to wait after a pass that began then. Passes must stay a small share of time."""
    return min(max(4.0, 5 * (time.monotonic() - began)), 10.0)


def _follow(mirror: Mirror, channel: Channel) -> None:
    """Keeps up with a launch, until that asks for the last update or ends."""
    began = time.monotonic()

    def should_pause() -> bool:
        return not channel.inbox.empty() or time.monotonic() > began + _LONGEST_LIVE_PASS

    orders: set[str] = set()
    while orders.isdisjoint({"finish", CLOSED}):
        began = time.monotonic()
        if "wind down" in orders:
            mirror.keep_up(is_live=False)
        else:
            mirror.keep_up(is_live=True, should_pause=should_pause)
        orders |= {message.kind for message in channel.receive(pause_after(began))}


def _finish(mirror: Mirror, task: Task, channel: Channel) -> None:
    """Makes the last update, and tells the driver how it went."""
    name = mirror.folder.name
    while True:
        is_live = task is not Task.FOLLOW and mirror.folder.is_running()
        if mirror.update(is_live):
            break
        if is_live:
            channel.send("say", text=f"{name} is running, and keeps MLflow up to date by itself.")
            channel.send("done", sweep=name, id=None, is_whole=True)
            return
        channel.send("alive")
        time.sleep(1)
    if mirror.problem:
        channel.send("failed", sweep=name, reason=mirror.problem)
    else:
        channel.send("done", sweep=name, id=mirror.experiment_id, is_whole=mirror.is_whole)


def _leave_soon_after(channel: Channel) -> None:
    channel.closed.wait()
    time.sleep(PARTING_SECONDS)
    os._exit(1)


def main() -> None:
    """Runs the task that the driver's first message names."""
    channel = driver_channel()
    start = channel.inbox.get().fields
    threading.Thread(target=_leave_soon_after, args=(channel,), daemon=True).start()
    task = start["task"]
    for path in start["folders"]:
        mirror = Mirror(
            SweepFolder(path),
            start["store"],
            task,
            say=lambda text: channel.send("say", text=text),
            on_progress=lambda: channel.send("alive"),
        )
        if task is Task.FOLLOW:
            _follow(mirror, channel)
        _finish(mirror, task, channel)
        mirror.release()
    channel.closed.wait()
    os._exit(0)  # unloading MLflow takes a second, and nothing is left to write


if __name__ == "__main__":
    main()
