"""The Dynamic Q-Network in NumPy, in the paper's order: the SOINN, eq. (4), eq. (1), p1 and p2.

It is a learner like any other: copy this folder, change anything, and run its sweep.yaml. The
compiled learner is tested against this file. docs/method.md says which choices are the paper's.

At each move of a game, the package calls `q_values`, then `update` for the move before, and then
`observe`. It plays ε-greedily for both sides, and works out each move's target r + γ max O(s′).
"""

import numpy as np

import dqn_dynamic as dqn

SOINN_STATE = ("inputs_seen", "w", "alive", "wins", "born", "edge_age")
NETWORK_STATE = ("W1", "b1", "W2", "b2", "mu")


class Soinn:
    """The Adjusted SOINN. A node keeps its slot i, which is also its input to the Q-network."""

    def __init__(self, inputs, max_nodes, max_age, cleanup_period):
        self.max_age = max_age
        self.cleanup_period = cleanup_period  # λ
        self.inputs_seen = 0
        self.w = np.zeros((max_nodes, inputs))  # the prototypes
        self.alive = np.zeros(max_nodes, bool)
        self.wins = np.zeros(max_nodes, int)  # M
        self.born = np.zeros(max_nodes, int)
        self.edge_age = np.full((max_nodes, max_nodes), -1)  # -1 where there is no edge

    def distances(self, x):
        """d(x, i) for each slot; infinite for an empty one."""
        return np.where(self.alive, np.linalg.norm(self.w - x, axis=1), np.inf)

    def degrees(self):
        """How many neighbours each node has."""
        return (self.edge_age >= 0).sum(1)

    def threshold(self, i):
        """The distance to node i's farthest neighbour or, without one, to the nearest node."""
        d = self.distances(self.w[i])
        neighbours = self.edge_age[i] >= 0
        return d[neighbours].max() if neighbours.any() else np.delete(d, i).min()

    def learn(self, x):
        """Learn one input. Returns a mask of the nodes that are to be deleted."""
        self.inputs_seen += 1
        dying = np.zeros_like(self.alive)
        d = self.distances(x)
        s1, s2 = np.argsort(d, kind="stable")[:2]  # the winner and the runner-up
        is_novel = self.alive.sum() < 2 or d[s1] > self.threshold(s1) or d[s2] > self.threshold(s2)
        if is_novel and not self.alive.all():
            i = self.alive.argmin()
            self.w[i] = x
            self.alive[i] = True
            self.wins[i] = 1
            self.born[i] = self.inputs_seen
        else:
            self.edge_age[s1, s2] = 0
            neighbours = self.edge_age[s1] >= 0
            self.wins[s1] += 1
            self.w[s1] += (x - self.w[s1]) / self.wins[s1]
            self.w[neighbours] += (x - self.w[neighbours]) / (100 * self.wins[s1])
            self.edge_age[s1, neighbours] += 1
            self.edge_age[s1, self.edge_age[s1] > self.max_age] = -1
            self.edge_age[:, s1] = self.edge_age[s1]
            dying = neighbours & (self.degrees() == 0)
        if self.inputs_seen % self.cleanup_period == 0:
            dying = self.alive & (self.degrees() <= 1)
            while dying.any() and (self.alive & ~dying).sum() < 2:  # Two nodes always remain.
                dying[np.where(dying, self.wins, 0).argmax()] = False
        return dying

    def delete(self, dying):
        """Delete the nodes in a mask, and their edges."""
        self.alive[dying] = False
        self.edge_age[dying] = self.edge_age[:, dying] = -1

    def features(self, x):
        """Eq. (4): N_i = d(x, winner) / d(x, i)."""
        if not self.alive.any():
            return np.zeros(len(self.alive))
        d = self.distances(x)
        N = d.min() / np.maximum(d, 1e-15)
        N[d.argmin()] = 1  # This also holds where x equals the winner.
        return N


