"""The games, by their names in `conf/game/`."""

from collections.abc import Callable

from dqn_dynamic.games.base import Game
from dqn_dynamic.games.connect_four import ConnectFour
from dqn_dynamic.games.reversi.game import reversi

GAMES: dict[str, Callable[[], Game]] = {"reversi": reversi, "connect_four": ConnectFour}
