"""Connect Four, to see whether a result carries over to another game."""

from typing import TYPE_CHECKING

from dqn_dynamic.component import Config, GameFacts

if TYPE_CHECKING:
    from dqn_dynamic.games.base import Game

FACTS = GameFacts(
    usual_moves=12,
    planes=["discs", "legal", "threat_gain", "threats"],
    grid=[list(range(8 * rank, 8 * rank + 7)) for rank in reversed(range(6))],
)


class ConnectFourConfig(Config):
    behaviour = 1

    def game_facts(self) -> GameFacts:
        return FACTS

    def new_game(self) -> "Game":
        from dqn_dynamic.games.connect_four.game import ConnectFour

        return ConnectFour()
