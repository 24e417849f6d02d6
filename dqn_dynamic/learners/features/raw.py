"""The planes as they are."""

from typing import NamedTuple

import numpy as np

from dqn_dynamic.compiled.bits import first, rest
from dqn_dynamic.compiled.jit import either_method, kernel, method
from dqn_dynamic.compiled.vectors import Sparse, sparse
from dqn_dynamic.learners.base import NODES, Arrays
from dqn_dynamic.learners.features.base import Shape


@kernel
def list_inputs(planes: np.ndarray, out: Sparse) -> None:
    """The non-zero inputs, numbered 64 * plane + square."""
    out.length[0] = 0
    for plane in range(len(planes)):
        for side in range(2):
            board = planes[plane, side]
            while board:
                out.push(64 * plane + first(board), 1.0 - 2 * side)
                board = rest(board)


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
    def settle(self, weights: np.ndarray, bias: np.ndarray, learning_rate: float) -> None:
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
