"""A plan: the trials of one launch. It has arms, and runs each of them with every seed."""

import hashlib
import json
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from dqn_dynamic.config.schema import Config
from dqn_dynamic.version import BEHAVIOUR

BASELINE = "baseline"


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def show(value: Any) -> str:
    """A value as an override would spell it."""
    if isinstance(value, list):
        return f"[{','.join(map(show, value))}]"
    return str(value).lower() if isinstance(value, bool) else str(value)


@dataclass(frozen=True)
class Arm:
    """All settings but the seed."""

    id: str
    config: Config

    @classmethod
    def of(cls, config: Config) -> Self:
        config = config.model_copy(update={"seed": 0})
        return cls(digest([BEHAVIOUR, config.effective()]), config)

    @cached_property
    def settings(self) -> dict[str, Any]:
        return {key: value for key, value in self.config.effective().items() if key != "seed"}


@dataclass(frozen=True)
class Trial:
    arm: Arm
    seed: int

    @cached_property
    def name(self) -> str:
        """Its files' name. The arm's id and the seed identify it; the rest is for people."""
        variant = re.sub(r"[^\w+]", "_", self.arm.config.variant)[:40]
        return f"{variant}-seed{self.seed}-{self.arm.id}"

    @property
    def config(self) -> Config:
        return self.arm.config.model_copy(update={"seed": self.seed})


@dataclass(frozen=True)
class Plan:
    name: str
    question: str
    command: str  # that makes this plan again
    axes: list[str]  # the keys that the sweep's file or the command line listed
    arms: list[Arm]
    seeds: list[int]
    notes: tuple[str, ...] = ()

    @cached_property
    def trials(self) -> list[Trial]:
        """Seed by seed, so that a half-done sweep can already be compared in pairs."""
        return [Trial(arm, seed) for seed in self.seeds for arm in self.arms]

    @cached_property
    def varying(self) -> list[str]:
        """The axes that tell arms apart."""
        return [key for key in self.axes if len({show(a.settings.get(key)) for a in self.arms}) > 1]

    def label(self, arm: Arm, keys: list[str] | None = None) -> str:
        """Such as `p1, soinn.max_age=12`."""
        parts = [
            show(arm.settings[key])
            if key in ("variant", "learner")
            else f"{key}={show(arm.settings[key])}"
            for key in (self.varying if keys is None else keys)
            if key in arm.settings
        ]
        return ", ".join(parts) or (arm.config.variant if keys is None else "")

    def introduction(self) -> str:
        counts = {"arm": len(self.arms), "seed": len(self.seeds), "trial": len(self.trials)}
        arms, seeds, trials = (f"{n:,} {noun}{'s' * (n != 1)}" for noun, n in counts.items())
        return "\n".join([f"{self.name}: {arms} × {seeds} = {trials}", *self.notes])

    def to_json(self) -> dict[str, Any]:
        arms = [{"id": arm.id, "config": arm.config.model_dump()} for arm in self.arms]
        names = ("name", "question", "command", "axes", "seeds")
        return {name: getattr(self, name) for name in names} | {"arms": arms}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        arms = [Arm(arm["id"], Config(**arm["config"])) for arm in stored["arms"]]
        names = ("name", "question", "command", "axes", "seeds")
        return cls(**{name: stored[name] for name in names}, arms=arms)
