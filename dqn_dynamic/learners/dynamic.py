"""The paper's learner: a few SOINNs over the planes, read out by eq. (4)."""

from typing import TYPE_CHECKING, Literal, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from dqn_dynamic.archive import Arrays
from dqn_dynamic.compiled.bits import first, rest
from dqn_dynamic.compiled.jit import jitable_method, method
from dqn_dynamic.compiled.vectors import Sparse, blend, copy, dot, fill, floats, sparse
from dqn_dynamic.games.base import Game
from dqn_dynamic.learners.base import Hooks, Learner
from dqn_dynamic.learners.method import learn_input, prune, similarities
from dqn_dynamic.learners.qnetwork import FeatureShape, q_network
from dqn_dynamic.learners.soinn.deletion import Deletion, new_deletion
from dqn_dynamic.learners.soinn.graph import NO_INPUT, NONE, Input, Soinn, empty_input, empty_soinns
from dqn_dynamic.learners.soinn.settings import GrowingConfig, partition
from dqn_dynamic.learners.soinn.view import DeletionHooks
from dqn_dynamic.settings import Section, setting

if TYPE_CHECKING:
    from torch import nn


class UpdateSettings(Section):
    rule: Literal["centred", "plain"] = setting(
        "centred", "How the first layer learns: from centred features, or by plain SGD."
    )
    mean_rate: float = setting(0.002, "The step size of each feature's running mean.", gt=0, le=1)
    gain: float = setting(5.0, "The centred features are multiplied by this.", gt=0, le=1000)
    common_share: float = setting(
        0.9, "The share of a SOINN's average feature that centring subtracts.", ge=0, le=1
    )


class Sparsity(Section):
    l1: float = setting(0.0, "The L1 penalty on the first layer's weights.", ge=0, le=1000)
    group_lasso: float = setting(
        0.0, "The penalty on the norm of each node's weights.", ge=0, le=1000
    )


class Centring(NamedTuple):
    """The centred step for the first layer, as docs/method.md has it.

    The features of eq. (4) are all large and move together, so under plain SGD one direction swamps
    the gradient. This takes out each feature's running mean and most of their common movement.
    """

    means: np.ndarray  # float32[SOINNs, slots], 0 in empty slots and under plain SGD
    live: np.ndarray  # float32[SOINNs, slots], 1 or 0
    is_centred: bool
    mean_rate: float
    gain: float
    common_share: float

    @method
    def centre(self, k: int, nodes: int, features: np.ndarray, out: np.ndarray) -> None:
        """Update the means of SOINN k's `nodes`, and write the step's direction g into `out`."""
        means = self.means[k]
        live = self.live[k]
        rate = np.float32(self.mean_rate if self.is_centred else 0)
        for slot in range(len(out)):
            means[slot] += rate * (features[slot] - means[slot])
            out[slot] = features[slot] - means[slot]
        if self.is_centred and nodes:
            gain = np.float32(self.gain)
            common = np.float32(self.common_share * dot(out, live) / nodes)
            for slot in range(len(out)):
                out[slot] = gain * (out[slot] - common) * live[slot]

    @method
    def add_node(self, k: int, slot: int, others: int) -> None:
        """A new node starts at the average mean of the `others` in SOINN k."""
        self.means[k, slot] = dot(self.means[k], self.live[k]) / max(others, 1)
        self.live[k, slot] = 1


class Penalties(NamedTuple):
    """L1 and group-lasso penalties on the first layer.

    A whole clean-up period's worth is applied at once, as a proximal step just before p2 looks.
    That costs next to nothing, and it leaves exact zeros, which a gradient step would overshoot.
    """

    l1: float
    group_lasso: float

    @method
    def shrink(self, weights: np.ndarray, bias: np.ndarray, means: np.ndarray, step: float) -> None:
        """Shrink one SOINN's weights. The bias takes over the mean effect of what they lose."""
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


