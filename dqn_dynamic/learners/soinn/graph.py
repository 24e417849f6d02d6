"""The data structures on which `learners.method` runs: edges, prototypes and nodes.

`Edges`, `Prototypes` and `Soinn` hold all of a learner's SOINNs, stacked along a first axis that
the shapes in the comments leave out. `at(k)` gives the k-th as views, and the other methods act
on that.
"""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from dqn_dynamic.archive import Arrays
from dqn_dynamic.compiled import simd
from dqn_dynamic.compiled.bits import count, first, rest
from dqn_dynamic.compiled.jit import method, records, view_method
from dqn_dynamic.compiled.simd import LANES
from dqn_dynamic.compiled.vectors import (
    Sparse,
    add_outer,
    argmin,
    at_most,
    blend,
    dot,
    fill,
    floats,
    index_of,
    padded,
    row_width,
    rows_added,
    sparse,
    squared_distance,
)
from dqn_dynamic.learners.soinn.settings import SoinnSettings

NONE = -1  # no slot
END = -1  # no further link
NO_INPUT = -1  # a dimension that only pads a SOINN to the size of the largest
_MOVES_BETWEEN_COPIES = 64  # This bounds the rounding error that the transposed copy gathers.
_ROW_SKEW = 16  # Rows a power of two apart would compete for the same cache sets.
_NEAR_TIE = 1e-3  # far above the error of a measured distance


class Cause(IntEnum):
    """Why a node dies. `settings.CAUSES` has the names that users see, in this order."""

    ISOLATED = 1
    NOISE = 2
    P2 = 3
    LEAST_USED = 4
    OWN_CLEANUP = 5


class Input(NamedTuple):
    """A vector of -1, 0 and +1, as a list of entries and in full."""

    entries: Sparse
    dense: np.ndarray  # float32[width]


def empty_input(dimensions: int) -> Input:
    """A vector of zeros."""
    return Input(sparse(dimensions), floats(row_width(dimensions)))


class Edges(NamedTuple):
    """Linked lists in a fixed pool. Edge e is the two links 2e and 2e + 1, one from each end."""

    head: np.ndarray  # int32[slots], a node's first link
    degree: np.ndarray  # int32[slots]
    target: np.ndarray  # int32[links], the neighbour that a link leads to
    following: np.ndarray  # int32[links], the node's next link, or the next unused one
    age: np.ndarray  # int32[edges]
    unused: np.ndarray  # int32[1], the first link of an unused edge

    @view_method
    def at(self, k: int) -> "Edges":
        head, degree, target, following, age, unused = self
        return Edges(head[k], degree[k], target[k], following[k], age[k], unused[k])

    @method
    def connect(self, node: int, neighbour: int) -> None:
        """Create the edge between two nodes, or set its age back to 0."""
        link = self.head[node]
        while link != END and self.target[link] != neighbour:
            link = self.following[link]
        if link == END:
            link = self.unused[0]
            # An edge that was never used has equal ends, and so have all after it.
            is_untouched = self.target[link] == self.target[link + 1]
            self.unused[0] = link + 2 if is_untouched else self.following[link]
            for half, start, end in ((link + 0, node, neighbour), (link + 1, neighbour, node)):
                self.target[half] = end
                self.following[half] = self.head[start]
                self.head[start] = half
                self.degree[start] += 1
        self.age[link >> 1] = 0

    @method
    def cut(self, link: int) -> None:
        """Remove a link's edge from both of its nodes, and give it back to the pool."""
        for half in (link + 0, link ^ 1):
            node = self.target[half ^ 1]
            self.degree[node] -= 1
            previous = self.head[node]
            if previous == half:
                self.head[node] = self.following[half]
                continue
            while self.following[previous] != half:
                previous = self.following[previous]
            self.following[previous] = self.following[half]
        self.following[link & ~1] = self.unused[0]
        self.unused[0] = link & ~1


