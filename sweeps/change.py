"""How well a network does once its task has changed."""

import dqn_dynamic as dqn


@dqn.measure(is_rate=True)
def later_win_rate(model, curves):
    """The mean win rate over the second half of the episodes."""
    return curves["won"][len(curves["won"]) // 2 :].mean()
