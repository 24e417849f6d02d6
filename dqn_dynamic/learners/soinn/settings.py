"""What all learners with SOINNs declare, and the notations that say which inputs a SOINN sees."""

import re
from typing import Literal, Self

from dqn_dynamic.compiled import padded, row_width
from dqn_dynamic.component import Config, Curve, Measure
from dqn_dynamic.errors import suggest
from dqn_dynamic.settings import Section, pluggable, setting

HEIRS = ["cosine", "nearest"]
NOMINEES = ["weakest"]
CAUSES = ("isolated", "noise", "p2")
RECORD_COLUMNS = ("episode", "soinn", "node", "cause", "age", "wins", "heir", "shock")
MAX_PATCH_SQUARES = 11
_EDGE_BYTES_PER_NODE = 32 * 20  # No trial so far has had nearly 32 edges for each node.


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
    """A learner whose features are the nodes of SOINNs."""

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

    def counters(self) -> dict[str, tuple[int, ...]]:
        return node_counters(len(self.prototype_inputs()))

    def unused_settings(self) -> set[str]:
        unused = super().unused_settings()
        if not self.p1:
            unused.add("deletion.heir")
        if not self.p2:
            unused |= {"deletion.nominee", "deletion.p2_min_age", "deletion.p2_max_neighbours"}
        if not self.p2 or self.has_own_nominee():
            unused.add("deletion.p2_zero_weights")
        return unused

    def has_own_heir(self) -> bool:
        """Whether p1 calls a rule of the user's."""
        return self.p1 and self.deletion.heir not in HEIRS

    def has_own_nominee(self) -> bool:
        """Whether p2 calls a rule of the user's."""
        return self.p2 and self.deletion.nominee not in NOMINEES

    def calls_back(self) -> bool:
        """Whether deletions call Python, for a rule or for the record."""
        return self.has_own_heir() or self.has_own_nominee() or self.deletion.record

    def state_bytes(self) -> float:
        """Each slot has a prototype, its transposed copy, a row of the first layer, and edges."""
        inputs = self.prototype_inputs()
        dimensions = max(map(len, inputs))
        floats = row_width(dimensions) + dimensions + row_width(self.network.hidden)
        slots = len(inputs) * padded(self.soinn.max_nodes)
        return super().state_bytes() + slots * (4 * floats + _EDGE_BYTES_PER_NODE)

    def miniature(self) -> Self:
        soinn = self.soinn.model_copy(update={"cleanup_period": 8, "max_nodes": 64})
        changes = {"soinn": soinn, "deletion": DeletionSettings()}
        return super().miniature().model_copy(update=changes)

    def rehearsal(self) -> Self:
        """Runs past a clean-up that finds many nodes with few neighbours, and nominates at any age.

        A rule sees arrays of the real trial's shapes, since the slots stay as many.
        """
        slots = padded(self.soinn.max_nodes)
        period = min(2 * slots, 512)
        soinn = self.soinn.model_copy(update={"max_nodes": slots, "cleanup_period": period})
        deletion = self.deletion.model_copy(update={"p2_min_age": 0, "record": False})
        changes = {"episodes": period // self.usual_moves + 2, "soinn": soinn, "deletion": deletion}
        return super().rehearsal().model_copy(update=changes)


def node_counters(soinns: int) -> dict[str, tuple[int, ...]]:
    """`Config.counters` for that many SOINNs. The controls have none, and store zeros."""
    return {"deletions": (), "p2_nominated": (), "p2_accepted": (), "nodes": (soinns,)}


def partition(groups: list[str], planes: tuple[str, ...]) -> list[list[int]]:
    """For each group such as `discs+legal:a1-h4`, its inputs, numbered 64 * plane + square."""
    parts = [
        [index for term in group.split("+") for index in _term(term.strip(), planes)]
        for group in groups
    ]
    if len({index for part in parts for index in part}) < sum(map(len, parts)):
        raise ValueError("soinn.inputs lists an input twice")
    return parts


def _term(term: str, planes: tuple[str, ...]) -> range:
    plane, _, span = term.partition(":")
    if plane not in planes:
        raise ValueError(f"there is no plane {plane!r}. {suggest(plane, planes)}")
    ends = re.fullmatch("([a-h][1-8])-([a-h][1-8])", span or "a1-h8")
    if not ends or _square(ends[1]) > _square(ends[2]):
        raise ValueError(f"{span!r} is not a run of squares such as a1-h4")
    start = 64 * planes.index(plane)
    return range(start + _square(ends[1]), start + _square(ends[2]) + 1)


def patch_inputs(shape: str, planes: tuple[str, ...]) -> list[int]:
    """The inputs of a shape such as `discs:a1b1a2b2`, numbered 64 * plane + square."""
    plane, _, listed = shape.partition(":")
    names = re.findall("[a-h][1-8]", listed)
    if "".join(names) != listed or not 1 <= len(set(names)) == len(names) <= MAX_PATCH_SQUARES:
        raise ValueError(
            f"{shape!r} is not a patch like discs:a1b1a2b2, of up to {MAX_PATCH_SQUARES} squares"
        )
    return [_term(plane, planes)[_square(name)] for name in names]


def _square(name: str) -> int:
    return 8 * (int(name[1]) - 1) + ord(name[0]) - ord("a")
