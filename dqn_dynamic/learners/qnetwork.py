"""The compiled Q-network: any features, one leaky-ReLU layer, and online SGD on eq. (1)."""

from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from dqn_dynamic.archive import Arrays
from dqn_dynamic.compiled.bits import first, rest
from dqn_dynamic.compiled.jit import method
from dqn_dynamic.compiled.random import Purpose
from dqn_dynamic.compiled.vectors import (
    Sparse,
    add_outer,
    add_outer_and_sum_rows,
    blend,
    copy,
    dot,
    floats,
    padded,
    row_width,
    sparse,
    sum_rows,
)
from dqn_dynamic.component import Config
from dqn_dynamic.learners.base import arrays_in, overwrite, trimmed
from dqn_dynamic.learners.method import td_step


class FeatureShape(NamedTuple):
    """What a network must know of its features before it is built."""

    planes: int  # how many are read
    features: int
    dense: bool  # whether `seen` and `kept` always list every feature, in order
    grows: bool  # whether features come and go, so that their weights must start at zero


class Features(Protocol):
    """A NamedTuple whose first six methods are compiled.

    Feature i is the network's input i, and row i of its first layer. `planes` is int64[n, 2].
    """

    @property
    def seen(self) -> Sparse:
        """The features of the position encoded last."""

    @property
    def kept(self) -> Sparse:
        """The features of the position to learn from."""

    def enter_episode(self, episode: int) -> None:
        """Called before each self-play game."""

    def encode(self, planes: np.ndarray) -> None:
        """Fill `seen`. Learns nothing."""

    def adapt(self, planes: np.ndarray) -> bool:
        """Keep the position encoded last, and learn from it. True if `restructure` must follow."""

    def restructure(self, weights: np.ndarray, bias: np.ndarray, learning_rate: float) -> None:
        """Apply deletions and penalties to the first layer: [features, hidden] and [hidden]."""

    def direction(self) -> tuple[Sparse, float]:
        """What stands in for `kept`, and for the bias's constant 1, in the first layer's step."""

    def write_counters(self, row: np.ndarray) -> None:
        """As `Learner.write_counters`."""

    def shape(self) -> FeatureShape:
        """Their sizes, which never change."""

    def model(self) -> Arrays:
        """Their part of a stored model."""

    def load(self, model: Arrays) -> None:
        """Take over their part of a stored model."""


class FirstLayer(NamedTuple):
    """The layer that holds nearly all of the weights.

    With dense inputs, a step waits for the next forward pass and shares its trip to memory.
    """

    weights: np.ndarray  # float32[features, row width]; columns past the hidden units stay zero
    bias: np.ndarray  # float32[width]
    delta: np.ndarray  # float32[width], the step for each hidden unit's sum
    pending_update: Sparse  # The weights are yet to gain outer(pending_update, delta).
    dense: bool

    @method
    def forward(self, x: Sparse, out: np.ndarray) -> None:
        """out = bias + x @ weights"""
        pending = self.pending_update
        if pending.length[0]:
            add_outer_and_sum_rows(
                out, self.bias, self.weights, x.values, pending.values, self.delta
            )
            pending.length[0] = 0
        else:
            sum_rows(out, self.bias, self.weights, x)

    @method
    def descend(self, direction: Sparse, bias_input: float) -> None:
        """weights += outer(direction, delta), and bias += bias_input * delta"""
        blend(self.bias, 1.0, self.delta, bias_input)
        if self.dense:
            copy(self.pending_update.values, direction.values)
            self.pending_update.length[0] = direction.length[0]
        else:
            add_outer(self.weights, direction, self.delta)

    @method
    def flush(self) -> None:
        """Apply the pending step. Call it before reading the weights or changing `delta`."""
        add_outer(self.weights, self.pending_update, self.delta)
        self.pending_update.length[0] = 0


