"""From a sweep file and overrides to a checked plan."""

import itertools
import math
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from dqn_dynamic import archive
from dqn_dynamic.config.files import Entry
from dqn_dynamic.config.groups import Groups, Layer
from dqn_dynamic.config.overrides import MAX_TRIALS, is_one_value, parse_overrides, parse_values
from dqn_dynamic.config.plan import BASELINE, Arm, Plan, digest, show
from dqn_dynamic.config.schema import SETTINGS, Config, nest
from dqn_dynamic.config.sweep_file import SweepFile, find_sweep, read_sweep
from dqn_dynamic.errors import BadInput, Damaged, suggest

_MAX_VARIANT_NAME = 100


def plan_sweep(target: str, overrides: Sequence[str] = (), config_dir: Path | None = None) -> Plan:
    """`target` is a shipped sweep's name, a YAML file, or the sweep.json of an earlier launch."""
    path = find_sweep(target)
    if path.suffix == ".json":
        if overrides:
            raise BadInput(f"{path} is a finished plan, which takes no overrides.")
        return _replan(path)
    return _Planner(read_sweep(path), config_dir).plan(["sweep", target], overrides)


def plan_trial(overrides: Sequence[str] = (), config_dir: Path | None = None) -> Plan:
    plan = _Planner(SweepFile("train"), config_dir).plan(["train"], overrides)
    if len(plan.trials) > 1:
        raise BadInput(f"These overrides make {len(plan.trials)} trials. Use `sweep`, not `train`.")
    return replace(plan, name=f"train-{plan.trials[0].name}")


def _replan(path: Path) -> Plan:
    try:
        plan = Plan.from_json(archive.read_json(path))
        if Path(plan.name).name != plan.name or plan.name.startswith("."):
            raise ValueError(plan.name)
    except (Damaged, KeyError, TypeError, ValueError):
        raise BadInput(f"{path} is not a plan that dqn-dynamic wrote.") from None
    return replace(plan, arms=[Arm.of(arm.config) for arm in plan.arms])


