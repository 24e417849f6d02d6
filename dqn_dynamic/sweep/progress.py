"""Progress, for a terminal or a log file."""

import sys
import time

from tqdm import tqdm

from dqn_dynamic.config.plan import counted
from dqn_dynamic.report.words import interval
from dqn_dynamic.store.results import Results

_LOG_LINE_SECONDS = 10
_MOST_INTERVALS = 3


def say(message: str) -> None:
    """Writes a line to stderr, above any bar."""
    tqdm.write(message, file=sys.stderr)


class Display:
    """A bar on a terminal, and a line now and then elsewhere."""

    def __init__(self) -> None:
        self._bar: tqdm | None = None
        self._logged_at = time.monotonic()

    def close(self) -> None:
        """Takes the bar away."""
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def draw(self, share: float, text: str) -> None:
        """Shows that `share` of the work is done, with `text` beside it."""
        if self._bar is None and share < 1 and sys.stderr.isatty():
            self._bar = tqdm(total=1, bar_format="{percentage:3.0f}%|{bar:12}| {desc}", leave=False)
        if self._bar is not None:
            self._bar.n = share
            self._bar.set_description_str(text)
        elif time.monotonic() > self._logged_at + _LOG_LINE_SECONDS:
            self._logged_at = time.monotonic()
            say(f"{share:4.0%}  {text}")


class Progress(Display):
    """The progress of a sweep's trials, counted in episodes."""

    def __init__(self, results: Results) -> None:
        super().__init__()
        self._results = results
        # Start-up and old checkpoints say nothing about the pace, so it is measured from the second
        # count of episodes that is seen. These are the first two counts, with their times.
        self._first_counts: dict[int, float] = {}

    def show(self, underway: dict[str, int]) -> None:
        """Takes the episode that each running trial has reached, by the trial's name."""
        results = self._results
        trials = results.trials()
        missing = results.missing()
        left = sum(trial.arm.config.episodes - underway.get(trial.name, 0) for trial in missing)
        done = sum(trial.arm.config.episodes for trial in trials) - left
        ended = len(trials) - len(missing)
        if results.is_settling:
            expected = results.expected_seeds()
            running = [arm for arm in results.plan.arms if arm not in results.stopped_early]
            counts = {arm: len(results.seeds(arm)) for arm in running}
            left += sum(arm.config.episodes * max(expected - n, 0) for arm, n in counts.items())
            seeds_left = counted(expected - min(counts.values()) + 1, "seed")
            text = f"{ended:,} trials, about {seeds_left} left{self._eta(done, left)}"
            text += self._unsettled()
        else:
            text = f"{ended:,}/{len(trials):,} trials{self._eta(done, left)}"
        self.draw(done / (done + left), text)

    def _eta(self, done: int, left: int) -> str:
        now = time.monotonic()
        if len(self._first_counts) < 2:
            self._first_counts.setdefault(done, now)
        episodes, began = max(self._first_counts.items())
        if done <= episodes or now < began + 1:
            return ""
        return f", ETA {tqdm.format_interval(left * (now - began) / (done - episodes))}"

    def _unsettled(self) -> str:
        plan = self._results.plan
        shown = []
        for arm, _, measure, estimate in self._results.unsettled():
            which = f" in {measure.title}" if len(plan.compare.measures) > 1 else ""
            if estimate.seeds:
                shown.append(f"{plan.label(arm)}{which} {interval(estimate, measure, unit=False)}")
        if len(shown) > _MOST_INTERVALS:
            shown[_MOST_INTERVALS:] = [f"{len(shown) - _MOST_INTERVALS} more"]
        return f"; open: {'; '.join(shown)}" if shown else ""
