"""From a recipe to a checked plan."""

import itertools
import math
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from dqn_dynamic.component import BASELINE, Config
from dqn_dynamic.config.arms import ArmDraft, ArmMaker
from dqn_dynamic.config.composition import Composer, ConfFiles, reading_environment
from dqn_dynamic.config.files import (
    Entry,
    Layer,
    SweepFile,
    is_hydra_key,
    note_on_hydra_key,
    parse_sweep,
)
from dqn_dynamic.config.identity import is_read_by_training
from dqn_dynamic.config.overrides import MAX_TRIALS, key_of, parse_axis, parse_overrides
from dqn_dynamic.config.own_code import OwnCode
from dqn_dynamic.config.panels import Panels
from dqn_dynamic.config.phases import changed_key, starts_too_late
from dqn_dynamic.config.plan import Arm, Plan, Recipe, TuningPlan
from dqn_dynamic.config.question import SEEDS, Point, Question, Range, Tuning
from dqn_dynamic.errors import BadInput, quoted
from dqn_dynamic.registry import MEASURES, SETTINGS
from dqn_dynamic.settings import show

_COMPARE = "compare."


class Planner:
    """Expands a recipe's axes into arms. A *point* is one value of each axis.

    Args:
        recipe: What to plan.
        where: The sweep file's name, for error messages.
        typed: The keys that were just typed, each of which has to have an effect.
        tunes: Whether there has to be a range to tune in. None allows either.

    Attributes:
        configs: After `plan`, those of the arms, and those at the ends of each range.
        arms_by_point: After `plan`, each point's variant and varying axes, with its arm.
    """

    def __init__(
        self, recipe: Recipe, where: str, typed: Collection[str], tunes: bool | None = False
    ) -> None:
        self._recipe = recipe
        self._typed = typed
        self._tunes = tunes
        self._sweep = parse_sweep(recipe.text, where) if recipe.origin else SweepFile()
        self._code = OwnCode(recipe.code)
        folder = Path(recipe.config_dir) if recipe.config_dir else None
        self._files = ConfFiles(folder, recipe.conf | self._code.conf_files())
        self._environment = dict(recipe.environment)
        self._notes = list(self._sweep.notes)
        self._space: Layer = {}
        self._winners = [] if tunes else recipe.winners
        self._points: dict[Arm, Layer] = {}
        self._read_keys: set[str] = set()
        self._reads: dict[Arm, dict[str, dict[str, Any]]] = {}
        self.maker = ArmMaker(self._sweep, Composer(self._files, recipe.config_name), self._code)
        self.configs: list[Config] = []
        self.arms_by_point: list[tuple[Point, Arm]] = []

    def plan(self) -> Plan:
        """The plan, still without a name or a command. It is a TuningPlan until its search ends."""
        with reading_environment(self._environment):
            axes, asked = self._axes()
            axes = self._take_out_space(axes)
            if (count := math.prod(len(axis.value) for axis in axes.values())) > MAX_TRIALS:
                raise BadInput(f"These axes make {count:,} trials; the limit is {MAX_TRIALS:,}.")
            values = {
                key: [Entry(v, axis.origin) for v in axis.value] for key, axis in axes.items()
            }
            seeds = self._checked_seeds(values)
            values.pop("seed", None)
            in_labels = {key for key, entries in values.items() if len(entries) > 1}
            arms = self._arms(values, in_labels)
            if self._space and any(seed in SEEDS for seed in seeds):
                raise BadInput(
                    f"Seeds from {SEEDS[0]:,} to {SEEDS[-1]:,} are reserved for the search."
                )
            tuned = self._tuned_arms(arms, in_labels) if self._winners else {}
            self.configs = [arm.config for arm in tuned.values() or arms]
            if self._space and not tuned:
                self._check_space(arms, values)
            self._check_all_are_read(arms, axes)

        conf = self._recipe.conf | self._files.texts
        recipe = replace(self._recipe, conf=conf, environment=dict(self._environment))
        if not tuned:
            recipe = replace(recipe, winners=[], ledger={})
        parts: list[Any] = ["", self._sweep.question, "", list(values), arms, seeds]
        plan = Plan(*parts)
        if self._space and not tuned:
            space = {key: entry.value for key, entry in self._space.items()}
            plan = TuningPlan(*parts, tuning=Tuning(space, **recipe.search_size))
        plan = replace(plan, recipe=recipe, own_measures=self._code.measures)
        compare = self._question(plan, asked)
        notes = self._notes + [note for file in self._files.parsed.values() for note in file.notes]
        plan = replace(plan, compare=compare, notes=tuple(_distinct(notes)))
        return _with_arms_replaced(plan, tuned) if tuned else plan

    def space_of(self, arm: Arm) -> dict[str, Range]:
        """The ranges of the settings that this arm reads, or that some of its candidates do."""
        return {key: entry.value for key, entry in self._space.items() if key in self._reads[arm]}

    def configure(self, arm: Arm, values: dict[str, Any]) -> ArmDraft:
        """The arm with these values of the settings that are tuned."""
        chosen = {key: Entry(value, self._space[key].origin) for key, value in values.items()}
        with reading_environment(self._environment):
            return self.maker.make(self._points[arm] | chosen)

    def _tuned_arms(self, arms: list[Arm], in_labels: set[str]) -> dict[Arm, Arm]:
        """Each arm with the values that the search chose for it."""
        searched_axes = self._winners[0][0].keys()
        self._read_keys = set()  # Only what the winners read has an effect.
        tuned = {}
        for arm in arms:
            point = _values(self._points[arm], searched_axes)
            values = next((values for searched, values in self._winners if searched == point), None)
            if values is None:
                named = " ".join(
                    f"{key}={show(value)}" for key, value in point.items() if value is not None
                )
                raise BadInput(
                    f"The search had no arm with {named}. "
                    "To add it, use `tune` in place of `sweep`."
                )
            draft = self.configure(arm, {k: v for k, v in values.items() if k in self._space})
            self._read_keys |= draft.read_keys
            # Only a tuned p1 or p2 goes into the name, since it changes which variant the arm is.
            tuned[arm] = draft.arm(in_labels | (self._space.keys() - {"p1", "p2"}))
        return tuned

    def _axes(self) -> tuple[Layer, Layer]:
        """The axes, with the overrides in place of the file's, and what is asked of `compare`."""
        overrides = []
        asked = {}
        for text in self._recipe.overrides:
            if is_hydra_key(key := key_of(text)):
                self._notes.append(note_on_hydra_key(key, text))
            elif key.startswith(_COMPARE):
                asked[key.removeprefix(_COMPARE)] = Entry(text.partition("=")[2], text)
            else:
                overrides.append(text)
        axes = self._written(self._sweep.axes) | parse_overrides(overrides, self.maker.options)
        if self._sweep.variants and "variant" not in axes | self._sweep.settings:
            axes["variant"] = Entry(list(self._sweep.variants), "variants")
        axes = {key: replace(axis, value=_distinct(axis.value)) for key, axis in axes.items()}
        return axes, asked

    def _written(self, section: Layer) -> Layer:
        return {key: parse_axis(key, entry, self.maker.options) for key, entry in section.items()}

    def _take_out_space(self, axes: Layer) -> Layer:
        """Moves the ranges to the space to tune in. Returns the axes that are left."""
        typed = set(map(key_of, self._recipe.overrides))
        written = self._written({k: v for k, v in self._sweep.tune.items() if k not in typed})
        for key, entry in (axes | written).items():
            if isinstance(entry.value[0], Range):
                self._space[key] = replace(entry, value=entry.value[0])
            elif key in written:
                self._space[key] = replace(entry, value=Range(choices=entry.value))
        if not self._space or not self._space.keys().isdisjoint(self._typed):
            self._winners = []
        for key, entry in self._space.items():
            if self._tunes is False and not self._winners:
                raise BadInput(f"{entry.origin}: {key} is to be tuned, so use `dqn-dynamic tune`.")
            if not is_read_by_training(key) or self.maker.is_group(key):
                raise BadInput(f"{entry.origin}: {key} cannot be tuned. List values to compare.")
        if self._tunes and not self._space:
            raise BadInput(
                "There is nothing to tune. Write 'q.epsilon=interval(0,1)' to search an interval, "
                "or 'q.epsilon=tag(tune,choice(0.1,0.2))' to search a list. Other lists are axes."
            )
        return {key: axis for key, axis in axes.items() if key not in self._space}

    def _check_space(self, arms: list[Arm], axes: dict[str, list[Entry]]) -> None:
        for arm in arms:
            self._reads[arm] = self._where_read(arm)
            # An axis stays without effect, since its arms have been joined.
            self._read_keys |= {key for key in self._reads[arm] if len(axes.get(key, ())) < 2}
        for key, entry in self._space.items():
            readers = [(arm, reads[key]) for arm, reads in self._reads.items() if key in reads]
            if not readers:
                self.configure(arms[0], {key: entry.value.extremes()[0]})  # It may be misspelt.
                raise BadInput(f"{entry.origin}: {key} has no effect on any arm of this sweep.")
            present = self.configure(*readers[0]).config.effective().get(key)
            is_whole = int in (type(present), type(entry.value.low))
            span = entry.value.checked(entry.origin, is_whole)
            self._space[key] = replace(entry, value=span)
            for (arm, values), value in itertools.product(readers, span.extremes()):
                self.configs.append(self.configure(arm, values | {key: value}).config)

    def _where_read(self, arm: Arm) -> dict[str, dict[str, Any]]:
        """Each key that a candidate of the arm can read, with tuned values under which it does."""
        changes = [{k: v} for k, entry in self._space.items() for v in entry.value.extremes()]
        reads: dict[str, dict[str, Any]] = {}
        to_try: list[dict[str, Any]] = [{}]
        for values in to_try:
            with suppress(BadInput):
                if new_keys := self.configure(arm, values).read_keys - reads.keys():
                    reads |= dict.fromkeys(new_keys, values)
                    to_try += [values | change for change in changes]
        return reads

    def _checked_seeds(self, values: dict[str, list[Entry]]) -> list[int]:
        """Tries each value of each axis once, to show a mistake before they are multiplied."""
        first = {key: entries[0] for key, entries in values.items()}
        seeds = {self.maker.make(first).config.seed}
        for key, entries in values.items():
            for entry in entries[1:]:
                if key == "seed" and type(entry.value) is int and 0 <= entry.value <= 2**53:
                    seeds.add(entry.value)
                else:
                    seeds.add(self.maker.make(first | {key: entry}).config.seed)
        return sorted(seeds)

    def _arms(self, values: dict[str, list[Entry]], in_labels: set[str]) -> list[Arm]:
        """Points that come to the same settings are planned once, under the name that fits best."""
        points = [dict(zip(values, p, strict=True)) for p in itertools.product(*values.values())]
        drafts = [self.maker.make(point) for point in points]
        arms = [draft.arm(in_labels) for draft in drafts]
        best_named: dict[str, Arm] = {}
        for draft, arm in zip(drafts, arms, strict=True):
            self._read_keys |= draft.read_keys
            if not draft.departures:
                best_named.setdefault(arm.id, arm)
        for point, draft, arm in zip(points, drafts, arms, strict=True):
            self._points.setdefault(arm, point)
            self.arms_by_point.append((_values(point, {"variant", *in_labels}), arm))
            if arm.id not in best_named:
                baseline = self.maker.make(point | {"variant": Entry(BASELINE, "")})
                is_baseline = not baseline.departures and baseline.arm(in_labels) == arm
                best_named[arm.id] = baseline.arm(in_labels) if is_baseline else arm
            if (name := best_named[arm.id].config.variant) != arm.config.variant:
                self._notes.append(
                    f"With learner={arm.config.chosen('learner')} and these settings, variant "
                    f"{quoted(draft.config.variant)} is the same as {quoted(name)}, and runs once."
                )
        return [best_named[arm_id] for arm_id in dict.fromkeys(arm.id for arm in arms)]

    def _check_all_are_read(self, arms: list[Arm], axes: Layer) -> None:
        learners = ",".join(_distinct([arm.config.chosen("learner") for arm in arms]))
        for key, entry in (self._sweep.settings | axes).items():
            is_read = key in self._read_keys
            if key == "variant" and key in self._typed and entry.value != [None]:
                names = tuple(f"{value} " for value in entry.value)
                is_read = any(f"{arm.config.variant} ".startswith(names) for arm in arms)
            if not is_read:
                problem = f"{entry.origin}: {key} has no effect with learner={learners}"
                if key in self._typed:
                    raise BadInput(
                        f"{problem} and these settings. {_purpose(key, arms[0])}".strip()
                    )
                self._notes.append(f"{problem} and these settings, so it is left out.")

    def _question(self, plan: Plan, asked: Layer) -> Question:
        question = Question().changed(self._sweep.compare, plan.measures)
        question = question.changed(asked, plan.measures)
        if question.reference:
            origin = (self._sweep.compare | asked)["reference"].origin
            question = replace(
                question, reference=self._reference(plan, question.reference, origin)
            )
        measured = {
            measure.name
            for arm in plan.arms
            for measure in arm.config.all_measures()
            if measure.name not in arm.config.lacking_measures()
        }
        for name in question.measures:
            if name in MEASURES and name not in measured:
                raise BadInput(f"No arm of this sweep has the measure {name}.")
        return question

    def _reference(self, plan: Plan, reference: Any, origin: str) -> Any:
        """The reference, or as much of it as is left of the arms that the sweep file has."""
        axes = self._written({k: v for k, v in self._sweep.axes.items() if k != "seed"})
        names = {*self._sweep.variants, *(show(v) for axis in axes.values() for v in axis.value)}
        may_be_gone = self._recipe.overrides and f"{_COMPARE}reference" not in self._typed
        are_pairs = isinstance(reference, dict)
        panels = Panels(plan)
        kept = {}
        for arm, base in reference.items() if are_pairs else [("", reference)]:
            try:
                panels.pairs({arm: base} if are_pairs else base)
                kept[arm] = base
            except BadInput as error:
                if not (may_be_gone and (are_pairs or base in names)):
                    raise BadInput(f"{origin}: {error}") from None
                gone = f"the comparison of {quoted(arm)} with" if are_pairs else "the reference"
                self._notes.append(f"Your overrides leave out {gone} {quoted(base)}.")
        if not kept:
            self._notes.append("The reference is now the first arm, unless there is a baseline.")
        return (kept if are_pairs else kept.get("")) or None