class Prototypes(NamedTuple):
    """The nodes' vectors w, and their distances to an input x.

    Inputs are mostly zeros, so distances come from |w|² + |x|² - 2 w·x, where w·x reads only the
    rows of a transposed copy that x touches. That copy is stored divided by a scale for each node:
    shrinking w then changes one number, and adding x only the touched rows.
    """

    vectors: np.ndarray  # float32[slots, width]
    norms: np.ndarray  # float32[slots], |w|², or infinity in an empty slot
    transposed: np.ndarray  # float32[dimensions, slots + skew]
    scale: np.ndarray  # float32[slots]
    moves: np.ndarray  # int32[slots], since the last exact copy
    steps: np.ndarray  # float32[slots], how much of x the copy is yet to gain; else zeros

    @view_method
    def at(self, k: int) -> "Prototypes":
        vectors, norms, transposed, scale, moves, steps = self
        return Prototypes(vectors[k], norms[k], transposed[k], scale[k], moves[k], steps[k])

    @method
    def place(self, slot: int, vector: np.ndarray) -> None:
        """w = vector, which is float32[width]."""
        for index in range(len(self.transposed)):
            self.vectors[slot, index] = self.transposed[index, slot] = vector[index]
        self.norms[slot] = dot(vector, vector)
        self.scale[slot] = 1
        self.moves[slot] = 0

    @method
    def pull(self, slot: int, x: Input, rate: float) -> None:
        """w += rate * (x - w). `finish_pulls` must follow before any distance is measured."""
        vector = self.vectors[slot]
        blend(vector, 1 - rate, x.dense, rate)
        self.moves[slot] += 1
        if self.moves[slot] == _MOVES_BETWEEN_COPIES:
            self.place(slot, vector)
            return
        self.norms[slot] = dot(vector, vector)
        self.scale[slot] *= np.float32(1 - rate)
        self.steps[slot] = np.float32(rate) / self.scale[slot]

    @method
    def finish_pulls(self, x: Input, extent: int) -> None:
        """Bring the transposed copy of the first `extent` slots up to date."""
        steps = self.steps[:extent]
        add_outer(self.transposed, x.entries, steps)
        fill(steps, 0.0)

    @method
    def distances_to(self, x: Input, out: np.ndarray) -> float:
        """Squared distances to the first len(out) slots, good to about 1e-5. Returns the least."""
        like = simd.whole()
        least = simd.splat(np.inf)
        x_norm = simd.splat(x.entries.length[0])
        for at in range(0, len(out), LANES):
            products = rows_added(like, self.transposed, at, x.entries)
            lengths = simd.add(simd.load_like(like, self.norms, at), x_norm)
            scaled = simd.multiply(simd.load_like(like, self.scale, at), products)
            distances = simd.multiply_add(-2, scaled, lengths)
            simd.store_like(out, at, distances)
            least = simd.minimum(distances, least)
        return simd.lane_minimum(least)

    @method
    def between(self, slot: int, other: int) -> float:
        """The squared distance between two nodes."""
        return squared_distance(self.vectors[slot], self.vectors[other])


_COUNTS = (
    "nodes",  # how many are alive
    "extent",  # a whole number of blocks that covers every live slot
    "inputs_seen",
    "marked",  # how many are about to be deleted
    "winner",  # the slot nearest to the input measured last
    "retired",  # how many of `max_nodes` p2 has closed for good
)


