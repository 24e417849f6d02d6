"""A SOINN's edges, as linked lists in a fixed pool. Edge e is the two links 2e and 2e + 1."""

from typing import NamedTuple

import numpy as np

from dqn_dynamic.compiled.jit import either_method, method

END = -1


class Edges(NamedTuple):
    head: np.ndarray  # int32[slots], a node's first link
    degree: np.ndarray  # int32[slots]
    target: np.ndarray  # int32[links], the neighbour that a link leads to
    following: np.ndarray  # int32[links], the node's next link, or the next unused one
    age: np.ndarray  # int32[edges]
    unused: np.ndarray  # int32[1], the first link of an unused edge

    @either_method
    def at(self, k: int) -> "Edges":
        head, degree, target, following, age, unused = self
        return Edges(head[k], degree[k], target[k], following[k], age[k], unused[k])

    @method
    def connect(self, node: int, neighbour: int) -> None:
        """Create the edge, or make it new again."""
        link = self.head[node]
        while link != END and self.target[link] != neighbour:
            link = self.following[link]
        if link == END:
            link = self.unused[0]
            is_untouched = self.target[link] == self.target[link + 1]  # so are all after it
            self.unused[0] = link + 2 if is_untouched else self.following[link]
            for half, start, end in ((link + 0, node, neighbour), (link + 1, neighbour, node)):
                self.target[half], self.following[half] = end, self.head[start]
                self.head[start] = half
                self.degree[start] += 1
        self.age[link >> 1] = 0

    @method
    def cut(self, link: int) -> None:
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
        self.following[link & ~1], self.unused[0] = self.unused[0], link & ~1


def no_edges(count: int, slots: int, max_age: int) -> Edges:
    # An edge ages whenever the node that last renewed it wins, which bounds a node's share.
    # Most of the pool stays zero, and so takes neither memory nor room in a snapshot.
    capacity = slots * min(max_age + 1, slots // 2)
    return Edges(
        head=np.full((count, slots), END, np.int32),
        degree=np.zeros((count, slots), np.int32),
        target=np.zeros((count, 2 * capacity), np.int32),
        following=np.zeros((count, 2 * capacity), np.int32),
        age=np.zeros((count, capacity), np.int32),
        unused=np.zeros((count, 1), np.int32),
    )
