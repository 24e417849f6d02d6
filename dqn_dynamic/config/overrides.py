"""Hydra's override grammar, turned into axes: a key and the values that it takes."""

import re
from collections.abc import Sequence
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, Override, QuotedString
from hydra.errors import HydraException

from dqn_dynamic.config.files import Entry
from dqn_dynamic.config.groups import Groups
from dqn_dynamic.config.schema import SETTINGS, check_key
from dqn_dynamic.errors import BadInput

MAX_TRIALS = 100_000
_MAX_LENGTH = 20_000


def parse_overrides(overrides: Sequence[str], groups: Groups) -> dict[str, Entry]:
    axes: dict[str, Entry] = {}
    for index, text in enumerate(overrides):
        key, equals, values = text.partition("=")
        following = overrides[index + 1] if index + 1 < len(overrides) else ""
        if text.endswith(",") or following.startswith(",") or "=" in (following[:1], text[:1]):
            raise BadInput(f"{text} {following}: leave out the space: {text}{following}")
        if not equals:
            raise BadInput(f"{text}: an override has the form key=value, such as seed=3.")
        key = key.lstrip("+").strip()
        check_key(key, text)
        if key in axes:
            raise BadInput(f"{key} is given twice. For several values, write {key}=a,b.")
        axes[key] = Entry(parse_values(key, values, text, groups), text[:200])
    return axes


def parse_values(key: str, text: str, origin: str, groups: Groups) -> list[Any]:
    if not text.strip():
        raise BadInput(f"{origin}: {key} has no values.")
    if len(text) > _MAX_LENGTH:
        raise BadInput(f"{key}: more than {_MAX_LENGTH:,} characters. Use range(...).")
    if span := re.fullmatch(r"\s*(\d{1,18})\s*(?:\.\.+|-|:)\s*(\d{1,18})\s*", text):
        raise BadInput(f"{origin}: for a range, write '{key}=range({span[1]},{int(span[2]) + 1})'.")
    if key == "variant" and all(name in groups.names(key) for name in text.split(",")):
        return list(text.split(","))  # Hydra would want quotes around a name in Japanese
    try:
        values = _expand(key, OverridesParser.create().parse_override(f"{key}={text}"), groups)
    except (HydraException, ValueError, ArithmeticError, RecursionError):
        raise BadInput(
            f"{origin}: cannot read the values of {key}. Write a value, a,b,c or range(start,stop)."
        ) from None
    if not values:
        raise BadInput(f"{origin}: {key} has no values.")
    return values


def is_one_value(key: str, values: list[Any]) -> bool:
    """Whether a YAML list is the value of a list setting, and not an axis."""
    return SETTINGS[key].annotation == list[str] and not all(isinstance(v, list) for v in values)


def _expand(key: str, override: Override, groups: Groups) -> list[Any]:
    value: Any = override.value()
    if isinstance(value, Glob):
        return value.filter(groups.names(key))
    if override.is_range_sweep() and not (value.stop - value.start) / value.step <= MAX_TRIALS:
        raise BadInput(f"{override.input_line}: a sweep is limited to {MAX_TRIALS:,} trials.")
    return _unquoted(list(override.sweep_iterator()) if override.is_sweep_override() else [value])


def _unquoted(value: Any) -> Any:
    if isinstance(value, list):
        return [_unquoted(item) for item in value]
    return value.text if isinstance(value, QuotedString) else value
