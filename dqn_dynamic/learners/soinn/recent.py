"""The network on some recent positions, in NumPy, touching nothing that training reads."""

from typing import Any

import numpy as np

from dqn_dynamic.compiled.bits import unpack
from dqn_dynamic.learners.deletion import EPISODE, RECENT_STRIDE
from dqn_dynamic.learners.soinn.graph import INPUTS_SEEN

_LEGAL = slice(64, 128)


class Recent:
    """`inputs` is [SOINNs, placements, dimensions], numbered 64 * plane + square, or -1.

    The positions are those at an episode's first look. So are the other SOINNs' features, while
    those of the SOINN in question follow its nodes.
    """

    def __init__(self, learner: Any, inputs: np.ndarray) -> None:
        self._learner, self._features, self._inputs = learner, learner.features, inputs
        self._episode = -1
        self._distances: dict[int, tuple[int, np.ndarray]] = {}
        self._read: dict[int, tuple[Any, np.ndarray]] = {}

    def features(self, k: int) -> np.ndarray:
        self._keep_up()
        soinn = self._features.soinns.at(k)
        seen = int(soinn.counts[INPUTS_SEEN])
        if self._distances.get(k, (None,))[0] != seen:
            x, vectors = self._x[:, k], soinn.prototypes.vectors[:, : self._x.shape[-1]]
            products = (x.reshape(-1, x.shape[-1]) @ vectors.T).reshape(*x.shape[:2], -1)
            lengths = (x * x).sum(-1, keepdims=True) + (vectors * vectors).sum(-1)
            self._distances[k] = seen, np.maximum(lengths - 2 * products, 0)
        if self._read.get(k, (None,))[0] != (state := (seen, soinn.alive.tobytes())):
            distances = np.where(soinn.alive, self._distances[k][1], np.inf)
            self._read[k] = state, self._features.read_out(distances)
        return self._read[k][1]

    def outputs(self, k: int, change: np.ndarray | float = 0.0) -> np.ndarray:
        self.features(k)
        soinns, (weights, bias) = range(len(self._inputs)), self._learner.first_layer()
        features = np.hstack(
            [self._read[i][1] if i in self._read else self.features(i) for i in soinns]
        )
        return self._learner.head(features @ weights + bias + change)

    def shift(self, before: np.ndarray, after: np.ndarray) -> float:
        """The mean size of the change, over the legal moves where the positions show them."""
        legal = self._planes[:, _LEGAL] != 0
        counts = legal if legal.shape == after.shape and legal.any() else np.ones(after.shape, bool)
        return float(np.abs(after - before)[counts].mean())

    def _keep_up(self) -> None:
        deletion = self._features.deletion
        if self._episode != deletion.link[EPISODE]:
            self._episode = deletion.link[EPISODE]
            kept = -(-self._features.soinns.counts[0, INPUTS_SEEN] // RECENT_STRIDE)
            self._planes = unpack(deletion.recent[:kept]).reshape(len(deletion.recent[:kept]), -1)
            self._x = self._planes[:, self._inputs] * (self._inputs >= 0)
            self._distances, self._read = {}, {}
