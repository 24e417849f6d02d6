"""The Dynamic Q-Network in the paper's order: the SOINN, eq. (4), eq. (1), deletion, p1 and p2.

examples/one_file/dynamic_q_network.py is the same method in NumPy, and docs/method.md says which
choices are the paper's. Every decision is made here. The tuned parts that carry them out are in
`soinn.graph` (distances and edges), `qnetwork` (the layers) and `dynamic.features` (the planes).

At each move, a learner:
  1. reads each SOINN's features of the position (`similarities`), and values the legal moves;
  2. moves the value of its last move toward the teacher (`td_step`);
  3. lets each SOINN learn the position (`learn_input`), and deletes what that marks (`prune`).

`weights` is always the first layer's rows for one SOINN: float32[slots, hidden], where row i holds
node i's outgoing weights.
"""

import numpy as np

from dqn_dynamic.compiled.jit import jitable, kernel
from dqn_dynamic.compiled.vectors import absolute_sum, blend, dot, fill, squared_distance
from dqn_dynamic.learners.soinn.graph import END, NONE, Deletion, Event, Input, Soinn
from dqn_dynamic.learners.soinn.settings import CAUSES

FEWEST_NODES = 2
_NEIGHBOUR_SLOWDOWN = 100
_ISOLATED, _NOISE, _NOMINATED = range(len(CAUSES))


# The Adjusted SOINN


@jitable
def learn_input(soinn: Soinn, x: Input) -> int:
    """Learn x, which `soinn.find_winner` was given last. Returns a new node's slot, or NONE."""
    soinn.counts.inputs_seen += 1
    if soinn.counts.nodes < FEWEST_NODES:
        return soinn.insert(x.dense)
    winner = soinn.counts.winner
    runner_up = soinn.find_runner_up()
    is_full = soinn.counts.nodes + soinn.counts.retired == soinn.max_nodes
    if is_full or (_covers(soinn, winner, x) and _covers(soinn, runner_up, x)):
        soinn.edges.connect(winner, runner_up)
        _reinforce(soinn, winner, x)
        return NONE
    return soinn.insert(x.dense)


@jitable
def _covers(soinn: Soinn, node: int, x: Input) -> bool:
    """Whether x is within a node's threshold: its farthest neighbour, or else its nearest node."""
    distance = squared_distance(soinn.prototypes.vectors[node], x.dense)
    link = soinn.edges.head[node]
    if link == END:
        for other in range(soinn.counts.extent):
            is_other = soinn.alive[other] and other != node
            if is_other and soinn.prototypes.between(node, other) < distance:
                return False
        return True
    while link != END:
        if soinn.prototypes.between(node, soinn.edges.target[link]) >= distance:
            return True
        link = soinn.edges.following[link]
    return False


@jitable
def _reinforce(soinn: Soinn, winner: int, x: Input) -> None:
    """Move the winner and its neighbours toward x, age its edges, and mark the newly isolated."""
    soinn.wins[winner] += 1
    rate = 1 / soinn.wins[winner]
    if soinn.distances[winner] > 0:  # Rounding must not move a node off an input that it equals.
        soinn.prototypes.pull(winner, x, rate)
    edges = soinn.edges
    link = edges.head[winner]
    while link != END:
        neighbour = edges.target[link]
        following = edges.following[link]
        soinn.prototypes.pull(neighbour, x, rate / _NEIGHBOUR_SLOWDOWN)
        edge = link >> 1
        edges.age[edge] += 1
        if edges.age[edge] > soinn.max_age:
            edges.cut(link)
            if edges.degree[neighbour] == 0:
                soinn.mark(neighbour)
        link = following
    soinn.prototypes.finish_pulls(x, soinn.counts.extent)


@jitable
def _mark_noise(soinn: Soinn) -> None:
    """Mark the nodes with at most one neighbour. If too few remain, spare those with most wins."""
    for slot in range(soinn.counts.extent):
        if soinn.survives(slot) and soinn.edges.degree[slot] <= 1:
            soinn.mark(slot)
    while soinn.counts.marked and soinn.survivor_count() < FEWEST_NODES:
        spared = most_wins = 0
        for slot in range(soinn.counts.extent):
            if soinn.marked[slot] and soinn.wins[slot] > most_wins:
                spared = slot
                most_wins = soinn.wins[slot]
        soinn.unmark(spared)


# Eq. (4): N_i = d(x, winner) / d(x, i)


@kernel
def similarities(distances: np.ndarray, winner: int, out: np.ndarray) -> None:
    """Write N into `out`, from squared distances. An empty slot is infinitely far, and gives 0."""
    nearest = distances[winner]
    floor = max(nearest, np.float32(1e-30))
    for slot in range(len(out)):
        out[slot] = np.sqrt(nearest / (distances[slot] if distances[slot] > floor else floor))
    out[winner] = 1


