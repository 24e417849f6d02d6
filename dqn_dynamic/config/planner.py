"""From a recipe to a checked plan."""

import itertools
import math
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from dqn_dynamic.component import BASELINE, Config
from dqn_dynamic.config.arms import ArmMaker
from dqn_dynamic.config.composition import Composer
from dqn_dynamic.config.conf_files import ConfFiles
from dqn_dynamic.config.files import Entry, Layer
from dqn_dynamic.config.identity import is_read_by_training
from dqn_dynamic.config.keys import is_hydras, note_on_hydras
from dqn_dynamic.config.overrides import (
    MAX_TRIALS,
    is_one_value,
    key_of,
    parse_overrides,
    parse_values,
)
from dqn_dynamic.config.own_code import OwnCode
from dqn_dynamic.config.panels import Panels
from dqn_dynamic.config.plan import Arm, Plan, Recipe
from dqn_dynamic.config.question import Question
from dqn_dynamic.config.space import SEEDS, Range, Tuning
from dqn_dynamic.config.sweep_file import SweepFile, parse_sweep
from dqn_dynamic.errors import BadInput
from dqn_dynamic.registry import MEASURES
from dqn_dynamic.settings import show

_COMPARE = "compare."


class Planner:
    """`typed` are the keys just typed, which must have an effect. `where` names the file.

    `tunes` is whether there has to be a space to tune in; None takes either.
    """

    def __init__(
        self, recipe: Recipe, where: str, typed: Collection[str], tunes: bool | None = False
    ) -> None:
        self._recipe, self._typed, self._tunes = recipe, typed, tunes
        self._space: Layer = {}
        self._points: dict[Arm, Layer] = {}
        self._sweep = (
            parse_sweep(recipe.text, where) if recipe.origin or recipe.text else SweepFile()
        )
        self._files = ConfFiles(Path(recipe.config_dir) if recipe.config_dir else None, recipe.conf)
        self._code = OwnCode(recipe.code)
        self.maker = ArmMaker(self._sweep, Composer(self._files, recipe.config_name), self._code)
        self._notes, self._read = list(self._sweep.notes), set[str]()

    def plan(self, name: str, command: str) -> Plan:
        axes, asked = self._axes()
        axes = self._take_space(axes)
        if (count := math.prod(len(axis.value) for axis in axes.values())) > MAX_TRIALS:
            raise BadInput(f"These axes make {count:,} trials; the limit is {MAX_TRIALS:,}.")
        values = {key: [Entry(v, axis.origin) for v in axis.value] for key, axis in axes.items()}
        seeds = self._check_each_value(values)
        values.pop("seed", None)
        points = [dict(zip(values, p, strict=True)) for p in itertools.product(*values.values())]
        arms = self._arms(points, {key for key, entries in values.items() if len(entries) > 1})
        self._check_all_are_read(arms, axes)

        recipe = replace(self._recipe, conf=self._recipe.conf | self._files.texts)
        plan = Plan(name, self._sweep.question, command, list(values), arms, seeds, recipe=recipe)
        plan = replace(plan, own_measures=self._code.measures, tuning=self._tuning(plan))
        compare = self._question(plan, asked)
        notes = self._notes + [note for file in self._files.parsed.values() for note in file.notes]
        return replace(plan, compare=compare, notes=tuple(_distinct(notes)))

    def space_of(self, arm: Arm) -> dict[str, Range]:
        """As far as it reads it."""
        read = self.maker.make(self._points[arm]).read
        return {key: entry.value for key, entry in self._space.items() if key in read}

    def configure(self, arm: Arm, values: dict[str, Any]) -> Config:
        chosen = {key: Entry(value, self._space[key].origin) for key, value in values.items()}
        config = self.maker.make(self._points[arm] | chosen).config
        return config.model_copy(update={"variant": arm.config.variant})

    def _take_space(self, axes: Layer) -> Layer:
        """Returns the axes that are left."""
        typed = set(map(key_of, self._recipe.overrides))
        written = {k: self._axis(k, e) for k, e in self._sweep.tune.items() if k not in typed}
        for key, entry in (axes | written).items():
            if isinstance(entry.value[0], Range):
                self._space[key] = replace(entry, value=entry.value[0])
            elif key in written:
                self._space[key] = replace(entry, value=Range(choices=entry.value))
        for key, entry in self._space.items():
            if self._tunes is False:
                raise BadInput(f"{entry.origin}: a range to choose from is for `dqn-dynamic tune`.")
            if not is_read_by_training(key) or self.maker.is_group(key):
                raise BadInput(f"{entry.origin}: {key} cannot be tuned, but it can be an axis.")
        if self._tunes and not self._space:
            raise BadInput(
                "There is nothing to tune. Give a range, such as 'q.epsilon=interval(0,1)'."
            )
        return {key: axis for key, axis in axes.items() if key not in self._space}

    def _tuning(self, plan: Plan) -> Tuning | None:
        if not self._space:
            return None
        if any(seed in SEEDS for seed in plan.seeds):
            raise BadInput(f"Seeds from {SEEDS[0]:,} to {SEEDS[-1]:,} are tuning's own.")
        for key, entry in self._space.items():
            readers = [arm for arm in plan.arms if key in self.space_of(arm)]
            if not readers:
                self.maker.make(
                    self._points[plan.arms[0]]
                    | {key: replace(entry, value=entry.value.extremes()[0])}
                )
                raise BadInput(f"{entry.origin}: {key} has no effect on any arm of this sweep.")
            is_whole = type(readers[0].settings.get(key)) is int
            self._space[key] = replace(entry, value=entry.value.checked(entry.origin, is_whole))
            for arm, value in itertools.product(readers, self._space[key].value.extremes()):
                self.configure(arm, {key: value})
        return Tuning({key: entry.value for key, entry in self._space.items()})

    def _axes(self) -> tuple[Layer, Layer]:
        """The axes, with the overrides in place of the file's, and what is asked of `compare`."""
        overrides, asked = [], {}
        for text in self._recipe.overrides:
            if is_hydras(key := key_of(text)):
                self._notes.append(note_on_hydras(key, text))
            elif key.startswith(_COMPARE):
                asked[key.removeprefix(_COMPARE)] = Entry(text.partition("=")[2], text)
            else:
                overrides.append(text)
        axes = {key: self._axis(key, entry) for key, entry in self._sweep.axes.items()}
        axes |= parse_overrides(overrides, self.maker.options)
        if self._sweep.variants and "variant" not in axes | self._sweep.settings:
            axes["variant"] = Entry(list(self._sweep.variants), "variants")
        return {
            key: replace(axis, value=_distinct(axis.value)) for key, axis in axes.items()
        }, asked

    def _axis(self, key: str, entry: Entry) -> Entry:
        values = entry.value
        if isinstance(values, str):
            values = parse_values(key, values, entry.origin, self.maker.options)
        elif values is None or values == []:
            raise BadInput(f"{entry.origin}: {key} has no values.")
        elif not isinstance(values, list) or is_one_value(key, values):
            values = [values]
        return Entry(values, entry.origin)

    def _check_each_value(self, values: dict[str, list[Entry]]) -> list[int]:
        """One at a time, so that a mistake is found without expanding the product. Gives seeds."""
        first = {key: entries[0] for key, entries in values.items()}
        seeds = {self.maker.make(first).config.seed}
        for key, entries in values.items():
            for entry in entries[1:]:
                if key == "seed" and type(entry.value) is int and 0 <= entry.value <= 2**53:
                    seeds.add(entry.value)
                else:
                    seeds.add(self.maker.make(first | {key: entry}).config.seed)
        return sorted(seeds)

    def _arms(self, points: list[Layer], in_labels: set[str]) -> list[Arm]:
        """Points that come to the same settings are planned once, under the name that fits."""
        candidates = [self.maker.make(point) for point in points]
        wanted = [each.arm(in_labels) for each in candidates]
        best: dict[str, Arm] = {}
        for candidate, arm in zip(candidates, wanted, strict=True):
            self._read |= candidate.read
            if not candidate.departures:
                best.setdefault(arm.id, arm)
        for point, candidate, arm in zip(points, candidates, wanted, strict=True):
            self._points.setdefault(arm, point)
            if arm.id not in best:
                plain = self.maker.make(point | {"variant": Entry(BASELINE, "")})
                is_plain = not plain.departures and plain.arm(in_labels) == arm
                best[arm.id] = plain.arm(in_labels) if is_plain else arm
            if (name := best[arm.id].config.variant) != arm.config.variant:
                self._notes.append(
                    f"With learner={arm.config.learner} and these settings, variant "
                    f"{candidate.config.variant} is the same as {name}, and runs once, as {name}."
                )
        return [best[arm_id] for arm_id in dict.fromkeys(arm.id for arm in wanted)]

    def _check_all_are_read(self, arms: list[Arm], axes: Layer) -> None:
        learners = ",".join(_distinct([arm.config.learner for arm in arms]))
        for key, entry in (self._sweep.settings | axes).items():
            is_read = key in self._read
            if key == "variant" and key in self._typed and entry.value != [None]:
                names = tuple(f"{value} " for value in entry.value)
                is_read = any(f"{arm.config.variant} ".startswith(names) for arm in arms)
            if not is_read:
                problem = f"{entry.origin}: {key} has no effect with learner={learners}"
                if key in self._typed:
                    raise BadInput(f"{problem} and these settings.")
                self._notes.append(f"{problem} and these settings, so it is left out.")

    def _question(self, plan: Plan, asked: Layer) -> Question:
        question = (
            Question().changed(self._sweep.compare, plan.measures).changed(asked, plan.measures)
        )
        try:
            if question.reference:
                Panels(plan).pairs(question.reference)
        except BadInput as error:
            # An override may have taken away what the file names. Else it is a mistake.
            listed = [self._axis(k, e).value for k, e in self._sweep.axes.items() if k != "seed"]
            names = {*self._sweep.variants, *(show(value) for axis in listed for value in axis)}
            was_there = isinstance(question.reference, dict) or question.reference in names
            if f"{_COMPARE}reference" in self._typed or not (was_there and self._recipe.overrides):
                raise BadInput(
                    f"{(self._sweep.compare | asked)['reference'].origin}: {error}"
                ) from None
            self._notes.append(f"No arm is {question.reference} now, so it is not the reference.")
            question = replace(question, reference=None)
        for name in question.measures:
            if name in MEASURES and not any(
                MEASURES[name] in a.config.all_measures() for a in plan.arms
            ):
                raise BadInput(f"No arm of this sweep has the measure {name}.")
        return question


def _distinct(values: list[Any]) -> list[Any]:
    return list({repr(value): value for value in values}.values())
