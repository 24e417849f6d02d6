"""Jaśkowski and Szubert's published n-tuple players, as an opponent.

The weights are not ours to ship; docs/results.md says where they are. With the file of
Co-CMA-ES in $NTUPLE_PLAYER, by its absolute path:

dqn-dynamic evaluate MODEL --code benchmarks/published.py --opponent published --openings FILE
"""

import os
from functools import cache
from pathlib import Path

import numpy as np

import dqn_dynamic as dqn


@cache
def network(path: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each square's power of 3 in each placement, where its weights begin, and all the weights.

    Without its braces, a file is the number of tuples, then for each its length, its number of
    placements, their squares and its weights. A placement's first square is its highest digit.
    """
    words = iter(Path(path).read_text().replace("{", " ").replace("}", " ").split())
    powers, starts, weights = [], [], list[float]()
    for _ in range(int(next(words))):
        length, placements = int(next(words)), int(next(words))
        for _ in range(placements):
            powers.append(np.zeros(64))
            for digit in reversed(range(length)):
                powers[-1][int(next(words))] += 3**digit
            starts.append(len(weights))
        weights += [float(next(words)) for _ in range(3**length)]
    return np.transpose(powers), np.array(starts), np.array(weights)


@dqn.opponent
def published(board: dqn.Board) -> int:
    """A digit is 0 for the other side's disc, 1 for an empty square and 2 for the mover's."""
    (powers, starts, weights), moves = network(os.environ["NTUPLE_PLAYER"]), board.legal
    discs = [
        after.planes[0].ravel() * (1 if after.player == board.player else -1)
        for after in map(board.after, moves)
    ]
    patterns = ((np.array(discs) + 1) @ powers).astype(int)
    return moves[weights[starts + patterns].sum(1).argmax()]
