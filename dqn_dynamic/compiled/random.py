"""SplitMix64 streams. Their state is an array, so a checkpoint holds it like any other."""

from enum import IntEnum

import numpy as np

from dqn_dynamic.compiled.bits import count, nth
from dqn_dynamic.compiled.jit import kernel

_STRIDE = np.uint64(0x9E3779B97F4A7C15)


class Purpose(IntEnum):
    """Each use of randomness has its own stream, so that none disturbs another."""

    WEIGHTS = 0
    EXPLORATION = 1
    EVALUATION = 2
    FINAL_GAMES = 3
    REPLAY = 4
    LATER_GAMES = 5
    RULES = 6
    DROPOUT = 7
    OPENINGS = 8
    PERMUTATION = 9
    MEASURES = 10


def stream(seed: int, purpose: Purpose) -> np.ndarray:
    """The first state of a stream: uint64[1]."""
    return np.random.SeedSequence([seed, purpose]).generate_state(1, np.uint64)


@kernel
def uniform(state: np.ndarray) -> float:
    """Advance a stream, and return a number from 0 up to but excluding 1."""
    state[0] += _STRIDE
    return nth_uniform(state[0], 0)


@kernel
def nth_uniform(state: np.uint64, n: int) -> float:
    """The number that a stream gives n steps after this state, without taking those steps."""
    z = state + np.uint64(n) * _STRIDE
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@kernel
def pick(state: np.ndarray, board: int) -> int:
    """One of the board's squares, each as likely as another."""
    return nth(board, int(uniform(state) * count(board)))
