"""An heir and a nominee that both try to leave the network's outputs as they are."""

import numpy as np

import dqn_dynamic as dqn


@dqn.heir(counters=["unexplained"])
def least_squares(soinn, dying, heirs: int = 6, ridge: float = 0.086):
    """Fits the dying node's feature by its nearest survivors', and shares its weights that way.

    The defaults come from `tune`. With a ridge of 0.01, the shares are wild and trials diverge.
    """
    survivors, prototypes = soinn.survivors, soinn.prototypes
    distances = np.square(prototypes[survivors] - prototypes[dying]).sum(1)
    nearest = survivors[np.argsort(distances, kind="stable")[:heirs]]
    x, y = soinn.features[:, nearest].astype(float), soinn.features[:, dying].astype(float)
    centred = x - x.mean(0)
    normal = centred.T @ centred + ridge * np.eye(len(nearest))
    shares = np.linalg.solve(normal, centred.T @ (y - y.mean()))
    soinn.weights[nearest] += np.outer(shares, soinn.weights[dying])
    soinn.bias += (soinn.means[dying] - shares @ soinn.means[nearest]) * soinn.weights[dying]
    soinn.counters["unexplained"] += np.var(y - x @ shares)
    return nearest[shares.argmax()]


@dqn.nominee
def least_missed(soinn, candidates, shortlist: int = 16):
    """Among the nodes that move the hidden units least, the one that moves the outputs least."""
    movement = soinn.features - soinn.features.mean(0)
    influence = movement.std(0) * np.linalg.norm(soinn.weights, axis=1)
    nodes = candidates[np.argsort(influence[candidates], kind="stable")[:shortlist]]
    losses = -movement.T[nodes, :, None] * soinn.weights[nodes, None, :]
    return nodes[np.abs(soinn.outputs(losses) - soinn.outputs()).mean((1, 2)).argmin()]
