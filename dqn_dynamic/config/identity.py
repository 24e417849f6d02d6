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
from dqn_dynamic.registry import COMPONENTS, default_of
from dqn_dynamic.system.sources import source_hash

TABLE = Path(__file__).with_name("behaviours.json")
TRAINING_DIGITS = 12
_GAME_LOOP = "dqn_dynamic.training.trainer"


@cache
def sources_of(kind: str, name: str) -> str:
    module = COMPONENTS[kind][name].__module__
    return source_hash(module, _GAME_LOOP) if kind == "learner" else source_hash(module)


def code_of(config: Config) -> str:
    """Such as `dynamic@1 reversi@1`, or `dynamic@5be1c0d2 reversi@1` after an edit."""
    ours = [_version(kind, getattr(config, kind)) for kind in COMPONENTS]
    return " ".join([*ours, *config.own.training.split()])


def arm_id(config: Config, code: str) -> str:
    """The first digits name the training, and the rest its length and its final games."""
    settings = {k: v for k, v in config.effective().items() if v != default_of(k)}
    training = {key: value for key, value in settings.items() if is_read_by_training(key)}
    ending = {key: value for key, value in settings.items() if key.startswith("evaluation.")}
    for name, sources in config.own.scoring.items():
        ending[name] = [
            sources,
            {k: training.pop(f"{name}.{k}") for k in config.own.settings[name]},
        ]
    return digest([code, training])[:TRAINING_DIGITS] + digest([config.episodes, ending])[:6]


def is_read_by_training(key: str) -> bool:
    return key.partition(".")[0] not in ("variant", "seed", "episodes", "evaluation", "gpu_share")


@cache
def _version(kind: str, name: str) -> str:
    released: Any = json.loads(TABLE.read_text())[kind].get(name, {})
    sources = sources_of(kind, name)
    return f"{name}@{released['behaviour'] if released.get('sources') == sources else sources[:8]}"
