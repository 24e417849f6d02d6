"""Plain-Python rules as a `Game`. All that they return is checked."""

import math
from typing import Any, NoReturn

import numpy as np

from dqn_dynamic.compiled.bits import bitboard, squares
from dqn_dynamic.component import GameFacts
from dqn_dynamic.errors import BadInput
from dqn_dynamic.games.base import BLACK, WHITE, Position
from dqn_dynamic.usercode.marks import misuse

_MOST_ACTIONS = 64
_USUAL_MOVE_LIMIT = 1000
_HIGHEST_MOVE_LIMIT = 100_000
_EXAMINED_GAMES = 5
_SIGNS = np.array([[1], [-1]], np.float32)


class PythonGame:
    """A position's `own` is the rules' state, and its `other` is the number of moves so far.

    The inputs fill the planes in their order, 64 to a plane. A finished game is seen by black.
    """

    def __init__(self, rules: Any) -> None:
        self.rules = rules
        self._most_moves = getattr(rules, "most_moves", _USUAL_MOVE_LIMIT)
        if getattr(rules, "actions", None) not in range(1, _MOST_ACTIONS + 1):
            self._refuse("legal", f"needs the attribute `actions`, from 1 to {_MOST_ACTIONS}")
        if self._most_moves not in range(1, _HIGHEST_MOVE_LIMIT + 1):
            self._refuse("legal", f"needs `most_moves` to be from 1 to {_HIGHEST_MOVE_LIMIT:,}")
        self._action_bits = {action: 1 << action for action in range(int(rules.actions))}
        self._input_count = np.size(rules.observe(rules.start()))
        self._inputs = np.zeros((math.ceil(self._input_count / 64), 1, 64), np.float32)

    def start(self) -> Position:
        return self._position(self.rules.start(), 0)

    def play(self, position: Position, move: int) -> Position:
        if position.other == self._most_moves:
            self._refuse("legal", f"lets a game pass {self._most_moves:,} moves. Set `most_moves`")
        if (state := self.rules.play(position.own, int(move))) is None:
            self._refuse("play", "returned None, not the next state")
        return self._position(state, position.other + 1)

    def outcome(self, position: Position) -> int:
        outcome = self.rules.outcome(position.own)
        if isinstance(outcome, bool) or outcome not in (-1, 0, 1):
            self._refuse("outcome", f"returned {outcome!r:.80}, not 1, 0 or -1")
        return int(outcome)

    def margin(self, position: Position) -> float:
        return float(self.outcome(position))

    def fill_planes(self, position: Position, planes: np.ndarray) -> None:
        seen = np.ravel(self.rules.observe(position.own))
        if len(seen) != self._input_count:
            self._refuse("observe", f"returned {len(seen)} inputs, not {self._input_count}")
        inputs = self._inputs
        inputs.reshape(-1)[: len(seen)] = seen
        sides = inputs == _SIGNS
        if np.count_nonzero(sides) != np.count_nonzero(inputs):
            self._refuse("observe", "returned other numbers than -1, 0 and 1")
        bitboards = np.packbits(sides, axis=2, bitorder="little").view(np.int64)
        planes[...] = bitboards[: len(planes), :, 0]

    def heuristic(self, position: Position, move: int) -> float:
        liking = self.rules.heuristic(position.own, int(move))
        if not isinstance(liking, int | float | np.number) or not math.isfinite(liking):
            self._refuse("heuristic", f"returned {liking!r:.80}, which is not a finite number")
        return float(liking)

    def plane_count(self) -> int:
        return len(self._inputs)

    def drawing(self, position: Position) -> list[str]:
        """The lines that the rules draw of a position."""
        if not hasattr(self.rules, "draw"):
            raise BadInput(f"{type(self.rules).__name__} has no method `draw` to show a position.")
        return str(self.rules.draw(position.own)).splitlines()

    def grid(self) -> list[list[int]]:
        return []

    def symmetries(self) -> np.ndarray:
        return np.arange(64)[None]

    def notation(self, move: int) -> str:
        return f"{move:02}"

    def examine(self, most_inputs: int) -> GameFacts:
        """Play some random games, which shows the game's facts and the usual mistakes."""
        if not 1 <= self._input_count <= most_inputs:
            count = f"{self._input_count:,} inputs, and the limit is {most_inputs:,}"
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
            lengths.append(position.other)
        return GameFacts(
            inputs=int(self._input_count),
            actions=int(self.rules.actions),
            usual_moves=math.ceil(np.mean(lengths)),
            most_moves=int(self._most_moves),
            has_heuristic=hasattr(self.rules, "heuristic"),
        )

    def _checked_play(self, position: Position, move: int) -> Position:
        before = self._appearance(position)
        if hasattr(self.rules, "heuristic"):
            self.heuristic(position, move)
        after = self.play(position, move)
        if self._appearance(position) != before:
            self._refuse("play", "changed the state that it was given. Return a new one")
        if self._appearance(self.play(position, move)) != self._appearance(after):
            self._refuse("play", "gave two results for one move, and games with chance do not fit")
        return after

    def _appearance(self, position: Position) -> tuple[Any, ...]:
        position = self._position(position.own, position.other)
        planes = np.zeros((self.plane_count(), 2), np.int64)
        if position.legal:
            self.fill_planes(position, planes)
        return position.legal, position.player, planes.tobytes()

    def _position(self, state: Any, moves: int) -> Position:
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
        return Position(state, moves, bitboard(legal), int(player))

    def _refuse(self, method: str, problem: str) -> NoReturn:
        raise misuse(self.rules, method, problem)
