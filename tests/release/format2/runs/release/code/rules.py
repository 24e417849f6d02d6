"""A rule that uses all that a checkpoint keeps for it, a measure and an opponent."""

import numpy as np

import dqn_dynamic as dqn


@dqn.heir(counters=["moved"])
def lottery(soinn, dying, share: float = 0.5):
    heir = soinn.rng.choice(soinn.survivors)
    soinn.state["last"] = soinn.state.get("last", np.float32(0)) / 2 + soinn.weights[dying]
    soinn.weights[heir] += share * soinn.state["last"]
    soinn.counters["moved"] += 1
    return heir


@dqn.measure
def largest_weight(model):
    return np.abs(model.arrays["layers.1.weight"]).max()


@dqn.opponent
def lowest(board):
    return min(board.legal)
