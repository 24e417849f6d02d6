"""Games between two players who learn nothing."""

import numpy as np

from dqn_dynamic.compiled.jit import either
from dqn_dynamic.compiled.random import pick, uniform
from dqn_dynamic.games.base import Game
from dqn_dynamic.games.opponents import Player


@either
def play_match(
    game: Game, player: Player, opponent: Player, colour: int, noise: float, rng: np.ndarray
) -> int:
    """+1, 0 or -1 for `player`. Either side moves at random with probability `noise`."""
    position = game.start()
    while position.legal:
        if noise > 0 and uniform(rng) < noise:
            move = pick(rng, position.legal)
        elif position.player == colour:
            move = player.choose(game, position, rng)
        else:
            move = opponent.choose(game, position, rng)
        position = game.play(position, move)
    return game.outcome(position) * (1 if position.player == colour else -1)


def play_series(
    game: Game,
    player: Player,
    opponent: Player,
    noise: float,
    rng: np.ndarray,
    results: np.ndarray,
) -> None:
    """Fill `results`, with `player` as black in the even games."""
    for index in range(len(results)):
        results[index] = play_match(game, player, opponent, index % 2, noise, rng)
