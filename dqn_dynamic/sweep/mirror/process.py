"""The companion process that is MLflow's only writer for a sweep."""

import os
import threading
import time
from pathlib import Path

from filelock import FileLock

from dqn_dynamic.errors import Damaged, describe, redact
from dqn_dynamic.sweep.companion import CLOSED, Channel, driver_channel
from dqn_dynamic.sweep.mirror.overview import Overview
from dqn_dynamic.sweep.mirror.runs import Experiment
from dqn_dynamic.sweep.store import SweepFolder

_RETRY_SECONDS = 5.0
_FIRST_OVERVIEW_SECONDS = 60.0  # then twice as long each time, since each replaces the arms' runs
_PARTING_SECONDS = 3.0


class Mirror:
    def __init__(self, channel: Channel, folder: SweepFolder, uri: str | None, live: bool) -> None:
        self.channel, self.folder, self.uri, self.is_live = channel, folder, uri, live
        self.orders: list[str] = []
        self.dirty: dict[str, None] = {}

    def serve(self) -> None:
        while not self.channel.closed.is_set():
            try:
                return self._follow(Experiment(self.folder, self.uri))
            except Exception as error:
                reason = redact(describe(error), self.uri or "")
                self._listen(0)
                self.channel.send(
                    "trouble", reason=reason[:300], after_finish="finish" in self.orders
                )
                retry_at = time.monotonic() + _RETRY_SECONDS
                orders = len(self.orders)
                while time.monotonic() < retry_at and len(self.orders) == orders:
                    self._listen(0.2)

    def _follow(self, experiment: Experiment) -> None:
        folder, overview = self.folder, Overview(experiment)
        finished = folder.stored(folder.result)
        mirrored = {name for name, run in experiment.trials.items() if run.status == "FINISHED"}
        stale = folder.stored(folder.checkpoint, folder.failure)
        self.dirty |= dict.fromkeys(sorted(stale | finished - mirrored))
        self._mark_killed(experiment)  # whatever is open now was left by a launch that died
        began, wait = time.monotonic(), _FIRST_OVERVIEW_SECONDS
        while True:
            self._listen(0 if self.dirty or self.orders else 1)
            if self.channel.closed.is_set():
                break
            if self.dirty:
                self._mirror_next(overview)
                self.channel.send("progress", behind=len(self.dirty))
            elif self.orders or time.monotonic() > began + wait:
                wait *= 2
                overview.refresh(self.is_live and not self.orders)
                if "finish" in self.orders:
                    overview.attach_report()
                    self._mark_killed(experiment)
                    return self.channel.send("done", experiment=experiment.id)
                self.orders.clear()
        self.is_live = False
        self._mark_killed(experiment)
        while self.dirty:
            self._mirror_next(overview)
        self._mark_killed(experiment)

    def _mirror_next(self, overview: Overview) -> None:
        name = next(iter(self.dirty))
        del self.dirty[name]
        try:
            arm = overview.arm(name)
            label = overview.plan.label(arm)
            overview.experiment.mirror_trial(name, overview.parent(arm), label, self.is_live)
        except (Damaged, FileNotFoundError):
            self.channel.send("skipped", trial=name)

    def _mark_killed(self, experiment: Experiment) -> None:
        for run in (*experiment.trials.values(), *experiment.arms.values()):
            if run.status == "RUNNING":
                experiment.set_status(run, "KILLED")

    def _listen(self, timeout: float) -> None:
        for message in self.channel.receive(timeout):
            if message.kind == "changed":
                self.dirty[message.fields["trial"]] = None
            elif message.kind != CLOSED:
                self.orders.append(message.kind)
                self.is_live = False


def _leave_soon_after(channel: Channel) -> None:
    channel.closed.wait()
    time.sleep(_PARTING_SECONDS)
    os._exit(1)


def main() -> None:
    channel = driver_channel()
    start = channel.inbox.get().fields
    threading.Thread(target=_leave_soon_after, args=(channel,), daemon=True).start()
    folder = SweepFolder(Path(start["folder"]))
    with FileLock(folder.path / ".mirror.lock"):
        Mirror(channel, folder, start["uri"], start["live"]).serve()
        channel.closed.wait()
    os._exit(0)  # unloading MLflow takes a second, and nothing is left to write


if __name__ == "__main__":
    main()