class Soinn(NamedTuple):
    """The nodes of a SOINN, each in a slot that it keeps for life."""

    prototypes: Prototypes
    edges: Edges
    alive: np.ndarray  # bool[slots]
    marked: np.ndarray  # int8[slots], the Cause for which a node is about to be deleted, or 0
    wins: np.ndarray  # int64[slots]
    born: np.ndarray  # int64[slots], in inputs seen
    distances: np.ndarray  # float32[slots], squared, to the input measured last
    counts: Any  # a record of _COUNTS
    max_nodes: int
    max_age: int
    cleanup_period: int
    skips_when_full: bool

    @view_method
    def at(self, k: int) -> "Soinn":
        return Soinn(
            self.prototypes.at(k),
            self.edges.at(k),
            self.alive[k],
            self.marked[k],
            self.wins[k],
            self.born[k],
            self.distances[k],
            self.counts[k],
            self.max_nodes,
            self.max_age,
            self.cleanup_period,
            self.skips_when_full,
        )

    @method
    def find_winner(self, x: Input) -> int:
        """Fill `distances` and return the nearest node, or NONE. That node's distance is exact."""
        if self.counts.nodes == 0:
            return NONE
        distances = self.distances[: self.counts.extent]
        winner = index_of(distances, self.prototypes.distances_to(x, distances))
        distances[winner] = squared_distance(self.prototypes.vectors[winner], x.dense)
        self.counts.winner = winner
        return winner

    @method
    def find_runner_up(self) -> int:
        """The second nearest node to the input that `find_winner` was given last."""
        nearest = self.distances[self.counts.winner]
        self.distances[self.counts.winner] = np.inf
        runner_up = argmin(self.distances[: self.counts.extent])
        self.distances[self.counts.winner] = nearest
        return runner_up

    @method
    def exact_winner(self, x: Input) -> int:
        """The nearest node, with near ties decided in float64, where a wrong one would matter."""
        distances = self.distances[: self.counts.extent]
        limit = self.prototypes.distances_to(x, distances) + _NEAR_TIE
        winner = ties = 0
        for block in range(0, len(distances), LANES):
            near = at_most(distances, block, limit)
            winner = block + first(near) if near else winner
            ties += count(near)
        if ties <= 1:
            return winner
        least = np.inf
        for block in range(0, len(distances), LANES):
            near = at_most(distances, block, limit)
            while near:
                slot = block + first(near)
                near = rest(near)
                vector = self.prototypes.vectors[slot]
                distance = 0.0
                for index in range(len(self.prototypes.transposed)):
                    distance += (np.float64(vector[index]) - x.dense[index]) ** 2
                if distance < least:
                    winner = slot
                    least = distance
        return winner

    @method
    def cleanup_is_due(self) -> bool:
        """Whether the input learned last ends a clean-up period."""
        return self.counts.inputs_seen % self.cleanup_period == 0

    @method
    def needs_pruning(self) -> bool:
        """Whether `method.prune` has anything to do."""
        return self.counts.marked > 0 or self.cleanup_is_due()

    @method
    def survives(self, slot: int) -> bool:
        """Whether a slot holds a node that is not about to be deleted."""
        return self.alive[slot] and not self.marked[slot]

    @method
    def survivor_count(self) -> int:
        """How many nodes are not about to be deleted."""
        return self.counts.nodes - self.counts.marked

    @method
    def is_full(self) -> bool:
        """Whether there is no room for a new node, even once the marked ones are gone."""
        return self.survivor_count() + self.counts.retired == self.max_nodes

    @method
    def age_of(self, slot: int) -> int:
        """How many inputs a node has seen."""
        return self.counts.inputs_seen - self.born[slot]

    @method
    def mark(self, slot: int, cause: Cause) -> None:
        """Mark a node for deletion."""
        self.marked[slot] = cause.value
        self.counts.marked += 1

    @method
    def unmark(self, slot: int) -> None:
        """Take a node's mark away."""
        self.marked[slot] = 0
        self.counts.marked -= 1

    @method
    def insert(self, vector: np.ndarray) -> int:
        """Put a new node into the lowest empty slot, and return that."""
        slot = 0
        while self.alive[slot]:
            slot += 1
        self.insert_at(slot, vector)
        return slot

    @method
    def insert_at(self, slot: int, vector: np.ndarray) -> None:
        """Put a node with one win and no edge into an empty slot."""
        self.prototypes.place(slot, vector)
        self.alive[slot] = True
        self.wins[slot] = 1
        self.born[slot] = self.counts.inputs_seen
        self.counts.nodes += 1
        self.counts.extent = max(self.counts.extent, (slot // LANES + 1) * LANES)

    @method
    def remove(self, slot: int) -> None:
        """Delete a marked node and its edges."""
        while self.edges.head[slot] != END:
            self.edges.cut(self.edges.head[slot])
        self.prototypes.norms[slot] = np.inf
        fill(self.prototypes.vectors[slot], 0.0)
        self.unmark(slot)
        self.alive[slot] = False
        self.counts.nodes -= 1

    def model(self) -> Arrays:
        """The nodes of all SOINNs, as a stored model has them."""
        dimensions = self.prototypes.transposed.shape[1]
        vectors = np.where(self.alive[..., None], self.prototypes.vectors[..., :dimensions], 0)
        return {"prototypes": vectors, "alive": self.alive, "wins": self.wins * self.alive}

    def load(self, model: Arrays) -> None:
        """Fill empty SOINNs with a model's nodes. Edges matter only to training."""
        vector = np.zeros_like(self.prototypes.vectors[0, 0])
        for k, alive in enumerate(model["alive"]):
            soinn = self.at(k)
            for slot in np.flatnonzero(alive).tolist():
                vector[: model["prototypes"].shape[2]] = model["prototypes"][k, slot]
                soinn.insert_at(slot, vector)
        self.wins[...] = model["wins"]


def empty_soinns(soinns: int, dimensions: int, settings: SoinnSettings) -> Soinn:
    """That many SOINNs without a node, for inputs of that many dimensions."""
    slots = padded(settings.max_nodes)
    norms = floats(soinns, slots)
    norms[...] = np.inf
    # An edge ages whenever the node that last renewed it wins, which bounds a node's share.
    # Most of the pool stays zero, and so takes neither memory nor room in a snapshot.
    most_edges = slots * min(settings.max_age + 1, slots // 2)
    return Soinn(
        prototypes=Prototypes(
            vectors=floats(soinns, slots, row_width(dimensions)),
            norms=norms,
            transposed=floats(soinns, dimensions, slots + _ROW_SKEW),
            scale=floats(soinns, slots),
            moves=np.zeros((soinns, slots), np.int32),
            steps=floats(soinns, slots),
        ),
        edges=Edges(
            head=np.full((soinns, slots), END, np.int32),
            degree=np.zeros((soinns, slots), np.int32),
            target=np.zeros((soinns, 2 * most_edges), np.int32),
            following=np.zeros((soinns, 2 * most_edges), np.int32),
            age=np.zeros((soinns, most_edges), np.int32),
            unused=np.zeros((soinns, 1), np.int32),
        ),
        alive=np.zeros((soinns, slots), bool),
        marked=np.zeros((soinns, slots), np.int8),
        wins=np.zeros((soinns, slots), np.int64),
        born=np.zeros((soinns, slots), np.int64),
        distances=floats(soinns, slots),
        counts=records(soinns, *_COUNTS),
        max_nodes=settings.max_nodes,
        max_age=settings.max_age,
        cleanup_period=settings.cleanup_period,
        skips_when_full=settings.when_full == "skip",
    )
