"""A user's components, checked before any work starts, with their settings and measures."""

import inspect
import re
from dataclasses import dataclass
from typing import Any, get_type_hints

from pydantic import ValidationError, create_model

from dqn_dynamic.component import Config, Measure, Own
from dqn_dynamic.config.files import Entry, Layer
from dqn_dynamic.config.freezing import scoring_hash, training_hash
from dqn_dynamic.errors import BadInput, describe, suggest
from dqn_dynamic.registry import MEASURES, SETTINGS
from dqn_dynamic.settings import Section, choices_of, kind_of
from dqn_dynamic.usercode.loading import FrozenCode, located
from dqn_dynamic.usercode.marks import ARGUMENTS, SCORING, Function, Mark, mark_of
from dqn_dynamic.usercode.sources import Source

# Settings, columns and curves that a name of the user's would be mistaken for.
_TAKEN = {
    *(key.partition(".")[0] for key in SETTINGS),
    *(choice for field in SETTINGS.values() if kind_of(field) for choice in choices_of(field)),
    *(*MEASURES, "random", "heuristic", "own", "compare", "tune", "hydra", "defaults"),
    *("weights_sha256", "cpu", "model", "code", "in_plan", "arm", "seeds", "failed", "episode"),
    *("win_rate", "td_error", "nodes", "shock"),
}


@dataclass(frozen=True)
class _Component:
    source: Source
    function: Function
    mark: Mark
    settings: type[Section]


class OwnCode:
    """Runs the user's files, and reads their components' signatures.

    Attributes:
        measures: The measures that the components add.
        defaults: Their settings, by dotted key.
    """

    def __init__(self, sources: list[Source]) -> None:
        self.measures: list[Measure] = []
        self.defaults: Layer = {}
        self._components: dict[str, _Component] = {}
        try:
            components = FrozenCode(sources, explores=True).components if sources else []
        except (Exception, SystemExit) as error:
            raise BadInput(located(error, sources)) from None
        for source, function in components:
            self._add(source, function)
        self._scorers = [n for n, part in self._components.items() if part.mark.kind in SCORING]
        self._scoring_hash = scoring_hash(sources) if self._scorers else ""
        self._training_hashes = {
            name: f"{rule.source.name}@{training_hash(rule.source, sources, set(self._scorers))}"
            for name, rule in self._components.items()
            if name not in self._scorers
        }

    def used_by(self, config: Config, values: Layer) -> Own:
        """The components that `config` uses, with their hashes and their settings in `values`."""
        pluggable = [key for key in config.effective() if kind_of(SETTINGS[key])]
        rules = [values[key].value for key in pluggable if self._is_users(key, values[key])]
        return Own(
            settings={name: self._settings(name, values) for name in (*rules, *self._scorers)},
            training=" ".join(sorted({self._training_hashes[name] for name in rules})),
            scoring=dict.fromkeys(self._scorers, self._scoring_hash),
        )

    def opponent(self, name: str) -> Function | None:
        """The opponent of this name, if the code has one."""
        component = self._components.get(name)
        return component.function if component and component.mark.kind == "opponent" else None

    def _settings(self, name: str, values: Layer) -> dict[str, Any]:
        section = self._components[name].settings
        given = {key: values[f"{name}.{key}"].value for key in section.model_fields}
        try:
            return section(**given).model_dump()
        except ValidationError as error:
            problem = error.errors()[0]
            key = f"{name}.{problem['loc'][0]}"
            rule = problem["msg"].replace("Input", "it")
            entry = values[key]
            raise BadInput(
                f"{entry.origin}: {key} cannot be {entry.value!r:.80}: {rule}."
            ) from None

    def _is_users(self, key: str, choice: Entry) -> bool:
        field = SETTINGS[key]
        own = [name for name, part in self._components.items() if part.mark.kind == kind_of(field)]
        if choice.value not in (*choices_of(field), *own):
            hint = suggest(choice.value, [*choices_of(field), *own])
            if not self._components:
                hint += " For one of your own, list its file under `code`."
            raise BadInput(f"{choice.origin}: {key} cannot be {choice.value!r}. {hint}")
        return choice.value in own

    def _add(self, source: Source, function: Function) -> None:
        name = function.__name__
        mark = mark_of(function)
        assert mark
        code = getattr(inspect.unwrap(function), "__code__", None)
        origin = f"{source.path}, line {code.co_firstlineno}" if code else source.path
        measures = {"measure": [name], "opponent": [f"{name}_score"]}.get(mark.kind, mark.counters)
        taken = _TAKEN | self._components.keys() | {measure.name for measure in self.measures}
        for new_name in dict.fromkeys([name, *measures]):
            if not re.fullmatch(r"[A-Za-z]\w{0,60}", str(new_name), re.ASCII):
                raise BadInput(
                    f"{origin}: {new_name} is not a name of plain letters, digits and _."
                )
            if new_name in taken:
                raise BadInput(f"{origin}: the name {new_name} is taken. Choose another.")
        settings = _settings_of(function, mark, origin)
        self._components[name] = _Component(source, function, mark, settings)
        for key, field in settings.model_fields.items():
            self.defaults[f"{name}.{key}"] = Entry(field.default, origin)
        self.measures += [Measure.own(m, mark.is_rate, mark.more_is_better) for m in measures]


def _settings_of(function: Function, mark: Mark, origin: str) -> type[Section]:
    """A model of the function's parameters that have defaults."""
    expected = ARGUMENTS[mark.kind]
    parameters = inspect.signature(function).parameters.values()
    defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
    others = [p for p in parameters if p.name not in defaults]
    if len(others) != len(expected) or any(p.kind > p.POSITIONAL_OR_KEYWORD for p in others):
        form = f"{function.__name__}({', '.join(expected)})"
        raise BadInput(f"{origin}: @{mark.kind} has the form {form}, then settings with defaults.")
    for name, default in defaults.items():
        if not isinstance(default, bool | int | float | str):
            raise BadInput(
                f"{origin}: the default of {name} must be a number, true, false or text."
            )
    try:
        hints = get_type_hints(function, include_extras=True)
        fields: Any = {name: (hints.get(name, type(v)), v) for name, v in defaults.items()}
        section = create_model(function.__name__, __base__=Section, **fields)
        section.model_rebuild(force=True)
    except Exception as error:  # An annotation can be anything.
        raise BadInput(f"{origin}: cannot read its settings' types: {describe(error)}") from None
    return section
