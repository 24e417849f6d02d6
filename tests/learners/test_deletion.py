"""p1, p2 and the penalties, on cases small enough to work out by hand."""

import numpy as np
import pytest

from dqn_dynamic.compiled.vectors import floats
from dqn_dynamic.learners.base import ACCEPTED, DELETIONS, NOMINATED
from dqn_dynamic.learners.deletion import deletion_rules
from dqn_dynamic.learners.dynamic.penalties import Penalties
from dqn_dynamic.learners.soinn.graph import INPUTS_SEEN, empty_soinns
from tests.commands import config

RING = [(0, 1), (1, 2), (2, 3), (3, 0)]


def prune(overrides, rows, edges=RING, doomed=(), seen=1, born=()):
    """Node i's prototype lies at distance i from the origin."""
    settings = config(*overrides)
    soinn, weights = empty_soinns(1, 64, settings.soinn).at(0), floats(256, 64)
    for slot, row in enumerate(rows):
        soinn.insert(slot, np.eye(64, dtype=np.float32)[0] * slot)
        weights[slot, :2] = row
    for edge in edges:
        soinn.edges.connect(*edge)
    for slot in doomed:
        soinn.doom(slot)
    soinn.counts[INPUTS_SEEN], soinn.born[: len(born)] = seen, born
    rules = deletion_rules(settings, 1)
    rules.prune(soinn, 0, weights)
    return weights[: len(rows), :2].tolist(), list(np.flatnonzero(soinn.alive)), rules.census


def test_without_p1_the_weights_are_lost():
    weights, alive, census = prune([], [(1, 0), (9, 9), (2, 1), (-1, 0)], doomed=[0])
    assert (weights, alive, census[DELETIONS]) == ([[0, 0], [9, 9], [2, 1], [-1, 0]], [1, 2, 3], 1)


def test_p1_goes_by_angle_and_not_by_length():
    weights, _, _ = prune(["variant=p1"], [(1, 0), (9, 9), (2, 1), (-1, 0)], doomed=[0])
    assert weights == [[0, 0], [9, 9], [3, 1], [-1, 0]]


def test_the_nearest_prototype_can_inherit_instead():
    weights, _, _ = prune(
        ["variant=p1", "deletion.heir=nearest"], [(1, 0), (9, 9), (2, 1), (-1, 0)], doomed=[0]
    )
    assert weights == [[0, 0], [10, 9], [2, 1], [-1, 0]]


def test_a_node_that_dies_too_inherits_nothing():
    weights, _, _ = prune(["variant=p1"], [(1, 0), (9, 9), (2, 0), (-1, 0)], doomed=[0, 2])
    assert weights == [[0, 0], [12, 9], [0, 0], [-1, 0]]


@pytest.mark.parametrize(
    ("edges", "born", "survivors", "counts"),
    [
        (RING, (), [0, 1, 3], (1, 1)),  # node 2 has the least sum |w|, and two neighbours
        ([*RING, (2, 0)], (), [0, 1, 2, 3], (1, 0)),  # a third neighbour saves it
        (RING, (0, 0, 1), [1, 2, 3], (1, 1)),  # too young by one input, so node 0 goes
        (RING, (1, 1, 1, 1), [0, 1, 2, 3], (0, 0)),
        ([(0, 1), (1, 3), (3, 0), (2, 0)], (), [0, 1, 3], (1, 0)),  # node 2 is noise already
    ],
)
def test_p2(edges, born, survivors, counts):
    rows = [(2, -2), (-9, 0), (3, 0), (5, 5)]
    _, alive, census = prune(["variant=p2"], rows, edges, seen=3000, born=born)
    assert (alive, (census[NOMINATED], census[ACCEPTED])) == (survivors, counts)


def test_sparse_p2_removes_silent_nodes_but_leaves_two():
    everyone = [(a, b) for a in range(4) for b in range(a)]
    sparse = ["variant=p2", "deletion.p2_zero_weights=delete"]
    assert prune(sparse, [(1, 1), (0, 0), (1, 0), (2, 2)], everyone, seen=3000)[1] == [0, 2, 3]
    assert prune(sparse, [(0, 0)] * 4, everyone, seen=3000)[1] == [2, 3]


@pytest.mark.parametrize(
    ("penalties", "expected"),
    [(Penalties(1.0, 0.0), [[2, -3], [0, 0]]), (Penalties(0.0, 1.0), [[2.4, -3.2], [0, 0]])],
)
def test_penalties_shrink_to_exact_zeros_and_keep_the_mean_output(penalties, expected):
    weights, bias, means = floats(2, 64), floats(64), np.float32([0.5, 0.25])
    weights[:, :2] = [[3, -4], [0.5, 0.5]]
    before = means @ weights
    penalties.shrink(weights, bias, means, 1.0)
    np.testing.assert_allclose(weights[:, :2], expected, rtol=1e-6)
    np.testing.assert_allclose(means @ weights + bias, before, atol=1e-6)
