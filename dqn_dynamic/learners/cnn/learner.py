"""The Deep Q-Network that the paper compares with: convolutions, replay and a target network."""

import copy
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn.functional import conv2d, leaky_relu_

from dqn_dynamic.archive import Arrays
from dqn_dynamic.compiled.bits import unpack
from dqn_dynamic.compiled.random import Purpose
from dqn_dynamic.learners.base import arrays_in, overwrite, prefixed, section
from dqn_dynamic.learners.pytorch.learner import (
    Head,
    TorchLearner,
    layer_sizes,
    own_network,
    to_arrays,
    to_tensors,
)

if TYPE_CHECKING:
    from dqn_dynamic.learners.cnn import CnnConfig


class ConvolutionalNetwork(Head):
    """3×3 convolutions over planes [batch, 4, 8, 8], and then a `Head`."""

    def __init__(self, config: "CnnConfig") -> None:
        super().__init__(layer_sizes(config, 64 * config.cnn.channels), config.network.leak)
        self._head_parameters = 2 * len(self.layers)  # The head's parameters come first.
        widths = [4, *[config.cnn.channels] * config.cnn.convolutions]
        self.convolutions = nn.ModuleList(
            nn.Conv2d(*pair, kernel_size=3, padding=1) for pair in pairwise(widths)
        )

    def outputs(self, weights: list[torch.Tensor], x: torch.Tensor) -> torch.Tensor:
        for at in range(self._head_parameters, len(weights), 2):
            x = leaky_relu_(conv2d(x, weights[at], weights[at + 1], 1, 1), self.leak)
        return super().outputs(weights[: self._head_parameters], x.flatten(-3))


def convolutional_network(config: "CnnConfig") -> nn.Module:
    """The user's network if the config names one, or else ours. The seed fixes its weights."""
    if (own := own_network(config, (4, 8, 8))) is not None:
        return own
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(config.seed)
        return ConvolutionalNetwork(config)


class Replay(NamedTuple):
    """The latest moves, in a ring."""

    before: np.ndarray  # int64[capacity, 4, 2]
    after: np.ndarray  # int64[capacity, 4, 2]
    legal: np.ndarray  # int64[capacity, 1, 2], the moves that are legal after, as a plane
    move: np.ndarray  # int64[capacity]
    reward: np.ndarray  # float32[capacity]
    discount: np.ndarray  # float32[capacity], negative where the opponent moves next
    seen: np.ndarray  # int64[1], moves so far


class DeepQNetwork(TorchLearner):
    """A `Learner` that trains on batches of its latest moves, as the settings under `cnn` say."""

    def __init__(self, config: "CnnConfig") -> None:
        super().__init__(config, convolutional_network(config))
        self._settings = config.cnn
        capacity = config.cnn.replay
        self.target = copy.deepcopy(self.network)
        self.planes = np.zeros((4, 2), np.int64)
        self.kept_planes = self.planes.copy()
        self.kept_q = self.q.copy()
        self._legal = 0  # in the position evaluated last
        self.replay = Replay(
            before=np.zeros((capacity, 4, 2), np.int64),
            after=np.zeros((capacity, 4, 2), np.int64),
            legal=np.zeros((capacity, 1, 2), np.int64),
            move=np.zeros(capacity, np.int64),
            reward=np.zeros(capacity, np.float32),
            discount=np.zeros(capacity, np.float32),
            seen=np.zeros(1, np.int64),
        )

    def evaluate(self, outputs: int) -> None:
        self._legal = outputs
        self.fill_q(unpack(self.planes)[self.as_input])

    def keep(self) -> None:
        self.kept_planes[...] = self.planes
        self.kept_q[...] = self.q

    def learn(self, output: int, reward: float, discount: float, best_next: float) -> float:
        replay = self.replay
        settings = self._settings
        at = replay.seen[0] % settings.replay
        replay.before[at] = self.kept_planes
        replay.after[at] = self.planes
        replay.legal[at, 0, 0] = self._legal
        replay.move[at] = output
        replay.reward[at] = reward
        replay.discount[at] = discount
        replay.seen[0] += 1
        seen = int(replay.seen[0])
        if seen >= settings.batch and seen % settings.train_period == 0:
            rng = np.random.default_rng([self.config.seed, Purpose.REPLAY, seen])
            self._train(rng.integers(min(seen, settings.replay), size=settings.batch))
        if seen % settings.target_period == 0:
            self.target.load_state_dict(self.network.state_dict())
        return reward + discount * best_next - float(self.kept_q[output])

    def _train(self, batch: np.ndarray) -> None:
        replay = self.replay
        after = unpack(replay.after[batch])
        with torch.no_grad():
            later = self.target(self.tensor(after)).numpy(force=True)
        is_legal = unpack(replay.legal[batch]).reshape(later.shape) != 0
        best_next = np.where(is_legal, later, -np.inf).max(1)
        targets = replay.reward[batch] + replay.discount[batch] * best_next
        values = self.learning(self.tensor(unpack(replay.before[batch])))
        self.backpropagate(values, (np.arange(len(batch)), replay.move[batch]), targets)
        self.optimizer.step()

    def write_counters(self, row: np.ndarray) -> None:
        pass

    def state(self) -> Arrays:
        target = prefixed(to_arrays(self.target.state_dict()), "target.")
        return super().state() | target | prefixed(arrays_in(self.replay), "replay.")

    def restore(self, state: Arrays) -> None:
        super().restore(state)
        self.target.load_state_dict(to_tensors(section(state, "target.")))
        overwrite(arrays_in(self.replay), section(state, "replay."))
