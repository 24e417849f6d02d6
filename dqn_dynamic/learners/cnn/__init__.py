"""The Deep Q-Network that the paper compares with."""

from typing import TYPE_CHECKING, Self

from pydantic import model_validator

from dqn_dynamic.archive import Arrays
from dqn_dynamic.games.base import Game
from dqn_dynamic.learners.base import Learner
from dqn_dynamic.learners.pytorch import COPIES_OF_WEIGHTS, TorchConfig
from dqn_dynamic.learners.soinn.settings import node_counters
from dqn_dynamic.settings import Section, setting

if TYPE_CHECKING:
    from torch import nn

_BYTES_PER_MOVE = 160


class CnnSettings(Section):
    channels: int = setting(16, "Filters in each convolution.", ge=1, le=512)
    convolutions: int = setting(2, "3×3 convolution layers.", ge=1, le=16)
    replay: int = setting(20000, "Moves that the replay buffer holds.", ge=1, le=10**6)
    batch: int = setting(32, "Moves in one update.", ge=1, le=4096)
    train_period: int = setting(16, "Moves between updates.", ge=1, le=10**6)
    target_period: int = setting(
        1000, "Moves between updates of the target network.", ge=1, le=10**9
    )


class CnnConfig(TorchConfig):
    behaviour = 1

    cnn: CnnSettings = CnnSettings()

    @model_validator(mode="after")
    def _settings_fit(self) -> Self:
        self.check_has_board("learner=cnn")
        if self.cnn.batch > self.cnn.replay:
            raise ValueError("cnn.batch is larger than cnn.replay, so nothing would be learned")
        return self

    def unused_settings(self) -> set[str]:
        unused = {"network.initial_bias", "q.trace", "q.cut_traces", "q.afterstates"}
        return super().unused_settings() | unused

    def state_bytes(self) -> float:
        cnn = self.cnn
        weights = cnn.channels * (9 * cnn.channels * cnn.convolutions + 64 * self.network.hidden)
        with_target = 4 * (COPIES_OF_WEIGHTS + 1) * weights
        return super().state_bytes() + with_target + _BYTES_PER_MOVE * cnn.replay

    def rehearsal(self) -> Self:
        """Updates begin at once, so that a user's network is also trained."""
        cnn = self.cnn.changed(batch=4, replay=64, train_period=8)
        return super().rehearsal().changed(cnn=cnn)

    def counters(self) -> dict[str, tuple[int, ...]]:
        return node_counters(0)

    def new_learner(self, game: Game) -> Learner:
        from dqn_dynamic.learners.cnn.learner import DeepQNetwork

        return DeepQNetwork(self)

    def to_torch(self, model: Arrays) -> "nn.Module":
        from dqn_dynamic.learners.cnn.learner import convolutional_network
        from dqn_dynamic.learners.pytorch.learner import to_tensors

        network = convolutional_network(self)
        network.load_state_dict(to_tensors(model))
        return network.eval()
