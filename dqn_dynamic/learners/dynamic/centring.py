"""The centred step for the first layer.

The features of eq. (4) are all large and move together, so under plain SGD one direction swamps
the gradient. This takes out each feature's running mean and most of their common movement.
"""

from typing import NamedTuple

import numpy as np

from dqn_dynamic.compiled.jit import method
from dqn_dynamic.compiled.vectors import dot, floats
from dqn_dynamic.learners.dynamic import Update


class Centring(NamedTuple):
    means: np.ndarray  # float32[SOINNs, slots], 0 in empty slots and under plain SGD
    live: np.ndarray  # float32[SOINNs, slots], 1 or 0
    enabled: bool
    mean_rate: float
    gain: float
    common_share: float

    @method
    def centre(self, k: int, nodes: int, features: np.ndarray, out: np.ndarray) -> None:
        means, live = self.means[k], self.live[k]
        rate = np.float32(self.mean_rate if self.enabled else 0)
        for slot in range(len(out)):
            means[slot] += rate * (features[slot] - means[slot])
            out[slot] = features[slot] - means[slot]
        if self.enabled and nodes:
            gain = np.float32(self.gain)
            common = np.float32(self.common_share * dot(out, live) / nodes)
            for slot in range(len(out)):
                out[slot] = gain * (out[slot] - common) * live[slot]

    @method
    def welcome(self, k: int, slot: int, others: int) -> None:
        self.means[k, slot] = dot(self.means[k], self.live[k]) / max(others, 1)
        self.live[k, slot] = 1


def centring(count: int, slots: int, config: Update) -> Centring:
    return Centring(
        means=floats(count, slots),
        live=floats(count, slots),
        enabled=config.rule == "centred",
        mean_rate=config.mean_rate,
        gain=config.gain,
        common_share=config.common_share,
    )
