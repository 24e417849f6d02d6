"""The Dynamic Q-Network in the paper's order: the SOINN, eq. (4), eq. (1), deletion, p1 and p2.

examples/one_file/dynamic_q_network.py is the same method in NumPy, and docs/method.md says which
choices are the paper's. Every decision is made here. The tuned parts that carry them out are in
`soinn.graph` (distances and edges), `qnetwork` (the layers) and `dynamic` (the planes).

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
from dqn_dynamic.learners.soinn.deletion import Deletion, Event, Rule
from dqn_dynamic.learners.soinn.graph import END, NONE, Cause, Input, Soinn

FEWEST_NODES = 2
_NEIGHBOUR_SLOWDOWN = 100


# The Adjusted SOINN


@jitable
def learn_input(soinn: Soinn, x: Input) -> int:
    """Learn x, which `soinn.find_winner` was given last. Returns a new node's slot, or NONE."""
    soinn.counts.inputs_seen += 1
    if soinn.counts.nodes < FEWEST_NODES:
        return soinn.insert(x.dense)
    winner = soinn.counts.winner
    runner_up = soinn.find_runner_up()
    adapts_to_all = soinn.is_full() and not soinn.skips_when_full
    if adapts_to_all or (_covers(soinn, winner, x) and _covers(soinn, runner_up, x)):
        soinn.edges.connect(winner, runner_up)
        _reinforce(soinn, winner, x)
        return NONE
    return NONE if soinn.is_full() else soinn.insert(x.dense)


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
                soinn.mark(neighbour, Cause.ISOLATED)
        link = following
    soinn.prototypes.finish_pulls(x, soinn.counts.extent)


@jitable
def _clean_up(soinn: Soinn, k: int, deletion: Deletion) -> None:
    """Mark what `soinn.cleanup` says. If too few nodes remain, spare those with the most wins."""
    if deletion.cleanup == Rule.NOISE:
        for slot in range(soinn.counts.extent):
            if soinn.survives(slot) and soinn.edges.degree[slot] <= 1:
                soinn.mark(slot, Cause.NOISE)
    elif deletion.cleanup == Rule.LEAST_USED and soinn.is_full():
        _mark_least_used(soinn, deletion.least_used_min_age)
    elif deletion.cleanup == Rule.OWN:
        deletion.ask(Event.CLEAN_UP, k, NONE)
    while soinn.counts.marked and soinn.survivor_count() < FEWEST_NODES:
        spared = most_wins = 0
        for slot in range(soinn.counts.extent):
            if soinn.marked[slot] and soinn.wins[slot] > most_wins:
                spared = slot
                most_wins = soinn.wins[slot]
        soinn.unmark(spared)


@jitable
def _mark_least_used(soinn: Soinn, min_age: int) -> None:
    """Of the nodes that are old enough, mark the one with the fewest wins for its age."""
    least_used = NONE
    least_use = np.inf
    for slot in range(soinn.counts.extent):
        if soinn.survives(slot) and soinn.age_of(slot) >= min_age:
            use = soinn.wins[slot] / soinn.age_of(slot)
            if use < least_use:
                least_used = slot
                least_use = use
    if least_used != NONE:
        soinn.mark(least_used, Cause.LEAST_USED)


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
    if soinn.cleanup_is_due():
        _clean_up(soinn, k, deletion)
        _nominate(soinn, k, weights, deletion)
    for slot in range(soinn.counts.extent):
        if soinn.marked[slot]:
            deletion.report(Event.DYING, k, slot, NONE)
            heir = _inherit(soinn, k, weights, deletion, slot)
            fill(weights[slot], 0.0)  # The slot's next node must start without influence.
            soinn.remove(slot)
            deletion.tally[0].deletions += 1
            deletion.report(Event.DIED, k, slot, heir)
    if len(deletion.recent):  # A user's rule may have written to empty slots.
        for slot in range(len(weights)):
            if not soinn.alive[slot]:
                fill(weights[slot], 0.0)


@jitable
def _random_survivor(soinn: Soinn, deletion: Deletion, min_age: int) -> int:
    """One of the surviving nodes that are old enough, or NONE. It is the control for p1 and p2."""
    candidates = 0
    for slot in range(soinn.counts.extent):
        candidates += soinn.survives(slot) and soinn.age_of(slot) >= min_age
    to_skip = deletion.draw(candidates)
    for slot in range(soinn.counts.extent):
        if soinn.survives(slot) and soinn.age_of(slot) >= min_age:
            if to_skip == 0:
                return slot
            to_skip -= 1
    return NONE


# p1: the survivor with the most similar weights inherits a dying node's


@jitable
def _inherit(soinn: Soinn, k: int, weights: np.ndarray, deletion: Deletion, dying: int) -> int:
    """Add the dying node's weights to its heir's. Returns the heir, or NONE."""
    if deletion.heir == Rule.NONE or absolute_sum(weights[dying]) == 0:
        return NONE
    if deletion.heir == Rule.OWN:
        return deletion.ask(Event.INHERIT, k, dying)
    if deletion.heir == Rule.RANDOM:
        heir = _random_survivor(soinn, deletion, 0)
    else:
        heir = _most_similar(soinn, weights, deletion, dying)
    if heir != NONE:
        blend(weights[heir], 1.0, weights[dying], 1.0)
    return heir


@jitable
def _most_similar(soinn: Soinn, weights: np.ndarray, deletion: Deletion, dying: int) -> int:
    heir = NONE
    highest = -np.inf
    for slot in range(soinn.counts.extent):
        if soinn.survives(slot):
            if deletion.heir == Rule.NEAREST:
                similarity = -soinn.prototypes.between(dying, slot)
            else:
                similarity = _projection(weights[dying], weights[slot])
            if similarity > highest and _has_room(weights[slot], weights[dying], deletion):
                heir = slot
                highest = similarity
    return heir


@jitable
def _has_room(heir: np.ndarray, dying: np.ndarray, deletion: Deletion) -> bool:
    """The bounded heir passes over a node whose weights would get longer than the limit."""
    if deletion.heir != Rule.BOUNDED:
        return True
    return dot(heir, heir) + 2 * dot(heir, dying) + dot(dying, dying) <= deletion.max_norm**2


@kernel
def _projection(dying: np.ndarray, other: np.ndarray) -> float:
    """Their cosine times the length of `dying`, which is the same for every candidate."""
    length = np.sqrt(dot(other, other))
    return dot(dying, other) / length if length else 0.0


# p2: the Q-network nominates the node with the least Σ|w|, and the SOINN decides


@jitable
def _nominate(soinn: Soinn, k: int, weights: np.ndarray, deletion: Deletion) -> None:
    nominee = NONE
    if deletion.nominee == Rule.WEAKEST:
        nominee = _weakest(soinn, weights, deletion)
    elif deletion.nominee == Rule.RANDOM:
        nominee = _random_survivor(soinn, deletion, deletion.p2_min_age)
    elif deletion.nominee == Rule.OWN:
        nominee = deletion.ask(Event.NOMINATE, k, NONE)
    if nominee != NONE:
        _decide(soinn, deletion, nominee, soinn.edges.degree[nominee] <= deletion.p2_max_neighbours)


@jitable
def _weakest(soinn: Soinn, weights: np.ndarray, deletion: Deletion) -> int:
    """The nominee, or NONE. Under `deletion.p2_zero_weights`, nodes without weights go at once."""
    nominee = NONE
    least = np.inf
    for slot in range(soinn.counts.extent):
        if soinn.survives(slot) and soinn.age_of(slot) >= deletion.p2_min_age:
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
        soinn.mark(nominee, Cause.P2)
    return is_accepted
