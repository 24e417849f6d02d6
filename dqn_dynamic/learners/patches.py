"""Many small SOINNs, each over one shape of squares wherever the board's symmetries put it.

Each placement switches on its winning node, so the network is an n-tuple network that grows its
own entries. A shape has few patterns, so each pattern's winner is remembered until a SOINN changes.
"""

from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from dqn_dynamic.archive import Arrays
from dqn_dynamic.compiled.bits import copy_planes, first, rest
from dqn_dynamic.compiled.jit import jitable_method, method, records
from dqn_dynamic.compiled.vectors import Sparse, floats, padded, sparse, sum_rows
from dqn_dynamic.games.base import Game
from dqn_dynamic.learners.base import Hooks, Learner
from dqn_dynamic.learners.method import learn_input, prune
from dqn_dynamic.learners.qnetwork import FeatureShape, q_network
from dqn_dynamic.learners.soinn.deletion import Deletion, new_deletion
from dqn_dynamic.learners.soinn.graph import NO_INPUT, NONE, Input, Soinn, empty_input, empty_soinns
from dqn_dynamic.learners.soinn.settings import GrowingConfig, patch_inputs
from dqn_dynamic.learners.soinn.view import DeletionHooks
from dqn_dynamic.settings import Section, setting

if TYPE_CHECKING:
    from torch import nn


_SHAPES = [
    *("discs:a1b1c1d1e1f1g1h1", "discs:a1b1c1d1e1f1", "discs:a1b1c1a2b2a3", "discs:b1c1d1b2c2d2"),
    *("discs:a2b2c2d2e2", "discs:a3b3c3d3e3", "discs:a1b2c3d4e5", "discs:b1c2d3e4f5"),
    *("discs:b2c2d2b3c3d3", "discs:c3d3e3c4d4e4", "legal:a1b1c1d1b2", "legal:c2d2c3d3d4"),
]


class PatchSettings(Section):
    shapes: list[str] = setting(
        _SHAPES,
        "One SOINN for each entry, such as discs:a1b1a2b2, shared across the board's symmetries.",
        min_length=1,
        max_length=32,
    )
    growth_episodes: int = setting(
        2000, "Episodes after which the SOINNs stop changing.", ge=1, le=10**7
    )
    batch: int = setting(
        1, "The SOINNs wait for this many positions, then learn them all.", ge=1, le=10**6
    )
    rare_gain: float = setting(
        1.0, "How many times faster the weights of a rare node learn.", ge=1, le=1000
    )


class WinnerCache(NamedTuple):
    """Numbers the pattern that each placement shows, and remembers which node wins it.

    The numbers are balanced ternary, which the limits on shapes keep exact in float32.
    """

    digits: np.ndarray  # float32[inputs, placements], an input's power of 3 in each placement
    numbers: np.ndarray  # float32[placements]
    shown: np.ndarray  # int64[planes, 2], the position that `numbers` is of
    changes: Sparse
    winners: np.ndarray  # int32[patterns], the winner's feature plus 1, or 0 if it is not known
    known: np.ndarray  # int32[patterns], a list of the patterns whose winner is known
    known_count: np.ndarray  # int64[1]

    @method
    def show(self, planes: np.ndarray) -> None:
        """Update `numbers` by the squares that differ from the last position's, which are few."""
        changes = self.changes
        length = 0
        for plane in range(len(planes)):
            plus = planes[plane, 0]
            minus = planes[plane, 1]
            was_plus = self.shown[plane, 0]
            was_minus = self.shown[plane, 1]
            self.shown[plane, 0] = plus
            self.shown[plane, 1] = minus
            changed = plus ^ was_plus | minus ^ was_minus
            while changed:
                at = first(changed)
                changed = rest(changed)
                now = (plus >> at & 1) - (minus >> at & 1)
                changes.indices[length] = 64 * plane + at
                changes.values[length] = now - (was_plus >> at & 1) + (was_minus >> at & 1)
                length += 1
        changes.length[0] = length
        sum_rows(self.numbers, self.numbers, self.digits, changes)

    @method
    def note_winner(self, pattern: int, feature: int) -> None:
        """Remember the feature that a pattern switches on."""
        self.winners[pattern] = feature + 1
        self.known[self.known_count[0]] = pattern
        self.known_count[0] += 1

    @method
    def forget(self) -> None:
        """Forget every winner, since a SOINN has changed."""
        for index in range(self.known_count[0]):
            self.winners[self.known[index]] = 0
        self.known_count[0] = 0


