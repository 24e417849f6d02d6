"""The SOINN's learning rule. It marks nodes as doomed; `learners.deletion` removes them."""

from typing import NamedTuple

import numpy as np

from dqn_dynamic.compiled.bits import count, first, rest
from dqn_dynamic.compiled.jit import either_method, method
from dqn_dynamic.compiled.simd import LANES
from dqn_dynamic.compiled.vectors import argmin, at_most, floats, index_of, padded, squared_distance
from dqn_dynamic.learners.base import Arrays
from dqn_dynamic.learners.soinn.edges import END, Edges, no_edges
from dqn_dynamic.learners.soinn.prototypes import Input, Prototypes, no_prototypes
from dqn_dynamic.learners.soinn.settings import SoinnSettings

NONE = -1
FEWEST_NODES = 2
_NEIGHBOUR_SLOWDOWN = 100
_NEAR_TIE = 1e-3  # far above the error of a measured distance

# Indices into `Soinn.counts`. EXTENT covers every live slot and is a whole number of blocks.
SIZE, EXTENT, INPUTS_SEEN, DOOMED, WINNER, RETIRED = range(6)


class Soinn(NamedTuple):
    prototypes: Prototypes
    edges: Edges
    alive: np.ndarray  # bool[slots]
    doomed: np.ndarray  # bool[slots]
    wins: np.ndarray  # int64[slots]
    born: np.ndarray  # int64[slots], in inputs seen
    distances: np.ndarray  # float32[slots], squared, to the input measured last
    counts: np.ndarray  # int64[6]
    max_nodes: int
    max_age: int
    cleanup_period: int

    @either_method
    def at(self, k: int) -> "Soinn":
        return Soinn(
            self.prototypes.at(k),
            self.edges.at(k),
            self.alive[k],
            self.doomed[k],
            self.wins[k],
            self.born[k],
            self.distances[k],
            self.counts[k],
            self.max_nodes,
            self.max_age,
            self.cleanup_period,
        )

    @method
    def measure(self, x: Input) -> int:
        """Fill `distances` and return the winner, whose distance is exact."""
        if self.counts[SIZE] == 0:
            return NONE
        distances = self.distances[: self.counts[EXTENT]]
        winner = self.counts[WINNER] = index_of(
            distances, self.prototypes.distances_to(x, distances)
        )
        distances[winner] = squared_distance(self.prototypes.vectors[winner], x.dense)
        return winner

    @method
    def exact_winner(self, x: Input) -> int:
        """Decides among near ties in float64, for features that a wrong winner would change."""
        distances = self.distances[: self.counts[EXTENT]]
        limit = self.prototypes.distances_to(x, distances) + _NEAR_TIE
        winner, ties = 0, 0
        for block in range(0, len(distances), LANES):
            near = at_most(distances, block, limit)
            winner, ties = block + first(near) if near else winner, ties + count(near)
        least = np.inf
        for block in range(0, len(distances) if ties > 1 else 0, LANES):
            near = at_most(distances, block, limit)
            while near:
                slot, near = block + first(near), rest(near)
                distance, vector = 0.0, self.prototypes.vectors[slot]
                for index in range(len(self.prototypes.transposed)):
                    distance += (np.float64(vector[index]) - x.dense[index]) ** 2
                if distance < least:
                    winner, least = slot, distance
        return winner

    @method
    def absorb(self, x: Input) -> int:
        """Learn the input measured last. Returns the slot of a new node, or NONE."""
        self.counts[INPUTS_SEEN] += 1
        if self.counts[SIZE] >= FEWEST_NODES:
            winner = self.counts[WINNER]
            nearest, self.distances[winner] = self.distances[winner], np.inf
            second = argmin(self.distances[: self.counts[EXTENT]])
            if self.counts[SIZE] + self.counts[RETIRED] == self.max_nodes or (
                self.covers(winner, x) and self.covers(second, x)
            ):
                self.edges.connect(winner, second)
                self.reinforce(winner, x, nearest > 0)
                return NONE
        slot = 0
        while self.alive[slot]:
            slot += 1
        self.insert(slot, x.dense)
        return slot

    @method
    def covers(self, node: int, x: Input) -> bool:
        """Whether x lies within the node's threshold."""
        distance = squared_distance(self.prototypes.vectors[node], x.dense)
        link = self.edges.head[node]
        if link == END:
            for other in range(self.counts[EXTENT]):
                is_other = self.alive[other] and other != node
                if is_other and self.prototypes.between(node, other) < distance:
                    return False
            return True
        while link != END:
            if self.prototypes.between(node, self.edges.target[link]) >= distance:
                return True
            link = self.edges.following[link]
        return False

    @method
    def reinforce(self, winner: int, x: Input, differs: bool) -> None:
        self.wins[winner] += 1
        rate = 1 / self.wins[winner]
        if differs:  # rounding must not move a node off an input that it equals
            self.prototypes.pull(winner, x, rate)
        edges = self.edges
        link = edges.head[winner]
        while link != END:
            neighbour, following = edges.target[link], edges.following[link]
            self.prototypes.pull(neighbour, x, rate / _NEIGHBOUR_SLOWDOWN)
            edges.age[link >> 1] += 1
            if edges.age[link >> 1] > self.max_age:
                edges.cut(link)
                if edges.degree[neighbour] == 0:
                    self.doom(neighbour)
            link = following
        self.prototypes.finish_pulls(x, self.counts[EXTENT])

    @method
    def cleanup_is_due(self) -> bool:
        return self.counts[INPUTS_SEEN] % self.cleanup_period == 0

    @method
    def doom_noise(self) -> None:
        """Doom the nodes with at most one neighbour; if too few remain, spare the top winners."""
        for slot in range(self.counts[EXTENT]):
            if self.alive[slot] and not self.doomed[slot] and self.edges.degree[slot] <= 1:
                self.doom(slot)
        while self.counts[DOOMED] and self.survivors() < FEWEST_NODES:
            spared, most_wins = 0, 0
            for slot in range(self.counts[EXTENT]):
                if self.doomed[slot] and self.wins[slot] > most_wins:
                    spared, most_wins = slot, self.wins[slot]
            self.doomed[spared] = False
            self.counts[DOOMED] -= 1

    @method
    def survivors(self) -> int:
        return self.counts[SIZE] - self.counts[DOOMED]

    @method
    def doom(self, slot: int) -> None:
        self.doomed[slot] = True
        self.counts[DOOMED] += 1

    @method
    def insert(self, slot: int, vector: np.ndarray) -> None:
        self.prototypes.place(slot, vector)
        self.alive[slot], self.wins[slot], self.born[slot] = True, 1, self.counts[INPUTS_SEEN]
        self.counts[SIZE] += 1
        self.counts[EXTENT] = max(self.counts[EXTENT], (slot // LANES + 1) * LANES)

    @method
    def remove(self, slot: int) -> None:
        while self.edges.head[slot] != END:
            self.edges.cut(self.edges.head[slot])
        self.prototypes.vacate(slot)
        self.alive[slot] = self.doomed[slot] = False
        self.counts[SIZE] -= 1
        self.counts[DOOMED] -= 1

    def model(self) -> Arrays:
        dimensions = self.prototypes.transposed.shape[1]
        vectors = np.where(self.alive[..., None], self.prototypes.vectors[..., :dimensions], 0)
        return {"prototypes": vectors, "alive": self.alive, "wins": self.wins * self.alive}

    def load(self, model: Arrays) -> None:
        """Fill empty SOINNs with a model's nodes. Edges matter only to training."""
        vector = np.zeros_like(self.prototypes.vectors[0, 0])
        for k, alive in enumerate(model["alive"]):
            member = self.at(k)
            for slot in np.flatnonzero(alive).tolist():
                vector[: model["prototypes"].shape[2]] = model["prototypes"][k, slot]
                member.insert(slot, vector)
        self.wins[...] = model["wins"]


def empty_soinns(count: int, dimensions: int, config: SoinnSettings) -> Soinn:
    slots = padded(config.max_nodes)
    return Soinn(
        prototypes=no_prototypes(count, slots, dimensions),
        edges=no_edges(count, slots, config.max_age),
        alive=np.zeros((count, slots), bool),
        doomed=np.zeros((count, slots), bool),
        wins=np.zeros((count, slots), np.int64),
        born=np.zeros((count, slots), np.int64),
        distances=floats(count, slots),
        counts=np.zeros((count, 6), np.int64),
        max_nodes=config.max_nodes,
        max_age=config.max_age,
        cleanup_period=config.cleanup_period,
    )
