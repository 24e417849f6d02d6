"""Continual backprop (Dohare et al., 2024), with SOINN nodes as the units that it replaces.

Its utility takes the place of p2's choice, and its transfer into the bias takes the place of p1.
The original updates the utility at every step. Here a node's running mean stands in for |h|, and
the utility follows at each clean-up.
"""

import numpy as np

import dqn_dynamic as dqn


@dqn.cleanup
def least_useful(soinn, decay: float = 0.99, maturity: int = 3000):
    """From a full SOINN, delete the mature node that contributes least."""
    slots = len(soinn.weights)
    utility = soinn.state.setdefault(f"utility {soinn.index}", np.zeros(slots))
    updates = soinn.state.setdefault(f"updates {soinn.index}", np.zeros(slots))
    last_ages = soinn.state.get(f"ages {soinn.index}", np.zeros(slots))
    soinn.state[f"ages {soinn.index}"] = soinn.ages.copy()

    is_new = soinn.ages <= last_ages  # Its slot has had another node since the last clean-up.
    utility[is_new] = updates[is_new] = 0
    utility += (1 - decay) * (soinn.means * np.abs(soinn.weights).mean(1) - utility)
    updates += 1

    mature = soinn.survivors[soinn.ages[soinn.survivors] >= maturity]
    if not soinn.is_full or not len(mature):
        return []
    # A young node's average still leans toward the zero that it started from.
    corrected = utility[mature] / (1 - decay ** updates[mature])
    return [mature[corrected.argmin()]]


@dqn.heir
def into_bias(soinn, dying):
    """What the node added to each hidden unit on average, the bias adds from now on."""
    soinn.bias += soinn.means[dying] * soinn.weights[dying]