def _empty_cache(inputs: np.ndarray, planes: int) -> WinnerCache:
    placements = padded(inputs[..., 0].size)
    digits = floats(64 * planes, placements)
    numbers = floats(placements)
    patterns = 0
    for k, shape in enumerate(inputs):
        squares = int((shape[0] != NO_INPUT).sum())
        for placement, placed in enumerate(shape[:, :squares], k * len(shape)):
            digits[placed, placement] = 3 ** np.arange(squares)
            numbers[placement] = patterns + 3**squares // 2
        patterns += 3**squares
    return WinnerCache(
        digits=digits,
        numbers=numbers,
        shown=np.zeros((planes, 2), np.int64),
        changes=sparse(64 * planes),
        winners=np.zeros(patterns, np.int32),
        known=np.zeros(patterns, np.int32),
        known_count=np.zeros(1, np.int64),
    )


class Patches(NamedTuple):
    """`Features` in which placement k * symmetries + s is shape k under symmetry s."""

    soinns: Soinn
    deletion: Deletion
    inputs: np.ndarray  # int64[shapes, symmetries, longest shape], 64 * plane + square
    cache: WinnerCache
    batch: np.ndarray  # int64[positions, planes, 2], for the SOINNs to learn
    positions: Any  # one record of how many are `waiting` in the batch, and all `learned`
    visits: np.ndarray  # int64[features], how often the network has learned from each
    rare_gain: float
    x: Input
    seen: Sparse
    kept: Sparse
    step: Sparse

    @method
    def enter_episode(self, episode: int) -> None:
        self.deletion.link[0].episode = episode

    @method
    def read_patch(self, k: int, symmetry: int, planes: np.ndarray) -> None:
        """Fill `x` with one placement. A branch on what a square holds would be mispredicted."""
        entries = self.x.entries
        length = 0
        for dimension, index in enumerate(self.inputs[k, symmetry]):
            plane = np.uint32(max(index, 0) >> 6)
            square = index & 63
            value = (planes[plane, 0] >> square & 1) - (planes[plane, 1] >> square & 1)
            value *= index != NO_INPUT
            self.x.dense[dimension] = entries.values[np.uint32(length)] = value
            entries.indices[np.uint32(length)] = dimension
            length += value != 0
        entries.length[0] = length

    @method
    def encode(self, planes: np.ndarray) -> None:
        cache = self.cache
        shapes, symmetries, _ = self.inputs.shape
        cache.show(planes)
        unknown = 0  # It turns negative with the first winner that is not known.
        for placement in range(shapes * symmetries):
            feature = cache.winners[np.uint32(cache.numbers[placement])] - 1
            self.seen.indices[placement] = feature
            unknown |= feature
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
        if self.deletion.is_frozen():
            return False
        positions = self.positions[0]
        copy_planes(self.batch[positions.waiting], planes)
        positions.waiting += 1
        # The first batches double, so that the network does not wait for its first nodes.
        return positions.waiting > min(len(self.batch) - 1, self.soinns.counts[0].inputs_seen)

    @method
    def restructure(self, weights: np.ndarray, bias: np.ndarray, learning_rate: float) -> None:
        for position in range(self.positions[0].waiting):
            if self.grow(self.batch[position]):
                self.prune_all(weights)
        self.positions[0].waiting = 0
        self.cache.forget()

    @method
    def grow(self, planes: np.ndarray) -> bool:
        """Each SOINN learns one placement, symmetry by symmetry. True if any must be pruned."""
        self.deletion.remember(self.soinns.counts[0].inputs_seen, planes)
        needs_pruning = False
        for k in range(len(self.inputs)):
            soinn = self.soinns.at(k)
            self.read_patch(k, soinn.counts.inputs_seen % self.inputs.shape[1], planes)
            soinn.find_winner(self.x)
            newborn = learn_input(soinn, self.x)
            if newborn != NONE:
                self.visits[k * len(soinn.alive) + newborn] = 0
            needs_pruning |= soinn.needs_pruning()
        return needs_pruning

    @method
    def prune_all(self, weights: np.ndarray) -> None:
        """Prune every SOINN, and take the deleted nodes out of the position to learn from."""
        slots = self.soinns.alive.shape[1]
        for k in range(len(self.inputs)):
            prune(self.soinns.at(k), k, weights[k * slots : (k + 1) * slots], self.deletion)
        for entry in range(self.kept.length[0]):
            k, slot = divmod(self.kept.indices[entry], slots)
            if not self.soinns.alive[k, slot]:
                self.kept.values[entry] = 0

    @jitable_method
    def direction(self) -> tuple[Sparse, float]:
        """A node that a share f of positions show takes a step of g / sqrt(1 + (g² - 1) f)."""
        if self.rare_gain == 1:
            return self.kept, 1.0
        step = self.step
        step.assign(self.kept)
        self.positions[0].learned += 1
        gain = np.float32(self.rare_gain)
        slope = np.float32((self.rare_gain**2 - 1) / self.positions[0].learned)
        for entry in range(step.length[0]):
            self.visits[step.indices[entry]] += 1
            visits = np.float32(self.visits[step.indices[entry]])
            step.values[entry] *= gain / np.sqrt(np.float32(1) + slope * visits)
        return step, 1.0

    @method
    def write_counters(self, row: np.ndarray) -> None:
        self.deletion.write_node_counters(self.soinns, row)

    def running_means(self) -> None:
        """Training keeps no means of these features."""

    def placements(self, config: GrowingConfig) -> np.ndarray:
        """int[SOINNs, symmetries, dimensions]: the input behind each dimension, or NO_INPUT."""
        return self.inputs

    def read_out(self, distances: np.ndarray) -> np.ndarray:
        """How many placements each node wins, from distances [positions, placements, slots]."""
        counts = np.zeros(distances.shape[::2], np.float32)
        np.add.at(counts, (np.arange(len(counts))[:, None], distances.argmin(-1)), 1)
        return counts

    def shape(self) -> FeatureShape:
        return FeatureShape(self.batch.shape[1], self.soinns.alive.size, dense=False, grows=True)

    def model(self) -> Arrays:
        return self.soinns.model() | {"inputs": self.inputs}

    def load(self, model: Arrays) -> None:
        self.soinns.load(model)


