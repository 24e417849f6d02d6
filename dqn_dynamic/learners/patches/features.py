"""Many small SOINNs, each over one shape of squares wherever the board's symmetries put it.

Each placement switches on its winning node, so the network is an n-tuple network that grows its
own entries. A shape has few patterns, so each pattern's winner is remembered until a SOINN changes.
"""

from typing import NamedTuple

import numpy as np

from dqn_dynamic.compiled.jit import either_method, method
from dqn_dynamic.compiled.vectors import Sparse, sparse
from dqn_dynamic.learners.base import NODES, Arrays
from dqn_dynamic.learners.deletion import EPISODE, Deletion, deletion_rules
from dqn_dynamic.learners.features import Shape
from dqn_dynamic.learners.patches import PatchesConfig
from dqn_dynamic.learners.patches.patterns import NO_INPUT, Patterns, patterns
from dqn_dynamic.learners.soinn.graph import DOOMED, INPUTS_SEEN, NONE, SIZE, Soinn, empty_soinns
from dqn_dynamic.learners.soinn.prototypes import Input, empty_input

_WAITING, _LEARNED = range(2)


class Patches(NamedTuple):
    """Placement k * symmetries + s is shape k under symmetry s."""

    soinns: Soinn
    deletion: Deletion
    inputs: np.ndarray  # int64[shapes, symmetries, longest shape], 64 * plane + square
    cache: Patterns
    batch: np.ndarray  # int64[positions, planes, 2], for the SOINNs to learn
    positions: np.ndarray  # int64[2]: those in the batch, and all that the network has learned
    visits: np.ndarray  # int64[features], how often the network has learned from each
    growth_episodes: int
    rare_gain: float
    x: Input
    seen: Sparse
    kept: Sparse
    step: Sparse

    @method
    def enter_episode(self, episode: int) -> None:
        self.deletion.link[EPISODE] = episode

    @method
    def read_patch(self, k: int, symmetry: int, planes: np.ndarray) -> None:
        """Without a branch on what a square holds, which could not be predicted."""
        entries, length = self.x.entries, 0
        for dimension, index in enumerate(self.inputs[k, symmetry]):
            plane, square = np.uint32(max(index, 0) >> 6), index & 63
            value = (planes[plane, 0] >> square & 1) - (planes[plane, 1] >> square & 1)
            value *= index != NO_INPUT
            self.x.dense[dimension] = entries.values[np.uint32(length)] = value
            entries.indices[np.uint32(length)] = dimension
            length += value != 0
        entries.length[0] = length

    @method
    def encode(self, planes: np.ndarray) -> None:
        cache, (shapes, symmetries, _) = self.cache, self.inputs.shape
        cache.show(planes)
        unknown = 0
        for placement in range(shapes * symmetries):
            feature = cache.winners[np.uint32(cache.numbers[placement])] - 1
            self.seen.indices[placement], unknown = feature, unknown | feature
        if unknown >= 0:
            return
        for k in range(shapes):
            soinn = self.soinns.at(k)
            for symmetry in range(symmetries):
                placement = k * symmetries + symmetry
                pattern = int(cache.numbers[placement])
                if not cache.winners[pattern]:
                    self.read_patch(k, symmetry, planes)
                    cache.note_winner(pattern, k * len(soinn.alive) + soinn.exact_winner(self.x))
                self.seen.indices[placement] = cache.winners[pattern] - 1

    @method
    def adapt(self, planes: np.ndarray) -> bool:
        self.kept.assign(self.seen)
        if self.deletion.link[EPISODE] >= self.growth_episodes:
            return False
        for plane in range(len(planes)):
            for side in range(2):
                self.batch[self.positions[_WAITING], plane, side] = planes[plane, side]
        self.positions[_WAITING] += 1
        # The first batches double, so that the network does not wait for its first nodes.
        return self.positions[_WAITING] > min(
            len(self.batch) - 1, self.soinns.counts[0, INPUTS_SEEN]
        )

    @method
    def restructure(self, weights: np.ndarray, bias: np.ndarray, learning_rate: float) -> None:
        for position in range(self.positions[_WAITING]):
            if self.grow(self.batch[position]):
                self.delete(weights)
        self.positions[_WAITING] = 0
        self.cache.forget()

    @method
    def grow(self, planes: np.ndarray) -> bool:
        """Each SOINN learns one placement of each position, taking the symmetries in turn."""
        self.deletion.remember(self.soinns.counts[0, INPUTS_SEEN], planes)
        is_due = False
        for k in range(len(self.inputs)):
            soinn = self.soinns.at(k)
            self.read_patch(k, soinn.counts[INPUTS_SEEN] % self.inputs.shape[1], planes)
            soinn.measure(self.x)
            newborn = soinn.absorb(self.x)
            if newborn != NONE:
                self.deletion.census[NODES + k] = soinn.counts[SIZE]
                self.visits[k * len(soinn.alive) + newborn] = 0
            is_due |= soinn.counts[DOOMED] > 0 or soinn.cleanup_is_due()
        return is_due

    @method
    def delete(self, weights: np.ndarray) -> None:
        slots = self.soinns.alive.shape[1]
        for k in range(len(self.inputs)):
            self.deletion.prune(self.soinns.at(k), k, weights[k * slots : (k + 1) * slots])
        for entry in range(self.kept.length[0]):
            k, slot = divmod(self.kept.indices[entry], slots)
            self.kept.values[entry] *= self.soinns.alive[k, slot]

    @either_method
    def direction(self) -> tuple[Sparse, float]:
        """A node that a share f of positions show takes a step of g / sqrt(1 + (g² - 1) f)."""
        if self.rare_gain == 1:
            return self.kept, 1.0
        step = self.step
        step.assign(self.kept)
        self.positions[_LEARNED] += 1
        gain = np.float32(self.rare_gain)
        slope = np.float32((self.rare_gain**2 - 1) / self.positions[_LEARNED])
        for entry in range(step.length[0]):
            self.visits[step.indices[entry]] += 1
            visits = np.float32(self.visits[step.indices[entry]])
            step.values[entry] *= gain / np.sqrt(np.float32(1) + slope * visits)
        return step, 1.0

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
        return Shape(self.batch.shape[1], self.soinns.alive.size, dense=False)

    def model(self) -> Arrays:
        return self.soinns.model() | {"inputs": self.inputs}

    def load(self, model: Arrays) -> None:
        self.soinns.load(model)


def patches(config: PatchesConfig, symmetries: np.ndarray) -> Patches:
    shapes = [np.array(shape) for shape in config.prototype_inputs()]
    longest, placements = max(map(len, shapes)), len(shapes) * len(symmetries)
    planes = int(max(map(max, shapes))) // 64 + 1
    inputs = np.full((len(shapes), len(symmetries), longest), NO_INPUT)
    for k, shape in enumerate(shapes):
        inputs[k, :, : len(shape)] = shape - shape % 64 + symmetries[:, shape % 64]
    soinns, seen = empty_soinns(len(shapes), longest, config.soinn), sparse(placements)
    seen.values[:placements], seen.length[0] = 1, placements
    return Patches(
        soinns=soinns,
        deletion=deletion_rules(config, len(shapes), planes),
        inputs=inputs,
        cache=patterns(inputs, planes),
        batch=np.zeros((config.patches.batch, planes, 2), np.int64),
        positions=np.zeros(2, np.int64),
        visits=np.zeros(soinns.alive.size, np.int64),
        growth_episodes=config.patches.growth_episodes,
        rare_gain=config.patches.rare_gain,
        x=empty_input(longest),
        seen=seen,
        kept=sparse(placements),
        step=sparse(placements),
    )
