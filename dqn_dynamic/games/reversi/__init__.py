"""Reversi on bitboards."""

from typing import TYPE_CHECKING, ClassVar

from dqn_dynamic.component import Config

if TYPE_CHECKING:
    from dqn_dynamic.games.base import Game


class ReversiConfig(Config):
    behaviour = 1
    planes = ("discs", "legal", "stable_gain", "stable")
    usual_moves = 60
    grid: ClassVar = [list(range(8 * rank, 8 * rank + 8)) for rank in range(8)]

    def new_game(self) -> "Game":
        from dqn_dynamic.games.reversi.game import reversi

        return reversi()