class PatchesConfig(GrowingConfig):
    behaviour = 1

    patches: PatchSettings = PatchSettings()

    @model_validator(mode="after")
    def _settings_fit(self) -> Self:
        self.check_has_board("learner=patches")
        self.prototype_inputs()
        if not self.q.afterstates:
            raise ValueError(
                "learner=patches needs q.afterstates=true, as it values only positions"
            )
        return self

    def prototype_inputs(self) -> list[list[int]]:
        return [patch_inputs(shape, self.game_facts()) for shape in self.patches.shapes]

    def unused_settings(self) -> set[str]:
        return super().unused_settings() | {"soinn.inputs"}

    def growth_episodes(self) -> int:
        return min(super().growth_episodes(), self.patches.growth_episodes)

    def state_bytes(self) -> float:
        remembered_winners = sum(8 * 3 ** len(shape) for shape in self.prototype_inputs())
        return super().state_bytes() + remembered_winners + 64 * self.patches.batch

    def rehearsal(self) -> Self:
        """The SOINNs grow throughout, and learn each position at once."""
        patches = self.patches.changed(growth_episodes=10**7, batch=1)
        return super().rehearsal().changed(patches=patches)

    def new_learner(self, game: Game) -> Learner:
        symmetries = game.symmetries()
        shapes = [np.array(shape) for shape in self.prototype_inputs()]
        longest = max(map(len, shapes))
        placements = len(shapes) * len(symmetries)
        planes = int(max(map(max, shapes))) // 64 + 1
        inputs = np.full((len(shapes), len(symmetries), longest), NO_INPUT)
        for k, shape in enumerate(shapes):
            inputs[k, :, : len(shape)] = shape - shape % 64 + symmetries[:, shape % 64]
        soinns = empty_soinns(len(shapes), longest, self.soinn)
        seen = sparse(placements)
        seen.values[:placements] = 1
        seen.length[0] = placements
        features = Patches(
            soinns=soinns,
            deletion=new_deletion(self, planes),
            inputs=inputs,
            cache=_empty_cache(inputs, planes),
            batch=np.zeros((self.patches.batch, planes, 2), np.int64),
            positions=records(1, "waiting", "learned"),
            visits=np.zeros(soinns.alive.size, np.int64),
            rare_gain=self.patches.rare_gain,
            x=empty_input(longest),
            seen=seen,
            kept=sparse(placements),
            step=sparse(placements),
        )
        return q_network(self, features)

    def new_hooks(self, learner: Learner) -> Hooks | None:
        return DeletionHooks(self, learner) if self.calls_back() else None

    def to_torch(self, model: Arrays) -> "nn.Module":
        from dqn_dynamic.learners.pytorch.export import over_winners

        return over_winners(self, model)
