"""A residual network over the planes, a measure of it, and an opponent."""

import numpy as np
from torch import nn

import dqn_dynamic as dqn
from dqn_dynamic.games.transcript import replay

SAME_OPENING = ("f5", "e6", "d3", "c4")  # the four first moves are one, under a symmetry


class Block(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.inner = nn.Sequential(nn.ReLU(), nn.Conv2d(channels, channels, 3, padding=1))

    def forward(self, x):
        return x + self.inner(x)


@dqn.network
def residual(shape, outputs, channels: int = 16, blocks: int = 2):
    """Each square's value comes from its surroundings, with no fully connected layer."""
    return nn.Sequential(
        nn.Conv2d(shape[0], channels, 3, padding=1),
        *(Block(channels) for _ in range(blocks)),
        nn.Conv2d(channels, 1, 1),
        nn.Flatten(),
    )


@dqn.measure(more_is_better=False)
def asymmetry(model):
    """How far apart its values are for positions that are the same."""
    values = [
        max(model.move_values(replay(model.game, move)[-1]).values()) for move in SAME_OPENING
    ]
    return np.ptp(values)


@dqn.opponent
def greedy(board):
    """Takes the most discs."""

    def lead(move):
        after = board.after(move)
        return after.planes[0].sum() * (1 if after.player == board.player else -1)

    return max(board.legal, key=lead)
