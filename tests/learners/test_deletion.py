"""p1, p2 and the penalties, on cases small enough to work out by hand."""

from typing import NamedTuple

import numpy as np
import pytest

from dqn_dynamic.compiled.vectors import floats
from dqn_dynamic.learners.dynamic import Penalties
from dqn_dynamic.learners.soinn.graph import Cause
from tests.commands import config

RING = [(0, 1), (1, 2), (2, 3), (3, 0)]
ROWS = [(1, 0), (9, 9), (2, 1), (-1, 0)]


class Pruned(NamedTuple):
    weights: list
    alive: list
    tally: np.record


def prune(overrides, rows, edges=RING, marked=(), inputs_seen=1, born=(), wins=()):
    """Node i's prototype lies at distance i from the origin."""
    features = config("soinn.inputs=[discs]", *overrides).new_features()
    soinn = features.soinns.at(0)
    weights = floats(256, 64)
    for slot, row in enumerate(rows):
        soinn.insert_at(slot, np.eye(64, dtype=np.float32)[0] * slot)
        weights[slot, :2] = row
    for edge in edges:
        soinn.edges.connect(*edge)
    for slot in marked:
        soinn.mark(slot, Cause.ISOLATED)
    soinn.counts.inputs_seen = inputs_seen
    soinn.born[: len(born)] = born
    soinn.wins[: len(wins)] = wins
    features.restructure(weights, floats(64), 0.01)
    alive = np.flatnonzero(soinn.alive).tolist()
    return Pruned(weights[: len(rows), :2].tolist(), alive, features.deletion.tally[0])


def test_without_p1_the_weights_are_lost():
    pruned = prune([], ROWS, marked=[0])
    assert pruned.weights == [[0, 0], [9, 9], [2, 1], [-1, 0]]
    assert pruned.alive == [1, 2, 3]
    assert pruned.tally.deletions == 1


def test_p1_goes_by_angle_and_not_by_length():
    assert prune(["variant=p1"], ROWS, marked=[0]).weights == [[0, 0], [9, 9], [3, 1], [-1, 0]]


def test_the_nearest_prototype_can_inherit_instead():
    pruned = prune(["variant=p1", "deletion.heir=nearest"], ROWS, marked=[0])
    assert pruned.weights == [[0, 0], [10, 9], [2, 1], [-1, 0]]


@pytest.mark.parametrize(
    ("max_norm", "weights"),
    [
        (3.2, [[0, 0], [9, 9], [3, 1], [-1, 0]]),
        (3.1, [[0, 0], [9, 9], [2, 1], [0, 0]]),  # The two most similar nodes have no room.
    ],
)
def test_the_bounded_heir_is_the_most_similar_one_with_room(max_norm, weights):
    rules = ["variant=p1", "deletion.heir=bounded", f"deletion.max_norm={max_norm}"]
    assert prune(rules, ROWS, marked=[0]).weights == weights


def test_a_random_heir_is_any_survivor_equally_often():
    rules = ["variant=p1", "deletion.heir=random"]
    changes = [
        np.subtract(prune([*rules, f"seed={seed}"], ROWS, marked=[1]).weights, ROWS)[:, 1]
        for seed in range(90)
    ]
    assert np.mean(changes, axis=0) == pytest.approx([3, -9, 3, 3], abs=1.2)


def test_a_random_nominee_is_any_node_that_is_old_enough():
    rules = ["variant=p2", "deletion.nominee=random"]
    deleted = set()
    for seed in range(24):
        pruned = prune([*rules, f"seed={seed}"], ROWS, inputs_seen=3000, born=(0, 1, 0, 0))
        deleted |= {0, 1, 2, 3} - set(pruned.alive)
    assert deleted == {0, 2, 3}


@pytest.mark.parametrize(
    ("max_nodes", "born", "survivors"),
    [
        (4, (0, 0, 0, 0), [0, 1, 3]),
        (4, (0, 0, 1000, 0), [1, 2, 3]),  # Node 2 is younger, so its wins count for more.
        (4, (1001, 0, 1001, 0), [0, 1, 2]),  # Nodes 0 and 2 are too young by one input.
        (5, (0, 0, 0, 0), [0, 1, 2, 3]),  # There is still room.
    ],
)
def test_a_full_soinn_can_delete_its_least_used_node(max_nodes, born, survivors):
    rules = ["soinn.cleanup=least_used", f"soinn.max_nodes={max_nodes}"]
    pruned = prune(rules, ROWS, edges=[], inputs_seen=4000, born=born, wins=(10, 50, 9, 20))
    assert pruned.alive == survivors


def test_without_a_cleanup_noise_stays():
    assert prune(["soinn.cleanup=none"], ROWS, edges=[], inputs_seen=1000).alive == [0, 1, 2, 3]


def test_a_node_that_dies_too_inherits_nothing():
    pruned = prune(["variant=p1"], [(1, 0), (9, 9), (2, 0), (-1, 0)], marked=[0, 2])
    assert pruned.weights == [[0, 0], [12, 9], [0, 0], [-1, 0]]


@pytest.mark.parametrize(
    ("edges", "born", "survivors", "nominated", "accepted"),
    [
        (RING, (), [0, 1, 3], 1, 1),  # Node 2 has the least sum |w|, and two neighbours.
        ([*RING, (2, 0)], (), [0, 1, 2, 3], 1, 0),  # A third neighbour saves it.
        (RING, (0, 0, 1), [1, 2, 3], 1, 1),  # It is too young by one input, so node 0 goes.
        (RING, (1, 1, 1, 1), [0, 1, 2, 3], 0, 0),
        ([(0, 1), (1, 3), (3, 0), (2, 0)], (), [0, 1, 3], 1, 0),  # Node 2 is noise already.
    ],
)
def test_p2(edges, born, survivors, nominated, accepted):
    rows = [(2, -2), (-9, 0), (3, 0), (5, 5)]
    pruned = prune(["variant=p2"], rows, edges, inputs_seen=3000, born=born)
    assert pruned.alive == survivors
    assert pruned.tally.nominated == nominated
    assert pruned.tally.accepted == accepted


@pytest.mark.parametrize(
    ("rows", "survivors"), [([(1, 1), (0, 0), (1, 0), (2, 2)], [0, 2, 3]), ([(0, 0)] * 4, [2, 3])]
)
def test_sparse_p2_removes_silent_nodes_but_leaves_two(rows, survivors):
    everyone = [(a, b) for a in range(4) for b in range(a)]
    sparse = ["variant=p2", "deletion.p2_zero_weights=delete"]
    assert prune(sparse, rows, everyone, inputs_seen=3000).alive == survivors


@pytest.mark.parametrize(
    ("penalties", "expected"),
    [(Penalties(1.0, 0.0), [[2, -3], [0, 0]]), (Penalties(0.0, 1.0), [[2.4, -3.2], [0, 0]])],
)
def test_penalties_shrink_to_exact_zeros_and_keep_the_mean_output(penalties, expected):
    weights = floats(2, 64)
    weights[:, :2] = [[3, -4], [0.5, 0.5]]
    bias = floats(64)
    means = np.float32([0.5, 0.25])
    before = means @ weights
    penalties.shrink(weights, bias, means, 1.0)
    np.testing.assert_allclose(weights[:, :2], expected, rtol=1e-6)
    np.testing.assert_allclose(means @ weights + bias, before, atol=1e-6)
