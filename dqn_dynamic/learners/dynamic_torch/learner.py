"""The compiled SOINN features under a torch head."""

from typing import cast

import numpy as np
import torch
from torch import nn

from dqn_dynamic.compiled.vectors import floats, padded
from dqn_dynamic.learners.base import Arrays, arrays_in, overwrite, prefixed, section
from dqn_dynamic.learners.dynamic.similarity import similarities
from dqn_dynamic.learners.dynamic_torch import DynamicTorchConfig
from dqn_dynamic.learners.pytorch.base import TorchLearner
from dqn_dynamic.learners.pytorch.modules import head_with, layer_sizes
from dqn_dynamic.learners.qnetwork import initial_layers


class DynamicTorch(TorchLearner):
    def __init__(self, config: DynamicTorchConfig) -> None:
        self.features = similarities(config)
        shape = self.features.shape()
        sizes = layer_sizes(config, shape.features)
        head = head_with(initial_layers(config, sizes, grows=True), sizes, config.network.leak)
        super().__init__(config, head)
        self.layer1 = cast(nn.Linear, head.layers[0])
        self.planes = np.zeros((shape.planes, 2), np.int64)
        self.census = self.features.census()
        # The first layer as p1 and p2 want it: a padded row for each node, and the bias last.
        self.rows = floats(shape.features + 1, padded(config.network.hidden))

    def evaluate(self, outputs: int) -> None:
        self.features.encode(self.planes)
        if outputs:
            self.fill_q(self.features.seen.values)

    @torch.no_grad()
    def keep(self) -> None:
        if not self.features.adapt(self.planes):
            return
        weight, bias = self.layer1.weight, self.layer1.bias
        rows = torch.from_numpy(self.rows)[:, : len(bias)]
        rows[:-1], rows[-1] = weight.T, bias
        self.features.restructure(
            self.rows[:-1], self.rows[-1], self.optimizer.param_groups[0]["lr"]
        )
        weight.copy_(rows[:-1].T)
        bias.copy_(rows[-1])
        # An empty slot gets no gradient, so from here it stays at zero until its next birth.
        empty = self.tensor(~self.features.soinns.alive.ravel())
        for moment in self.optimizer.state[weight].values():
            if moment.shape == weight.shape:
                moment[:, empty] = 0

    def learn(self, output: int, reward: float, discount: float, best_next: float) -> float:
        value = self.network(self.tensor(self.features.kept.values))[output]
        error = self.backpropagate(value, reward + discount * best_next)
        direction, bias_input = self.features.direction()
        delta = cast(torch.Tensor, self.layer1.bias.grad)
        self.layer1.weight.grad = torch.outer(delta, self.tensor(direction.values))
        delta *= bias_input
        self.optimizer.step()
        return float(error)

    def state(self) -> Arrays:
        return super().state() | prefixed(arrays_in(self.features), "features.")

    def restore(self, state: Arrays) -> None:
        super().restore(state)
        overwrite(arrays_in(self.features), section(state, "features."))

    def model(self) -> Arrays:
        return self.features.model() | super().model()

    def load(self, model: Arrays) -> None:
        self.features.load(model)
        super().load(model)
