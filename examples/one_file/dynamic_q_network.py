"""The Dynamic Q-Network in NumPy, in the paper's order: the SOINN, eq. (4), eq. (1), p1 and p2.

Only the rules of Reversi come from the package, whose compiled learner is tested against this
file. docs/method.md says which choices are the paper's. Run it to train for a few hundred games.
"""

import numpy as np

from dqn_dynamic.games.reversi.game import reversi
from dqn_dynamic.training.players import Board


class Soinn:
    """The Adjusted SOINN. A node keeps its slot i, which is also its input to the Q-network."""

    def __init__(self, max_nodes=256, max_age=50, cleanup_period=1000):
        self.max_age = max_age
        self.cleanup_period = cleanup_period  # λ
        self.inputs_seen = 0
        self.w = np.zeros((max_nodes, 128))  # the prototypes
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


class DynamicQNetwork:
    """Two SOINNs with two planes each, 64 hidden leaky ReLUs, and an output O for each move."""

    def __init__(self, rng, p1=False, p2=False, **soinn_settings):
        self.p1 = p1
        self.p2 = p2
        self.soinns = [Soinn(**soinn_settings) for _ in range(2)]
        slots = len(self.soinns[0].alive)
        self.W1 = np.zeros((2, slots, 64))  # W1[k, i]: the outgoing weights of node i in SOINN k
        self.b1 = np.full(64, 0.5)
        self.W2 = rng.uniform(-1 / 8, 1 / 8, (64, 64))
        self.b2 = np.zeros(64)
        self.mu = np.zeros((2, slots))  # each feature's running mean

    def features(self, planes):
        """N[2, slots], from planes [4, 8, 8]."""
        inputs = planes.reshape(2, 128)
        return np.array([soinn.features(x) for soinn, x in zip(self.soinns, inputs, strict=True)])

    def forward(self, N):
        """The hidden units [64] and the outputs O[64]."""
        sums = np.tensordot(N, self.W1) + self.b1
        hidden = np.where(sums > 0, sums, 0.01 * sums)
        return hidden, self.W2 @ hidden + self.b2

    def observe(self, planes):
        """Let the SOINNs learn a position. Returns its N, and the centred direction g for W1."""
        N = self.features(planes)
        g = np.zeros_like(N)
        for k, (soinn, x) in enumerate(zip(self.soinns, planes.reshape(2, 128), strict=True)):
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
        return N, g

    def learn(self, N, g, move, target, alpha=1.0, learning_rate=0.01):
        """Eq. (1): T = O + α[target − O], where the target is r + γ max O(s′)."""
        hidden, outputs = self.forward(N)
        teacher = outputs[move] + alpha * np.clip(target - outputs[move], -1, 1)
        step = learning_rate * (teacher - outputs[move])
        delta = step * self.W2[move] * np.where(hidden > 0, 1, 0.01)
        self.W2[move] += step * hidden
        self.b2[move] += step
        self.W1 += g[..., None] * delta  # Plain SGD would have N for g, and 0 for mu.
        self.b1 += delta * (1 - (g * self.mu).sum())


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


def self_play(network, board, random, gamma=0.99, epsilon=0.1):
    """Play one game with both colours, and learn from each move. `random()` lies in [0, 1)."""
    lesson = None  # N, g and the move of the position before, which waits for its target
    sign = 1  # -1 where that position was the opponent's, as it is unless somebody passed
    while board.legal:
        outputs = network.forward(network.features(board.planes))[1]
        move = max(board.legal, key=lambda square: outputs[square])
        if lesson:
            network.learn(*lesson, target=sign * gamma * outputs[move])
        if random() < epsilon:
            move = board.legal[int(random() * len(board.legal))]
        lesson = *network.observe(board.planes), move
        after = board.after(move)
        sign = 1 if after.player == board.player else -1
        board = after
    network.learn(*lesson, target=sign * np.sign(board.planes[0].sum()))


def beats_random_mover(network, board, colour, rng):
    """Whether the network, playing `colour` greedily, wins a game against random moves."""
    while board.legal:
        if board.player == colour:
            outputs = network.forward(network.features(board.planes))[1]
            board = board.after(board.legal[outputs[board.legal].argmax()])
        else:
            board = board.after(rng.choice(board.legal))
    return board.planes[0].sum() * (1 if board.player == colour else -1) > 0


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    game = reversi()
    start = Board(game, game.start(), rng=None)
    network = DynamicQNetwork(rng, p1=True, p2=True)
    for episode in range(1, 601):
        self_play(network, start, rng.random)
        if episode % 200 == 0:
            wins = [beats_random_mover(network, start, n % 2, rng) for n in range(100)]
            print(f"episode {episode}: win rate {np.mean(wins):.2f}")
