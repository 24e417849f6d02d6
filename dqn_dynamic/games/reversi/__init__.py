"""Reversi on bitboards."""

from typing import TYPE_CHECKING

from dqn_dynamic.component import Config, GameFacts

if TYPE_CHECKING:
    from dqn_dynamic.games.base import Game

FACTS = GameFacts(
    usual_moves=60,
    planes=["discs", "legal", "stable_gain", "stable"],
    grid=[list(range(8 * rank, 8 * rank + 8)) for rank in range(8)],
)


class ReversiConfig(Config):
    behaviour = 1

    def game_facts(self) -> GameFacts:
        return FACTS

    def new_game(self) -> "Game":
        from dqn_dynamic.games.reversi.game import reversi

        return reversi()
