"""Settings that change during training: `phases.5000.q.epsilon` holds after 5,000 episodes."""

import re
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from dqn_dynamic.component import Config
from dqn_dynamic.config.files import Layer
from dqn_dynamic.errors import BadInput

_MOST_PHASES = 100
_PHASE_KEY = re.compile(r"phases\.([1-9][0-9]{0,8})\.(.+)")
# The state of a trial fits any value of the settings that begin so, apart from those in _FIXED.
_CHANGEABLE = (
    *("task.", "q.", "p1", "p2", "soinn.", "deletion.", "update.", "sparsity.", "evaluate_every"),
    *("patches.growth_episodes", "cnn.batch", "cnn.train_period", "cnn.target_period"),
)
_FIXED = (
    *("q.afterstates", "q.final_rate_share", "update.rule", "deletion.record"),
    *("soinn.inputs", "soinn.max_nodes", "soinn.max_age"),
)


def changed_key(key: str) -> str:
    """`q.epsilon` for `phases.5000.q.epsilon`. Any other key is returned as it is."""
    return match[2] if (match := _PHASE_KEY.fullmatch(key)) else key


def starts_too_late(key: str, episodes: int) -> bool:
    """Whether the key is that of a phase which a trial of that length never reaches."""
    return bool((match := _PHASE_KEY.fullmatch(key)) and int(match[1]) >= episodes)


def with_phases(
    values: Layer, configure: Callable[[Layer], Config], rule_settings: set[str]
) -> Config:
    """The config that `values` give, with those of its phases that have an effect.

    Args:
        values: Every setting by dotted key, those of the phases included.
        configure: Checks the settings in force at one time, and makes their config.
        rule_settings: The keys of the settings of the user's rules, which a phase may change too.
    """
    by_start: dict[int, Layer] = defaultdict(dict)
    for key, entry in values.items():
        if match := _PHASE_KEY.fullmatch(key):
            changed = match[2]
            if changed in _FIXED or not (
                changed.startswith(_CHANGEABLE) or changed in rule_settings
            ):
                raise BadInput(f"{entry.origin}: {changed} cannot change during training.")
            by_start[int(match[1])][changed] = entry
    if len(by_start) > _MOST_PHASES:
        raise BadInput(f"There are {len(by_start):,} phases, and the limit is {_MOST_PHASES}.")

    config = configure(values)
    in_force: dict[int, dict[str, Any]] = {}
    for start in sorted(start for start in by_start if start < config.episodes):
        values = values | by_start[start]
        phase = configure(values)
        if phase.own.settings.keys() != config.own.settings.keys():
            origin = next(iter(by_start[start].values())).origin
            raise BadInput(
                f"{origin}: a phase cannot switch a rule of yours on or off. It can change the "
                "rule's own settings."
            )
        in_force[start] = phase.effective()

    phases: dict[str, dict[str, Any]] = {}
    for start in in_force:
        for key in by_start[start]:
            # A value may be read only in a later phase, as an heir is once p1 is switched on.
            if any(key in read for later, read in in_force.items() if later >= start):
                value = in_force[start].get(key, by_start[start][key].value)
                phases.setdefault(str(start), {})[key] = value
    return config.changed(phases=phases)
