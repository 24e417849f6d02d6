"""The paper's SOINN features under a torch head, for trying ideas without writing Numba."""

from dqn_dynamic.games.base import Game
from dqn_dynamic.learners.base import Learner
from dqn_dynamic.learners.dynamic import DynamicConfig
from dqn_dynamic.learners.pytorch import TorchConfig


class DynamicTorchConfig(TorchConfig, DynamicConfig):
    behaviour = 1

    def new_learner(self, game: Game) -> Learner:
        from dqn_dynamic.learners.dynamic_torch.learner import DynamicTorch

        return DynamicTorch(self, self.new_features())
