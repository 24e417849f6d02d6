"""What a sweep asks: on which measures its arms are judged, against which arm, how precisely."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from dqn_dynamic.component import Measure
from dqn_dynamic.config.files import Entry, Layer
from dqn_dynamic.errors import BadInput, suggest

_RATE_MARGIN = 0.01
_KEYS = ("measure", "reference", "margin", "precision")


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
        start = "from 0" if kind == "margin" else "from above 0"
        end = "to under 1: a point is 0.01" if measure.is_rate else "up"
        raise BadInput(
            f"{entry.origin}: the {kind} cannot be {entry.value}. "
            f"For {measure.name} it runs {start} {end}."
        )
    return amount
