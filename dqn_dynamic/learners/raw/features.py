"""The planes as they are."""

from typing import NamedTuple

import numpy as np

from dqn_dynamic.compiled.jit import either_method, method
from dqn_dynamic.compiled.vectors import Sparse, sparse
from dqn_dynamic.learners.base import NODES, Arrays
from dqn_dynamic.learners.features import Shape, list_inputs


class RawFeatures(NamedTuple):
    seen: Sparse
    kept: Sparse
    no_nodes: np.ndarray  # int64[3], a census that stays zero

    @method
    def enter_episode(self, episode: int) -> None:
        pass

    @method
    def encode(self, planes: np.ndarray) -> None:
        list_inputs(planes, self.seen)

    @method
    def adapt(self, planes: np.ndarray) -> bool:
        self.kept.assign(self.seen)
        return False

    @method
    def restructure(self, weights: np.ndarray, bias: np.ndarray, learning_rate: float) -> None:
        pass

    @either_method
    def direction(self) -> tuple[Sparse, float]:
        return self.kept, 1.0

    def census(self) -> np.ndarray:
        return self.no_nodes

    def shape(self) -> Shape:
        return Shape(len(self.seen.values) // 64, len(self.seen.values), dense=False)

    def model(self) -> Arrays:
        return {}

    def load(self, model: Arrays) -> None:
        pass


def raw_features(planes: int) -> RawFeatures:
    return RawFeatures(sparse(64 * planes), sparse(64 * planes), np.zeros(NODES, np.int64))
