"""Games between two players who learn nothing."""

import numpy as np

from dqn_dynamic.compiled.jit import either
from dqn_dynamic.compiled.random import pick, uniform
from dqn_dynamic.games.base import Game
from dqn_dynamic.games.opponents import NO_MOVE, Player


@either
def play_match(
    game: Game,
    player: Player,
    opponent: Player,
    colour: int,
    opening: np.ndarray,
    noise: float,
    rng: np.ndarray,
) -> int:
    """+1, 0 or -1 for `player`. Either side moves at random with probability `noise`."""
    position, ply = game.start(), 0
    opponent.observe(position.player, NO_MOVE)
    while position.legal:
        if ply < len(opening) and opening[ply] != NO_MOVE:
            move = int(opening[ply])
        elif noise > 0 and uniform(rng) < noise:
            move = pick(rng, position.legal)
        elif position.player == colour:
            move = player.choose(game, position, rng)
        else:
            move = opponent.choose(game, position, rng)
        if move == NO_MOVE:
            return -1 if position.player == colour else 1
        opponent.observe(position.player, move)
        position, ply = game.play(position, move), ply + 1
    return game.outcome(position) * (1 if position.player == colour else -1)


def play_series(
    game: Game,
    player: Player,
    opponent: Player,
    openings: np.ndarray,
    noise: float,
    rng: np.ndarray,
    first: int,
    results: np.ndarray,
) -> None:
    """Fill `results`, with `player` as black in the even games. Each pair shares an opening."""
    for index in range(first, first + len(results)):
        opening = openings[index // 2]
        results[index - first] = play_match(game, player, opponent, index % 2, opening, noise, rng)
