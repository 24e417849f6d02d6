"""The paper's Dynamic Q-Network, compiled."""

from typing import TYPE_CHECKING, Literal, Self

from pydantic import model_validator

from dqn_dynamic.learners.inputs import partition
from dqn_dynamic.learners.soinn.settings import GrowingConfig
from dqn_dynamic.settings import Section, setting

if TYPE_CHECKING:
    from torch import nn

    from dqn_dynamic.games.base import Game
    from dqn_dynamic.learners.base import Arrays, Learner


class Update(Section):
    rule: Literal["centred", "plain"] = setting(
        "centred", "The first layer's step; see docs/method.md."
    )
    mean_rate: float = setting(0.002, "How fast a feature's running mean follows it.", gt=0, le=1)
    gain: float = setting(5.0, "The centred step is scaled by this.", gt=0, le=1000)
    common_share: float = setting(0.9, "How much of the common movement is taken out.", ge=0, le=1)


class Sparsity(Section):
    l1: float = setting(0.0, "The L1 penalty on the first layer's weights.", ge=0, le=1000)
    group_lasso: float = setting(0.0, "The penalty on each node's weight length.", ge=0, le=1000)


class DynamicConfig(GrowingConfig):
    behaviour = 1

    update: Update = Update()
    sparsity: Sparsity = Sparsity()

    @model_validator(mode="after")
    def _inputs_exist(self) -> Self:
        self.prototype_inputs()
        return self

    def prototype_inputs(self) -> list[list[int]]:
        return partition(self.soinn.inputs, self.planes)

    def idle(self) -> set[str]:
        of_centring = {"update.mean_rate", "update.gain", "update.common_share"}
        return super().idle() | (of_centring if self.update.rule == "plain" else set())

    def rehearsal(self) -> Self:
        """Without penalties, since a node whose weights are zero needs no heir."""
        return super().rehearsal().model_copy(update={"sparsity": Sparsity()})

    def new_learner(self, game: "Game") -> "Learner":
        from dqn_dynamic.learners.dynamic.similarity import similarities
        from dqn_dynamic.learners.qnetwork import q_network

        return q_network(self, similarities(self))

    def to_torch(self, model: "Arrays") -> "nn.Module":
        from dqn_dynamic.learners.pytorch.export import over_similarities

        return over_similarities(self, model)
