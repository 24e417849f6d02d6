import numpy as np
import pytest

from dqn_dynamic.compiled.vectors import floats
from dqn_dynamic.learners.dynamic.similarity import similarities
from tests.commands import config
from tests.invariants import check_soinn, edges_of
from tests.references.soinn import NaiveSoinn


def clustered_inputs(rng, count):
    centres = rng.integers(-1, 2, (12, 128))
    for _ in range(count):
        x = centres[rng.integers(12)].copy()
        noisy = rng.random(128) < rng.uniform(0.05, 0.6)
        x[noisy] = rng.integers(-1, 2, noisy.sum())
        yield x


def as_planes(x):
    sides = np.stack([x.reshape(-1, 64) > 0, x.reshape(-1, 64) < 0], axis=1)
    return np.packbits(sides, axis=-1, bitorder="little").view(np.int64)[..., 0].copy()


def one_soinn(*overrides):
    return similarities(config("soinn.inputs=[discs+legal]", *overrides))


def feed(features, x):
    planes = as_planes(x)
    features.encode(planes)
    seen = features.seen.values.copy()
    if features.adapt(planes):
        features.restructure(floats(len(seen), 64), floats(64), 0.01)
    return seen


@pytest.mark.parametrize(
    ("max_nodes", "max_age", "period"),
    [(20, 5, 100), (100, 50, 300), (70, 2, 37), (2, 1, 3), (9, 3, 1)],
)
def test_every_step_matches_the_reference(max_nodes, max_age, period):
    features = one_soinn(
        f"soinn.max_nodes={max_nodes}", f"soinn.max_age={max_age}", f"soinn.cleanup_period={period}"
    )
    soinn, naive = features.soinns.at(0), NaiveSoinn(max_nodes, max_age, period)
    for x in clustered_inputs(np.random.default_rng(max_nodes), 1500):
        expected = np.zeros(len(soinn.alive))
        for node, value in naive.features(x).items():
            expected[node] = value
        np.testing.assert_allclose(feed(features, x), expected, atol=1e-4)
        naive.learn(x)
        nodes = sorted(naive.vectors)
        assert list(np.flatnonzero(soinn.alive)) == nodes
        assert edges_of(soinn) == naive.ages
        assert list(soinn.wins[nodes]) == [naive.wins[node] for node in nodes]
        np.testing.assert_allclose(
            soinn.prototypes.vectors[nodes], [naive.vectors[n] for n in nodes], atol=1e-4
        )
    check_soinn(soinn)


def test_an_input_equal_to_a_node_switches_on_that_node_alone():
    features = one_soinn()
    first, second = clustered_inputs(np.random.default_rng(0), 2)
    feed(features, first)
    feed(features, second)
    for _ in range(200):
        seen = feed(features, first)
        assert (seen[0], seen.sum()) == (1, 1)
