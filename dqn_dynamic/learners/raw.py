"""The control: the planes straight into the compiled Q-network."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dqn_dynamic.archive import Arrays
from dqn_dynamic.compiled.bits import first, rest
from dqn_dynamic.compiled.jit import jitable_method, method
from dqn_dynamic.compiled.vectors import Sparse, sparse
from dqn_dynamic.component import Config
from dqn_dynamic.games.base import Game
from dqn_dynamic.learners.base import Learner
from dqn_dynamic.learners.qnetwork import FeatureShape, q_network
from dqn_dynamic.learners.soinn.settings import node_counters
from dqn_dynamic.settings import Section, setting

if TYPE_CHECKING:
    from torch import nn


class RawSettings(Section):
    planes: int = setting(4, "How many of the four planes the network sees.", ge=1, le=4)


class RawFeatures(NamedTuple):
    """The simplest `Features`: the planes' squares as they are, numbered 64 * plane + square."""

    seen: Sparse
    kept: Sparse

    @method
    def enter_episode(self, episode: int) -> None:
        pass

    @method
    def encode(self, planes: np.ndarray) -> None:
        self.seen.length[0] = 0
        for plane in range(len(planes)):
            for side in range(2):
                board = planes[plane, side]
                while board:
                    self.seen.push(64 * plane + first(board), 1.0 - 2 * side)
                    board = rest(board)

    @method
    def adapt(self, planes: np.ndarray) -> bool:
        self.kept.assign(self.seen)
        return False

    @method
    def restructure(self, weights: np.ndarray, bias: np.ndarray, learning_rate: float) -> None:
        pass

    @jitable_method
    def direction(self) -> tuple[Sparse, float]:
        return self.kept, 1.0

    @method
    def write_counters(self, row: np.ndarray) -> None:
        pass

    def shape(self) -> FeatureShape:
        inputs = len(self.seen.values)
        return FeatureShape(inputs // 64, inputs, dense=False, grows=False)

    def model(self) -> Arrays:
        return {}

    def load(self, model: Arrays) -> None:
        pass


class RawConfig(Config):
    behaviour = 1

    raw: RawSettings = RawSettings()

    def counters(self) -> dict[str, tuple[int, ...]]:
        return node_counters(0)

    def unused_settings(self) -> set[str]:
        unused = super().unused_settings()
        return unused if self.game_facts().planes else unused | {"raw.planes"}

    def new_learner(self, game: Game) -> Learner:
        inputs = 64 * self._plane_count()
        return q_network(self, RawFeatures(sparse(inputs), sparse(inputs)))

    def to_torch(self, model: Arrays) -> "nn.Module":
        from dqn_dynamic.learners.pytorch.export import over_planes

        return over_planes(self, model, self._plane_count())

    def _plane_count(self) -> int:
        facts = self.game_facts()
        return self.raw.planes if facts.planes else facts.plane_count
