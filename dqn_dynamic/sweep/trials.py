"""A strategy's trials as the scheduler's tasks. What comes back from a worker is stored here."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from dqn_dynamic.config.plan import Plan, Trial
from dqn_dynamic.store.checkpoints import Starts, Work
from dqn_dynamic.store.folder import Say
from dqn_dynamic.store.inventory import Inventory
from dqn_dynamic.sweep.strategies import Strategy
from dqn_dynamic.system.sources import fingerprint
from dqn_dynamic.training.jobs import Slice, State, TrialJob

CHECKPOINT_SECONDS = 30.0
_SHORTEST_SLICE = 2.0
_GPU_SLICE = 60.0  # each starts a process, and CUDA in it
_SNAPSHOT_BYTES_PER_SECOND = 20e6  # slices lengthen to keep the driver's traffic below this
_SLICE_PER_SNAPSHOT_BYTE = 1e-6  # and to keep packing and unpacking a small share of their time
_TYPICAL_SNAPSHOT_BYTES = 1e6


@dataclass
class Trials:
    """`on_progress` is given the episode of each trial under way."""

    plan: Plan
    inventory: Inventory
    strategy: Strategy
    say: Say
    on_progress: Callable[[dict[str, int]], None]
    traces: set[str] = field(default_factory=set)  # that have been shown

    def __post_init__(self) -> None:
        self.starts = Starts(self.inventory)

    def ask(self) -> "Underway | None":
        return Underway(trial, self) if (trial := self.strategy.ask()) else None

    def demand(self) -> tuple[int, float]:
        missing = self.strategy.missing()
        return len(missing), sum(trial.arm.config.gpus() for trial in missing)

    def show(self, running: "list[Underway]") -> None:
        self.inventory.folder.check_in_place()
        episodes = {each.name: each.work.episode for each in running}
        self.inventory.folder.announce(episodes)
        self.on_progress(episodes)


class Underway:
    def __init__(self, trial: Trial, trials: Trials) -> None:
        self._trial, self._trials = trial, trials
        self.name, self.label = trial.name, trials.plan.describe(trial)
        self.gpus, self.work = trial.arm.config.gpus(), Work(trial, trials.inventory, trials.starts)
        self._began = self._saved_at = time.monotonic()

    def is_wanted(self) -> bool:
        return self._trials.strategy.wants(self._trial)

    def job(self, workers: int) -> TrialJob:
        trial, size = self._trial, len(self.work.snapshot) or _TYPICAL_SNAPSHOT_BYTES
        pace = max(workers / _SNAPSHOT_BYTES_PER_SECOND, _SLICE_PER_SNAPSHOT_BYTE)
        seconds = min(max(_SHORTEST_SLICE, size * pace), CHECKPOINT_SECONDS)
        return TrialJob(
            settings=trial.config.model_dump(),
            code=trial.arm.code,
            fingerprint=fingerprint(),
            seconds=_GPU_SLICE if self.gpus else seconds,
            snapshot=self.work.snapshot,
            sources=self._trials.plan.sources_for(trial.arm),
        )

    def take(self, done: Slice) -> None:
        trials, has_diverged = self._trials, done.state is State.DIVERGED
        self.work.advance(done.snapshot, done.curves)
        if done.state is State.PAUSED:
            # A young trial is saved more often, because its curves reach MLflow through the file.
            age_when_saved = self._saved_at - self._began
            if time.monotonic() - self._saved_at >= min(age_when_saved, CHECKPOINT_SECONDS):
                self.save()
        elif done.state is State.FINISHED:
            trials.starts.add(self._trial, result := self.work.finish())
            trials.strategy.tell(self._trial, result)
        else:
            trials.strategy.tell(self._trial, self.work.fail(done.reason, done.trace, has_diverged))
            if not (has_diverged and trials.plan.tuning):  # there, diverging is only a score
                trials.say(f"{self.label} failed: {done.reason}")
            if done.trace and done.trace not in trials.traces:
                trials.traces.add(done.trace)
                trials.say(done.trace.rstrip())

    def place(self) -> str:
        return f"episode {self.work.episode}"

    def save(self) -> None:
        self.work.save()
        self._saved_at = time.monotonic()
