"""The compiled SOINN features under a torch head."""

from typing import cast

import numpy as np
import torch
from torch import nn

from dqn_dynamic.archive import Arrays
from dqn_dynamic.compiled.jit import bound
from dqn_dynamic.compiled.vectors import floats, padded
from dqn_dynamic.errors import Error
from dqn_dynamic.learners.base import arrays_in, overwrite, prefixed, section, trimmed
from dqn_dynamic.learners.dynamic import Similarities
from dqn_dynamic.learners.pytorch import TorchConfig
from dqn_dynamic.learners.pytorch.learner import TorchLearner, head_with, layer_sizes, own_network
from dqn_dynamic.learners.qnetwork import initial_layers


class DynamicTorch(TorchLearner):
    """A `Learner` whose first layer takes the centred step, as the compiled one does."""

    def __init__(self, config: TorchConfig, features: Similarities) -> None:
        shape = features.shape()
        if (head := own_network(config, (shape.features,))) is None:
            sizes = layer_sizes(config, shape.features)
            head = head_with(initial_layers(config, sizes, grows=True), sizes, config.network.leak)
        super().__init__(config, head)
        self.features = features
        self.planes = np.zeros((shape.planes, 2), np.int64)
        self.layer1 = _first_linear(head, shape.features)
        self._weight = self.layer1.weight
        self._bias = self.layer1.bias
        nn.init.zeros_(self._weight)  # A birth must change no output.
        self._weight.requires_grad_(False)  # `learn` gives it the centred gradient.
        # The first layer as p1 and p2 want it: a padded row for each node, and the bias last.
        self.rows = floats(shape.features + 1, padded(self.layer1.out_features))

        self._encode = bound(features.encode, self.planes)
        self._adapt = bound(features.adapt, self.planes)
        self._bias_input = bound(features.bias_input)
        self._seen = features.seen.values[self.as_input]
        self._kept = features.kept.values[self.as_input]

    def begin_episode(self, episode: int, learning_rate: float) -> None:
        super().begin_episode(episode, learning_rate)
        self.features.enter_episode(episode)

    def write_counters(self, row: np.ndarray) -> None:
        self.features.write_counters(row)

    def first_layer(self) -> tuple[np.ndarray, np.ndarray]:
        """As `QNetwork.first_layer`. They hold the network's values only during a deletion."""
        return self.rows[:-1, : self.layer1.out_features], self.rows[-1, : self.layer1.out_features]

    @torch.no_grad()
    def head(self, sums: np.ndarray) -> np.ndarray:
        """As `QNetwork.head`. The sums stand in for the first layer's bias, with no input."""
        flat = self.tensor(sums.astype(np.float32).reshape(-1, sums.shape[-1]))
        name = next(name for name, value in self.network.named_parameters() if value is self._bias)
        nothing = flat.new_zeros(len(flat), self.layer1.in_features)
        outputs = torch.func.functional_call(self.network, {name: flat}, nothing)
        return outputs.cpu().numpy().reshape(*sums.shape[:-1], -1)

    def evaluate(self, outputs: int) -> None:
        self._encode()
        if outputs:
            self.fill_q(self._seen)

    def keep(self) -> None:
        if self._adapt():
            self._restructure()

    @torch.no_grad()
    def _restructure(self) -> None:
        weight = self._weight
        bias = self._bias
        rows = torch.from_numpy(self.rows)[:, : len(bias)]
        rows[:-1] = weight.T
        rows[-1] = bias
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
        values = self.learning(self.tensor(self._kept))
        chosen = (0, output) if self.is_own else output
        error = self.backpropagate(values, chosen, reward + discount * best_next)
        delta = cast(torch.Tensor, self._bias.grad)
        self._weight.grad = torch.outer(delta, self.tensor(self.features.step.values))
        delta.mul_(self._bias_input())
        self.optimizer.step()
        return float(error)

    def state(self) -> Arrays:
        return super().state() | prefixed(trimmed(arrays_in(self.features)), "features.")

    def restore(self, state: Arrays) -> None:
        super().restore(state)
        overwrite(arrays_in(self.features), section(state, "features."))

    def model(self) -> Arrays:
        return self.features.model() | super().model()

    def load(self, model: Arrays) -> None:
        self.features.load(model)
        super().load(model)


def _first_linear(network: nn.Module, features: int) -> nn.Linear:
    first = next((layer for layer in network.modules() if list(layer.parameters(False))), None)
    if not isinstance(first, nn.Linear) or first.in_features != features or first.bias is None:
        raise Error(
            f"With learner=dynamic_torch, your network must begin with nn.Linear({features}, …)."
        )
    return first
