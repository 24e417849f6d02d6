"""Random games to test on."""

import random

from dqn_dynamic.compiled.bits import squares


def random_game(game, seed):
    """Each position with the move played in it; the last has None."""
    rng = random.Random(seed)
    position = game.start()
    played = []
    while position.legal:
        played.append((position, rng.choice(squares(position.legal))))
        position = game.play(*played[-1])
    return [*played, (position, None)]
