"""A plan: the trials of one launch. It has arms, and runs each of them with every seed."""

import re
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Self

from dqn_dynamic.component import Config, Measure
from dqn_dynamic.config.identity import TRAINING_DIGITS, arm_id, code_of
from dqn_dynamic.config.question import Question
from dqn_dynamic.config.space import Tuning
from dqn_dynamic.registry import MEASURES, default_of, parse_config
from dqn_dynamic.settings import show
from dqn_dynamic.usercode.loading import Source

NAMED_AXES = ("variant", "learner")


@dataclass(frozen=True)
class Arm:
    """All settings but the seed."""

    id: str
    code: str = field(compare=False)
    config: Config = field(compare=False)
    # The files chosen from groups, where that says more than the config: `learner=wide_cnn`.
    choices: dict[str, Any] = field(compare=False, default_factory=dict)

    @classmethod
    def of(cls, config: Config, choices: dict[str, Any] | None = None) -> Self:
        config, code = config.model_copy(update={"seed": 0}), code_of(config)
        return cls(arm_id(config, code), code, config, choices or {})

    @cached_property
    def settings(self) -> dict[str, Any]:
        return {k: v for k, v in self.config.effective().items() if k != "seed"} | self.choices


@dataclass(frozen=True)
class Trial:
    arm: Arm
    seed: int

    @property
    def key(self) -> tuple[str, int]:
        return self.arm.id, self.seed

    @property
    def training(self) -> tuple[str, int]:
        """Shared by the trials that can go on from each other."""
        return self.arm.id[:TRAINING_DIGITS], self.seed

    @cached_property
    def name(self) -> str:
        """For its new files. They are found by their key; the variant is for people."""
        variant = re.sub(r"[^\w+]", "_", self.arm.config.variant)[:40]
        return f"{variant}-seed{self.seed}-{self.arm.id}"

    @property
    def config(self) -> Config:
        return self.arm.config.model_copy(update={"seed": self.seed})


@dataclass(frozen=True)
class Recipe:
    """What a plan was made from, as it was then, so that it can be made again with a change."""

    origin: str  # a shipped sweep's name, or a file's path
    text: str
    overrides: list[str] = field(default_factory=list)
    config_dir: str | None = None
    config_name: str = "config"
    conf: dict[str, str] = field(default_factory=dict)
    code: list[Source] = field(default_factory=list)


