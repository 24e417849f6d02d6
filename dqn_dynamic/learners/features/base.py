"""What a Q-network needs from its features."""

from typing import Protocol

import numpy as np

from dqn_dynamic.compiled.vectors import Sparse
from dqn_dynamic.learners.base import Arrays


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
        """Keep the position encoded last, and learn from it. True if `settle` must follow."""

    def settle(self, weights: np.ndarray, bias: np.ndarray, learning_rate: float) -> None:
        """Do what has to change the first layer: deletions and penalties."""

    def direction(self) -> tuple[Sparse, float]:
        """What stands in for `kept`, and for the bias's constant 1, in the first layer's step."""

    def overlap(self) -> float:
        """The dot product of `direction` and `seen`; NaN where a forward pass is cheaper."""

    def census(self) -> np.ndarray: ...

    def shape(self) -> tuple[int, int]:
        """How many planes are read, and how many features there are."""

    def model(self) -> Arrays: ...

    def load(self, model: Arrays) -> None: ...
