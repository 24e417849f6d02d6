"""What a learner or a game declares: its settings, its behaviour version and its measures.

Each is a subclass of `Config`, and a trial's config is of both its learner's and its game's class.
Planning imports them all, so their modules leave torch to the methods that need it.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from dqn_dynamic.archive import Arrays
from dqn_dynamic.errors import BadInput
from dqn_dynamic.settings import Section, flatten, setting
from dqn_dynamic.usercode.marks import Function

if TYPE_CHECKING:
    from torch import nn

    from dqn_dynamic.games.base import Game
    from dqn_dynamic.learners.base import Hooks, Learner

BASELINE = "baseline"
MEASURED = "measured_"  # begins the name of a curve that `measure_every` takes
_PROCESS_BYTES = 280e6  # Python, Numba and Ray's worker


@dataclass(frozen=True)
class Measure:
    """One number for each trial, from its totals (see `training.totals`)."""

    name: str
    title: str
    of: Callable[[Mapping[str, Any]], float | None] | None
    digits: int = 3  # in tables
    is_rate: bool = False  # between 0 and 1
    more_is_better: bool = True
    absent: float | None = 0  # for a learner that does not declare it
    uses_final_games: bool = False
    is_always_shown: bool = True  # If not, tables have it only when the sweep asks about it.

    @classmethod
    def own(cls, name: str, is_rate: bool, more_is_better: bool) -> Self:
        """A user's measure, counter or opponent's score."""
        return cls(
            name,
            title=name.replace("_", " "),
            of=itemgetter(name),
            is_rate=is_rate,
            more_is_better=more_is_better,
            absent=None,
            uses_final_games=True,
        )


@dataclass(frozen=True)
class Curve:
    """A quantity to plot, from the records of some episodes."""

    name: str
    title: str
    of: Callable[[Arrays], Any]


class QLearning(Section):
    learning_rate: float = setting(0.01, "The optimiser's step size.", gt=0, le=1000)
    final_rate_share: float = setting(
        1.0, "The learning rate falls linearly to this share of its first value.", ge=0, le=1
    )
    alpha: float = setting(
        1.0, "α in the paper's eq. (1): it scales the TD error in an update.", gt=0, le=1
    )
    gamma: float = setting(0.99, "γ: the discount for each move.", ge=0, le=1)
    epsilon: float = setting(0.1, "The chance of a random move in self-play.", ge=0, le=1)
    random_opening: int = setting(
        0, "Up to this many first moves of a game are random.", ge=0, le=64
    )
    contrary_opening: int = setting(
        0, "For up to this many moves of a game, one side plays what it thinks worst.", ge=0, le=64
    )
    margin_share: float = setting(
        0.0, "The share of the reward that depends on the final disc count.", ge=0, le=1
    )
    td_clip: float = setting(1.0, "The TD error is clipped to plus or minus this.", gt=0, le=1e30)
    trace: float = setting(
        0.0, "λ of the λ-return. Above 0, a game is learned when it ends.", ge=0, le=1
    )
    cut_traces: bool = setting(False, "The λ-return stops at a random move, as in Watkins's Q(λ).")
    afterstates: bool = setting(
        False, "Learn the value of the position after a move, not of the move."
    )


class Network(Section):
    hidden: int = setting(64, "Units in a hidden layer.", ge=1, le=4096)
    leak: float = setting(0.01, "The slope of the leaky ReLU below zero.", ge=0, le=1)
    initial_bias: float = setting(
        0.5, "Above 0, first-layer units start on the steep side of their ReLU.", ge=-10, le=10
    )


class Evaluation(Section):
    window: int = setting(
        100, "The evaluation games behind each point of a win-rate curve.", ge=1, le=10**7
    )
    final_games: int = setting(1000, "Games against each opponent at the end.", ge=2, le=10**6)
    noise: float = setting(
        0.1, "Either side's chance of a random move against the heuristic.", ge=0, le=1
    )


class Task(Section):
    opponent: Literal["self", "random", "heuristic"] = setting(
        "self", "Whom the learner trains against. Against a fixed opponent, colours alternate."
    )
    permutation: int = setting(
        0,
        "Above 0, the learner sees the squares shuffled; each number is another order.",
        ge=0,
        le=10**9,
    )


class GameFacts(Section):
    """What planning and reports know of a game without playing it."""

    inputs: int = 256
    actions: int = 64
    usual_moves: int  # about how long an untrained network's games are
    most_moves: int = 64
    has_heuristic: bool = True
    # Only a game on the 8×8 board has these two.
    planes: list[str] = Field(default=[])
    grid: list[list[int]] = Field(default=[])  # its squares, as rows from the top of a drawing down

    @property
    def plane_count(self) -> int:
        """How many planes of 64 the inputs take."""
        return math.ceil(self.inputs / 64)


class Own(Section):
    """What a trial uses of the user's code. The planner fills it in."""

    settings: dict[str, dict[str, Any]] = Field(default={})  # of each component in use
    training: str = ""  # the files that training runs, with their hashes
    game: str = ""  # the one of those that has the game's rules
    scoring: dict[str, str] = Field(default={})  # the hash of each measure and opponent
    curve_readers: list[str] = Field(default=[])  # the measures that take the trial's curves


