"""The control: the planes straight into the compiled Q-network."""

import math
from typing import TYPE_CHECKING

from dqn_dynamic.component import Config
from dqn_dynamic.learners.soinn.settings import node_counters
from dqn_dynamic.settings import Section, setting

if TYPE_CHECKING:
    from torch import nn

    from dqn_dynamic.games.base import Game
    from dqn_dynamic.learners.base import Arrays, Learner


class RawSettings(Section):
    planes: int = setting(4, "How many of the four planes the network sees.", ge=1, le=4)


class RawConfig(Config):
    behaviour = 1

    raw: RawSettings = RawSettings()

    def counters(self) -> dict[str, tuple[int, ...]]:
        return node_counters(0)

    def unused_settings(self) -> set[str]:
        unused = super().unused_settings()
        return unused if self.game_facts().planes else unused | {"raw.planes"}

    def new_learner(self, game: "Game") -> "Learner":
        from dqn_dynamic.learners.qnetwork import q_network, raw_features

        return q_network(self, raw_features(self._plane_count()))

    def to_torch(self, model: "Arrays") -> "nn.Module":
        from dqn_dynamic.learners.pytorch.export import over_planes

        return over_planes(self, model, self._plane_count())

    def _plane_count(self) -> int:
        facts = self.game_facts()
        return self.raw.planes if facts.planes else math.ceil(facts.inputs / 64)
