"""A plan: the trials of one sweep. It has arms, and runs each of them with every seed."""

import re
from collections.abc import Collection
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

from pydantic import TypeAdapter

from dqn_dynamic.component import Config, Measure
from dqn_dynamic.config.identity import TRAINING_DIGITS, arm_id, code_of
from dqn_dynamic.config.question import Point, Question, Tuning
from dqn_dynamic.registry import MEASURES, default_of, parse_config
from dqn_dynamic.settings import show
from dqn_dynamic.usercode.sources import Source

NAMED_AXES = ("variant", "learner")  # A label gives their values without their keys.
PLAN_FILE = "sweep.json"
TUNED_FILE = "tuned.yaml"
TUNING_FOLDER = "tuning"  # inside a sweep's folder, for the trials that tuned it


@dataclass(frozen=True)
class Arm:
    """All of a trial's settings but the seed. Arms with the same `id` give the same results."""

    id: str
    code: str = field(compare=False)  # such as `dynamic@1 reversi@1`
    config: Config = field(compare=False)
    # The files chosen from groups, where they say more than the config does: `learner=wide_cnn`.
    choices: dict[str, Any] = field(compare=False, default_factory=dict)

    @classmethod
    def of(cls, config: Config, choices: dict[str, Any] | None = None) -> Self:
        """The arm that `config` belongs to, under the code that is installed now."""
        config = config.changed(seed=0)
        code = code_of(config)
        return cls(arm_id(config, code), code, config, choices or {})

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The settings that its trials read, by dotted key."""
        return {k: v for k, v in self.config.effective().items() if k != "seed"} | self.choices

    @cached_property
    def beginnings(self) -> dict[int, "Arm"]:
        """The arms that train just as this one does, by the last episode for which that holds.

        Those are this arm, and this arm without its later phases.
        """
        config = self.config
        arms: dict[int, Arm] = {config.episodes: self}
        for start in config.phase_starts():
            phases = {key: changes for key, changes in config.phases.items() if int(key) < start}
            before = config.changed(phases=phases)
            arm = replace(self, id=arm_id(before, self.code), config=before)
            arms.setdefault(min(start, config.episodes), arm)
        return arms


@dataclass(frozen=True)
class Trial:
    """One training: an arm with a seed."""

    arm: Arm
    seed: int

    @property
    def key(self) -> tuple[str, int]:
        """What its files are found by."""
        return self.arm.id, self.seed

    @property
    def training(self) -> tuple[str, int]:
        """What it shares with the trials that it can go on from, such as a shorter one."""
        return self.arm.id[:TRAINING_DIGITS], self.seed

    @cached_property
    def name(self) -> str:
        """The stem of its new files. The variant in it is only for people."""
        variant = re.sub(r"[^\w+]", "_", self.arm.config.variant)[:40]
        return f"{variant}-seed{self.seed}-{self.arm.id}"

    @property
    def config(self) -> Config:
        return self.arm.config.changed(seed=self.seed)


@dataclass(frozen=True)
class Recipe:
    """All that a plan was made from, as it was then, so that it can be made again with a change."""

    origin: str  # a shipped sweep's name, or a file's path
    text: str  # of the sweep file
    overrides: list[str] = field(default_factory=list)
    config_dir: str | None = None
    config_name: str = "config"
    conf: dict[str, str] = field(default_factory=dict)  # the text of each config file, by its name
    code: list[Source] = field(default_factory=list)
    environment: dict[str, str | None] = field(default_factory=dict)  # what `${oc.env:…}` read
    search_size: dict[str, int] = field(default_factory=dict)  # tune's `budget` and `batch`
    # Once a search has ended: each point of its axes, with the values that were chosen for it.
    winners: list[tuple[Point, Point]] = field(default_factory=list)
    ledger: dict[str, Any] = field(default_factory=dict)  # that search's tuning.json


@dataclass(frozen=True)
class Plan:
    """The arms and seeds of a sweep, and the question that it asks of them."""

    name: str
    question: str  # in words
    command: str  # that makes this plan again
    axes: list[str]  # the keys that the sweep's file or the command line listed
    arms: list[Arm]
    seeds: list[int]  # in ascending order, which is the order in which they count
    compare: Question = field(default_factory=Question)
    max_seeds: int | None = None  # with `--settle`
    recipe: Recipe | None = None  # Version 0.1.0 stored none.
    own_measures: list[Measure] = field(default_factory=list)
    style: str = ""  # the text of a Matplotlib style file for the figures
    notes: tuple[str, ...] = ()  # for the user who is planning; they are not stored

    @cached_property
    def measures(self) -> dict[str, Measure]:
        """Ours and the user's, by name."""
        return MEASURES | {measure.name: measure for measure in self.own_measures}

    @property
    def is_tuned(self) -> bool:
        """Whether its arms are the winners of a search. Version 0.2.0 planned those from a file."""
        return bool(
            self.recipe and (self.recipe.winners or self.recipe.origin.endswith(f"/{TUNED_FILE}"))
        )

    def sources_for(self, arm: Arm) -> list[Source]:
        """The user's frozen code, if this arm uses any."""
        return self.recipe.code if self.recipe and arm.config.own.settings else []

    @cached_property
    def trials(self) -> list[Trial]:
        """Seed by seed, so that a half-done sweep can already be compared in pairs."""
        return [Trial(arm, seed) for seed in self.seeds for arm in self.arms]

    @cached_property
    def possible_seeds(self) -> list[int]:
        """The listed seeds, then those that `--settle` may add."""
        first = max(self.seeds, default=0) + 1
        return [*self.seeds, *range(first, first + (self.max_seeds or 0) - len(self.seeds))]

    @cached_property
    def varying(self) -> list[str]:
        """The axes that tell arms apart."""
        return [key for key in self.axes if len({show(a.settings.get(key)) for a in self.arms}) > 1]

    def label(self, arm: Arm, keys: list[str] | None = None) -> str:
        """Names an arm by `keys`, or else by the varying axes: `p1, soinn.max_age=12`."""
        parts = [
            show(arm.settings[key]) if key in NAMED_AXES else f"{key}={show(arm.settings[key])}"
            for key in (self.varying if keys is None else keys)
            if key in arm.settings
        ]
        return ", ".join(parts) or (arm.config.variant if keys is None else "")

    def describe(self, trial: Trial) -> str:
        """Names a trial: `p1, seed 3`."""
        return f"{self.label(trial.arm)}, seed {trial.seed}"

    def introduction(self, most_arms: int | None = 16, hidden: Collection[str] = ()) -> str:
        """Some lines on its size, and on how its first arms differ, apart from `hidden` keys."""
        size = f"{counted(len(self.arms), 'arm')} × {counted(len(self.seeds), 'seed')}"
        lines = [f"{self.name}: {size} = {counted(len(self.trials), 'trial')}"]
        if self.max_seeds:
            lines[0] += f", then more seeds until settled, up to {self.max_seeds}"
        for arm, values in zip(self.arms[:most_arms], differences(self.arms), strict=False):
            if values.keys() - {*self.varying, *hidden}:  # Otherwise its label says it all.
                text = " ".join(f"{k}={value}" for k, value in values.items() if k not in hidden)
                lines.append(f"  {self.label(arm)}: {text}")
        if len(lines) == 1 and (axes := [key for key in self.varying if key != "variant"]):
            lines.append(f"  The arms differ in {', '.join(axes)}.")
        elif most_arms and len(self.arms) > most_arms:
            lines.append(f"  ... and {len(self.arms) - most_arms:,} more, which --dry-run lists")
        return "\n".join([*lines, *self.notes])

    def runnable(self) -> "Plan":
        """The plan that views and strategies are given, which is this one."""
        return self

    def to_json(self) -> dict[str, Any]:
        """What `plan_from_json` reads."""
        names = ("name", "question", "command", "axes", "seeds", "max_seeds", "style")
        return {name: getattr(self, name) for name in names} | {
            "compare": asdict(self.compare),
            "arms": [
                {"id": a.id, "code": a.code, "config": a.config.model_dump(), "choices": a.choices}
                for a in self.arms
            ],
            "own_measures": [[m.name, m.is_rate, m.more_is_better] for m in self.own_measures],
            "recipe": self.recipe and asdict(self.recipe),
        }