class Config(Section):
    """One trial."""

    variant: str = setting(BASELINE, "A file in conf/variant/, or an entry under `variants`.")
    learner: str = setting("dynamic", "A file in conf/learner/.")
    game: str = setting("reversi", "A file in conf/game/.")
    seed: int = setting(0, "The same seed gives identical results.", ge=0, le=2**53)
    episodes: int = setting(5000, "Self-play games to learn from.", ge=1, le=10**7)
    evaluate_every: int = setting(
        1,
        "Episodes between evaluation games. Those in between repeat the last game's result.",
        ge=1,
        le=10**4,
    )
    measure_every: int = setting(
        0,
        "Episodes between measurements of the heuristic score and your measures. At 0 they are "
        "taken only at the end.",
        ge=0,
        le=10**7,
    )
    measure_games: int = setting(
        200, "Games for each measurement of the heuristic score.", ge=2, le=10**4
    )
    task: Task = Task()
    q: QLearning = QLearning()
    network: Network = Network()
    evaluation: Evaluation = Evaluation()
    # The dotted settings that change, by the number of episodes after which they do.
    phases: dict[str, dict[str, Any]] = Field(default={})
    own: Own = Own()
    _functions: Mapping[str, Function] | None = None

    # Names the results of released sources; see `config.identity`.
    behaviour: ClassVar[int]
    measures: ClassVar[tuple[Measure, ...]] = (
        Measure("mean_win_rate", "mean win rate", lambda t: t["won"] / t["episodes"], is_rate=True),
        Measure(
            "final_win_rate",
            "final win rate",
            lambda t: t["random"]["wins"] / t["random"]["games"],
            is_rate=True,
            uses_final_games=True,
        ),
        Measure(
            "heuristic_score",
            "heuristic score",
            lambda t: (
                (t["heuristic"]["wins"] + t["heuristic"]["draws"] / 2) / t["heuristic"]["games"]
            ),
            is_rate=True,
            absent=None,
            uses_final_games=True,
        ),
        Measure("train_seconds", "seconds", lambda t: t["seconds"], 2, more_is_better=False),
        # The totals cannot give this one, so `store.inventory` works it out from the curves.
        Measure("early_win_rate", "early win rate", None, is_rate=True, is_always_shown=False),
    )
    curves: ClassVar[tuple[Curve, ...]] = ()

    @model_validator(mode="after")
    def _settings_agree(self) -> Self:
        if self.measure_every > self.episodes:
            raise ValueError("measure_every is larger than episodes, so nothing would be measured")
        if self.task.opponent != "self" and self.output_count() == 1:
            raise ValueError(
                "task.opponent needs q.afterstates=false. Against a fixed opponent, the learner "
                "never trains on the positions that follow its own moves"
            )
        if self.task.opponent == "heuristic" and not self.game_facts().has_heuristic:
            raise ValueError("task.opponent=heuristic needs a game that has a heuristic")
        if self.task.permutation:
            self.check_has_board("task.permutation")
        return self

    # A game provides the first two, and one written in Python also the next two.
    def new_game(self) -> "Game":
        """The game's rules."""
        raise NotImplementedError

    def game_facts(self) -> GameFacts:
        """The game's sizes, and what it offers."""
        raise NotImplementedError

    def examine_game(self) -> GameFacts | None:
        """Check the rules, and return the facts that only running them shows."""
        return None

    def game_name(self) -> str:
        """The game with its settings. Models with the same one can play each other."""
        return self.game

    def chosen(self, kind: str) -> str:
        """The name by which the "game" or "learner" was chosen. A user's goes by its class."""
        return getattr(self, f"own_{kind}", getattr(self, kind))

    def check_has_board(self, what: str) -> None:
        """Raise ValueError, which refuses a config, unless the game lies on the 8×8 board."""
        if not self.game_facts().grid:
            raise ValueError(f"{what} works only with game=reversi or game=connect_four")

    # A learner provides these two, and may refine the rest.
    def new_learner(self, game: "Game") -> "Learner":
        """An untrained learner, whose weights the seed fixes."""
        raise NotImplementedError

    def to_torch(self, model: Arrays) -> "nn.Module":
        """A stored model as a module from planes [batch, 4, 8, 8] to the network's outputs."""
        raise NotImplementedError

    def new_hooks(self, learner: "Learner") -> "Hooks | None":
        """The Python that the learner's compiled code calls back, if it needs any."""
        return None

    def counters(self) -> dict[str, tuple[int, ...]]:
        """The name and shape of each integer that `Learner.write_counters` writes, in its order.

        Each becomes a curve and a total of that name. One of shape () is a running count, and its
        total is its last value. One of shape (n,) is a level, and its total is its sum.
        """
        return {}

    def unused_settings(self) -> set[str]:
        """The keys that it declares, but does not read under its other settings."""
        unused = set()
        if not self.q.trace:
            unused.add("q.cut_traces")
        if not self.measure_every or self.lacking_measures() & {"heuristic_score"}:
            unused.add("measure_games")
        if not self.game_facts().has_heuristic and not self.own.scoring:
            unused.add("measure_every")
        return unused

    def lacking_measures(self) -> set[str]:
        """The measures for which this trial has no value, not even the usual one for `absent`."""
        return set() if self.game_facts().has_heuristic else {"heuristic_score"}

    def prototype_inputs(self) -> list[list[int]]:
        """For each SOINN, the input behind each dimension, numbered 64 * plane + square."""
        return []

    def state_bytes(self) -> float:
        """About how large its training state gets."""
        return 1e6

    def memory(self) -> float:
        """About how many bytes a worker needs. It holds the state, its archive and Ray's copy."""
        return _PROCESS_BYTES + 4 * self.state_bytes()

    def gpus(self) -> float:
        """The share of a GPU that the trial reserves."""
        return 0.0

    def without_scoring(self) -> Self:
        """The same training, with hardly any final games, and without the user's measures."""
        kept = {k: v for k, v in self.own.settings.items() if k not in self.own.scoring}
        own = self.own.changed(settings=kept, scoring={}, curve_readers=[])
        return self.changed(
            own=own, evaluation=self.evaluation.changed(final_games=2), measure_every=0
        )

    def miniature(self) -> Self:
        """A trial that is over at once, yet calls the same kernels."""
        return self.without_scoring().changed(episodes=1, phases={})

    def rehearsal(self) -> Self:
        """A trial that is over in a moment on the CPU, and calls all of the user's components."""
        return self.changed(
            episodes=4, evaluation=self.evaluation.changed(final_games=2), measure_every=0
        )

    def output_count(self) -> int:
        """The network's outputs: a value for each move, or one for the position."""
        return 1 if self.q.afterstates and "q.afterstates" not in self.unused_settings() else 64

    def phase_starts(self) -> list[int]:
        """The numbers of episodes after which settings change, in ascending order."""
        return sorted(map(int, self.phases))

    def at(self, episode: int) -> Self:
        """The settings in force in an episode, which is counted from 0. They have no phases."""
        if not self.phases:
            return self
        tree = self.model_dump(exclude={"phases"})
        for start in self.phase_starts():
            changes = self.phases[str(start)] if start <= episode else {}
            for key, value in changes.items():
                section, _, name = key.rpartition(".")
                branch = tree.get(section) or tree["own"]["settings"].get(section, tree)
                branch[name] = value
        config = self.model_validate(tree)
        config._functions = self._functions
        return config

    def each_phase(self) -> list[Self]:
        """The settings in force at the start, and then in each phase."""
        return [self.at(start) for start in (0, *self.phase_starts())]

    def with_functions(self, functions: Mapping[str, Function]) -> Self:
        """A copy that can call the user's components, which are given by name."""
        bound = self.model_copy()
        bound._functions = functions
        return bound

    def is_own(self, key: str) -> bool:
        """Whether this setting is in use, and names a component of the user's."""
        name = self.effective().get(key)
        return name in self.own.settings and name not in self.own.scoring

    def own_function(self, key: str) -> "partial[Any] | None":
        """The user's component that this setting names, or None if it names a built-in one."""
        return self.bound_function(self.effective()[key]) if self.is_own(key) else None

    def bound_function(self, name: str) -> "partial[Any]":
        """The user's component of this name, with its settings filled in."""
        if self._functions is None:
            raise BadInput(
                f"This model needs {name}, which is Python code stored with it. If you trust "
                "whoever made it, pass --trust, or trust=True."
            )
        return partial(self._functions[name], **self.own.settings[name])

    def effective(self) -> dict[str, Any]:
        """The settings that this trial reads, by dotted key. The rest cannot change its result."""
        unused = set.intersection(*(phase.unused_settings() for phase in self.each_phase()))
        tree = self.model_dump(exclude={"own", "facts"}) | self.own.settings
        return {key: value for key, value in flatten(tree) if key not in unused}

    @classmethod
    def all_measures(cls) -> list[Measure]:
        """The measures of this class and of those that it extends, the common ones first."""
        bases = reversed(cls.__mro__)
        return [measure for base in bases for measure in vars(base).get("measures", ())]