class _Planner:
    def __init__(self, sweep: SweepFile, config_dir: Path | None) -> None:
        self.sweep, self.config_dir = sweep, config_dir
        self.groups = Groups(config_dir, sweep.variants)
        self.notes: list[str] = []

    def plan(self, command: list[str], overrides: Sequence[str]) -> Plan:
        typed = parse_overrides(overrides, self.groups)
        axes = {key: self._axis(key, entry) for key, entry in self.sweep.axes.items()} | typed
        if self.sweep.variants and "variant" not in axes:
            axes["variant"] = Entry(list(self.sweep.variants), "variants")
        axes = {key: replace(axis, value=_distinct(axis.value)) for key, axis in axes.items()}
        if (count := math.prod(len(axis.value) for axis in axes.values())) > MAX_TRIALS:
            raise BadInput(f"These axes make {count:,} trials; the limit is {MAX_TRIALS:,}.")

        self.defaults = self.groups.defaults()
        choices = {key: [Entry(v, axis.origin) for v in axis.value] for key, axis in axes.items()}
        first = {key: entries[0] for key, entries in choices.items()}
        # One value at a time first, so that a mistake is found without expanding the product.
        seeds = [self._config(first).seed]
        for key, entries in choices.items():
            for entry in entries[1:]:
                if key == "seed" and type(entry.value) is int and 0 <= entry.value <= 2**53:
                    seeds.append(entry.value)
                else:
                    seeds.append(self._config(first | {key: entry}).seed)
        choices.pop("seed", None)
        arms = self._arms(
            [dict(zip(choices, c, strict=True)) for c in itertools.product(*choices.values())]
        )
        self._check_all_are_read(arms, axes, typed)

        options = ["--config-dir", str(self.config_dir)] if self.config_dir else []
        line = shlex.join(["dqn-dynamic", *command, *overrides, *options])
        keys = [key for key in axes if key != "seed"]
        notes = tuple(_distinct(self.notes))
        return Plan(self.sweep.name, self.sweep.question, line, keys, arms, _distinct(seeds), notes)

    def _axis(self, key: str, entry: Entry) -> Entry:
        values = entry.value
        if isinstance(values, str):
            values = parse_values(key, values, entry.origin, self.groups)
        elif values is None or values == []:
            raise BadInput(f"{entry.origin}: {key} has no values.")
        elif not isinstance(values, list) or is_one_value(key, values):
            values = [values]
        return Entry(values, entry.origin)

    def _arms(self, combinations: list[Layer]) -> list[Arm]:
        """A variant that loses what sets it apart is planned once, under the name that fits."""
        wanted = [(chosen, Arm.of(self._config(chosen))) for chosen in combinations]
        twins = {_unnamed(arm): arm for chosen, arm in wanted if self._is_intact(chosen, arm)}
        arms: dict[str, Arm] = {}
        for chosen, arm in wanted:
            if not self._is_intact(chosen, arm):
                name = arm.config.variant
                plain = Arm.of(self._config(chosen | {"variant": Entry(BASELINE, "")}))
                twins.setdefault(_unnamed(plain), plain)
                arm = twins.setdefault(_unnamed(arm), arm)
                if arm.config.variant != name:
                    self.notes.append(
                        f"With learner={arm.config.learner} and these settings, variant {name} "
                        f"is planned once, as {arm.config.variant}."
                    )
            arms.setdefault(arm.id, arm)
        return list(arms.values())

    def _is_intact(self, chosen: Layer, arm: Arm) -> bool:
        """Whether all that its variant sets is read, and not overridden."""
        own = self._variant(self._top(chosen)["variant"])
        return all(arm.settings.get(key) == entry.value for key, entry in own.items())

    def _check_all_are_read(self, arms: list[Arm], axes: Layer, typed: Layer) -> None:
        learners = ",".join(_distinct([arm.config.learner for arm in arms]))
        for key, entry in (self.sweep.settings | axes).items():
            read = key == "seed" or any(key in arm.settings for arm in arms)
            if key == "variant" and key in typed:
                read = any(arm.config.variant in map(str, entry.value) for arm in arms)
            if not read:
                problem = (
                    f"{entry.origin}: {key} has no effect with "
                    f"learner={learners} and these settings"
                )
                if key in typed:
                    raise BadInput(f"{problem}.")
                self.notes.append(f"{problem}, so it is left out.")

    def _top(self, chosen: Layer) -> Layer:
        return {"variant": self.defaults["variant"]} | self.sweep.settings | chosen

    def _variant(self, choice: Entry) -> Layer:
        name = str(choice.value)
        if not name.isprintable() or not 0 < len(name) <= _MAX_VARIANT_NAME:
            raise BadInput(f"{name[:20]!r}: a variant's name is 1 to {_MAX_VARIANT_NAME} letters.")
        own = self.sweep.variants
        return own[name] if name in own else self.groups.layer("variant", choice)

    def _config(self, chosen: Layer) -> Config:
        """Later layers win: defaults, game, learner, variant file, the sweep, and its axes."""
        choice = self._top(chosen)["variant"]
        variant, settings = self._variant(choice), self.sweep.settings
        top = settings | variant if str(choice.value) in self.sweep.variants else variant | settings
        top |= chosen | {"variant": Entry(str(choice.value), choice.origin)}
        layers = dict(self.defaults)
        for group in ("game", "learner"):
            layers |= self.groups.layer(group, (self.defaults | top)[group])
        layers |= top
        try:
            return Config(**nest({key: entry.value for key, entry in layers.items()}))
        except ValidationError as error:
            raise BadInput(_explain(error.errors()[0], layers)) from None


def _explain(problem: Any, layers: Layer) -> str:
    key = ".".join(part for part in problem["loc"] if isinstance(part, str))
    if not key:
        return f"{problem['ctx']['error']}"
    entry, rule = layers[key], problem["msg"].replace("Input should", "it should")
    if problem["type"] == "literal_error":
        rule += f". {suggest(str(entry.value), SETTINGS[key].annotation.__args__)}"
    shown = repr(entry.value) if isinstance(entry.value, str) else show(entry.value)
    return f"{entry.origin}: {key} cannot be {shown[:80]}: {rule}{'' if rule[-1] in '.?' else '.'}"


def _unnamed(arm: Arm) -> str:
    return digest(arm.settings | {"variant": ""})


def _distinct(values: list[Any]) -> list[Any]:
    return list({repr(value): value for value in values}.values())
