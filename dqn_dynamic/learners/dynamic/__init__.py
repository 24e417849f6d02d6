"""The paper's Dynamic Q-Network, compiled."""

from typing import TYPE_CHECKING, Literal, Self

from pydantic import model_validator

from dqn_dynamic.learners.soinn.settings import GrowingConfig, partition
from dqn_dynamic.settings import Section, setting

if TYPE_CHECKING:
    from torch import nn

    from dqn_dynamic.games.base import Game
    from dqn_dynamic.learners.base import Arrays, Hooks, Learner
    from dqn_dynamic.learners.dynamic.features import Similarities


class UpdateSettings(Section):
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

    update: UpdateSettings = UpdateSettings()
    sparsity: Sparsity = Sparsity()

    @model_validator(mode="after")
    def _inputs_exist(self) -> Self:
        self.prototype_inputs()
        return self

    def prototype_inputs(self) -> list[list[int]]:
        return partition(self.soinn.inputs, self.game_facts())

    def unused_settings(self) -> set[str]:
        unused = super().unused_settings()
        if self.update.rule == "plain":
            unused |= {"update.mean_rate", "update.gain", "update.common_share"}
        return unused

    def rehearsal(self) -> Self:
        """Without penalties, since a node whose weights are zero needs no heir."""
        return super().rehearsal().model_copy(update={"sparsity": Sparsity()})

    def new_features(self) -> "Similarities":
        """Empty SOINNs, to be read out by eq. (4)."""
        from dqn_dynamic.learners.dynamic.features import Penalties, UpdateRule, empty_similarities

        update = self.update
        rule = UpdateRule(
            update.rule == "centred", update.mean_rate, update.gain, update.common_share
        )
        penalties = Penalties(self.sparsity.l1, self.sparsity.group_lasso)
        return empty_similarities(self, rule, penalties)

    def new_learner(self, game: "Game") -> "Learner":
        from dqn_dynamic.learners.qnetwork import q_network

        return q_network(self, self.new_features())

    def new_hooks(self, learner: "Learner") -> "Hooks | None":
        from dqn_dynamic.learners.soinn.view import DeletionHooks

        return DeletionHooks(self, learner) if self.calls_back() else None

    def to_torch(self, model: "Arrays") -> "nn.Module":
        from dqn_dynamic.learners.pytorch.export import over_similarities

        return over_similarities(self, model)
