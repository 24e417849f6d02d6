"""What makes two trials the same: the settings that training reads, the seed, and the code.

`behaviours.json` has the hash of each component's released sources, which `make behaviours` writes
only when they compute the golden results. Those sources go by the component's behaviour version,
so a refactoring keeps users' results. Any other sources go by their hash, so an edit is safe.
"""

import json
from functools import cache
from pathlib import Path
from typing import Any

from dqn_dynamic.archive import digest
from dqn_dynamic.component import Config
from dqn_dynamic.registry import COMPONENTS, SETTINGS
from dqn_dynamic.version import source_hash

TABLE = Path(__file__).with_name("behaviours.json")
TRAINING_DIGITS = 12
_GAME_LOOP = "dqn_dynamic.training.trainer"


@cache
def sources_of(kind: str, name: str) -> str:
    """The hash of the package's sources that a learner or a game runs."""
    module = COMPONENTS[kind][name].__module__
    return source_hash(module, _GAME_LOOP) if kind == "learner" else source_hash(module)


def code_of(config: Config) -> str:
    """Such as `dynamic@1 reversi@1`, or `dynamic@5be1c0d2 reversi@1` after an edit."""
    ours = [_version(kind, getattr(config, kind)) for kind in COMPONENTS]
    return " ".join([*ours, *config.own.training.split()])


def arm_id(config: Config, code: str) -> str:
    """The first digits name the training, and the rest its length and its final games."""
    settings = {
        key: value
        for key, value in config.effective().items()
        if key not in SETTINGS or value != SETTINGS[key].default
    }
    training = {key: value for key, value in settings.items() if is_read_by_training(key)}
    ending = {key: value for key, value in settings.items() if key.startswith("evaluation.")}
    for name, sources in config.own.scoring.items():
        own_settings = {key: training.pop(f"{name}.{key}") for key in config.own.settings[name]}
        ending[name] = [sources, own_settings]
    if config.measure_every:  # Its curves then depend on these, and cannot be added afterwards.
        training |= ending
    return digest([code, training])[:TRAINING_DIGITS] + digest([config.episodes, ending])[:6]


def is_read_by_training(key: str) -> bool:
    """Whether another value of this setting means training again from the start."""
    return key.partition(".")[0] not in ("variant", "seed", "episodes", "evaluation", "gpu_share")


@cache
def _version(kind: str, name: str) -> str:
    released: Any = json.loads(TABLE.read_text())[kind].get(name, {})
    sources = sources_of(kind, name)
    return f"{name}@{released['behaviour'] if released.get('sources') == sources else sources[:8]}"
