"""What a sweep asks: on which measures its arms are judged, against which arm, by what margin."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from dqn_dynamic.component import Measure
from dqn_dynamic.config.files import Layer
from dqn_dynamic.errors import BadInput, suggest

_RATE_MARGIN = 0.01


@dataclass(frozen=True)
class Question:
    measures: list[str] = field(default_factory=lambda: ["mean_win_rate"])
    # One for all, or each arm's own by label. Without it: the baseline, or else the first arm.
    reference: str | dict[str, str] | None = None
    margins: dict[str, float] = field(default_factory=dict)

    def margin(self, measure: Measure) -> float:
        """Zero, where nothing can be equivalent."""
        return self.margins.get(measure.name, _RATE_MARGIN if measure.is_rate else 0.0)

    def changed(self, entries: Layer, known: Mapping[str, Measure]) -> "Question":
        """By `measure`, `reference`, `margin` or `margin.MEASURE`."""
        question = self
        for key, entry in sorted(entries.items(), key=lambda pair: pair[0] != "measure"):
            section, _, measure = key.partition(".")
            if key == "measure":
                question = replace(question, measures=_measures(entry.value, entry.origin, known))
            elif key == "reference":
                question = replace(
                    question,
                    reference=entry.value if isinstance(entry.value, dict) else str(entry.value),
                )
            elif section == "margin":
                names = _measures(measure, entry.origin, known) if measure else question.measures
                margins = {name: _margin(known[name], entry.value, entry.origin) for name in names}
                question = replace(question, margins=question.margins | margins)
            else:
                hint = suggest(key, ("measure", "reference", "margin"))
                raise BadInput(f"{entry.origin}: `compare` has no {key}. {hint}")
        return question


def _measures(value: Any, origin: str, known: Mapping[str, Measure]) -> list[str]:
    listed = value if isinstance(value, list | tuple) else str(value).strip("[]").split(",")
    names = [str(name).strip() for name in listed]
    for name in names or [""]:
        if name not in known:
            raise BadInput(f"{origin}: there is no measure {name}. {suggest(name, known)}")
    return list(dict.fromkeys(names))


def _margin(measure: Measure, value: Any, origin: str) -> float:
    try:
        margin = float(str(value))
    except ValueError:
        margin = math.nan
    if not 0 <= margin < (1 if measure.is_rate else math.inf):
        rule = "from 0 to under 1: a point is 0.01" if measure.is_rate else "from 0 up"
        raise BadInput(
            f"{origin}: the margin cannot be {value}. For {measure.name} it runs {rule}."
        )
    return margin
