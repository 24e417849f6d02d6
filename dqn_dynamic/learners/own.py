"""A learner that the user writes as a plain-Python class. All that it returns is checked."""

import inspect
from collections import deque
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from dqn_dynamic.archive import Arrays
from dqn_dynamic.compiled.bits import unpack
from dqn_dynamic.compiled.random import Purpose
from dqn_dynamic.component import Config
from dqn_dynamic.errors import BadInput
from dqn_dynamic.games.base import Game
from dqn_dynamic.learners.base import prefixed, section
from dqn_dynamic.learners.soinn.settings import GrowingConfig
from dqn_dynamic.settings import pluggable
from dqn_dynamic.usercode.marks import misuse

if TYPE_CHECKING:
    from torch import nn

_CHECKED_POSITIONS = 20  # These are valued twice, to see that the values repeat.


class OwnLearner:
    """Turns the loop's calls into those of the user's `agent`, which docs/games.md lists."""

    def __init__(self, config: Config, new_agent: Callable[..., Any]) -> None:
        facts = config.game_facts()
        self._config = config
        self._new_agent = new_agent
        self._inputs = facts.inputs
        self._outputs = min(config.output_count(), facts.actions)
        self._rng = np.random.default_rng([config.seed, Purpose.WEIGHTS])
        self._checks_left = _CHECKED_POSITIONS
        self.planes = np.zeros((facts.plane_count, 2), np.int64)
        self.q = np.zeros(64, np.float32)
        self.agent = new_agent(self._inputs, self._outputs, self._rng)

    def begin_episode(self, episode: int, learning_rate: float) -> None:
        self._learning_rate = learning_rate
        # Its random numbers then do not depend on where the trial was resumed.
        fresh = np.random.default_rng([self._config.seed, Purpose.RULES, episode])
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
        """Refuses a state that would not bring the agent back, as a resumed trial would differ."""
        state = prefixed(self.model(), "own.")
        for name, value in self.agent.state_dict().items():
            if isinstance(value, np.generic | np.ndarray) and not value.ndim:
                state[f"numpy.{name}"] = np.array(isinstance(value, np.ndarray))
        restored = OwnLearner(self._config, self._new_agent)
        restored.restore(state)
        restored_numbers = dict(_numbers_in(restored.agent, "self", set()))
        for place, value in _numbers_in(self.agent, "self", set()):
            if restored_numbers.get(place) != value:
                advice = "Save it in state_dict, or begin its name with _ if no later game needs it"
                raise misuse(self.agent, "load_state_dict", f"does not restore {place}. {advice}")
        return state

    def restore(self, state: Arrays) -> None:
        """Numbers come back with their types, since the type decides how NumPy rounds."""
        arrays = section(state, "own.")
        values = {
            name: array.copy() if array.ndim else array.item() for name, array in arrays.items()
        }
        for name, is_array in section(state, "numpy.").items():
            values[name] = arrays[name].copy() if is_array else arrays[name][()]
        self.agent.load_state_dict(values)

    def model(self) -> Arrays:
        state = self.agent.state_dict()
        if not isinstance(state, dict) or not state:
            raise misuse(self.agent, "state_dict", "did not return a dict of arrays")
        arrays = {name: np.array(value) for name, value in state.items()}
        for name, array in arrays.items():
            if not isinstance(name, str) or array.dtype.kind not in "biuf":
                raise misuse(
                    self.agent,
                    "state_dict",
                    f"has {name!r}, but takes only arrays and numbers with text keys",
                )
        return arrays

    def load(self, model: Arrays) -> None:
        self.restore(prefixed(model, "own."))


def _numbers_in(value: Any, place: str, seen: set[int]) -> Iterator[tuple[str, bytes]]:
    """Each number and array that a value's public attributes lead to, with the way to it."""
    if isinstance(value, int | float | np.generic | np.ndarray):
        if np.asarray(value).dtype.kind in "biuf":
            yield place, np.asarray(value, float).tobytes()
    elif id(value) not in seen and not inspect.isclass(value) and not inspect.ismodule(value):
        seen = seen | {id(value)}
        attributes = getattr(value, "__dict__", {}).items()
        parts = {f"{place}.{name}": part for name, part in attributes if not name.startswith("_")}
        if isinstance(value, list | tuple | deque):
            parts |= {f"{place}[{index}]": part for index, part in enumerate(value)}
        elif isinstance(value, dict):
            parts |= {f"{place}[{key}]": part for key, part in value.items()}
        for way, part in parts.items():
            yield from _numbers_in(part, way, seen)


class OwnLearnerConfig(Config):
    behaviour = 1

    own_learner: str = pluggable(
        "learner", ["none"], "Set for you when learner=NAME names a class of yours."
    )

    def unused_settings(self) -> set[str]:
        network = {"network.hidden", "network.leak", "network.initial_bias"}
        return super().unused_settings() | network | {"q.alpha", "q.td_clip"}

    def lacking_measures(self) -> set[str]:
        """It may well have nodes, so their counts must not be taken for zeros."""
        return super().lacking_measures() | {measure.name for measure in GrowingConfig.measures}

    def new_learner(self, game: Game) -> OwnLearner:
        return OwnLearner(self, self.bound_function(self.own_learner))

    def to_torch(self, model: Arrays) -> "nn.Module":
        learner = self.new_learner(self.new_game())
        learner.load(model)
        return learner.optional("to_torch")()
