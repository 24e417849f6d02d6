"""The paper's features: a few SOINNs over the planes, read out by eq. (4)."""

from typing import NamedTuple

import numpy as np

from dqn_dynamic.compiled.bits import first, rest
from dqn_dynamic.compiled.jit import either_method, kernel, method
from dqn_dynamic.compiled.vectors import Sparse, copy, dot, sparse
from dqn_dynamic.learners.base import NODES, Arrays
from dqn_dynamic.learners.deletion import EPISODE, Deletion, deletion_rules
from dqn_dynamic.learners.dynamic import DynamicConfig
from dqn_dynamic.learners.dynamic.centring import Centring, centring
from dqn_dynamic.learners.dynamic.penalties import Penalties
from dqn_dynamic.learners.features import Shape
from dqn_dynamic.learners.soinn.graph import (
    DOOMED,
    EXTENT,
    INPUTS_SEEN,
    NONE,
    SIZE,
    Soinn,
    empty_soinns,
)
from dqn_dynamic.learners.soinn.prototypes import Input, empty_input


@kernel
def _similarities(distances: np.ndarray, winner: int, out: np.ndarray) -> None:
    """Eq. (4), from squared distances. Empty slots are infinitely far away, and give 0."""
    nearest = distances[winner]
    floor = max(nearest, np.float32(1e-30))
    for slot in range(len(out)):
        out[slot] = np.sqrt(nearest / (distances[slot] if distances[slot] > floor else floor))
    out[winner] = 1


class Similarities(NamedTuple):
    """Feature k * slots + i belongs to slot i of SOINN k."""

    soinns: Soinn
    deletion: Deletion
    centring: Centring
    penalties: Penalties
    owned: np.ndarray  # int64[SOINNs, planes], bitboards of the inputs that each SOINN sees
    dimension: np.ndarray  # int32[planes, 64], an input's place in its SOINN's vector
    x: Input
    seen: Sparse
    kept: Sparse
    step: Sparse

    @method
    def enter_episode(self, episode: int) -> None:
        self.deletion.link[EPISODE] = episode

    @method
    def read(self, k: int, planes: np.ndarray) -> None:
        self.x.clear()
        for plane in range(len(planes)):
            for side in range(2):
                board = planes[plane, side] & self.owned[k, plane]
                while board:
                    self.x.put(self.dimension[plane, first(board)], 1.0 - 2 * side)
                    board = rest(board)

    @either_method
    def span(self, k: int) -> slice:
        start = k * self.soinns.alive.shape[1]
        return slice(start, start + self.soinns.counts[k, EXTENT])

    @method
    def encode(self, planes: np.ndarray) -> None:
        for k in range(len(self.owned)):
            self.read(k, planes)
            winner = self.soinns.at(k).measure(self.x)
            if winner != NONE:
                _similarities(self.soinns.distances[k], winner, self.seen.values[self.span(k)])

    @method
    def adapt(self, planes: np.ndarray) -> bool:
        self.deletion.remember(self.soinns.counts[0, INPUTS_SEEN], planes)
        is_due = False
        for k in range(len(self.owned)):
            soinn, span = self.soinns.at(k), self.span(k)
            copy(self.kept.values[span], self.seen.values[span])
            self.centring.centre(
                k, soinn.counts[SIZE], self.kept.values[span], self.step.values[span]
            )
            self.read(k, planes)
            newborn = soinn.absorb(self.x)
            if newborn != NONE:
                self.centring.welcome(k, newborn, soinn.counts[SIZE] - 1)
                self.deletion.census[NODES + k] += 1
            is_due |= soinn.counts[DOOMED] > 0 or soinn.cleanup_is_due()
        return is_due

    @method
    def restructure(self, weights: np.ndarray, bias: np.ndarray, learning_rate: float) -> None:
        slots = self.soinns.alive.shape[1]
        for k in range(len(self.owned)):
            soinn, rows = self.soinns.at(k), weights[k * slots : (k + 1) * slots]
            means, live = self.centring.means[k], self.centring.live[k]
            if soinn.cleanup_is_due():
                self.penalties.shrink(rows, bias, means, learning_rate * soinn.cleanup_period)
            self.deletion.prune(soinn, k, rows)
            for slot in range(soinn.counts[EXTENT]):
                if not soinn.alive[slot]:
                    means[slot] = live[slot] = 0
                    self.kept.values[k * slots + slot] = self.step.values[k * slots + slot] = 0

    @method
    def bias_input(self) -> float:
        total = 1.0
        for k in range(len(self.owned)):
            total -= dot(self.step.values[self.span(k)], self.centring.means[k])
        return total

    @either_method
    def direction(self) -> tuple[Sparse, float]:
        return self.step, self.bias_input()

    def running_means(self) -> np.ndarray | None:
        return self.centring.means if self.centring.enabled else None

    def placements(self, config: DynamicConfig) -> np.ndarray:
        parts = config.prototype_inputs()
        longest = max(map(len, parts))
        return np.array([[part + [-1] * (longest - len(part))] for part in parts])

    def read_out(self, distances: np.ndarray) -> np.ndarray:
        """Eq. (4) for many positions, from squared distances [positions, 1, slots]."""
        distances = np.maximum(distances[:, 0], 1e-12)
        return np.sqrt(distances.min(1, keepdims=True) / distances)

    def census(self) -> np.ndarray:
        return self.deletion.census

    def shape(self) -> Shape:
        return Shape(self.owned.shape[1], self.soinns.alive.size, dense=True)

    def model(self) -> Arrays:
        return self.soinns.model()

    def load(self, model: Arrays) -> None:
        self.soinns.load(model)


def similarities(config: DynamicConfig) -> Similarities:
    parts = config.prototype_inputs()
    planes, dimensions = max(map(max, parts)) // 64 + 1, max(map(len, parts))
    owned = np.zeros((len(parts), planes * 64), bool)
    dimension = np.zeros(planes * 64, np.int32)
    for k, part in enumerate(parts):
        owned[k, part], dimension[part] = True, np.arange(len(part))
    soinns = empty_soinns(len(parts), dimensions, config.soinn)
    seen, kept, step = (sparse(soinns.alive.size) for _ in range(3))
    seen.length[0] = kept.length[0] = step.length[0] = soinns.alive.size
    return Similarities(
        soinns=soinns,
        deletion=deletion_rules(config, len(parts), planes),
        centring=centring(len(parts), soinns.alive.shape[1], config.update),
        penalties=Penalties(config.sparsity.l1, config.sparsity.group_lasso),
        owned=np.packbits(owned, axis=1, bitorder="little").view(np.int64),
        dimension=dimension.reshape(planes, 64),
        x=empty_input(dimensions),
        seen=seen,
        kept=kept,
        step=step,
    )