class QNetwork(NamedTuple):
    """A compiled `Learner`. Its `width` is the hidden units, padded to whole blocks."""

    features: Features
    planes: np.ndarray  # int64[planes, 2]
    q: np.ndarray  # float32[64]
    layer1: FirstLayer
    w2: np.ndarray  # float32[outputs, width]
    b2: np.ndarray  # float32[outputs]
    seen_sums: np.ndarray  # float32[width], the hidden layer's input for `features.seen`
    kept_sums: np.ndarray  # float32[width], the same for `features.kept`
    seen_is_stale: np.ndarray  # bool[1], whether a step has outdated `seen_sums`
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
        """Fill `activations` with the leaky ReLU of the hidden units' sums."""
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
            output = first(outputs)
            outputs = rest(outputs)
            self.q[output] = dot(self.w2[output], self.activations) + self.b2[output]

    @method
    def keep(self) -> None:
        must_restructure = self.features.adapt(self.planes)
        if must_restructure:
            self.layer1.flush()
            self.features.restructure(self.layer1.weights, self.layer1.bias, self.learning_rate[0])
        if must_restructure or self.seen_is_stale[0]:
            self.layer1.forward(self.features.kept, self.kept_sums)
        else:
            copy(self.kept_sums, self.seen_sums)

    @method
    def learn(self, output: int, reward: float, discount: float, best_next: float) -> float:
        self.activate(self.kept_sums)
        self.layer1.flush()
        row = self.w2[output]
        value = dot(row, self.activations) + self.b2[output]
        rate = self.learning_rate[0] * self.alpha
        error, exact_step = td_step(value, reward, discount, best_next, rate, self.td_clip)

        step = np.float32(exact_step)
        leaky_step = step * np.float32(self.leak)
        delta = self.layer1.delta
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

    @method
    def write_counters(self, row: np.ndarray) -> None:
        self.features.write_counters(row)

    def hidden_units(self) -> np.ndarray:
        return self.activations[: self.hidden].copy()

    def layers(self) -> Arrays:
        """Views of the weights, in torch's layout and under the names of a stored model."""
        self.layer1.flush()
        weights, bias = self.first_layer()
        return {
            "layers.0.weight": weights.T,
            "layers.0.bias": bias,
            "layers.1.weight": self.w2[:, : self.hidden],
            "layers.1.bias": self.b2,
        }

    def first_layer(self) -> tuple[np.ndarray, np.ndarray]:
        """Views of the weights [features, hidden] and the bias [hidden] that deletions change."""
        return self.layer1.weights[:, : self.hidden], self.layer1.bias[: self.hidden]

    def head(self, sums: np.ndarray) -> np.ndarray:
        """The outputs [..., outputs] for the first layer's sums [..., hidden], in NumPy."""
        activations = np.maximum(sums, np.float32(self.leak) * sums)
        return activations @ self.w2[:, : self.hidden].T + self.b2

    def state(self) -> Arrays:
        return trimmed(arrays_in(self))

    def restore(self, state: Arrays) -> None:
        overwrite(arrays_in(self), state)

    def model(self) -> Arrays:
        return self.features.model() | self.layers()

    def load(self, model: Arrays) -> None:
        self.features.load(model)
        layers = self.layers()
        overwrite(layers, {name: model[name] for name in layers})


def initial_layers(config: Config, sizes: list[int], grows: bool) -> Arrays:
    """Fully connected layers of these sizes, with weights uniform within ±1/sqrt(inputs).

    If the features grow, the first layer's weights are zero, so that a birth changes no output.
    """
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
    """An untrained network over these features."""
    planes, inputs, dense, grows = features.shape()
    hidden = config.network.hidden
    outputs = config.output_count()
    width = padded(hidden)
    network = QNetwork(
        features=features,
        planes=np.zeros((planes, 2), np.int64),
        q=floats(64),
        layer1=FirstLayer(
            floats(inputs, row_width(hidden)), floats(width), floats(width), sparse(inputs), dense
        ),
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
    overwrite(network.layers(), initial_layers(config, [inputs, hidden, outputs], grows))
    return network
