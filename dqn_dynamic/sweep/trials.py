"""Which trials to run next, and each of them as a task that stores what its worker hands back.

A strategy's decisions follow from the stored results alone, taken in a fixed order. So resuming
is asking again, and neither timing nor the number of workers can change an outcome.
"""

import time
from collections.abc import Callable
from typing import Protocol

from dqn_dynamic.config.plan import Plan, Trial
from dqn_dynamic.store.checkpoints import Checkpoint, Starts
from dqn_dynamic.store.folder import Say
from dqn_dynamic.store.inventory import Inventory, Outcome
from dqn_dynamic.store.results import Results
from dqn_dynamic.training.worker import Slice, State, TrialJob
from dqn_dynamic.version import fingerprint

CHECKPOINT_SECONDS = 30.0
_SHORTEST_SLICE = 2.0
_GPU_SLICE = 60.0  # Each starts a process, and CUDA in it.
_DRIVER_BYTES_PER_SECOND = 20e6  # Slices get longer, to keep the driver's traffic below this.
_SECONDS_PER_BYTE = 1e-6  # They also get longer to keep packing a small share of their time.
_TYPICAL_SNAPSHOT_BYTES = 1e6


class Strategy(Protocol):
    """Hands out trials, and is told how they ended."""

    def ask(self) -> Trial | None:
        """A trial not yet asked for, or None until more has been told."""

    def tell(self, trial: Trial, outcome: Outcome) -> None:
        """Takes the outcome of a trial that it handed out."""

    def wants(self, trial: Trial) -> bool:
        """Whether a trial that it handed out may still count."""

    def missing(self) -> list[Trial]:
        """The trials that it is known to need, handed out or not."""


class SeedBySeed:
    """Every arm with every listed seed, and under `--settle` with further ones.

    It runs ahead to keep workers busy. What comes in after a decision is stored and not counted.
    """

    def __init__(self, results: Results) -> None:
        self._results = results
        plan = results.plan
        self._trials = (Trial(arm, seed) for seed in plan.possible_seeds for arm in plan.arms)

    def ask(self) -> Trial | None:
        for trial in self._trials:
            if self.wants(trial) and not self._results.outcome(trial):
                return trial
        return None

    def tell(self, trial: Trial, outcome: Outcome) -> None:
        self._results.record(trial, outcome)

    def wants(self, trial: Trial) -> bool:
        return self._results.may_count(trial)

    def missing(self) -> list[Trial]:
        return self._results.missing()


class TrialAgenda:
    """Gives the scheduler a task for each trial that a strategy asks for.

    `on_progress` is given the episode of each trial under way, by its name, about once a second.
    """

    def __init__(
        self,
        plan: Plan,
        inventory: Inventory,
        strategy: Strategy,
        say: Say,
        on_progress: Callable[[dict[str, int]], None],
    ) -> None:
        self.plan = plan
        self.inventory = inventory
        self.strategy = strategy
        self.starts = Starts(inventory)
        self._say = say
        self._on_progress = on_progress
        self._shown_traces = {""}

    def ask(self) -> "TrialTask | None":
        return TrialTask(trial, self) if (trial := self.strategy.ask()) else None

    def demand(self) -> tuple[int, float]:
        missing = self.strategy.missing()
        return len(missing), sum(trial.arm.config.gpus() for trial in missing)

    def show(self, running: "list[TrialTask]") -> None:
        self.inventory.folder.check_in_place()
        episodes = {task.name: task.checkpoint.episode for task in running}
        self.inventory.folder.announce(episodes)
        self._on_progress(episodes)

    def say_failure(self, label: str, done: Slice) -> None:
        """Each traceback is shown once. In a search, which has no seeds, diverging is a score."""
        if done.state is not State.DIVERGED or self.plan.seeds:
            self._say(f"{label} failed: {done.reason}")
        if done.trace not in self._shown_traces:
            self._shown_traces.add(done.trace)
            self._say(done.trace.rstrip())


class TrialTask:
    """One trial under way."""

    def __init__(self, trial: Trial, agenda: TrialAgenda) -> None:
        self.name = trial.name
        self.label = agenda.plan.describe(trial)
        self.gpus = trial.arm.config.gpus()
        self.checkpoint = Checkpoint(trial, agenda.inventory, agenda.starts)
        self._trial = trial
        self._agenda = agenda
        self._began = self._saved_at = time.monotonic()

    def is_wanted(self) -> bool:
        return self._agenda.strategy.wants(self._trial)

    def job(self, workers: int) -> TrialJob:
        size = len(self.checkpoint.snapshot) or _TYPICAL_SNAPSHOT_BYTES
        seconds = size * max(workers / _DRIVER_BYTES_PER_SECOND, _SECONDS_PER_BYTE)
        seconds = min(max(_SHORTEST_SLICE, seconds), CHECKPOINT_SECONDS)
        return TrialJob(
            settings=self._trial.config.model_dump(),
            code=self._trial.arm.code,
            fingerprint=fingerprint(),
            seconds=_GPU_SLICE if self.gpus else seconds,
            snapshot=self.checkpoint.snapshot,
            sources=self._agenda.plan.sources_for(self._trial.arm),
            curves=self.checkpoint.curves() if self._trial.arm.config.own.curve_readers else b"",
        )

    def take(self, done: Slice) -> None:
        self.checkpoint.advance(done.snapshot, done.curves)
        if done.state is State.PAUSED:
            # A young trial is saved more often, because its curves reach MLflow through the file.
            age_when_saved = self._saved_at - self._began
            if time.monotonic() - self._saved_at >= min(age_when_saved, CHECKPOINT_SECONDS):
                self.save()
        elif done.state is State.FINISHED:
            result = self.checkpoint.finish()
            self._agenda.starts.add(self._trial, result)
            self._agenda.strategy.tell(self._trial, result)
        else:
            failure = self.checkpoint.fail(done.reason, done.trace, done.state is State.DIVERGED)
            self._agenda.strategy.tell(self._trial, failure)
            self._agenda.say_failure(self.label, done)

    def place(self) -> str:
        return f"episode {self.checkpoint.episode}"

    def save(self) -> None:
        self.checkpoint.save()
        self._saved_at = time.monotonic()
