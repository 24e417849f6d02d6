"""Hydra's override grammar, turned into axes: a key and the values that it takes."""

import math
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser, create_functions
from hydra.core.override_parser.types import ChoiceSweep, Glob, IntervalSweep, QuotedString
from hydra.errors import HydraException

from dqn_dynamic.config.files import Entry, Layer
from dqn_dynamic.config.question import Range
from dqn_dynamic.errors import BadInput
from dqn_dynamic.registry import SETTINGS
from dqn_dynamic.settings import flatten

MAX_TRIALS = 100_000
_MAX_LENGTH = 20_000


Options = Callable[[str], list[str]]  # gives a group's files, and none for any other key


class _TooManyValues(BaseException):
    """It is no Exception, since Hydra would turn that into one of its own."""


def key_of(override: str) -> str:
    """`seed` for `+seed=3`."""
    return override.partition("=")[0].lstrip("+~").strip()


def parse_overrides(overrides: Sequence[str], options: Options) -> Layer:
    """An axis for each override: an entry whose value is the list of its values."""
    axes: Layer = {}
    for index, text in enumerate(overrides):
        key = key_of(text)
        _, equals, written = text.partition("=")
        following = overrides[index + 1] if index + 1 < len(overrides) else ""
        if text.endswith(",") or following.startswith(",") or "=" in (following[:1], text[:1]):
            raise BadInput(f"{text} {following}: leave out the space: {text}{following}")
        if text.startswith("~"):
            if not options(key):
                raise BadInput(f"{text}: only a group can be left out. Give {key} a value instead.")
            parsed: dict[str, list[Any]] = {key: [None]}
        elif not equals:
            raise BadInput(f"{text}: an override has the form key=value, such as seed=3.")
        else:
            parsed = {key: _parse_values(key, written, text, options)}
            if len(parsed[key]) == 1 and isinstance(parsed[key][0], dict):
                parsed = {inner: [value] for inner, value in flatten({key: parsed[key][0]})}
        for key, values in parsed.items():
            if key in axes:
                raise BadInput(f"{key} is given twice. For several values, write {key}=a,b.")
            axes[key] = Entry(values, text[:200])
    return axes


def parse_axis(key: str, entry: Entry, options: Options) -> Entry:
    """An axis of a sweep file, which is a list, one value, or text in the overrides' grammar."""
    values = entry.value
    if isinstance(values, str):
        values = _parse_values(key, values, entry.origin, options)
    elif values is None or values == []:
        raise BadInput(f"{entry.origin}: {key} has no values.")
    elif not isinstance(values, list) or _is_one_value(key, values):
        values = [values]
    return Entry(values, entry.origin)


def _parse_values(key: str, text: str, origin: str, options: Options) -> list[Any]:
    if not text.strip():
        raise BadInput(f"{origin}: {key} has no values.")
    if len(text) > _MAX_LENGTH:
        raise BadInput(f"{key}: more than {_MAX_LENGTH:,} characters. Use range(...).")
    known = options(key)
    for names in ([text], [name.strip() for name in text.split(",")]):
        if all(name in known for name in names):
            return names  # Hydra would want quotes around a name in Japanese
    if span := re.fullmatch(r"\s*(\d{1,18})\s*(?:\.\.+|-|:)\s*(\d{1,18})\s*", text):
        raise BadInput(f"{origin}: for a range, write '{key}=range({span[1]},{int(span[2]) + 1})'.")
    functions = create_functions()
    functions.functions["range"] = _exact_range
    try:
        override = OverridesParser(functions).parse_override(f"key={text}")
        value = override.value()
    except _TooManyValues:
        raise BadInput(f"{origin}: a sweep is limited to {MAX_TRIALS:,} trials.") from None
    except (HydraException, ValueError, ArithmeticError, RecursionError):
        advice = f"cannot read the values of {key}. Write a value, a,b,c or range(start,stop)"
        if "(" in text:
            advice += ", or for `tune` interval(low,high) or tag(log,interval(low,high))"
            advice += f". Plain text with brackets needs two pairs of quotes: \"{key}='…'\""
        raise BadInput(f"{origin}: {advice}.") from None
    if isinstance(value, IntervalSweep):
        for tag in value.tags - {"log", "tune"}:
            raise BadInput(f"{origin}: an interval takes only the tag log, not {tag}.")
        return [Range(value.start, value.end, "log" in value.tags)]  # type: ignore[arg-type]
    if isinstance(value, ChoiceSweep) and "tune" in value.tags:
        return [Range(choices=_unquoted(value.list))]
    if isinstance(value, Glob):
        values = value.filter(known)
    else:
        values = _unquoted(value.list if isinstance(value, ChoiceSweep) else [value])
    if not values:
        raise BadInput(f"{origin}: {key} has no values.")
    return values


def _is_one_value(key: str, values: list[Any]) -> bool:
    """Whether a YAML list is the value of a list setting, and not an axis."""
    takes_list = key in SETTINGS and isinstance(SETTINGS[key].default, list)
    return takes_list and not all(isinstance(value, list) for value in values)


def _exact_range(start: float, stop: float | None = None, step: float = 1) -> ChoiceSweep:
    """In the decimals that were typed. Hydra's own range drifts, and sorts to other values."""
    bounds = (0, start, step) if stop is None else (start, stop, step)
    kind = int if all(isinstance(bound, int) for bound in bounds) else float
    first, end, stride = (Decimal(repr(bound)) for bound in bounds)
    if (count := math.ceil((end - first) / stride)) > MAX_TRIALS:
        raise _TooManyValues
    return ChoiceSweep(list=[kind(first + index * stride) for index in range(count)])


def _unquoted(value: Any) -> Any:
    if isinstance(value, list):
        return [_unquoted(item) for item in value]
    if isinstance(value, dict):
        return {key: _unquoted(item) for key, item in value.items()}
    return value.text if isinstance(value, QuotedString) else value