@dataclass(frozen=True)
class Plan:
    name: str
    question: str
    command: str  # that makes this plan again
    axes: list[str]  # the keys that the sweep's file or the command line listed
    arms: list[Arm]
    seeds: list[int]  # in ascending order, which is the order in which they count
    compare: Question = field(default_factory=Question)
    max_seeds: int | None = None  # with `--settle`
    recipe: Recipe | None = None
    own_measures: list[Measure] = field(default_factory=list)
    tuning: Tuning | None = None  # then these are the arms before it
    notes: tuple[str, ...] = ()
    style: str = ""  # the text of a Matplotlib style file for the figures

    @cached_property
    def measures(self) -> dict[str, Measure]:
        return MEASURES | {each.name: each for each in self.own_measures}

    def sources_for(self, arm: Arm) -> list[Source]:
        return self.recipe.code if self.recipe and arm.config.own.settings else []

    @cached_property
    def trials(self) -> list[Trial]:
        """Seed by seed, so that a half-done sweep can already be compared in pairs."""
        return [Trial(arm, seed) for seed in self.seeds for arm in self.arms]

    @cached_property
    def possible_seeds(self) -> list[int]:
        """The listed ones, then those that `--settle` may add."""
        first = max(self.seeds, default=0) + 1
        return [*self.seeds, *range(first, first + (self.max_seeds or 0) - len(self.seeds))]

    @cached_property
    def varying(self) -> list[str]:
        """The axes that tell arms apart."""
        return [key for key in self.axes if len({show(a.settings.get(key)) for a in self.arms}) > 1]

    def label(self, arm: Arm, keys: list[str] | None = None) -> str:
        """Such as `p1, soinn.max_age=12`."""
        parts = [
            show(arm.settings[key]) if key in NAMED_AXES else f"{key}={show(arm.settings[key])}"
            for key in (self.varying if keys is None else keys)
            if key in arm.settings
        ]
        return ", ".join(parts) or (arm.config.variant if keys is None else "")

    def describe(self, trial: Trial) -> str:
        return f"{self.label(trial.arm)}, seed {trial.seed}"

    def introduction(self, most_arms: int | None = 16) -> str:
        """With the settings in which the arms differ."""
        counts = {"arm": len(self.arms), "seed": len(self.seeds), "trial": len(self.trials)}
        arms, seeds, trials = (counted(n, noun) for noun, n in counts.items())
        more = f", then more seeds until settled, up to {self.max_seeds}" if self.max_seeds else ""
        lines = [f"{self.name}: {arms} × {seeds} = {trials}{more}"]
        for arm, values in zip(self.arms[:most_arms], differences(self.arms), strict=False):
            if values.keys() - set(self.varying):  # else its label says it all
                text = " ".join(f"{key}={value}" for key, value in values.items())
                lines.append(f"  {self.label(arm)}: {text}")
        if len(lines) == 1 and (axes := [key for key in self.varying if key != "variant"]):
            lines.append(f"  The arms differ in {', '.join(axes)}.")
        elif most_arms and len(self.arms) > most_arms:
            lines.append(f"  ... and {len(self.arms) - most_arms:,} more, which --dry-run lists")
        if self.tuning:
            lines.append(f"First, each arm is tuned for the time of {self.tuning.budget} trials:")
            lines += [f"  {key}: {each}" for key, each in self.tuning.space.items()]
        return "\n".join([*lines, *self.notes])

    def to_json(self) -> dict[str, Any]:
        names = ("name", "question", "command", "axes", "seeds", "max_seeds", "style")
        return {name: getattr(self, name) for name in names} | {
            "compare": asdict(self.compare),
            "arms": [
                {"id": a.id, "code": a.code, "config": a.config.model_dump(), "choices": a.choices}
                for a in self.arms
            ],
            "own_measures": [[m.name, m.is_rate, m.more_is_better] for m in self.own_measures],
            "tuning": self.tuning and asdict(self.tuning),
            "recipe": self.recipe and asdict(self.recipe),
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """Format 1 has no code, choices, question to compare on, or recipe."""
        recipe = stored.get("recipe")
        return cls(
            **{name: stored[name] for name in ("name", "question", "command", "axes")},
            arms=[
                Arm(a["id"], a.get("code", ""), parse_config(a["config"]), a.get("choices", {}))
                for a in stored["arms"]
            ],
            seeds=sorted(stored["seeds"]),
            compare=Question(**stored.get("compare", {})),
            max_seeds=stored.get("max_seeds"),
            style=stored.get("style", ""),
            recipe=recipe
            and Recipe(**recipe | {"code": [Source(*s) for s in recipe.get("code", ())]}),
            tuning=Tuning.from_json(stored["tuning"]) if stored.get("tuning") else None,
            own_measures=[Measure.own(*each) for each in stored.get("own_measures", ())],
        )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def seed_ranges(seeds: list[int]) -> str:
    """Such as `0–9, 12`."""
    listed = set(seeds)
    firsts, lasts = ([s for s in sorted(listed) if s + step not in listed] for step in (-1, 1))
    return ", ".join(f"{a}–{b}" if a < b else str(a) for a, b in zip(firsts, lasts, strict=True))


def differences(arms: list[Arm]) -> list[dict[str, str]]:
    """For each arm, its values of the settings on which the arms disagree."""
    keys = dict.fromkeys(key for arm in arms for key in arm.settings if key != "variant")
    # An arm that does not read a setting counts as having its default.
    differing = [
        key for key in keys if len({show(a.settings.get(key, default_of(key))) for a in arms}) > 1
    ]
    return [{k: show(arm.settings[k]) for k in differing if k in arm.settings} for arm in arms]