@dqn.learner
class DynamicQNetwork:
    """Two SOINNs with half of the inputs each, 64 hidden leaky ReLUs, and an output O per move."""

    def __init__(
        self,
        inputs,
        actions,
        rng,
        p1: bool = False,
        p2: bool = False,
        max_nodes: int = 256,
        max_age: int = 50,
        cleanup_period: int = 1000,
        alpha: float = 1.0,
    ):
        self.p1 = p1
        self.p2 = p2
        self.alpha = alpha
        halves = np.array_split(np.arange(inputs), 2)
        self.soinns = [Soinn(len(half), max_nodes, max_age, cleanup_period) for half in halves]
        self.W1 = np.zeros((2, max_nodes, 64))  # W1[k, i]: the weights from node i of SOINN k
        self.b1 = np.full(64, 0.5)
        self.W2 = rng.uniform(-1 / 8, 1 / 8, (actions, 64))
        self.b2 = np.zeros(actions)
        self.mu = np.zeros((2, max_nodes))  # each feature's running mean

    def features(self, observation):
        """N[2, slots]"""
        halves = np.array_split(observation, 2)
        return np.array([soinn.features(x) for soinn, x in zip(self.soinns, halves, strict=True)])

    def forward(self, N):
        """The hidden units [64] and the outputs O[actions]."""
        sums = np.tensordot(N, self.W1) + self.b1
        hidden = np.where(sums > 0, sums, 0.01 * sums)
        return hidden, self.W2 @ hidden + self.b2

    def q_values(self, observation):
        """O(s), for every move."""
        return self.forward(self.features(observation))[1]

    def observe(self, observation):
        """Let the SOINNs learn a position. Keep its N, and the centred direction g for W1."""
        self._N = N = self.features(observation)
        self._g = g = np.zeros_like(N)
        for k, x in enumerate(np.array_split(observation, 2)):
            soinn = self.soinns[k]
            mu = self.mu[k]
            old = soinn.alive.copy()
            mu += 0.002 * (N[k] - mu)
            dying = soinn.learn(x)
            if old.any():
                deviation = (N[k] - mu)[old]
                g[k, old] = 5 * (deviation - 0.9 * deviation.mean())
                mu[soinn.alive & ~old] = mu[old].mean()
            if self.p2 and soinn.inputs_seen % soinn.cleanup_period == 0:
                nominate(soinn, self.W1[k], dying)
            if self.p1:
                inherit(soinn, self.W1[k], dying)
            soinn.delete(dying)
            self.W1[k, dying] = N[k, dying] = g[k, dying] = mu[dying] = 0

    def update(self, observation, action, target, learning_rate):
        """Eq. (1): T = O + α[target − O], for the position that was observed last."""
        hidden, outputs = self.forward(self._N)
        teacher = outputs[action] + self.alpha * np.clip(target - outputs[action], -1, 1)
        step = learning_rate * (teacher - outputs[action])
        delta = step * self.W2[action] * np.where(hidden > 0, 1, 0.01)
        self.W2[action] += step * hidden
        self.b2[action] += step
        self.W1 += self._g[..., None] * delta  # Plain SGD would have N for g, and 0 for mu.
        self.b1 += delta * (1 - (self._g * self.mu).sum())

    def state_dict(self):
        """All that changes in training, so that a trial can be paused and its model stored."""
        state = {name: getattr(self, name) for name in NETWORK_STATE}
        for k, soinn in enumerate(self.soinns):
            state |= {f"{name}{k}": getattr(soinn, name) for name in SOINN_STATE}
        return state

    def load_state_dict(self, state):
        """The reverse of `state_dict`."""
        for name in NETWORK_STATE:
            setattr(self, name, state[name])
        for k, soinn in enumerate(self.soinns):
            for name in SOINN_STATE:
                setattr(soinn, name, state[f"{name}{k}"])


def inherit(soinn, W, dying):
    """p1: a dying node's weights are added to the survivor's that are most similar by cosine."""
    survivors = np.flatnonzero(soinn.alive & ~dying)
    for i in np.flatnonzero(dying & W.any(1)):
        lengths = np.linalg.norm(W[survivors], axis=1) * np.linalg.norm(W[i])
        cosines = W[survivors] @ W[i] / np.where(lengths > 0, lengths, np.inf)
        W[survivors[cosines.argmax()]] += W[i]


def nominate(soinn, W, dying):
    """p2: the network nominates the old node with the least Σ|w|, and the SOINN decides."""
    survivors = soinn.alive & ~dying
    candidates = survivors & (soinn.inputs_seen - soinn.born >= 3 * soinn.cleanup_period)
    if candidates.any():
        nominee = np.where(candidates, np.abs(W).sum(1), np.inf).argmin()
        dying[nominee] = soinn.degrees()[nominee] <= 2 and survivors.sum() > 2
