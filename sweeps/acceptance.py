"""A measure of overfitting: how much worse the Q-values fit positions unlike those of training."""

import numpy as np

import dqn_dynamic as dqn


@dqn.measure(more_is_better=False)
def overfitting(model, games: int = 20):
    """The mean size of the TD error in games of random moves, less that in self-play."""
    return td_error(model, 1.0, games) - td_error(model, model.config.q.epsilon, games)


def td_error(model, epsilon, games):
    """The mean size of the TD error over the moves of ε-greedy games."""
    rng = np.random.default_rng(0)
    game = model.game
    errors = []
    for _ in range(games):
        position = game.start()
        values = model.move_values(position)
        while position.legal:
            move = (
                rng.choice(list(values)) if rng.random() < epsilon else max(values, key=values.get)
            )
            predicted = values[move]
            after = game.play(position, move)
            if after.legal:
                values = model.move_values(after)
                target = model.config.q.gamma * max(values.values())
            else:
                target = game.outcome(after)
            sign = 1 if after.player == position.player else -1
            errors.append(abs(sign * target - predicted))
            position = after
    return np.mean(errors)