# Eq. (1): T = O + α[r + γ max O(s′) − O]


@jitable
def td_step(
    output: float, reward: float, discount: float, best_next: float, rate: float, clip: float
) -> tuple[float, float]:
    """Returns the TD error, and the step along the output's gradient: the learning rate × (T − O).

    `discount` is γ, negated where the opponent moves next, or 0 at the end of a game. `rate` is
    the learning rate × α. The error in the step is clipped to ±`clip`.
    """
    error = reward + discount * best_next - output
    return error, rate * min(max(error, -clip), clip)


# Deletion: the one path by which a node dies


@jitable
def prune(soinn: Soinn, k: int, weights: np.ndarray, deletion: Deletion) -> None:
    """Run SOINN k's clean-up if it is due, then delete all of its marked nodes together."""
    deletion.report(Event.MARKED, k, NONE, _ISOLATED)
    if soinn.cleanup_is_due():
        _mark_noise(soinn)
        deletion.report(Event.MARKED, k, NONE, _NOISE)
        if deletion.p2:
            _nominate(soinn, k, weights, deletion)
            deletion.report(Event.MARKED, k, NONE, _NOMINATED)
    deletion.tally[0].deletions += soinn.counts.marked
    for slot in range(soinn.counts.extent):
        if soinn.marked[slot]:
            deletion.report(Event.DYING, k, slot, 0)
            heir = _inherit(soinn, k, weights, deletion, slot) if deletion.p1 else NONE
            fill(weights[slot], 0.0)  # The slot's next node must start without influence.
            soinn.remove(slot)
            deletion.report(Event.DIED, k, slot, heir)
    if deletion.has_own_heir or deletion.has_own_nominee:  # They may have written to empty slots.
        for slot in range(len(weights)):
            if not soinn.alive[slot]:
                fill(weights[slot], 0.0)


# p1: the survivor with the most similar weights inherits a dying node's


@jitable
def _inherit(soinn: Soinn, k: int, weights: np.ndarray, deletion: Deletion, dying: int) -> int:
    """Add the dying node's weights to its heir's. Returns the heir, or NONE."""
    if absolute_sum(weights[dying]) == 0:
        return NONE
    if deletion.has_own_heir:
        return deletion.ask(Event.INHERIT, k, dying)
    heir = NONE
    highest = -np.inf
    for slot in range(soinn.counts.extent):
        if soinn.survives(slot):
            if deletion.nearest_inherits:
                similarity = -soinn.prototypes.between(dying, slot)
            else:
                similarity = _projection(weights[dying], weights[slot])
            if similarity > highest:
                heir = slot
                highest = similarity
    if heir != NONE:
        blend(weights[heir], 1.0, weights[dying], 1.0)
    return heir


@kernel
def _projection(dying: np.ndarray, other: np.ndarray) -> float:
    """Their cosine times the length of `dying`, which is the same for every candidate."""
    length = np.sqrt(dot(other, other))
    return dot(dying, other) / length if length else 0.0


# p2: the Q-network nominates the node with the least Σ|w|, and the SOINN decides


@jitable
def _nominate(soinn: Soinn, k: int, weights: np.ndarray, deletion: Deletion) -> None:
    if deletion.has_own_nominee:
        nominee = deletion.ask(Event.NOMINATE, k, NONE)
    else:
        nominee = _weakest(soinn, weights, deletion)
    if nominee != NONE:
        _decide(soinn, deletion, nominee, soinn.edges.degree[nominee] <= deletion.p2_max_neighbours)


@jitable
def _weakest(soinn: Soinn, weights: np.ndarray, deletion: Deletion) -> int:
    """The nominee, or NONE. Under `deletion.p2_zero_weights`, nodes without weights go at once."""
    nominee = NONE
    least = np.inf
    for slot in range(soinn.counts.extent):
        age = soinn.counts.inputs_seen - soinn.born[slot]
        if soinn.survives(slot) and age >= deletion.p2_min_age:
            strength = absolute_sum(weights[slot])
            if strength == 0 and deletion.p2_deletes_zeros:
                if _decide(soinn, deletion, slot, True) and deletion.p2_retires_zeros:
                    soinn.counts.retired += 1
            elif strength < least:
                nominee = slot
                least = strength
    return nominee


@jitable
def _decide(soinn: Soinn, deletion: Deletion, nominee: int, is_dispensable: bool) -> bool:
    """Count a nomination, and mark the nominee if it can go. Returns whether it was accepted."""
    deletion.tally[0].nominated += 1
    is_accepted = is_dispensable and soinn.survivor_count() > FEWEST_NODES
    if is_accepted:
        deletion.tally[0].accepted += 1
        soinn.mark(nominee)
    return is_accepted
