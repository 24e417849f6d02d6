"""L1 and group-lasso penalties on the first layer.

A whole clean-up period's worth is applied at once, as a proximal step just before p2 looks. That
costs next to nothing, and it leaves exact zeros, which a gradient step would overshoot.
"""

from typing import NamedTuple

import numpy as np

from dqn_dynamic.compiled.jit import method
from dqn_dynamic.compiled.vectors import blend, dot


class Penalties(NamedTuple):
    l1: float
    group_lasso: float

    @method
    def shrink(self, weights: np.ndarray, bias: np.ndarray, means: np.ndarray, step: float) -> None:
        """The bias takes over the mean effect of what the weights lose, as in a centred step."""
        if self.l1 == 0 and self.group_lasso == 0:
            return
        cut = np.float32(step * self.l1)
        for slot in range(len(weights)):
            row = weights[slot]
            blend(bias, 1.0, row, np.float64(means[slot]))
            for unit in range(len(row)):
                row[unit] -= min(max(row[unit], -cut), cut)
            length = np.sqrt(dot(row, row))
            if length:
                blend(row, max(0.0, 1 - step * self.group_lasso / length), row, 0.0)
            blend(bias, 1.0, row, -np.float64(means[slot]))
