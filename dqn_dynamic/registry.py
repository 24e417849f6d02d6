"""Every learner and game, by its name in `conf/`. No other module tests these names."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from dqn_dynamic.component import Config
from dqn_dynamic.errors import BadInput, suggest
from dqn_dynamic.games.connect_four import ConnectFourConfig
from dqn_dynamic.games.python import OpenSpielConfig, OwnGameConfig
from dqn_dynamic.games.reversi import ReversiConfig
from dqn_dynamic.learners.cnn import CnnConfig
from dqn_dynamic.learners.dynamic import DynamicConfig
from dqn_dynamic.learners.dynamic_torch import DynamicTorchConfig
from dqn_dynamic.learners.own import OwnLearnerConfig
from dqn_dynamic.learners.patches import PatchesConfig
from dqn_dynamic.learners.raw import RawConfig
from dqn_dynamic.settings import declared

LEARNERS: dict[str, type[Config]] = {
    "dynamic": DynamicConfig,
    "raw": RawConfig,
    "patches": PatchesConfig,
    "dynamic_torch": DynamicTorchConfig,
    "cnn": CnnConfig,
    "own": OwnLearnerConfig,
}
GAMES: dict[str, type[Config]] = {
    "reversi": ReversiConfig,
    "connect_four": ConnectFourConfig,
    "openspiel": OpenSpielConfig,
    "own": OwnGameConfig,
}

COMPONENTS = {"learner": LEARNERS, "game": GAMES}
_ALL = [*LEARNERS.values(), *GAMES.values()]
SETTINGS = {key: field for config in _ALL for key, field in declared(config).items()}
MEASURES = {measure.name: measure for config in _ALL for measure in config.all_measures()}


def default_of(key: str) -> Any:
    """A setting's default. It is None for one of the user's, whose default is in their code."""
    return SETTINGS[key].default if key in SETTINGS else None


def component(kind: str, name: object) -> type[Config]:
    """The config class of the "learner" or "game" with this name."""
    known = COMPONENTS[kind]
    if not isinstance(name, str) or name not in known:
        raise BadInput(f"There is no {kind} {name}. {suggest(str(name), known)}")
    return known[name]


def parse_config(tree: Mapping[str, Any]) -> Config:
    """A trial's config from nested settings.

    Missing settings take their defaults, and those of other learners and games are dropped.
    """
    parts = (component(kind, tree.get(kind, SETTINGS[kind].default)) for kind in COMPONENTS)
    return _joined(*parts).model_validate(tree)


@cache
def _joined(learner: type[Config], game: type[Config]) -> type[Config]:
    return type("Config", (learner, game), {"__module__": __name__})
