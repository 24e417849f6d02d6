"""Progress, for a terminal or a log file."""

import sys
import time

from tqdm import tqdm

from dqn_dynamic.config.plan import Plan

_LOG_LINE_SECONDS = 10


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


class Progress:
    """A bar on a terminal, and a line now and then elsewhere."""

    def __init__(self, plan: Plan) -> None:
        self._trials = len(plan.trials)
        self._episodes = sum(arm.config.episodes for arm in plan.arms) * len(plan.seeds)
        self._bar: tqdm | None = None
        self._first: tuple[int, float] | None = None  # episodes when they began to come, and when
        self._stored: int | None = None
        self._logged_at = time.monotonic()

    def update(self, episodes: int, finished: int) -> None:
        """Totals over the plan, with what earlier launches stored."""
        now = time.monotonic()
        if self._stored is None:
            self._stored = episodes
            if finished:
                say(f"{finished:,} of {self._trials:,} trials are stored already.")
            if finished < self._trials and sys.stderr.isatty():
                self._bar = tqdm(
                    total=self._episodes, bar_format="{percentage:3.0f}%|{bar}| {desc}", leave=False
                )
        if not self._first and episodes > self._stored:
            self._first = episodes, now  # start-up and old checkpoints say nothing about the pace
        text = f"{finished:,}/{self._trials:,} trials"
        if self._first and episodes > self._first[0] and now > self._first[1] + 1:
            pace = (episodes - self._first[0]) / (now - self._first[1])
            text += f", ETA {tqdm.format_interval((self._episodes - episodes) / pace)}"
        if self._bar is not None:
            self._bar.n = episodes
            self._bar.set_description_str(text)
        elif now > self._logged_at + _LOG_LINE_SECONDS:
            self._logged_at = now
            say(f"{episodes / self._episodes:4.0%}  {text}")

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None
