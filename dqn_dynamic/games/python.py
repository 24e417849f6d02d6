"""Games whose rules are a plain-Python class: a user's own, and OpenSpiel's."""

import math
from typing import Any, NamedTuple, NoReturn

import numpy as np

from dqn_dynamic.compiled.bits import bitboard, squares
from dqn_dynamic.component import Config, GameFacts
from dqn_dynamic.errors import BadInput
from dqn_dynamic.games.base import BLACK, MOST_ACTIONS, WHITE
from dqn_dynamic.settings import Section, pluggable, setting
from dqn_dynamic.usercode.marks import misuse

_MOST_INPUTS = 1024
_USUAL_MOVE_LIMIT = 1000
_HIGHEST_MOVE_LIMIT = 100_000
_EXAMINED_GAMES = 5
_SIGNS = np.array([[1], [-1]], np.float32)


class PythonPosition(NamedTuple):
    """What stands in for a `Position`."""

    state: Any  # as the rules have it
    moves: int  # so far
    legal: int  # a bit for each action
    player: int


class PythonGame:
    """Plain-Python rules as a `Game`. All that they return is checked.

    The inputs fill the planes in their order, 64 to a plane. A finished game is seen by black.
    """

    def __init__(self, rules: Any) -> None:
        self.rules = rules
        self._most_moves = getattr(rules, "most_moves", _USUAL_MOVE_LIMIT)
        if getattr(rules, "actions", None) not in range(1, MOST_ACTIONS + 1):
            self._refuse("legal", f"needs the attribute `actions`, from 1 to {MOST_ACTIONS}")
        if self._most_moves not in range(1, _HIGHEST_MOVE_LIMIT + 1):
            self._refuse("legal", f"needs `most_moves` to be from 1 to {_HIGHEST_MOVE_LIMIT:,}")
        self._action_bits = {action: 1 << action for action in range(int(rules.actions))}
        self._input_count = np.size(rules.observe(rules.start()))
        self._facts = GameFacts(
            inputs=int(self._input_count),
            actions=int(rules.actions),
            usual_moves=1,  # Only `examine` finds this out.
            most_moves=int(self._most_moves),
            has_heuristic=hasattr(rules, "heuristic"),
        )
        self._inputs = np.zeros((self._facts.plane_count, 1, 64), np.float32)

    def start(self) -> PythonPosition:
        return self._position(self.rules.start(), 0)

    def play(self, position: PythonPosition, move: int) -> PythonPosition:
        if position.moves == self._most_moves:
            self._refuse("legal", f"lets a game pass {self._most_moves:,} moves. Set `most_moves`")
        if (state := self.rules.play(position.state, int(move))) is None:
            self._refuse("play", "returned None, not the next state")
        return self._position(state, position.moves + 1)

    def outcome(self, position: PythonPosition) -> int:
        outcome = self.rules.outcome(position.state)
        if isinstance(outcome, bool) or outcome not in (-1, 0, 1):
            self._refuse("outcome", f"returned {outcome!r:.80}, not 1, 0 or -1")
        return int(outcome)

    def margin(self, position: PythonPosition) -> float:
        return float(self.outcome(position))

    def fill_planes(self, position: PythonPosition, planes: np.ndarray) -> None:
        seen = np.ravel(self.rules.observe(position.state))
        if len(seen) != self._input_count:
            self._refuse("observe", f"returned {len(seen)} inputs, not {self._input_count}")
        inputs = self._inputs
        inputs.reshape(-1)[: len(seen)] = seen
        sides = inputs == _SIGNS
        if np.count_nonzero(sides) != np.count_nonzero(inputs):
            self._refuse("observe", "returned other numbers than -1, 0 and 1")
        bitboards = np.packbits(sides, axis=2, bitorder="little").view(np.int64)
        planes[...] = bitboards[: len(planes), :, 0]

    def heuristic(self, position: PythonPosition, move: int) -> float:
        liking = self.rules.heuristic(position.state, int(move))
        if not isinstance(liking, int | float | np.number) or not math.isfinite(liking):
            self._refuse("heuristic", f"returned {liking!r:.80}, which is not a finite number")
        return float(liking)

    def drawing(self, position: PythonPosition) -> list[str]:
        """The lines that the rules draw of a position."""
        if not hasattr(self.rules, "draw"):
            raise BadInput(f"{type(self.rules).__name__} has no method `draw` to show a position.")
        return str(self.rules.draw(position.state)).splitlines()

    def facts(self) -> GameFacts:
        return self._facts

    def notation(self, move: int) -> str:
        return f"{move:02}"

    def examine(self) -> GameFacts:
        """Play some random games, which shows the game's facts and the usual mistakes."""
        if not 1 <= self._input_count <= _MOST_INPUTS:
            count = f"{self._input_count:,} inputs, and the limit is {_MOST_INPUTS:,}"
            self._refuse("observe", f"returned {count}")
        if not self.start().legal:
            self._refuse("legal", "returned no action at the start")
        if len({self._appearance(self.start()) for _ in range(_EXAMINED_GAMES)}) > 1:
            self._refuse("start", "gave different states, and games with chance do not fit")
        rng = np.random.default_rng(0)
        lengths = []
        for _ in range(_EXAMINED_GAMES):
            position = self.start()
            while position.legal:
                position = self._checked_play(position, rng.choice(squares(position.legal)))
            self.outcome(position)
            lengths.append(position.moves)
        return self._facts.changed(usual_moves=math.ceil(np.mean(lengths)))

    def _checked_play(self, position: PythonPosition, move: int) -> PythonPosition:
        before = self._appearance(position)
        if hasattr(self.rules, "heuristic"):
            self.heuristic(position, move)
        after = self.play(position, move)
        if self._appearance(position) != before:
            self._refuse("play", "changed the state that it was given. Return a new one")
        if self._appearance(self.play(position, move)) != self._appearance(after):
            self._refuse("play", "gave two results for one move, and games with chance do not fit")
        return after

    def _appearance(self, position: PythonPosition) -> tuple[Any, ...]:
        position = self._position(position.state, position.moves)
        planes = np.zeros((len(self._inputs), 2), np.int64)
        if position.legal:
            self.fill_planes(position, planes)
        return position.legal, position.player, planes.tobytes()

    def _position(self, state: Any, moves: int) -> PythonPosition:
        actions = self.rules.legal(state)
        legal = 0
        try:
            for action in actions:
                legal |= self._action_bits[action]
            is_sound = legal.bit_count() == len(actions)  # A mask has repeats.
        except (KeyError, TypeError):
            is_sound = False
        if not is_sound:
            wanted = f"a list of different actions from 0 to {self.rules.actions - 1}"
            self._refuse("legal", f"returned {actions!r:.80}, not {wanted}")
        player = self.rules.player(state) if legal else BLACK
        if player not in (BLACK, WHITE):
            self._refuse("player", f"returned {player!r:.80}, not 0 or 1")
        return PythonPosition(state, moves, bitboard(legal), int(player))

    def _refuse(self, method: str, problem: str) -> NoReturn:
        raise misuse(self.rules, method, problem)


class PythonGameConfig(Config):
    """Its facts are stored with it, so a report needs neither the user's code nor OpenSpiel."""

    # The planner replaces these with what `examine_game` finds.
    facts: GameFacts = GameFacts(inputs=_MOST_INPUTS, usual_moves=1)

    def new_rules(self) -> Any:
        """An object with the methods that docs/games.md lists for a game."""
        raise NotImplementedError

    def new_game(self) -> Any:
        return PythonGame(self.new_rules())

    def game_facts(self) -> GameFacts:
        return self.facts

    def examine_game(self) -> GameFacts | None:
        return self.new_game().examine()


class OwnGameConfig(PythonGameConfig):
    behaviour = 1

    own_game: str = pluggable(
        "game", ["none"], "Set for you when game=NAME names a class of yours."
    )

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
            from dqn_dynamic.games.openspiel import OpenSpiel
        except ModuleNotFoundError as error:
            raise BadInput(f"{error}. In the clone, run: pip install '.[openspiel]'") from None
        return OpenSpiel(self.openspiel.game)

    def game_name(self) -> str:
        return f"OpenSpiel's {self.openspiel.game}"
