"""What all learners with SOINNs declare."""

from typing import TYPE_CHECKING, Literal, Self

from dqn_dynamic.component import Config, Curve, Measure
from dqn_dynamic.settings import Section, pluggable, setting

if TYPE_CHECKING:
    from dqn_dynamic.learners.base import Hooks, Learner

HEIRS, NOMINEES = ["cosine", "nearest"], ["weakest"]
CAUSES = ("isolated", "noise", "p2")
RECORD_COLUMNS = ("episode", "soinn", "node", "cause", "age", "wins", "heir", "shock")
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
    heir: str = pluggable(
        "heir", HEIRS, "Who inherits under p1: the most similar weights, or the nearest prototype."
    )
    nominee: str = pluggable("nominee", NOMINEES, "Whom p2 nominates: the least sum of |weights|.")
    record: bool = setting(
        False, "Keep a row for each deletion. It takes time, and changes no bit."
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
        Measure(
            "mean_shock",
            "shock",
            lambda t: t["shock"] / t["deletions"] if t.get("shock") else None,
            digits=6,
            more_is_better=False,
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
        Curve(
            "shock", "Mean shock so far", lambda r: r.get("shock", float("nan")) / r["deletions"]
        ),
    )

    def idle(self) -> set[str]:
        of_p2 = {f"deletion.{key}" for key in DeletionSettings.model_fields if "p2_" in key}
        idle = super().idle() | (set() if self.p1 else {"deletion.heir"})
        if self.deletion.nominee not in NOMINEES:
            idle.add("deletion.p2_zero_weights")
        return idle if self.p2 else idle | of_p2 | {"deletion.nominee"}

    def new_hooks(self, learner: "Learner") -> "Hooks | None":
        from dqn_dynamic.learners.soinn.hooks import Hooks

        return Hooks(self, learner) if self.calls_back() else None

    def calls_back(self) -> bool:
        has_own_heir = self.p1 and self.deletion.heir not in HEIRS
        has_own_nominee = self.p2 and self.deletion.nominee not in NOMINEES
        return has_own_heir or has_own_nominee or self.deletion.record

    def state_bytes(self) -> float:
        # Two copies of each prototype, a row of the first layer, and 20 bytes for an edge.
        row = 4 * max(16, self.network.hidden) + 20 * _EDGES_PER_NODE
        per_slot = sum(8 * max(16, len(inputs)) + row for inputs in self.prototype_inputs())
        return super().state_bytes() + self.soinn.max_nodes * per_slot

    def miniature(self) -> Self:
        soinn = self.soinn.model_copy(update={"cleanup_period": 8, "max_nodes": 64})
        return (
            super().miniature().model_copy(update={"soinn": soinn, "deletion": DeletionSettings()})
        )

    def rehearsal(self) -> Self:
        """Runs past a clean-up that finds many nodes with few neighbours, at any age.

        A rule sees arrays of the real trial's shapes, since the slots stay as many.
        """
        slots = -(-self.soinn.max_nodes // 64) * 64
        period = min(2 * slots, 512)
        soinn = self.soinn.model_copy(update={"max_nodes": slots, "cleanup_period": period})
        deletion = self.deletion.model_copy(update={"p2_min_age": 0, "record": False})
        changes = {"episodes": period // self.usual_moves + 2, "soinn": soinn, "deletion": deletion}
        return super().rehearsal().model_copy(update=changes)