def _values(point: Layer, keys: Collection[str]) -> Point:
    """The point's value of each key, or None where that is not an axis."""
    return {key: point[key].value if key in point else None for key in sorted(keys)}


def _with_arms_replaced(plan: Plan, tuned: dict[Arm, Arm]) -> Plan:
    """Equal winners run once, under the shortest name. Each keeps the reference that it had."""
    by_name = sorted(tuned.values(), key=lambda arm: len(arm.config.variant))
    arms = [by_name[by_name.index(arm)] for arm in dict.fromkeys(tuned.values())]
    replaced = replace(plan, arms=arms)
    labels = {arm: replaced.label(arm) for arm in arms}
    if list(labels.values()) == list(map(plan.label, plan.arms)):
        return replaced
    pairs = [(tuned[arm], tuned[base]) for arm, base in Panels(plan).pairs(plan.compare.reference)]
    references = {labels[arm]: labels[base] for arm, base in pairs if arm != base}
    return replace(replaced, compare=replace(plan.compare, reference=references))


def _purpose(key: str, arm: Arm) -> str:
    """What a setting is for, which tells the user when it would have an effect."""
    if starts_too_late(key, arm.config.episodes):
        return f"Its phase would start after the last of the {arm.config.episodes:,} episodes."
    field = SETTINGS.get(changed_key(key))
    return f"What it sets: {field.description}" if field and key != "variant" else ""


def _distinct(values: list[Any]) -> list[Any]:
    return list({repr(value): value for value in values}.values())
