"""Numbers the pattern that each placement shows, and remembers which node wins it."""

from typing import NamedTuple

import numpy as np

from dqn_dynamic.compiled.bits import first, rest
from dqn_dynamic.compiled.jit import method
from dqn_dynamic.compiled.vectors import Sparse, floats, padded, sparse, sum_rows

NO_INPUT = -1


class Patterns(NamedTuple):
    """The numbers are balanced ternary, which the limits on shapes keep exact in float32."""

    digits: np.ndarray  # float32[inputs, placements], an input's power of 3 in each placement
    numbers: np.ndarray  # float32[placements]
    shown: np.ndarray  # int64[planes, 2], the position that `numbers` is of
    changes: Sparse
    winners: np.ndarray  # int32[patterns], the winner's feature plus 1, or 0 if it is not known
    known: np.ndarray  # int32[patterns], a list of those that are
    known_count: np.ndarray  # int64[1]

    @method
    def show(self, planes: np.ndarray) -> None:
        """From the last position's numbers, since the moves of one position differ little."""
        changes, length = self.changes, 0
        for plane in range(len(planes)):
            plus, minus = planes[plane, 0], planes[plane, 1]
            was_plus, was_minus = self.shown[plane, 0], self.shown[plane, 1]
            self.shown[plane, 0], self.shown[plane, 1] = plus, minus
            changed = plus ^ was_plus | minus ^ was_minus
            while changed:
                at, changed = first(changed), rest(changed)
                now = (plus >> at & 1) - (minus >> at & 1)
                changes.indices[length] = 64 * plane + at
                changes.values[length] = now - (was_plus >> at & 1) + (was_minus >> at & 1)
                length += 1
        changes.length[0] = length
        sum_rows(self.numbers, self.numbers, self.digits, changes)

    @method
    def note_winner(self, pattern: int, feature: int) -> None:
        self.winners[pattern], self.known[self.known_count[0]] = feature + 1, pattern
        self.known_count[0] += 1

    @method
    def forget(self) -> None:
        for index in range(self.known_count[0]):
            self.winners[self.known[index]] = 0
        self.known_count[0] = 0


def patterns(inputs: np.ndarray, planes: int) -> Patterns:
    """`inputs` is [shapes, symmetries, squares]."""
    placements = padded(inputs[..., 0].size)
    digits, numbers, count = floats(64 * planes, placements), floats(placements), 0
    for k, shape in enumerate(inputs):
        squares = int((shape[0] != NO_INPUT).sum())
        for placement, placed in enumerate(shape[:, :squares], k * len(shape)):
            digits[placed, placement] = 3 ** np.arange(squares)
            numbers[placement] = count + 3**squares // 2
        count += 3**squares
    return Patterns(
        digits=digits,
        numbers=numbers,
        shown=np.zeros((planes, 2), np.int64),
        changes=sparse(64 * planes),
        winners=np.zeros(count, np.int32),
        known=np.zeros(count, np.int32),
        known_count=np.zeros(1, np.int64),
    )
