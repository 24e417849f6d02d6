"""The one path by which a node dies, and the paper's two proposals, p1 and p2.

`weights` is the first layer's rows for one SOINN: row i holds node i's outgoing weights.
"""

from typing import NamedTuple, get_args

import numpy as np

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
from dqn_dynamic.learners.soinn.settings import GrowingConfig, Heir

_HEIRS = get_args(Heir)
_NEAREST = _HEIRS.index("nearest")


@kernel
def _kinship(rule: int, soinn: Soinn, weights: np.ndarray, dying: int, other: int) -> float:
    """p1's heir is the survivor for which this is highest."""
    if rule == _NEAREST:
        return -soinn.prototypes.between(dying, other)
    length = np.sqrt(dot(weights[other], weights[other]))
    # The cosine, but for the dying node's own length, which all candidates share.
    return dot(weights[dying], weights[other]) / length if length else 0.0


class Deletion(NamedTuple):
    p1: bool
    heir: int
    p2: bool
    p2_min_age: int  # in inputs
    p2_max_neighbours: int
    p2_deletes_zeros: bool
    p2_retires_zeros: bool
    census: np.ndarray  # int64[3 + SOINNs]

    @method
    def prune(self, soinn: Soinn, k: int, weights: np.ndarray) -> None:
        """Run SOINN k's clean-up if it is due, then delete all its doomed nodes together."""
        if soinn.cleanup_is_due():
            soinn.doom_noise()
            if self.p2:
                self.nominate(soinn, weights)
        self.census[DELETIONS] += soinn.counts[DOOMED]
        for slot in range(soinn.counts[EXTENT]):
            if soinn.doomed[slot]:
                if self.p1:
                    self.pass_to_heir(soinn, weights, slot)
                for unit in range(weights.shape[1]):
                    weights[slot, unit] = 0  # the slot's next node must start without influence
                soinn.remove(slot)
        self.census[NODES + k] = soinn.counts[SIZE]

    @method
    def pass_to_heir(self, soinn: Soinn, weights: np.ndarray, dying: int) -> None:
        """p1"""
        if absolute_sum(weights[dying]) == 0:
            return
        heir, closest = NONE, -np.inf
        for slot in range(soinn.counts[EXTENT]):
            if soinn.alive[slot] and not soinn.doomed[slot]:
                kinship = _kinship(self.heir, soinn, weights, dying, slot)
                if kinship > closest:
                    heir, closest = slot, kinship
        if heir != NONE:
            blend(weights[heir], 1.0, weights[dying], 1.0)

    @method
    def nominate(self, soinn: Soinn, weights: np.ndarray) -> None:
        """p2"""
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
        if nominee != NONE:
            self.decide(soinn, nominee, soinn.edges.degree[nominee] <= self.p2_max_neighbours)

    @method
    def decide(self, soinn: Soinn, nominee: int, dispensable: bool) -> bool:
        accepted = dispensable and soinn.survivors() > FEWEST_NODES
        self.census[NOMINATED] += 1
        if accepted:
            self.census[ACCEPTED] += 1
            soinn.doom(nominee)
        return accepted


def deletion_rules(config: GrowingConfig, soinn_count: int) -> Deletion:
    return Deletion(
        p1=config.p1,
        heir=_HEIRS.index(config.deletion.heir),
        p2=config.p2,
        p2_min_age=config.deletion.p2_min_age * config.soinn.cleanup_period,
        p2_max_neighbours=config.deletion.p2_max_neighbours,
        p2_deletes_zeros=config.deletion.p2_zero_weights != "ordinary",
        p2_retires_zeros=config.deletion.p2_zero_weights == "retire",
        census=np.zeros(NODES + soinn_count, np.int64),
    )
