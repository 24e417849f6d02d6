"""The Q-network's first layer, which holds nearly all of its weights."""

from typing import NamedTuple

import numpy as np

from dqn_dynamic.compiled.jit import method
from dqn_dynamic.compiled.vectors import (
    Sparse,
    add_outer,
    add_outer_and_sum_rows,
    blend,
    copy,
    floats,
    padded,
    row_width,
    sparse,
    sum_rows,
)


class FirstLayer(NamedTuple):
    """With dense inputs, a step waits for the next forward pass and shares its trip to memory."""

    weights: np.ndarray  # float32[features, row width]; columns past the hidden units stay zero
    bias: np.ndarray  # float32[width]
    delta: np.ndarray  # float32[width], the step for each hidden unit's sum
    owed: Sparse  # the weights are yet to gain outer(owed, delta)
    dense: bool

    @method
    def forward(self, x: Sparse, out: np.ndarray) -> None:
        if self.owed.length[0]:
            add_outer_and_sum_rows(
                out, self.bias, self.weights, x.values, self.owed.values, self.delta
            )
            self.owed.length[0] = 0
        else:
            sum_rows(out, self.bias, self.weights, x)

    @method
    def descend(self, direction: Sparse, bias_input: float) -> None:
        blend(self.bias, 1.0, self.delta, bias_input)
        if self.dense:
            copy(self.owed.values, direction.values)
            self.owed.length[0] = direction.length[0]
        else:
            add_outer(self.weights, direction, self.delta)

    @method
    def catch_up(self) -> None:
        """Needed before anything but `forward` reads the weights, or `delta` changes."""
        add_outer(self.weights, self.owed, self.delta)
        self.owed.length[0] = 0


def first_layer(features: int, hidden: int, dense: bool) -> FirstLayer:
    width = padded(hidden)
    owed = sparse(features)
    return FirstLayer(
        floats(features, row_width(hidden)), floats(width), floats(width), owed, dense
    )
