"""Is p1's gain only the mean? Here no node inherits: the hidden bias does."""

import dqn_dynamic as dqn


@dqn.heir
def bias(soinn, dying, share: float = 1.0):
    """What the dying node added to each hidden unit on average, its bias adds from now on."""
    soinn.bias += share * soinn.means[dying] * soinn.weights[dying]
