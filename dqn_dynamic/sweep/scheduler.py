"""Feeds trials to a pool slice by slice, and stores what comes back."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from dqn_dynamic import archive
from dqn_dynamic.archive import Meta
from dqn_dynamic.config.plan import Plan, Trial
from dqn_dynamic.sweep import table
from dqn_dynamic.sweep.companion import Message
from dqn_dynamic.sweep.pools import Pool
from dqn_dynamic.sweep.progress import Progress, say
from dqn_dynamic.sweep.signals import Stop
from dqn_dynamic.sweep.store import SweepFolder
from dqn_dynamic.sweep.worker import FINISHED, PAUSED

CHECKPOINT_SECONDS = 30.0
MOST_RETRIES = 3  # in a row, with no progress between them
_SHORTEST_SLICE = 2.0
_SNAPSHOT_BYTES_PER_SECOND = 20e6  # slices lengthen to keep the driver's traffic below this
_TYPICAL_SNAPSHOT_BYTES = 1e6


@dataclass
class _Underway:
    trial: Trial
    snapshot: bytes = b""
    episode: int = 0
    saved_episode: int = 0
    losses: int = 0
    began: float = field(default_factory=time.monotonic)
    saved_at: float = field(default_factory=time.monotonic)


class Scheduler:
    def __init__(
        self,
        folder: SweepFolder,
        plan: Plan,
        results: dict[str, Meta],
        progress: Progress,
        changed: Callable[[str], None],
    ) -> None:
        self._folder, self._plan, self._progress, self._changed = folder, plan, progress, changed
        self.results = results
        self.failures: dict[str, str] = {}
        self._fresh = deque(trial for trial in plan.trials if trial.name not in results)
        self._waiting: deque[_Underway] = deque()
        self._running: dict[str, _Underway] = {}
        self._settled_episodes = sum(meta["episode"] for meta in results.values())
        self._refusals: set[str] = set()

    def run(self, pool: Pool, stop: Stop) -> None:
        publish_at = 0.0
        try:
            while (self._fresh or self._waiting or self._running) and not stop.requested():
                self._fill(pool)
                if time.monotonic() > publish_at:
                    began = time.monotonic()
                    self._publish()
                    publish_at = began + max(1.0, 50 * (time.monotonic() - began))
                self._report_progress()
                answers = [(self._running.pop(m.fields["trial"]), m) for m in pool.poll(0.1)]
                for underway, message in answers:
                    self._take(underway, message, stop)
        finally:
            for underway in (*self._running.values(), *self._waiting):
                self._save(underway)
            self._running.clear()
            self._publish()
        self._report_progress()

    def _fill(self, pool: Pool) -> None:
        while len(self._running) < pool.capacity and (self._waiting or self._fresh):
            underway = (
                self._waiting.popleft() if self._waiting else self._open(self._fresh.popleft())
            )
            traffic = pool.capacity * (len(underway.snapshot) or _TYPICAL_SNAPSHOT_BYTES)
            seconds = min(
                max(_SHORTEST_SLICE, traffic / _SNAPSHOT_BYTES_PER_SECOND), CHECKPOINT_SECONDS
            )
            self._running[underway.trial.name] = underway
            pool.submit(underway.trial, underway.snapshot, seconds)

    def _open(self, trial: Trial) -> _Underway:
        snapshot = self._folder.resumable(trial, say) or b""
        episode = archive.read_meta(snapshot)["episode"] if snapshot else 0
        return _Underway(trial, snapshot, episode, saved_episode=episode)

    def _take(self, underway: _Underway, message: Message, stop: Stop) -> None:
        name, reason = underway.trial.name, message.fields.get("reason")
        if message.kind == FINISHED:
            archive.write(self._folder.result(name), message.payload)
            self._folder.checkpoint(name).unlink(missing_ok=True)
            self.results[name] = archive.read_meta(message.payload)
            del self.results[name]["config"]
            self._settled_episodes += underway.trial.arm.config.episodes
            self._changed(name)
        elif message.kind == "failed":
            self._fail(underway, str(reason), message.fields["trace"])
        elif message.kind == "lost" and underway.losses == MOST_RETRIES:
            self._fail(underway, f"its worker was lost {MOST_RETRIES + 1} times ({reason})", "")
        else:
            self._waiting.append(underway)
            if message.kind == PAUSED:
                self._keep(underway, message.payload)
            elif message.kind == "lost" and not stop.requested():
                underway.losses += 1
                say(
                    f"{self._describe(underway)} lost its worker ({reason}); "
                    f"going on from episode {underway.episode}."
                )
            elif message.kind == "refused" and message.fields["node"] not in self._refusals:
                self._refusals.add(message.fields["node"])
                say(f"Refusing the workers on {message.fields['host']}: it {reason}.")

    def _keep(self, underway: _Underway, snapshot: bytes) -> None:
        underway.snapshot, underway.losses = snapshot, 0
        underway.episode = archive.read_meta(snapshot)["episode"] if snapshot else 0
        # A young trial is saved more often, because its curves reach MLflow through the file.
        age_when_saved = underway.saved_at - underway.began
        if time.monotonic() - underway.saved_at >= min(age_when_saved, CHECKPOINT_SECONDS):
            self._save(underway)

    def _save(self, underway: _Underway) -> None:
        if underway.episode > underway.saved_episode:
            archive.write(self._folder.checkpoint(underway.trial.name), underway.snapshot)
            underway.saved_episode, underway.saved_at = underway.episode, time.monotonic()
            self._changed(underway.trial.name)

    def _fail(self, underway: _Underway, reason: str, trace: str) -> None:
        trial = underway.trial
        self._save(underway)
        record = {"config": trial.config.model_dump(), "reason": reason, "trace": trace}
        archive.write(self._folder.failure(trial.name), archive.versioned_json(record))
        self.failures[trial.name] = reason
        self._settled_episodes += trial.arm.config.episodes
        say(f"{self._describe(underway)} failed: {reason}")
        self._changed(trial.name)

    def _describe(self, underway: _Underway) -> str:
        return f"{self._plan.label(underway.trial.arm)}, seed {underway.trial.seed}"

    def _report_progress(self) -> None:
        underway = sum(each.episode for each in (*self._running.values(), *self._waiting))
        self._progress.update(self._settled_episodes + underway, len(self.results))

    def _publish(self) -> None:
        self._folder.announce({name: each.episode for name, each in self._running.items()})
        rows = table.rows(self._plan, self.results)
        archive.write(self._folder.table, table.to_csv(table.columns(self._plan), rows))
