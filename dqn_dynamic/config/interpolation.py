"""`${...}` in values, resolved by OmegaConf once it is known to end."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from graphlib import CycleError, TopologicalSorter
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from omegaconf.resolvers import oc

from dqn_dynamic.config.files import Entry, Layer
from dqn_dynamic.errors import BadInput
from dqn_dynamic.settings import nest

_REFERENCE = re.compile(r"\$\{\s*(?:oc\.select:\s*)?(\.*)([\w.]+)\s*[},\[]")
_MOST_LOOK_UPS = 1000
_readers: list[Callable[..., Any]] = [oc.env]  # of the environment; the last is in force


@contextmanager
def reading_environment(variables: dict[str, str | None]) -> Iterator[None]:
    """Makes `${oc.env:NAME}` take its value from `variables`, to which it adds those it lacks."""

    def read(name: str, *default: object) -> str | None:
        if (value := variables.setdefault(name, os.environ.get(name))) is not None:
            return value
        if not default:
            raise KeyError(f"Environment variable '{name}' not found")
        return None if default[0] is None else str(default[0])

    _readers.append(read)
    OmegaConf.register_new_resolver("oc.env", read, replace=True)
    try:
        yield
    finally:
        _readers.pop()
        OmegaConf.register_new_resolver("oc.env", _readers[-1], replace=True)


def resolve(values: Layer) -> tuple[Layer, set[str]]:
    """The values without interpolations, and the keys that those referred to."""
    needs = {k: list(_references(k, values)) for k, e in values.items() if "${" in str(e.value)}
    if not needs:
        return values, set()
    _check(needs, values)
    resolved = dict(values)
    key = next(iter(needs))
    try:
        tree = OmegaConf.create(nest({key: entry.value for key, entry in values.items()}))
        for key in needs:
            value = OmegaConf.select(tree, key, throw_on_missing=True)
            if OmegaConf.is_config(value):
                value = OmegaConf.to_container(value, resolve=True)
            resolved[key] = Entry(value, values[key].origin)
    except (OmegaConfBaseException, RecursionError) as error:
        key = getattr(error, "full_key", None) or key
        origin = values[key if key in values else next(iter(needs))].origin
        raise BadInput(f"{origin}: cannot resolve {key}: {str(error).splitlines()[0]}.") from None
    return resolved, {other for others in needs.values() for other in others}


def _references(key: str, values: Layer) -> Iterator[str]:
    for dots, name in _REFERENCE.findall(str(values[key].value)):
        target = ".".join([*key.split(".")[: -len(dots)], name]) if dots else name
        yield from (other for other in values if f"{other}.".startswith(f"{target}."))


def _check(needs: dict[str, list[str]], values: Layer) -> None:
    try:
        order = list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        problem = f"the interpolations form a cycle: {' → '.join(cycle)}"
        raise BadInput(f"{values[cycle[0]].origin}: {problem}.") from None
    look_ups: dict[str, int] = {}
    for key in order:
        look_ups[key] = 1 + sum(look_ups[other] for other in needs.get(key, ()))
        if look_ups[key] > _MOST_LOOK_UPS:
            problem = f"{key} passes the limit of {_MOST_LOOK_UPS:,} interpolations"
        elif "seed" in needs.get(key, ()):
            problem = f"{key} cannot depend on the seed, since all seeds share their settings"
        else:
            continue
        raise BadInput(f"{values[key].origin}: {problem}.")
