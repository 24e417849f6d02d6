"""An OpenSpiel game, as the same kind of class that a user writes for `@dqn.game`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyspiel
from open_spiel.python.observation import make_observation

from dqn_dynamic.errors import BadInput, suggest
from dqn_dynamic.games.base import MOST_ACTIONS

_KIND = pyspiel.GameType


class OpenSpiel:
    """The game that OpenSpiel's string `name` stands for. Raises BadInput if it does not fit."""

    def __init__(self, name: str) -> None:
        short_name = name.partition("(")[0]
        if short_name not in (known := pyspiel.registered_names()):
            raise BadInput(f"OpenSpiel has no game {short_name}. {suggest(short_name, known)}")
        try:
            self._game = pyspiel.load_game(name)
        except (pyspiel.SpielError, IndexError, ValueError) as error:
            raise BadInput(f"OpenSpiel cannot load {name}: {error}") from None
        if reason := next(self._misfits(name), None):
            raise BadInput(f"OpenSpiel's {name} does not fit, since {reason}.")
        self.actions = self._game.num_distinct_actions()
        self.most_moves = self._game.max_game_length()
        self._observation = make_observation(self._game)
        views = [(self._seen_by(state, 0), self._seen_by(state, 1)) for state in self._one_game()]
        if not np.isin(views, (-1, 0, 1)).all():
            raise BadInput(f"OpenSpiel's {name} does not fit, since its inputs are not binary.")
        self._has_one_view = all(np.array_equal(*both) for both in views)

    def start(self) -> Any:
        return self._game.new_initial_state()

    def player(self, state: Any) -> int:
        return state.current_player()

    def legal(self, state: Any) -> list[int]:
        return state.legal_actions()

    def play(self, state: Any, action: int) -> Any:
        return state.child(action)

    def outcome(self, state: Any) -> int:
        return int(np.sign(state.returns()[0]))

    def observe(self, state: Any) -> np.ndarray:
        """One network plays both sides, so a tensor that both share is negated for the second."""
        player = state.current_player()
        seen = self._seen_by(state, player)
        return -seen if player and self._has_one_view else seen

    def draw(self, state: Any) -> str:
        names = (f"{action:02}: {state.action_to_string(action)}" for action in self.legal(state))
        return f"{state}\n{', '.join(names)}"

    def _seen_by(self, state: Any, player: int) -> np.ndarray:
        self._observation.set_from(state, player)
        return self._observation.tensor.copy()

    def _one_game(self) -> Iterator[Any]:
        rng = np.random.default_rng(0)
        state = self.start()
        while not state.is_terminal():
            yield state
            state = state.child(rng.choice(state.legal_actions()))

    def _misfits(self, name: str) -> Iterator[str]:
        game = self._game
        kind = game.get_type()
        if game.num_players() != 2:
            yield "it is not for two players"
        if kind.dynamics != _KIND.Dynamics.SEQUENTIAL:
            yield "its players do not take turns"
        if kind.chance_mode != _KIND.ChanceMode.DETERMINISTIC:
            yield "it has chance"
        if kind.information != _KIND.Information.PERFECT_INFORMATION:
            yield "it has hidden information"
        if kind.utility != _KIND.Utility.ZERO_SUM:
            yield "it is not zero-sum"
        if not kind.provides_observation_tensor:
            yield "it has no observation tensor"
        if game.num_distinct_actions() > MOST_ACTIONS:
            yield f"it has {game.num_distinct_actions():,} actions, and the limit is {MOST_ACTIONS}"
        if "filename" in name:
            yield "it reads a file, which could change without notice"
