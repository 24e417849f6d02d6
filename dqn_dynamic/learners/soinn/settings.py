"""What all learners with SOINNs declare, and the notations that say which inputs a SOINN sees."""

import re
from operator import itemgetter
from typing import Literal, Self

from dqn_dynamic.compiled.vectors import padded, row_width
from dqn_dynamic.component import Config, Curve, GameFacts, Measure
from dqn_dynamic.errors import suggest
from dqn_dynamic.settings import Section, pluggable, setting

CLEANUPS = ["noise", "least_used", "none"]
HEIRS = ["cosine", "nearest", "bounded", "random"]
NOMINEES = ["weakest", "random"]
OWN_RULES = ("soinn.cleanup", "deletion.heir", "deletion.nominee")  # The user can write these.
CAUSES = ("isolated", "noise", "p2", "least_used", "own_cleanup")
RECORD_COLUMNS = ("episode", "soinn", "node", "cause", "age", "wins", "heir", "shock")
MAX_PATCH_SQUARES = 11
_EDGE_BYTES_PER_NODE = 32 * 20  # No trial so far has had nearly 32 edges for each node.


class SoinnSettings(Section):
    inputs: list[str] = setting(
        ["discs+legal", "stable_gain+stable"],
        "One SOINN for each entry: `all` inputs, planes joined by +, runs of squares such as "
        "discs:a1-h4, or runs of inputs such as 0-127.",
        min_length=1,
        max_length=32,
    )
    max_nodes: int = setting(256, "The most nodes that one SOINN holds.", ge=2, le=16384)
    max_age: int = setting(50, "An edge older than this is removed.", ge=1, le=1000)
    cleanup_period: int = setting(1000, "λ: positions between clean-ups.", ge=1, le=10**9)
    cleanup: str = pluggable(
        "cleanup",
        CLEANUPS,
        "What a clean-up deletes: every node with at most one neighbour, the node of a full SOINN "
        "with the fewest wins for its age, or nothing.",
    )
    least_used_min_age: int = setting(
        3000, "The age, in positions, from which `least_used` may delete a node.", ge=1, le=10**9
    )
    when_full: Literal["adapt", "skip"] = setting(
        "adapt", "Whether a full SOINN moves toward an unfamiliar input, or ignores it."
    )
    freeze_after: int = setting(
        0, "The SOINNs stop changing after this many episodes. At 0 they never do.", ge=0, le=10**7
    )


class DeletionSettings(Section):
    heir: str = pluggable(
        "heir",
        HEIRS,
        "Who inherits under p1: the node with the most similar weights, the nearest prototype, the "
        "most similar node that stays within `max_norm`, or a random node.",
    )
    max_norm: float = setting(
        4.0, "Under heir=bounded, the norm that an heir's weights may not pass.", gt=0, le=1e6
    )
    nominee: str = pluggable(
        "nominee", NOMINEES, "Whom p2 nominates: the least sum of |weights|, or a random node."
    )
    record: bool = setting(
        False, "Keep a row for each deletion. This takes time, and does not change the training."
    )
    p2_min_age: int = setting(3, "Clean-up periods before p2 may nominate a node.", ge=0, le=10**6)
    p2_max_neighbours: int = setting(
        2, "p2's nominee is deleted if it has at most this many neighbours.", ge=0, le=16384
    )
    p2_zero_weights: Literal["ordinary", "delete", "retire"] = setting(
        "ordinary",
        "What p2 does with old nodes whose weights are all zero: treat them as any other, delete "
        "them all, or also retire their places, so that the SOINN cannot grow back.",
    )


