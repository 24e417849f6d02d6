"""The measure by which the paper says that a variant ends higher."""

import dqn_dynamic as dqn


@dqn.measure(is_rate=True)
def last_win_rate(model, curves):
    """The end of the paper's curve: the share of the last 100 evaluation games that were won."""
    return curves["won"][-100:].mean()
