"""What a Q-network needs from its features."""

from typing import NamedTuple, Protocol

import numpy as np

from dqn_dynamic.compiled.bits import first, rest
from dqn_dynamic.compiled.jit import kernel
from dqn_dynamic.compiled.vectors import Sparse
from dqn_dynamic.learners.base import Arrays


class Shape(NamedTuple):
    planes: int  # how many are read
    features: int
    dense: bool  # whether `seen` and `kept` always list every feature, in order


class Features(Protocol):
    """A NamedTuple. Feature i is the network's input i, and row i of its first layer."""

    @property
    def seen(self) -> Sparse:
        """The features of the position encoded last."""

    @property
    def kept(self) -> Sparse:
        """The features of the position to learn from."""

    def enter_episode(self, episode: int) -> None: ...

    def encode(self, planes: np.ndarray) -> None: ...

    def adapt(self, planes: np.ndarray) -> bool:
        """Keep the position encoded last, and learn from it. True if `restructure` must follow."""

    def restructure(self, weights: np.ndarray, bias: np.ndarray, learning_rate: float) -> None:
        """Do what has to change the first layer: deletions and penalties."""

    def direction(self) -> tuple[Sparse, float]:
        """What stands in for `kept`, and for the bias's constant 1, in the first layer's step."""

    def census(self) -> np.ndarray: ...

    def shape(self) -> Shape: ...

    def model(self) -> Arrays: ...

    def load(self, model: Arrays) -> None: ...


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