class Similarities(NamedTuple):
    """`Features` in which number k * slots + i belongs to slot i of SOINN k."""

    soinns: Soinn
    deletion: Deletion
    centring: Centring
    penalties: Penalties
    owned: np.ndarray  # int64[SOINNs, planes], bitboards of the inputs that each SOINN sees
    dimension: np.ndarray  # int32[planes, 64], an input's place in its SOINN's vector
    x: Input
    seen: Sparse
    kept: Sparse
    step: Sparse  # the direction g of the step for `kept`

    @method
    def enter_episode(self, episode: int) -> None:
        self.deletion.link[0].episode = episode

    @method
    def read(self, k: int, planes: np.ndarray) -> None:
        """Fill `x` with the inputs that SOINN k sees."""
        x = self.x
        x.entries.length[0] = 0
        fill(x.dense, 0.0)
        for plane in range(len(planes)):
            for side in range(2):
                board = planes[plane, side] & self.owned[k, plane]
                while board:
                    index = self.dimension[plane, first(board)]
                    x.entries.push(index, 1.0 - 2 * side)
                    x.dense[index] = 1.0 - 2 * side
                    board = rest(board)

    @jitable_method
    def span(self, k: int) -> slice:
        """The features of SOINN k, as far as its nodes reach."""
        start = k * self.soinns.alive.shape[1]
        return slice(start, start + self.soinns.counts[k].extent)

    @method
    def encode(self, planes: np.ndarray) -> None:
        for k in range(len(self.owned)):
            self.read(k, planes)
            winner = self.soinns.at(k).find_winner(self.x)
            if winner != NONE:
                similarities(self.soinns.distances[k], winner, self.seen.values[self.span(k)])

    @method
    def adapt(self, planes: np.ndarray) -> bool:
        self.deletion.remember(self.soinns.counts[0].inputs_seen, planes)
        needs_pruning = False
        for k in range(len(self.owned)):
            soinn = self.soinns.at(k)
            span = self.span(k)
            kept = self.kept.values[span]
            copy(kept, self.seen.values[span])
            self.centring.centre(k, soinn.counts.nodes, kept, self.step.values[span])
            if self.deletion.is_frozen():
                continue
            self.read(k, planes)
            newborn = learn_input(soinn, self.x)
            if newborn != NONE:
                self.centring.add_node(k, newborn, soinn.counts.nodes - 1)
            needs_pruning |= soinn.needs_pruning()
        return needs_pruning

    @method
    def restructure(self, weights: np.ndarray, bias: np.ndarray, learning_rate: float) -> None:
        slots = self.soinns.alive.shape[1]
        for k in range(len(self.owned)):
            soinn = self.soinns.at(k)
            rows = weights[k * slots : (k + 1) * slots]
            means = self.centring.means[k]
            if soinn.cleanup_is_due():
                self.penalties.shrink(rows, bias, means, learning_rate * soinn.cleanup_period)
            prune(soinn, k, rows, self.deletion)
            for slot in range(soinn.counts.extent):
                if not soinn.alive[slot]:
                    means[slot] = self.centring.live[k, slot] = 0
                    self.kept.values[k * slots + slot] = self.step.values[k * slots + slot] = 0

    @method
    def bias_input(self) -> float:
        """1 - Σ g μ: what stands in for the bias's constant input in the step."""
        total = 1.0
        for k in range(len(self.owned)):
            total -= dot(self.step.values[self.span(k)], self.centring.means[k])
        return total

    @jitable_method
    def direction(self) -> tuple[Sparse, float]:
        return self.step, self.bias_input()

    @method
    def write_counters(self, row: np.ndarray) -> None:
        self.deletion.write_node_counters(self.soinns, row)

    def running_means(self) -> np.ndarray | None:
        """[SOINNs, slots]: each feature's mean, if training keeps it."""
        return self.centring.means if self.centring.is_centred else None

    def placements(self, config: GrowingConfig) -> np.ndarray:
        """int[SOINNs, 1, dimensions]: the input behind each dimension, or NO_INPUT."""
        parts = config.prototype_inputs()
        longest = max(map(len, parts))
        return np.array([[part + [NO_INPUT] * (longest - len(part))] for part in parts])

    def read_out(self, distances: np.ndarray) -> np.ndarray:
        """Eq. (4) in NumPy, from squared distances [positions, 1, slots] to [positions, slots]."""
        distances = np.maximum(distances[:, 0], 1e-12)
        return np.sqrt(distances.min(1, keepdims=True) / distances)

    def shape(self) -> FeatureShape:
        return FeatureShape(self.owned.shape[1], self.soinns.alive.size, dense=True, grows=True)

    def model(self) -> Arrays:
        return self.soinns.model()

    def load(self, model: Arrays) -> None:
        self.soinns.load(model)


class DynamicConfig(GrowingConfig):
    behaviour = 1

    update: UpdateSettings = UpdateSettings()
    sparsity: Sparsity = Sparsity()

    @model_validator(mode="after")
    def _inputs_exist(self) -> Self:
        self.prototype_inputs()
        return self

    def prototype_inputs(self) -> list[list[int]]:
        return partition(self.soinn.inputs, self.game_facts())

    def unused_settings(self) -> set[str]:
        unused = super().unused_settings()
        if self.update.rule == "plain":
            unused |= {"update.mean_rate", "update.gain", "update.common_share"}
        return unused

    def rehearsal(self) -> Self:
        """Without penalties, since a node whose weights are zero needs no heir."""
        return super().rehearsal().changed(sparsity=Sparsity())

    def new_features(self) -> Similarities:
        """A SOINN without nodes for each group of inputs."""
        parts = self.prototype_inputs()
        planes = max(map(max, parts)) // 64 + 1
        dimensions = max(map(len, parts))
        owned = np.zeros((len(parts), planes * 64), bool)
        dimension = np.zeros(planes * 64, np.int32)
        for k, part in enumerate(parts):
            owned[k, part] = True
            dimension[part] = np.arange(len(part))
        soinns = empty_soinns(len(parts), dimensions, self.soinn)
        seen, kept, step = (sparse(soinns.alive.size) for _ in range(3))
        seen.length[0] = kept.length[0] = step.length[0] = soinns.alive.size
        update = self.update
        centring = Centring(
            means=floats(*soinns.alive.shape),
            live=floats(*soinns.alive.shape),
            is_centred=update.rule == "centred",
            mean_rate=update.mean_rate,
            gain=update.gain,
            common_share=update.common_share,
        )
        return Similarities(
            soinns=soinns,
            deletion=new_deletion(self, planes),
            centring=centring,
            penalties=Penalties(self.sparsity.l1, self.sparsity.group_lasso),
            owned=np.packbits(owned, axis=1, bitorder="little").view(np.int64),
            dimension=dimension.reshape(planes, 64),
            x=empty_input(dimensions),
            seen=seen,
            kept=kept,
            step=step,
        )

    def new_learner(self, game: Game) -> Learner:
        return q_network(self, self.new_features())

    def new_hooks(self, learner: Learner) -> Hooks | None:
        return DeletionHooks(self, learner) if self.calls_back() else None

    def to_torch(self, model: Arrays) -> "nn.Module":
        from dqn_dynamic.learners.pytorch.export import over_similarities

        return over_similarities(self, model)
