"""What all learners with SOINNs declare."""

from typing import Literal, Self

from dqn_dynamic.component import Config, Curve, Measure
from dqn_dynamic.settings import Section, setting

Heir = Literal["cosine", "nearest"]
_EDGES_PER_NODE = 32  # far more than any trial seen has used


class SoinnSettings(Section):
    inputs: list[str] = setting(
        ["discs+legal", "stable_gain+stable"],
        "One SOINN for each entry: planes joined by +, or runs of squares such as discs:a1-h4.",
        min_length=1,
        max_length=32,
    )
    max_nodes: int = setting(256, "The most nodes that one SOINN holds.", ge=2, le=16384)
    max_age: int = setting(50, "An edge older than this is removed.", ge=1, le=1000)
    cleanup_period: int = setting(1000, "λ: inputs between removals of noise.", ge=1, le=10**9)


class DeletionSettings(Section):
    heir: Heir = setting(
        "cosine", "Who inherits under p1: the most similar weights, or the nearest prototype."
    )
    p2_min_age: int = setting(3, "Clean-up periods before p2 may nominate a node.", ge=0, le=10**6)
    p2_max_neighbours: int = setting(2, "The most that an accepted nominee has.", ge=0, le=16384)
    p2_zero_weights: Literal["ordinary", "delete", "retire"] = setting(
        "ordinary",
        "What p2 does with old nodes whose weights are all zero: treat them as any other, delete "
        "them all, or also retire their places, so that the SOINN cannot grow back.",
    )


class GrowingConfig(Config):
    p1: bool = setting(False, "A deleted node's weights go to an heir.")
    p2: bool = setting(False, "The Q-network nominates nodes for deletion.")
    soinn: SoinnSettings = SoinnSettings()
    deletion: DeletionSettings = DeletionSettings()

    measures = (
        Measure(
            "mean_nodes", "nodes", lambda t: t["nodes"] / t["episodes"], 0, more_is_better=False
        ),
        Measure("deletions", "deletions", lambda t: t["deletions"], None, more_is_better=False),
        Measure("p2_nominated", "p2 nominees", lambda t: t["p2_nominated"], None),
        Measure("p2_accepted", "accepted nominees", lambda t: t["p2_accepted"], None),
        Measure(
            "p2_acceptance",
            "p2 acceptance",
            lambda t: t["p2_accepted"] / t["p2_nominated"] if t["p2_nominated"] else None,
            absent=None,
        ),
    )
    curves = (
        Curve("nodes", "Live nodes", lambda r: r["nodes"].sum(1)),
        Curve("deletions", "Deletions so far", lambda r: r["deletions"]),
        Curve(
            "p2_acceptance",
            "p2 nominees accepted so far",
            lambda r: r["p2_accepted"] / r["p2_nominated"],
        ),
    )

    def idle(self) -> set[str]:
        of_p2 = {f"deletion.{key}" for key in DeletionSettings.model_fields if "p2_" in key}
        unused = (set() if self.p1 else {"deletion.heir"}) | (set() if self.p2 else of_p2)
        return super().idle() | unused

    def state_bytes(self) -> float:
        # Two copies of each prototype, a row of the first layer, and 20 bytes for an edge.
        row = 4 * max(64, self.network.hidden) + 20 * _EDGES_PER_NODE
        per_slot = sum(8 * max(64, len(inputs)) + row for inputs in self.prototype_inputs())
        return super().state_bytes() + self.soinn.max_nodes * per_slot

    def miniature(self) -> Self:
        soinn = self.soinn.model_copy(update={"cleanup_period": 8, "max_nodes": 64})
        return super().miniature().model_copy(update={"soinn": soinn})
