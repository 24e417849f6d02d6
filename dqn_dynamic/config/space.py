"""What `tune` may choose from, in the grammar of Hydra's Optuna sweeper."""

import math
from dataclasses import dataclass
from typing import Any

from dqn_dynamic.errors import BadInput
from dqn_dynamic.settings import show

BUDGET = 60  # in full-length trials, for each arm
MOST_BUDGET = 10_000
SEEDS = range(10**9, 2 * 10**9)  # for tuning alone, so that no verdict uses them
_EDGE = 0.05  # A winner within this share of an end of its range gets a warning.


@dataclass(frozen=True)
class Range:
    """An interval, or with `choices` a list."""

    low: int | float = 0
    high: int | float = 0
    is_log: bool = False
    choices: list[Any] | None = None

    def __str__(self) -> str:
        if self.choices:
            return f"one of {', '.join(map(show, self.choices))}"
        ends = f"{self.low:g} to {self.high:g}"
        return f"{ends}, on a log scale" if self.is_log else ends

    def extremes(self) -> list[Any]:
        """The two ends, or all the choices."""
        return self.choices or [self.low, self.high]

    def checked(self, origin: str, is_whole: bool) -> "Range":
        """The same range, in whole numbers if the setting takes those. Refuses an empty one."""
        if self.choices is not None:
            if len(set(map(show, self.choices))) < 2:
                raise BadInput(f"{origin}: there is nothing to choose between.")
            return self
        if not -math.inf < self.low < self.high < math.inf:
            raise BadInput(f"{origin}: the interval is empty. Give its low end first.")
        if self.is_log and self.low <= 0:
            raise BadInput(f"{origin}: a log scale cannot reach {self.low:g}. Start above zero.")
        if is_whole and (self.low % 1 or self.high % 1):
            raise BadInput(f"{origin}: this setting is a whole number, and so must its ends be.")
        kind = int if is_whole else float
        return Range(kind(self.low), kind(self.high), self.is_log)

    def edge_near(self, value: Any) -> str | None:
        """`low` or `high`, where a better value may lie outside."""
        if self.choices:
            return None
        low, high, at = map(math.log if self.is_log else float, (self.low, self.high, value))
        share = (at - low) / (high - low)
        return "low" if share < _EDGE else "high" if share > 1 - _EDGE else None


@dataclass(frozen=True)
class Tuning:
    """The range of each setting to tune, and how many trials' time each arm gets."""

    space: dict[str, Range]
    budget: int = BUDGET

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Tuning":
        return cls({key: Range(**ends) for key, ends in stored["space"].items()}, stored["budget"])
