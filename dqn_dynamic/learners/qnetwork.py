"""The compiled Q-network: features, one leaky-ReLU layer, and online SGD on eq. (1)."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dqn_dynamic.compiled.bits import first, rest
from dqn_dynamic.compiled.jit import method
from dqn_dynamic.compiled.random import Purpose
from dqn_dynamic.compiled.vectors import blend, copy, dot, floats, padded
from dqn_dynamic.component import Config
from dqn_dynamic.learners.base import Arrays, arrays_in, output_count, overwrite
from dqn_dynamic.learners.features import Features
from dqn_dynamic.learners.first_layer import FirstLayer, first_layer


class QNetwork(NamedTuple):
    features: Features
    planes: np.ndarray  # int64[planes, 2]
    q: np.ndarray  # float32[64]
    census: np.ndarray  # the features' own
    layer1: FirstLayer
    w2: np.ndarray  # float32[outputs, width]
    b2: np.ndarray  # float32[outputs]
    seen_sums: np.ndarray  # float32[width], the hidden layer's input for `features.seen`
    kept_sums: np.ndarray  # float32[width], the same for `features.kept`
    seen_is_stale: np.ndarray  # bool[1]
    activations: np.ndarray  # float32[width]
    learning_rate: np.ndarray  # float64[1]
    hidden: int
    leak: float
    alpha: float
    td_clip: float

    @method
    def begin_episode(self, episode: int, learning_rate: float) -> None:
        self.learning_rate[0] = learning_rate
        self.features.enter_episode(episode)

    @method
    def activate(self, sums: np.ndarray) -> None:
        leak = np.float32(self.leak)
        for unit in range(len(sums)):
            self.activations[unit] = sums[unit] if sums[unit] > 0 else leak * sums[unit]

    @method
    def evaluate(self, outputs: int) -> None:
        self.features.encode(self.planes)
        self.layer1.forward(self.features.seen, self.seen_sums)
        self.seen_is_stale[0] = False
        self.activate(self.seen_sums)
        while outputs:
            output, outputs = first(outputs), rest(outputs)
            self.q[output] = dot(self.w2[output], self.activations) + self.b2[output]

    @method
    def keep(self) -> None:
        is_due = self.features.adapt(self.planes)
        if is_due:
            self.layer1.catch_up()
            self.features.restructure(self.layer1.weights, self.layer1.bias, self.learning_rate[0])
        if is_due or self.seen_is_stale[0]:
            self.layer1.forward(self.features.kept, self.kept_sums)
        else:
            copy(self.kept_sums, self.seen_sums)

    @method
    def learn(self, output: int, reward: float, discount: float, best_next: float) -> float:
        self.activate(self.kept_sums)
        self.layer1.catch_up()
        row, delta = self.w2[output], self.layer1.delta
        error = reward + discount * best_next - (dot(row, self.activations) + self.b2[output])
        clipped = min(max(error, -self.td_clip), self.td_clip)
        step = np.float32(self.learning_rate[0] * self.alpha * clipped)
        leaky_step = step * np.float32(self.leak)
        for unit in range(len(row)):
            delta[unit] = row[unit] * (step if self.kept_sums[unit] > 0 else leaky_step)
        blend(row, 1.0, self.activations, np.float64(step))
        self.b2[output] += step
        direction, bias_input = self.features.direction()
        self.layer1.descend(direction, bias_input)
        self.seen_is_stale[0] = not self.layer1.dense
        if self.layer1.dense:
            # The step has rank one, so the next position's sums can follow it without a pass.
            overlap = dot(direction.values, self.features.seen.values)
            blend(self.seen_sums, 1.0, delta, overlap + bias_input)
        return error

    def layers(self) -> Arrays:
        """Views in torch's layout."""
        self.layer1.catch_up()
        return {
            "layers.0.weight": self.layer1.weights[:, : self.hidden].T,
            "layers.0.bias": self.layer1.bias[: self.hidden],
            "layers.1.weight": self.w2[:, : self.hidden],
            "layers.1.bias": self.b2,
        }

    def first_layer(self) -> tuple[np.ndarray, np.ndarray]:
        """Its weights, with a row for each feature, and its bias, as deletions change them."""
        return self.layer1.weights[:, : self.hidden], self.layer1.bias[: self.hidden]

    def head(self, sums: np.ndarray) -> np.ndarray:
        """The outputs for any number of the first layer's sums."""
        return (
            np.maximum(sums, np.float32(self.leak) * sums) @ self.w2[:, : self.hidden].T + self.b2
        )

    def state(self) -> Arrays:
        return arrays_in(self)

    def restore(self, state: Arrays) -> None:
        overwrite(self.state(), state)

    def model(self) -> Arrays:
        return self.features.model() | self.layers()

    def load(self, model: Arrays) -> None:
        self.features.load(model)
        overwrite(self.layers(), {name: model[name] for name in self.layers()})


def initial_layers(config: Config, sizes: list[int], grows: bool) -> Arrays:
    """Fully connected layers, uniform within 1/sqrt(inputs). New SOINN nodes start at zero."""
    rng = np.random.default_rng([config.seed, Purpose.WEIGHTS])
    layers = {}
    for index, (inputs, outputs) in enumerate(pairwise(sizes)):
        bound = inputs**-0.5
        layers[f"layers.{index}.weight"] = rng.uniform(-bound, bound, (outputs, inputs))
        layers[f"layers.{index}.bias"] = np.zeros(outputs)
    if grows:
        layers["layers.0.weight"][...] = 0
    layers["layers.0.bias"] += config.network.initial_bias
    return {name: array.astype(np.float32) for name, array in layers.items()}


def q_network(config: Config, features: Features) -> QNetwork:
    planes, inputs, dense = features.shape()
    hidden, outputs = config.network.hidden, output_count(config)
    width = padded(hidden)
    network = QNetwork(
        features=features,
        planes=np.zeros((planes, 2), np.int64),
        q=floats(64),
        census=features.census(),
        layer1=first_layer(inputs, hidden, dense),
        w2=floats(outputs, width),
        b2=floats(outputs),
        seen_sums=floats(width),
        kept_sums=floats(width),
        seen_is_stale=np.zeros(1, bool),
        activations=floats(width),
        learning_rate=np.zeros(1),
        hidden=hidden,
        leak=config.network.leak,
        alpha=config.q.alpha,
        td_clip=config.q.td_clip,
    )
    grows = "alive" in features.model()
    overwrite(network.layers(), initial_layers(config, [inputs, hidden, outputs], grows))
    return network
