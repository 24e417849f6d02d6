"""The Adjusted SOINN as docs/method.md states it, in dicts and float64."""

from itertools import count

import numpy as np


class NaiveSoinn:
    def __init__(self, max_nodes, max_age, cleanup_period):
        self.max_nodes, self.max_age, self.cleanup_period = max_nodes, max_age, cleanup_period
        self.vectors, self.wins, self.ages, self.seen = {}, {}, {}, 0

    def neighbours(self, node):
        return [other for edge in self.ages if node in edge for other in edge - {node}]

    def distances(self, x):
        return {node: np.linalg.norm(vector - x) for node, vector in self.vectors.items()}

    def features(self, x):
        distances = self.distances(x)
        return {node: min(distances.values()) / d if d else 1.0 for node, d in distances.items()}

    def threshold(self, node):
        distances = self.distances(self.vectors[node])
        if neighbours := self.neighbours(node):
            return max(distances[other] for other in neighbours)
        return min(d for other, d in distances.items() if other != node)

    def learn(self, x):
        self.seen += 1
        distances = self.distances(x)
        nearest = sorted(distances, key=lambda node: (distances[node], node))[:2]
        is_novel = len(nearest) < 2 or any(distances[n] > self.threshold(n) for n in nearest)
        if is_novel and len(self.vectors) < self.max_nodes:
            slot = next(slot for slot in count() if slot not in self.vectors)
            self.vectors[slot], self.wins[slot] = x.astype(float), 1
        else:
            winner = nearest[0]
            self.ages[frozenset(nearest)] = 0
            self.wins[winner] += 1
            self.vectors[winner] += (x - self.vectors[winner]) / self.wins[winner]
            for other in self.neighbours(winner):
                self.vectors[other] += (x - self.vectors[other]) / (100 * self.wins[winner])
                edge = frozenset((winner, other))
                self.ages[edge] += 1
                if self.ages[edge] > self.max_age:
                    del self.ages[edge]
                    if not self.neighbours(other):
                        self.delete([other])
        if self.seen % self.cleanup_period == 0:
            noise = [node for node in self.vectors if len(self.neighbours(node)) <= 1]
            noise.sort(key=lambda node: (self.wins[node], -node))
            self.delete(noise[: max(0, len(self.vectors) - 2)])

    def delete(self, nodes):
        for node in nodes:
            del self.vectors[node], self.wins[node]
        self.ages = {edge: age for edge, age in self.ages.items() if not edge & set(nodes)}
