"""What must hold between SOINN slots and Q-network inputs. Run as a script, with bounds checks."""

import numpy as np

from dqn_dynamic.training.trainer import Trainer
from tests.commands import config

PARTITIONS = ["[discs:a1-c1,legal+stable]", "[discs,legal,stable]"]


def edges_of(soinn):
    """Each edge's age, by the set of its two nodes."""
    edges = soinn.edges
    ages = {}
    for node, link in enumerate(edges.head):
        degree = 0
        while link >= 0:
            assert edges.target[link ^ 1] == node
            ages[frozenset((node, int(edges.target[link])))] = edges.age[link >> 1]
            link = edges.following[link]
            degree += 1
        assert degree == edges.degree[node]
    return ages


def check_soinn(soinn):
    alive = soinn.alive
    prototypes = soinn.prototypes
    assert soinn.counts.nodes == alive.sum() <= soinn.max_nodes - soinn.counts.retired
    assert not soinn.marked.any()
    assert soinn.counts.marked == 0
    assert not alive[soinn.counts.extent :].any()
    for edge, age in edges_of(soinn).items():
        assert alive[list(edge)].sum() == 2
        assert age <= soinn.max_age
    assert (np.isinf(prototypes.norms) == ~alive).all()
    copy = (prototypes.transposed[:, : len(alive)] * prototypes.scale).T
    np.testing.assert_allclose(copy[alive], prototypes.vectors[alive, : copy.shape[1]], atol=1e-4)


def check_training(*overrides):
    training = Trainer(config("episodes=60", *overrides))

    def check():
        learner = training.learner
        soinns = learner.features.soinns
        for k in range(len(soinns.alive)):
            check_soinn(soinns.at(k))
        assert not learner.model()["layers.0.weight"][:, ~soinns.alive.ravel()].any()
        assert (training.curves()["nodes"][-1] == soinns.alive.sum(1)).all()
        assert (soinns.alive.sum(1) >= 2).all()

    training.train(check)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    for seed in range(40):
        check_training(
            f"seed={seed}",
            "variant=p1+p2",
            f"soinn.max_nodes={rng.choice([2, 3, 17, 64, 65, 300])}",
            f"soinn.max_age={rng.choice([1, 2, 12, 1000])}",
            f"soinn.cleanup_period={rng.choice([1, 7, 100, 1000])}",
            f"network.hidden={rng.choice([1, 17, 33, 130])}",
            f"deletion.heir={rng.choice(['cosine', 'nearest', 'random', 'bounded'])}",
            f"soinn.cleanup={rng.choice(['noise', 'noise', 'none'])}",
            f"soinn.when_full={rng.choice(['adapt', 'skip'])}",
            f"deletion.p2_zero_weights={rng.choice(['ordinary', 'delete', 'retire'])}",
            f"q.trace={rng.choice([0, 0.5])}",
            *(
                [
                    "learner=patches",
                    "patches.shapes=[discs:a1,legal:a1b1c1,stable:h8g8h7g7]",
                    f"patches.batch={1 + seed % 8 * 20}",
                    "patches.rare_gain=2",
                ]
                if seed % 4 == 0
                else [
                    f"sparsity.l1={rng.choice([0, 1e-3])}",
                    f"soinn.inputs={rng.choice(PARTITIONS)}",
                ]
            ),
        )
    print("all hold")
