"""Games whose rules are a plain-Python class: a user's own, and OpenSpiel's."""

from typing import TYPE_CHECKING, Any

from dqn_dynamic.component import Config, GameFacts
from dqn_dynamic.errors import BadInput
from dqn_dynamic.settings import Section, pluggable, setting

if TYPE_CHECKING:
    from dqn_dynamic.games.python.game import PythonGame

MOST_INPUTS = 1024


class PythonGameConfig(Config):
    """Its facts are stored with it, so a report needs neither the user's code nor OpenSpiel."""

    # The planner replaces these with what `examine_game` finds.
    facts: GameFacts = GameFacts(inputs=MOST_INPUTS, usual_moves=1)

    def new_rules(self) -> Any:
        """An object with the methods that docs/games.md lists for a game."""
        raise NotImplementedError

    def new_game(self) -> "PythonGame":
        from dqn_dynamic.games.python.game import PythonGame

        return PythonGame(self.new_rules())

    def game_facts(self) -> GameFacts:
        return self.facts

    def examine_game(self) -> GameFacts | None:
        return self.new_game().examine(MOST_INPUTS)


class OwnGameConfig(PythonGameConfig):
    behaviour = 1

    own_game: str = pluggable("game", ["none"], "The class that game=NAME chose, if it is yours.")

    def new_rules(self) -> Any:
        return self.bound_function(self.own_game)()

    def game_name(self) -> str:
        settings = self.own.settings.get(self.own_game, {}).items()
        arguments = ", ".join(f"{key}={value!r}" for key, value in settings)
        return f"{self.own_game}({arguments}) from the code {self.own.game}"


class OpenSpielSettings(Section):
    game: str = setting(
        "connect_four", "The game under game=openspiel, such as hex(board_size=7).", max_length=200
    )


class OpenSpielConfig(PythonGameConfig):
    behaviour = 1

    openspiel: OpenSpielSettings = OpenSpielSettings()

    def new_rules(self) -> Any:
        try:
            from dqn_dynamic.games.python.openspiel import OpenSpiel
        except ModuleNotFoundError as error:
            raise BadInput(f"{error}. In the clone, run: pip install '.[openspiel]'") from None
        return OpenSpiel(self.openspiel.game)

    def game_name(self) -> str:
        return f"OpenSpiel's {self.openspiel.game}"
