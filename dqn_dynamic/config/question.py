"""What a sweep asks: how its arms are judged, and among which values `tune` may choose."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from numpy.random import Generator

from dqn_dynamic.component import Measure
from dqn_dynamic.config.files import Entry, Layer
from dqn_dynamic.errors import BadInput, suggest
from dqn_dynamic.settings import show

_RATE_MARGIN = 0.01
_KEYS = ("measure", "reference", "margin", "precision")
MOST_BUDGET = 10_000
SEEDS = range(10**9, 2 * 10**9)  # for tuning alone, so that no verdict uses them
_DIGITS = 3  # Proposals are rounded to this many, so that tuned.yaml is easy to read.


Point = dict[str, Any]  # a value of each of some settings, by dotted key


@dataclass(frozen=True)
class Question:
    """The `compare:` section of a sweep.

    Attributes:
        measures: The names of the measures that get verdicts. The first one ranks the arms.
        reference: One for all arms, or each arm's own by label. Without it, the reference is the
            baseline, or else the first arm.
        margins: By measure, the difference under which two arms are equivalent.
        precisions: By measure, how far an interval may reach from its mean when `--settle` ends.
    """

    measures: list[str] = field(default_factory=lambda: ["mean_win_rate"])
    reference: str | dict[str, str] | None = None
    margins: dict[str, float] = field(default_factory=dict)
    precisions: dict[str, float] = field(default_factory=dict)

    def margin(self, measure: Measure) -> float:
        """The measure's margin. Only rates have one by default, and at 0 nothing is equivalent."""
        return self.margins.get(measure.name, _RATE_MARGIN if measure.is_rate else 0.0)

    def changed(self, entries: Layer, known: Mapping[str, Measure]) -> "Question":
        """This question with the user's `entries`, checked against the `known` measures.

        `margin` and `precision` apply to all of the question's measures, and `margin.MEASURE` and
        `precision.MEASURE` to one. A precision of null takes an earlier one away.
        """
        measures = self.measures
        if "measure" in entries:
            measures = _measure_names(entries["measure"], known)
        reference = self.reference
        margins = dict(self.margins)
        precisions = dict(self.precisions)
        for key, entry in entries.items():
            section, _, name = key.partition(".")
            if key == "reference":
                reference = entry.value if isinstance(entry.value, dict) else str(entry.value)
            elif section in ("margin", "precision"):
                names = _measure_names(replace(entry, value=name), known) if name else measures
                if section == "margin":
                    margins |= {name: _amount(section, entry, known[name]) for name in names}
                elif entry.value in (None, "null"):
                    precisions = {k: v for k, v in precisions.items() if k not in names}
                else:
                    precisions |= {name: _amount(section, entry, known[name]) for name in names}
            elif key != "measure":
                raise BadInput(f"{entry.origin}: `compare` has no {key}. {suggest(key, _KEYS)}")
        return Question(measures, reference, margins, precisions)


def _measure_names(entry: Entry, known: Mapping[str, Measure]) -> list[str]:
    listed = entry.value
    if not isinstance(listed, list | tuple):
        listed = str(listed).strip("[]").split(",")
    names = [str(name).strip() for name in listed]
    for name in names or [""]:
        if name not in known:
            raise BadInput(f"{entry.origin}: there is no measure {name}. {suggest(name, known)}")
    return list(dict.fromkeys(names))


def _amount(kind: str, entry: Entry, measure: Measure) -> float:
    """A margin, which may be zero, or a precision, which may not."""
    try:
        amount = float(str(entry.value))
    except ValueError:
        amount = math.nan
    is_too_small = amount < 0 if kind == "margin" else amount <= 0
    if is_too_small or not amount < (1 if measure.is_rate else math.inf):
        start = "0 or more" if kind == "margin" else "above 0"
        end = " and below 1. One percentage point is 0.01" if measure.is_rate else ""
        raise BadInput(
            f"{entry.origin}: the {kind} cannot be {entry.value}. "
            f"For {measure.name} it must be {start}{end}."
        )
    return amount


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
        """The same range, in whole numbers if `is_whole`. Refuses an empty one."""
        if self.choices is not None:
            if len(set(map(show, self.choices))) < 2:
                raise BadInput(f"{origin}: give at least two values to choose between.")
            return self
        if not -math.inf < self.low < self.high < math.inf:
            raise BadInput(f"{origin}: the interval is empty. Give its low end first.")
        if self.is_log and self.low <= 0:
            raise BadInput(f"{origin}: a log scale cannot reach {self.low:g}. Start above zero.")
        if is_whole and (self.low % 1 or self.high % 1):
            raise BadInput(
                f"{origin}: this setting takes whole numbers, so both ends must be whole."
            )
        kind = int if is_whole else float
        return Range(kind(self.low), kind(self.high), self.is_log)

    def share(self, value: Any) -> float:
        """How far along the range a value lies, from 0 to 1."""
        if self.choices:
            return self.choices.index(value) / (len(self.choices) - 1)
        low, high, at = map(math.log if self.is_log else float, (self.low, self.high, value))
        return (at - low) / (high - low)

    def nearest(self, value: Any) -> Any:
        """The value if the range has it. Otherwise the nearer end, or the first choice."""
        if self.choices:
            return value if value in self.choices else self.choices[0]
        return type(self.low)(min(max(value or 0, self.low), self.high))

    def near(self, value: Any, spread: float, rng: Generator) -> Any:
        """A random value around this one, with a deviation of `spread` times the range."""
        if self.choices:
            other = self.choices[rng.integers(len(self.choices))]
            return other if rng.random() < 2 * spread else value
        share = 1 - abs(1 - abs(rng.normal(self.share(value), spread)))  # The ends reflect it.
        if self.is_log:
            return self.decoded(self.low * (self.high / self.low) ** share)
        return self.decoded(self.low + (self.high - self.low) * share)

    def encoded(self, value: Any) -> Any:
        """A value as a number. A choice, which may be a list, goes by its index."""
        return self.choices.index(value) if self.choices else value

    def decoded(self, number: Any) -> Any:
        """The range's value for a number: the reverse of `encoded`, with rounding."""
        if self.choices:
            return self.choices[number]
        width = min(number if self.is_log else math.inf, self.high - self.low)
        digits = None if isinstance(self.low, int) else _DIGITS - math.ceil(math.log10(width))
        return min(max(round(float(number), digits), self.low), self.high)


@dataclass(frozen=True)
class Tuning:
    """The range of each setting to tune, each arm's trials, and how many of them run at once."""

    space: dict[str, Range]
    budget: int = 60
    batch: int = 4
