"""The rules of deletion as compiled code takes them, and the way from there to Python."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from dqn_dynamic.compiled.bits import copy_planes
from dqn_dynamic.compiled.jit import call_back, method, records
from dqn_dynamic.compiled.random import Purpose, nth_uniform, stream
from dqn_dynamic.learners.soinn.graph import Soinn
from dqn_dynamic.learners.soinn.settings import GrowingConfig

RECENT_POSITIONS = 128
RECENT_STRIDE = 7  # It is odd, so that both colours are among the recent positions.


class Rule(IntEnum):
    """The values of `soinn.cleanup`, `deletion.heir` and `deletion.nominee`."""

    NONE = 0  # also stands for p1 or p2 being off
    OWN = 1  # a function of the user's
    NOISE = 2
    LEAST_USED = 3
    COSINE = 4
    NEAREST = 5
    BOUNDED = 6
    WEAKEST = 7
    RANDOM = 8


class Event(IntEnum):
    """Why compiled code calls `view.DeletionHooks`."""

    CLEAN_UP = 0
    INHERIT = 1
    NOMINATE = 2
    DYING = 3
    DIED = 4


class Deletion(NamedTuple):
    """The rules, what they have done so far, and the way to their Python hooks."""

    cleanup: int  # a Rule, as are the next two
    heir: int
    nominee: int
    least_used_min_age: int
    max_norm: float
    p2_min_age: int  # in inputs
    p2_max_neighbours: int
    p2_deletes_zeros: bool
    p2_retires_zeros: bool
    growth_episodes: int
    random_key: np.uint64
    is_recorded: bool
    tally: Any  # one record of `deletions`, `nominated` and `accepted`
    link: Any  # one record of the hooks' `address`, and the `episode` under way
    recent: np.ndarray  # int64[positions, planes, 2], for the hooks; empty without them

    @method
    def is_frozen(self) -> bool:
        """Whether the SOINNs have stopped changing."""
        return self.link[0].episode >= self.growth_episodes

    @method
    def draw(self, count: int) -> int:
        """A random number below `count`. It changes with each deletion and each nomination."""
        turn = self.tally[0].deletions + self.tally[0].nominated
        return int(nth_uniform(self.random_key, turn) * count)

    @method
    def remember(self, inputs_seen: int, planes: np.ndarray) -> None:
        """Keep some of the positions that the SOINNs learn, for the hooks to look at."""
        if len(self.recent) and inputs_seen % RECENT_STRIDE == 0:
            copy_planes(self.recent[inputs_seen // RECENT_STRIDE % len(self.recent)], planes)

    @method
    def ask(self, event: Event, k: int, slot: int) -> int:
        """Call a user's rule on SOINN k. Returns the slot that it names, or NONE."""
        return call_back(self.link[0].address, event.value, k, slot, 0)

    @method
    def report(self, event: Event, k: int, slot: int, heir: int) -> None:
        """Tell the record, if one is kept, that a node of SOINN k is dying or has died."""
        if self.is_recorded:
            call_back(self.link[0].address, event.value, k, slot, heir)

    @method
    def write_node_counters(self, soinns: Soinn, row: np.ndarray) -> None:
        """Write the columns that `settings.node_counters` names."""
        row[0] = self.tally[0].deletions
        row[1] = self.tally[0].nominated
        row[2] = self.tally[0].accepted
        for k in range(len(soinns.counts)):
            row[3 + k] = soinns.counts[k].nodes


def new_deletion(config: GrowingConfig, planes: int) -> Deletion:
    """A config's rules, for a learner that reads that many planes."""
    in_use = config.effective()

    def rule(key: str) -> int:
        return int(Rule.OWN if config.is_own(key) else Rule[in_use.get(key, "none").upper()])

    settings = config.deletion
    positions = RECENT_POSITIONS if config.calls_back() else 0
    return Deletion(
        cleanup=rule("soinn.cleanup"),
        heir=rule("deletion.heir"),
        nominee=rule("deletion.nominee"),
        least_used_min_age=config.soinn.least_used_min_age,
        max_norm=settings.max_norm,
        p2_min_age=settings.p2_min_age * config.soinn.cleanup_period,
        p2_max_neighbours=settings.p2_max_neighbours,
        p2_deletes_zeros=settings.p2_zero_weights != "ordinary",
        p2_retires_zeros=settings.p2_zero_weights == "retire",
        growth_episodes=config.growth_episodes(),
        random_key=stream(config.seed, Purpose.RULES)[0],
        is_recorded=settings.record,
        tally=records(1, "deletions", "nominated", "accepted"),
        link=records(1, "address", "episode"),
        recent=np.zeros((positions, planes, 2), np.int64),
    )
