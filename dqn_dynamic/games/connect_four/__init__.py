"""Connect Four, to see whether a result carries over to another game."""

from typing import TYPE_CHECKING, ClassVar

from dqn_dynamic.component import Config

if TYPE_CHECKING:
    from dqn_dynamic.games.base import Game


class ConnectFourConfig(Config):
    behaviour = 1
    planes = ("discs", "legal", "threat_gain", "threats")
    usual_moves = 12
    grid: ClassVar = [list(range(8 * rank, 8 * rank + 7)) for rank in reversed(range(6))]

    def new_game(self) -> "Game":
        from dqn_dynamic.games.connect_four.game import ConnectFour

        return ConnectFour()
