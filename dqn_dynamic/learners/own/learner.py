"""A user's class as a `Learner`. All that it returns is checked."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from dqn_dynamic.compiled.bits import unpack
from dqn_dynamic.compiled.random import Purpose
from dqn_dynamic.component import Config
from dqn_dynamic.errors import BadInput
from dqn_dynamic.learners.base import Arrays, prefixed, section
from dqn_dynamic.usercode.marks import misuse

_CHECKED_POSITIONS = 20  # These are valued twice, to see that the values repeat.


class OwnLearner:
    """Turns the loop's calls into those of the user's `agent`, which docs/games.md lists."""

    def __init__(self, config: Config, new_agent: Callable[..., Any]) -> None:
        facts = config.game_facts()
        self._seed = config.seed
        self._inputs = facts.inputs
        self._outputs = min(config.output_count(), facts.actions)
        self._rng = np.random.default_rng([config.seed, Purpose.WEIGHTS])
        self._checks_left = _CHECKED_POSITIONS
        self.planes = np.zeros((math.ceil(facts.inputs / 64), 2), np.int64)
        self.q = np.zeros(64, np.float32)
        self.agent = new_agent(self._inputs, self._outputs, self._rng)

    def begin_episode(self, episode: int, learning_rate: float) -> None:
        self._learning_rate = learning_rate
        # Its random numbers then do not depend on where the trial was resumed.
        fresh = np.random.default_rng([self._seed, Purpose.RULES, episode])
        self._rng.bit_generator.state = fresh.bit_generator.state

    def evaluate(self, outputs: int) -> None:
        self._seen = unpack(self.planes).ravel()[: self._inputs]
        self._seen.flags.writeable = False
        values = self.agent.q_values(self._seen)
        if np.shape(values) != (self._outputs,):
            problem = f"returned the shape {np.shape(values)}, not ({self._outputs},)"
            raise misuse(self.agent, "q_values", problem)
        self.q[: self._outputs] = values
        if self._checks_left:
            self._checks_left -= 1
            again = np.float32(self.agent.q_values(self._seen))
            if not np.array_equal(again, self.q[: self._outputs], equal_nan=True):
                raise misuse(self.agent, "q_values", "gave two answers for one observation")

    def keep(self) -> None:
        self._kept = self._seen
        self._kept_q = self.q.copy()
        if hasattr(self.agent, "observe"):
            self.agent.observe(self._kept)

    def learn(self, output: int, reward: float, discount: float, best_next: float) -> float:
        target = reward + discount * best_next
        self.agent.update(self._kept, int(output), target, self._learning_rate)
        return target - float(self._kept_q[output])

    def write_counters(self, row: np.ndarray) -> None:
        pass

    def hidden_units(self) -> np.ndarray:
        return np.array(self.optional("hidden_units")(self._seen), np.float32)

    def optional(self, method: str) -> Callable[..., Any]:
        """A method that the user's class need not have. Raises BadInput if it does not."""
        if not hasattr(self.agent, method):
            raise BadInput(f"The learner {type(self.agent).__name__} has no method `{method}`.")
        return getattr(self.agent, method)

    def state(self) -> Arrays:
        return prefixed(self.model(), "own.")

    def restore(self, state: Arrays) -> None:
        self.load(section(state, "own."))

    def model(self) -> Arrays:
        state = self.agent.state_dict()
        if not isinstance(state, dict) or not state:
            raise misuse(self.agent, "state_dict", "returned no dict of arrays")
        arrays = {name: np.array(value) for name, value in state.items()}
        for name, array in arrays.items():
            if not isinstance(name, str) or array.dtype.kind not in "biuf":
                raise misuse(self.agent, "state_dict", f"has {name!r}, which is no named array")
        return arrays

    def load(self, model: Arrays) -> None:
        # Indexing with () turns an array without axes back into a number.
        self.agent.load_state_dict({name: array.copy()[()] for name, array in model.items()})
