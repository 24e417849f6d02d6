"""Many small SOINNs, each over one shape of squares wherever the board's symmetries put it.

Each placement switches on its winning node, so the network is an n-tuple network that grows its
own entries. A shape has few patterns, so each pattern's winner is remembered until a SOINN changes.
"""

from typing import NamedTuple

import numpy as np

from dqn_dynamic.compiled.jit import either_method, method
from dqn_dynamic.compiled.vectors import Sparse, floats, padded, sparse, sum_rows
from dqn_dynamic.learners.base import NODES, Arrays
from dqn_dynamic.learners.deletion import EPISODE, Deletion, deletion_rules
from dqn_dynamic.learners.features import Shape, list_inputs
from dqn_dynamic.learners.patches import PatchesConfig
from dqn_dynamic.learners.soinn.graph import DOOMED, INPUTS_SEEN, NONE, SIZE, Soinn, empty_soinns
from dqn_dynamic.learners.soinn.prototypes import Input, empty_input

_GROWING, _GENERATION = range(2)
_NO_INPUT = -1


class Patches(NamedTuple):
    """Placement k * symmetries + s is shape k under symmetry s."""

    soinns: Soinn
    deletion: Deletion
    inputs: np.ndarray  # int64[shapes, symmetries, longest shape], 64 * plane + square
    digits: np.ndarray  # float32[inputs, placements], an input's power of 3 in each placement
    origins: np.ndarray  # float32[placements], the pattern number of an empty patch
    patterns: np.ndarray  # float32[placements]
    memory: np.ndarray  # int32[patterns, 2]: the winner's feature, and the generation it is from
    status: np.ndarray  # int64[2]
    growth_episodes: int
    nonzero: Sparse
    x: Input
    seen: Sparse
    kept: Sparse

    @method
    def enter_episode(self, episode: int) -> None:
        self.status[_GROWING] = episode < self.growth_episodes
        self.deletion.link[EPISODE] = episode

    @method
    def match(self, k: int, symmetry: int, planes: np.ndarray) -> None:
        self.x.clear()
        for dimension, index in enumerate(self.inputs[k, symmetry]):
            plane, square = divmod(index, 64)
            if index != _NO_INPUT and (planes[plane, 0] | planes[plane, 1]) >> square & 1:
                self.x.put(dimension, 1.0 if planes[plane, 0] >> square & 1 else -1.0)
        self.soinns.at(k).measure(self.x)

    @method
    def encode(self, planes: np.ndarray) -> None:
        list_inputs(planes, self.nonzero)
        sum_rows(self.patterns, self.origins, self.digits, self.nonzero)
        shapes, symmetries, _ = self.inputs.shape
        generation = self.status[_GENERATION]
        for placement in range(shapes * symmetries):
            pattern = np.uint32(self.patterns[placement])
            if self.memory[pattern, 1] != generation:
                k, symmetry = divmod(placement, symmetries)
                self.match(k, symmetry, planes)
                winner = self.soinns.at(k).exact_winner(self.x)
                self.memory[pattern, 0] = k * self.soinns.alive.shape[1] + winner
                self.memory[pattern, 1] = generation
            self.seen.indices[placement] = self.memory[pattern, 0]

    @method
    def adapt(self, planes: np.ndarray) -> bool:
        """Each SOINN learns one placement of each position, taking the symmetries in turn."""
        self.kept.assign(self.seen)
        if not self.status[_GROWING]:
            return False
        self.status[_GENERATION] += 1
        self.deletion.remember(self.soinns.counts[0, INPUTS_SEEN], planes)
        is_due = False
        for k in range(len(self.inputs)):
            soinn = self.soinns.at(k)
            self.match(k, soinn.counts[INPUTS_SEEN] % self.inputs.shape[1], planes)
            if soinn.absorb(self.x) != NONE:
                self.deletion.census[NODES + k] = soinn.counts[SIZE]
            is_due |= soinn.counts[DOOMED] > 0 or soinn.cleanup_is_due()
        return is_due

    @method
    def restructure(self, weights: np.ndarray, bias: np.ndarray, learning_rate: float) -> None:
        slots = self.soinns.alive.shape[1]
        for k in range(len(self.inputs)):
            self.deletion.prune(self.soinns.at(k), k, weights[k * slots : (k + 1) * slots])
        for entry in range(self.kept.length[0]):
            k, slot = divmod(self.kept.indices[entry], slots)
            self.kept.values[entry] *= self.soinns.alive[k, slot]

    @either_method
    def direction(self) -> tuple[Sparse, float]:
        return self.kept, 1.0

    def running_means(self) -> None:
        return None

    def placements(self, config: PatchesConfig) -> np.ndarray:
        return self.inputs

    def read_out(self, distances: np.ndarray) -> np.ndarray:
        """How many placements each node wins, from distances [positions, placements, slots]."""
        counts = np.zeros(distances.shape[::2], np.float32)
        np.add.at(counts, (np.arange(len(counts))[:, None], distances.argmin(-1)), 1)
        return counts

    def census(self) -> np.ndarray:
        return self.deletion.census

    def shape(self) -> Shape:
        return Shape(len(self.digits) // 64, self.soinns.alive.size, dense=False)

    def model(self) -> Arrays:
        return self.soinns.model() | {"inputs": self.inputs}

    def load(self, model: Arrays) -> None:
        self.soinns.load(model)


def patches(config: PatchesConfig, symmetries: np.ndarray) -> Patches:
    shapes = [np.array(shape) for shape in config.prototype_inputs()]
    longest, placements = max(map(len, shapes)), len(shapes) * len(symmetries)
    planes = int(max(map(max, shapes))) // 64 + 1
    inputs = np.full((len(shapes), len(symmetries), longest), _NO_INPUT)
    digits, origins = floats(64 * planes, padded(placements)), floats(padded(placements))
    # Patterns are numbered in balanced ternary. The limits on shapes keep that exact in float32.
    pattern_count = 0
    for k, shape in enumerate(shapes):
        inputs[k, :, : len(shape)] = shape - shape % 64 + symmetries[:, shape % 64]
        for placement, placed in enumerate(inputs[k, :, : len(shape)], k * len(symmetries)):
            digits[placed, placement] = 3 ** np.arange(len(shape))
            origins[placement] = pattern_count + 3 ** len(shape) // 2
        pattern_count += 3 ** len(shape)
    seen = sparse(placements)
    seen.values[:placements], seen.length[0] = 1, placements
    return Patches(
        soinns=empty_soinns(len(shapes), longest, config.soinn),
        deletion=deletion_rules(config, len(shapes), planes),
        inputs=inputs,
        digits=digits,
        origins=origins,
        patterns=floats(padded(placements)),
        memory=np.zeros((pattern_count, 2), np.int32),
        status=np.array([True, 1]),
        growth_episodes=config.patches.growth_episodes,
        nonzero=sparse(64 * planes),
        x=empty_input(longest),
        seen=seen,
        kept=sparse(placements),
    )
