"""A learner that the user writes as a plain-Python class."""

from typing import TYPE_CHECKING

from dqn_dynamic.component import Config
from dqn_dynamic.learners.soinn.settings import GrowingConfig
from dqn_dynamic.settings import pluggable

if TYPE_CHECKING:
    from torch import nn

    from dqn_dynamic.games.base import Game
    from dqn_dynamic.learners.base import Arrays
    from dqn_dynamic.learners.own.learner import OwnLearner


class OwnLearnerConfig(Config):
    behaviour = 1

    own_learner: str = pluggable(
        "learner", ["none"], "The class that learner=NAME chose, if it is yours."
    )

    def unused_settings(self) -> set[str]:
        network = {"network.hidden", "network.leak", "network.initial_bias"}
        return super().unused_settings() | network | {"q.alpha", "q.td_clip"}

    def lacking_measures(self) -> set[str]:
        """It may well have nodes, so their counts must not be taken for zeros."""
        return super().lacking_measures() | {measure.name for measure in GrowingConfig.measures}

    def new_learner(self, game: "Game") -> "OwnLearner":
        from dqn_dynamic.learners.own.learner import OwnLearner

        return OwnLearner(self, self.bound_function(self.own_learner))

    def to_torch(self, model: "Arrays") -> "nn.Module":
        learner = self.new_learner(self.new_game())
        learner.load(model)
        return learner.optional("to_torch")()