@dataclass(frozen=True, kw_only=True)
class TuningPlan(Plan):
    """What `tune` is asked for. Only planning and the launch see it; its arms are not tuned yet."""

    tuning: Tuning

    def introduction(self, most_arms: int | None = 16, hidden: Collection[str] = ()) -> str:
        trials = counted(self.tuning.budget, "trial")
        lines = [f"First, each arm is tuned with {trials}, in batches of {self.tuning.batch:,}:"]
        lines += [f"  {key}: {choices}" for key, choices in self.tuning.space.items()]
        lines.append(
            f"The values with the best {self.measures[self.compare.measures[0]].title} win."
        )
        return "\n".join([super().introduction(most_arms, self.tuning.space), *lines])

    def runnable(self) -> Plan:
        """What views show until the search has ended: the same arms, with no seed to run."""
        plan = Plan(**{part.name: getattr(self, part.name) for part in fields(Plan)})
        return replace(plan, seeds=[], max_seeds=None)

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"tuning": asdict(self.tuning)}


def plan_from_json(stored: dict[str, Any]) -> Plan:
    """Reads a plan of any format. The keys that older formats lack take their defaults."""
    names = ("name", "question", "command", "axes", "max_seeds", "style")
    parts = {name: stored[name] for name in names if name in stored}
    parts["arms"] = [
        Arm(arm["id"], arm.get("code", ""), parse_config(arm["config"]), arm.get("choices", {}))
        for arm in stored["arms"]
    ]
    parts["seeds"] = sorted(stored["seeds"])
    parts["compare"] = Question(**stored.get("compare", {}))
    parts["own_measures"] = [Measure.own(*measure) for measure in stored.get("own_measures", ())]
    if recipe := stored.get("recipe"):
        code = [Source(*source) for source in recipe.get("code", ())]
        parts["recipe"] = Recipe(**recipe | {"code": code})
    if not stored.get("tuning"):
        return Plan(**parts)
    tuning = TypeAdapter(Tuning).validate_python(stored["tuning"])
    size = {"budget": tuning.budget, "batch": tuning.batch}  # Format 2 had it only here.
    parts["recipe"] = replace(parts["recipe"], search_size=size)
    return TuningPlan(**parts, tuning=tuning)


def counted(count: int, noun: str) -> str:
    """Such as `1 arm` or `1,200 trials`."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def seed_ranges(seeds: list[int]) -> str:
    """Such as `0–9, 12`."""
    listed = set(seeds)
    firsts = [seed for seed in sorted(listed) if seed - 1 not in listed]
    lasts = [seed for seed in sorted(listed) if seed + 1 not in listed]
    return ", ".join(f"{a}–{b}" if a < b else str(a) for a, b in zip(firsts, lasts, strict=True))


def differences(arms: list[Arm]) -> list[dict[str, str]]:
    """For each arm, its values of the settings on which the arms disagree."""
    keys = dict.fromkeys(key for arm in arms for key in arm.settings if key != "variant")
    # An arm that does not read a setting counts as having its default.
    differing = [
        key for key in keys if len({show(a.settings.get(key, default_of(key))) for a in arms}) > 1
    ]
    return [{k: show(arm.settings[k]) for k in differing if k in arm.settings} for arm in arms]
