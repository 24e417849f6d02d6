"""Progress, for a terminal or a log file."""

import sys
import time

from tqdm import tqdm

from dqn_dynamic.report.words import interval
from dqn_dynamic.store.results import Comparison, Results

_LOG_LINE_SECONDS = 10
_MOST_INTERVALS = 3


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


class Display:
    """A bar on a terminal, and a line now and then elsewhere."""

    def __init__(self) -> None:
        self._bar: tqdm | None = None
        self._logged_at = time.monotonic()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def draw(self, share: float, text: str) -> None:
        if self._bar is None and share < 1 and sys.stderr.isatty():
            self._bar = tqdm(total=1, bar_format="{percentage:3.0f}%|{bar:12}| {desc}", leave=False)
        if self._bar is not None:
            self._bar.n = share
            self._bar.set_description_str(text)
        elif time.monotonic() > self._logged_at + _LOG_LINE_SECONDS:
            self._logged_at = time.monotonic()
            say(f"{share:4.0%}  {text}")


class TuningProgress(Display):
    def __init__(self, budget: int) -> None:
        super().__init__()
        self._budget = budget

    def show(self, spent: list[float]) -> None:
        total = self._budget * len(spent)
        self.draw(
            min(sum(spent) / total, 1), f"tuning: {sum(spent):,.0f} of {total:,} trials' time"
        )


class Progress(Display):
    def __init__(self, results: Results) -> None:
        super().__init__()
        self._results, self._plan = results, results.plan
        self._first: tuple[int, float] | None = None  # episodes when they began to come, and when
        self._at_start: int | None = None
        self._open = {self._name(each) for each in self._open_comparisons()}

    def show(self, underway: dict[str, int]) -> None:
        now, trials, missing = time.monotonic(), self._results.trials(), self._results.missing()
        total = sum(trial.arm.config.episodes for trial in trials)
        episodes = total - sum(t.arm.config.episodes - underway.get(t.name, 0) for t in missing)
        if self._at_start is None:
            self._at_start = episodes
        if not self._first and episodes > self._at_start:
            self._first = episodes, now  # start-up and old checkpoints say nothing about the pace
        text = f"{len(trials) - len(missing):,}/{len(trials):,} trials"
        if self._plan.max_seeds and len(trials) > len(self._plan.trials):
            text = f"{len(trials) - len(missing):,} trials; {self._intervals()}"
            total = len(self._results.comparisons())  # the bar now counts decisions
            episodes = total - len(self._open)
        elif self._first and episodes > self._first[0] and now > self._first[1] + 1:
            pace = (episodes - self._first[0]) / (now - self._first[1])
            text += f", ETA {tqdm.format_interval((total - episodes) / pace)}"
        self.draw(episodes / total, text)

    def _intervals(self) -> str:
        """Of what is still open. What has closed since the last time is said on a line."""
        for each in self._results.comparisons():
            if not each.estimate.is_open and self._name(each) in self._open:
                self._open.remove(self._name(each))
                verdict = f"{each.estimate.verdict} at {each.estimate.seeds} seeds"
                say(f"{self._name(each)}: {verdict}, {interval(each.estimate, each.measure)}")
        still_open = self._open_comparisons()
        shown = [
            f"{self._plan.label(each.arm)} {interval(each.estimate, each.measure, unit=False)}"
            for each in still_open[:_MOST_INTERVALS]
        ]
        more = [f"{len(still_open) - len(shown)} more"] * (len(still_open) > len(shown))
        return f"open: {', '.join(shown + more)}" if shown else "none open"

    def _open_comparisons(self) -> list[Comparison]:
        return [each for each in self._results.comparisons() if each.estimate.is_open]

    def _name(self, each: Comparison) -> str:
        arm, reference = self._plan.label(each.arm), self._plan.label(each.reference)
        return f"{arm} against {reference}, {each.measure.title}"
