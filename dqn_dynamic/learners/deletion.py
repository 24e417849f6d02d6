"""The one path by which a node dies, and the paper's two proposals, p1 and p2.

`weights` is the first layer's rows for one SOINN: row i holds node i's outgoing weights.
"""

from typing import NamedTuple

import numpy as np

from dqn_dynamic.compiled.callback import call_back
from dqn_dynamic.compiled.jit import kernel, method
from dqn_dynamic.compiled.vectors import absolute_sum, blend, dot
from dqn_dynamic.learners.base import ACCEPTED, DELETIONS, NODES, NOMINATED
from dqn_dynamic.learners.soinn.graph import (
    DOOMED,
    EXTENT,
    FEWEST_NODES,
    INPUTS_SEEN,
    NONE,
    RETIRED,
    SIZE,
    Soinn,
)
from dqn_dynamic.learners.soinn.settings import CAUSES, HEIRS, NOMINEES, GrowingConfig

_NEAREST, _OWN = HEIRS.index("nearest"), len(HEIRS)
_ISOLATED, _NOISE, _NOMINATED = range(len(CAUSES))

ADDRESS, EPISODE = range(2)  # indices into `Deletion.link`
INHERIT, NOMINATE, MARKED, DYING, DIED = range(5)  # why `soinn.hooks` is called
RECENT_POSITIONS, RECENT_STRIDE = 128, 7  # odd, so that both colours are among them


@kernel
def _kinship(rule: int, soinn: Soinn, weights: np.ndarray, dying: int, other: int) -> float:
    """p1's heir is the survivor for which this is highest."""
    if rule == _NEAREST:
        return -soinn.prototypes.between(dying, other)
    length = np.sqrt(dot(weights[other], weights[other]))
    # The cosine, but for the dying node's own length, which all candidates share.
    return dot(weights[dying], weights[other]) / length if length else 0.0


@kernel
def _clear(row: np.ndarray) -> None:
    for unit in range(len(row)):
        row[unit] = 0


class Deletion(NamedTuple):
    p1: bool
    heir: int
    p2: bool
    p2_min_age: int  # in inputs
    p2_max_neighbours: int
    p2_deletes_zeros: bool
    p2_retires_zeros: bool
    has_own_nominee: bool
    is_recorded: bool
    census: np.ndarray  # int64[3 + SOINNs]
    link: np.ndarray  # int64[2], to the hooks
    recent: np.ndarray  # int64[positions, planes, 2], for the hooks; empty without them

    @method
    def remember(self, seen: int, planes: np.ndarray) -> None:
        if len(self.recent) and seen % RECENT_STRIDE == 0:
            row = seen // RECENT_STRIDE % len(self.recent)
            for plane in range(len(planes)):
                for side in range(2):
                    self.recent[row, plane, side] = planes[plane, side]

    @method
    def note(self, event: int, k: int, slot: int, detail: int) -> None:
        if self.is_recorded:
            call_back(self.link[ADDRESS], event, k, slot, detail)

    @method
    def prune(self, soinn: Soinn, k: int, weights: np.ndarray) -> None:
        """Run SOINN k's clean-up if it is due, then delete all its doomed nodes together."""
        self.note(MARKED, k, NONE, _ISOLATED)
        if soinn.cleanup_is_due():
            soinn.doom_noise()
            self.note(MARKED, k, NONE, _NOISE)
            if self.p2:
                self.nominate(soinn, k, weights)
                self.note(MARKED, k, NONE, _NOMINATED)
        self.census[DELETIONS] += soinn.counts[DOOMED]
        for slot in range(soinn.counts[EXTENT]):
            if soinn.doomed[slot]:
                self.note(DYING, k, slot, 0)
                heir = self.pass_to_heir(soinn, k, weights, slot) if self.p1 else NONE
                _clear(weights[slot])  # the slot's next node must start without influence
                soinn.remove(slot)
                self.note(DIED, k, slot, heir)
        if len(self.recent):  # a user's rule may have written to empty slots
            for slot in range(len(weights)):
                if not soinn.alive[slot]:
                    _clear(weights[slot])
        self.census[NODES + k] = soinn.counts[SIZE]

    @method
    def pass_to_heir(self, soinn: Soinn, k: int, weights: np.ndarray, dying: int) -> int:
        """p1"""
        if absolute_sum(weights[dying]) == 0:
            return NONE
        if self.heir == _OWN:
            return call_back(self.link[ADDRESS], INHERIT, k, dying, 0)
        heir, closest = NONE, -np.inf
        for slot in range(soinn.counts[EXTENT]):
            if soinn.alive[slot] and not soinn.doomed[slot]:
                kinship = _kinship(self.heir, soinn, weights, dying, slot)
                if kinship > closest:
                    heir, closest = slot, kinship
        if heir != NONE:
            blend(weights[heir], 1.0, weights[dying], 1.0)
        return heir

    @method
    def nominate(self, soinn: Soinn, k: int, weights: np.ndarray) -> None:
        """p2"""
        if self.has_own_nominee:
            nominee = call_back(self.link[ADDRESS], NOMINATE, k, NONE, 0)
        else:
            nominee = self.weakest(soinn, weights)
        if nominee != NONE:
            self.decide(soinn, nominee, soinn.edges.degree[nominee] <= self.p2_max_neighbours)

    @method
    def weakest(self, soinn: Soinn, weights: np.ndarray) -> int:
        nominee, weakest = NONE, np.inf
        for slot in range(soinn.counts[EXTENT]):
            is_old = soinn.counts[INPUTS_SEEN] - soinn.born[slot] >= self.p2_min_age
            if soinn.alive[slot] and not soinn.doomed[slot] and is_old:
                strength = absolute_sum(weights[slot])
                if strength == 0 and self.p2_deletes_zeros:
                    if self.decide(soinn, slot, True) and self.p2_retires_zeros:
                        soinn.counts[RETIRED] += 1
                elif strength < weakest:
                    nominee, weakest = slot, strength
        return nominee

    @method
    def decide(self, soinn: Soinn, nominee: int, dispensable: bool) -> bool:
        accepted = dispensable and soinn.survivors() > FEWEST_NODES
        self.census[NOMINATED] += 1
        if accepted:
            self.census[ACCEPTED] += 1
            soinn.doom(nominee)
        return accepted


def deletion_rules(config: GrowingConfig, soinn_count: int, planes: int = 4) -> Deletion:
    return Deletion(
        p1=config.p1,
        heir=[*HEIRS, config.deletion.heir].index(config.deletion.heir),
        p2=config.p2,
        p2_min_age=config.deletion.p2_min_age * config.soinn.cleanup_period,
        p2_max_neighbours=config.deletion.p2_max_neighbours,
        p2_deletes_zeros=config.deletion.p2_zero_weights != "ordinary",
        p2_retires_zeros=config.deletion.p2_zero_weights == "retire",
        has_own_nominee=config.deletion.nominee not in NOMINEES,
        is_recorded=config.deletion.record,
        census=np.zeros(NODES + soinn_count, np.int64),
        link=np.zeros(2, np.int64),
        recent=np.zeros((RECENT_POSITIONS * config.calls_back(), planes, 2), np.int64),
    )