def _count(name: str, title: str, more_is_better: bool = True) -> Measure:
    return Measure(
        name, title, itemgetter(name), 0, more_is_better=more_is_better, is_always_shown=False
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
        _count("deletions", "deletions", more_is_better=False),
        _count("p2_nominated", "p2 nominees"),
        _count("p2_accepted", "accepted nominees"),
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
        if not self.p1 or self.deletion.heir != "bounded":
            unused.add("deletion.max_norm")
        if not self.p2:
            unused |= {"deletion.nominee", "deletion.p2_min_age", "deletion.p2_max_neighbours"}
        if not self.p2 or self.deletion.nominee != "weakest":
            unused.add("deletion.p2_zero_weights")
        if self.soinn.cleanup != "least_used":
            unused.add("soinn.least_used_min_age")
        return unused

    def growth_episodes(self) -> int:
        """How many episodes the SOINNs learn for."""
        return self.soinn.freeze_after or self.episodes

    def calls_back(self) -> bool:
        """Whether deletions call Python, for a rule of the user's or for the record."""
        return any(map(self.is_own, OWN_RULES)) or self.deletion.record

    def state_bytes(self) -> float:
        """Each slot has a prototype, its transposed copy, a row of the first layer, and edges."""
        inputs = self.prototype_inputs()
        dimensions = max(map(len, inputs))
        floats = row_width(dimensions) + dimensions + row_width(self.network.hidden)
        slots = len(inputs) * padded(self.soinn.max_nodes)
        return super().state_bytes() + slots * (4 * floats + _EDGE_BYTES_PER_NODE)

    def miniature(self) -> Self:
        soinn = SoinnSettings(inputs=self.soinn.inputs, cleanup_period=8, max_nodes=64)
        return super().miniature().changed(soinn=soinn, deletion=DeletionSettings())

    def rehearsal(self) -> Self:
        """Runs past a clean-up that finds many nodes with few neighbours, and nominates at any age.

        A rule sees arrays of the real trial's shapes, since the slots stay as many.
        """
        slots = padded(self.soinn.max_nodes)
        period = min(2 * slots, 512)
        # Under any other clean-up of ours, an heir might not be called so soon.
        cleanup = "noise" if self.soinn.cleanup in CLEANUPS else self.soinn.cleanup
        return (
            super()
            .rehearsal()
            .changed(
                episodes=period // self.game_facts().usual_moves + 4,
                soinn=self.soinn.changed(
                    max_nodes=slots, cleanup_period=period, cleanup=cleanup, freeze_after=0
                ),
                deletion=self.deletion.changed(p2_min_age=0, record=False),
            )
        )


def node_counters(soinns: int) -> dict[str, tuple[int, ...]]:
    """`Config.counters` for that many SOINNs. The controls have none, and store zeros."""
    return {"deletions": (), "p2_nominated": (), "p2_accepted": (), "nodes": (soinns,)}


def partition(groups: list[str], game: GameFacts) -> list[list[int]]:
    """For each group such as `discs+legal:a1-h4`, its inputs, numbered 64 * plane + square."""
    parts = [
        [index for term in group.split("+") for index in _term(term.strip(), game)]
        for group in groups
    ]
    if len({index for part in parts for index in part}) < sum(map(len, parts)):
        raise ValueError("soinn.inputs lists an input twice")
    return parts


def _term(term: str, game: GameFacts) -> range:
    if term == "all":
        return range(game.inputs)
    if run := re.fullmatch("([0-9]{1,9})-([0-9]{1,9})", term):
        if not int(run[1]) <= int(run[2]) < game.inputs:
            raise ValueError(f"{term} is not a run within the game's inputs, 0-{game.inputs - 1}")
        return range(int(run[1]), int(run[2]) + 1)
    plane, _, span = term.partition(":")
    if plane not in game.planes:
        raise ValueError(f"there is no plane {plane!r}. {suggest(plane, [*game.planes, 'all'])}")
    ends = re.fullmatch("([a-h][1-8])-([a-h][1-8])", span or "a1-h8")
    if not ends or _square(ends[1]) > _square(ends[2]):
        raise ValueError(f"{span!r} is not a run of squares such as a1-h4")
    start = 64 * game.planes.index(plane)
    return range(start + _square(ends[1]), start + _square(ends[2]) + 1)


def patch_inputs(shape: str, game: GameFacts) -> list[int]:
    """The inputs of a shape such as `discs:a1b1a2b2`, numbered 64 * plane + square."""
    plane, _, listed = shape.partition(":")
    names = re.findall("[a-h][1-8]", listed)
    if plane not in game.planes:
        raise ValueError(f"there is no plane {plane!r}. {suggest(plane, game.planes)}")
    if "".join(names) != listed or not 1 <= len(set(names)) == len(names) <= MAX_PATCH_SQUARES:
        raise ValueError(
            f"{shape!r} is not a patch like discs:a1b1a2b2, of up to {MAX_PATCH_SQUARES} squares"
        )
    return [64 * game.planes.index(plane) + _square(name) for name in names]


def _square(name: str) -> int:
    return 8 * (int(name[1]) - 1) + ord(name[0]) - ord("a")
