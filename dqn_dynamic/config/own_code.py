"""A user's components, checked before any work starts, with their settings and measures."""

import ast
import inspect
import re
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import ValidationError, create_model

from dqn_dynamic.component import Config, Measure, Own
from dqn_dynamic.config.conf_files import GROUPS
from dqn_dynamic.config.files import Entry, Layer
from dqn_dynamic.config.freezing import imported_by, parsed
from dqn_dynamic.config.own_hashes import scoring_hash, training_hash
from dqn_dynamic.errors import BadInput, describe, suggest
from dqn_dynamic.registry import MEASURES, SETTINGS
from dqn_dynamic.settings import Section, choices_of, kind_of
from dqn_dynamic.usercode.loading import Source, components
from dqn_dynamic.usercode.marks import ARGUMENTS, SCORING, Function, Mark, mark_of

# Settings, columns and curves that a name of the user's would be mistaken for.
_TAKEN = {
    *(key.partition(".")[0] for key in SETTINGS),
    *(choice for field in SETTINGS.values() if kind_of(field) for choice in choices_of(field)),
    *(*MEASURES, *GROUPS, "random", "heuristic", "own", "compare", "tune", "hydra", "defaults"),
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
    def __init__(self, sources: list[Source]) -> None:
        self._sources, self._components = sources, dict[str, _Component]()
        self.measures: list[Measure] = []
        self.defaults: Layer = {}
        for source in sources:
            _check_file(source, sources)
        for source, function in _run(sources):
            self._add(source, function)
        scoring = {n for n, each in self._components.items() if each.mark.kind in SCORING}
        self._hashes = {
            name: scoring_hash(each.source, sources, name)
            if name in scoring
            else f"{each.source.name}@{training_hash(each.source, sources, scoring)}"
            for name, each in self._components.items()
        }

    def own(self, config: Config, values: Layer) -> Own:
        """What this config uses of it."""
        settings, read = {}, config.effective()
        training = [self._chosen(k, values[k]) for k in read if kind_of(SETTINGS[k])]
        scoring = [name for name, each in self._components.items() if each.mark.kind in SCORING]
        for name in filter(None, [*training, *scoring]):
            section = self._components[name].settings
            given = {key: values[f"{name}.{key}"].value for key in section.model_fields}
            try:
                settings[name] = section(**given).model_dump()
            except ValidationError as error:
                problem = error.errors()[0]
                key, rule = f"{name}.{problem['loc'][0]}", problem["msg"].replace("Input", "it")
                shown = repr(values[key].value)[:80]
                raise BadInput(f"{values[key].origin}: {key} cannot be {shown}: {rule}.") from None
        return Own(
            settings=settings,
            training=" ".join(sorted({self._hashes[name] for name in training if name})),
            scoring={name: self._hashes[name] for name in scoring},
        )

    def opponent(self, name: str) -> Function | None:
        found = self._components.get(name)
        return found.function if found and found.mark.kind == "opponent" else None

    def _chosen(self, key: str, entry: Entry) -> str | None:
        field = SETTINGS[key]
        ours = [name for name, each in self._components.items() if each.mark.kind == kind_of(field)]
        if entry.value not in (*choices_of(field), *ours):
            hint = suggest(entry.value, [*choices_of(field), *ours])
            hint += "" if self._sources else " For one of your own, list its file under `code`."
            raise BadInput(f"{entry.origin}: {key} cannot be {entry.value!r}. {hint}")
        return entry.value if entry.value in ours else None

    def _add(self, source: Source, function: Function) -> None:
        mark, name = mark_of(function), function.__name__
        assert mark
        code = getattr(inspect.unwrap(function), "__code__", None)
        origin = f"{source.path}, line {code.co_firstlineno}" if code else source.path
        measures = {"measure": [name], "opponent": [f"{name}_score"]}.get(mark.kind, mark.counters)
        for new in dict.fromkeys([name, *measures]):
            if not re.fullmatch(r"[A-Za-z]\w{0,60}", str(new), re.ASCII):
                raise BadInput(f"{origin}: {new} is not a name of plain letters, digits and _.")
            if new in _TAKEN or new in self._components or new in (m.name for m in self.measures):
                raise BadInput(f"{origin}: the name {new} is taken. Choose another.")
        settings = _settings_of(function, mark, origin)
        self._components[name] = _Component(source, function, mark, settings)
        self.defaults |= {
            f"{name}.{key}": Entry(field.default, origin)
            for key, field in settings.model_fields.items()
        }
        self.measures += [Measure.own(m, mark.is_rate, mark.more_is_better) for m in measures]


def _check_file(source: Source, sources: list[Source]) -> None:
    tree, listed = parsed(source), [each.name for each in sources]
    if listed.count(source.name) > 1:
        raise BadInput(f"Two files of code are named {source.name}. Rename one.")
    for name in imported_by(tree) - set(listed) - {"dqn_dynamic"}:
        if (beside := Path(source.path).with_name(f"{name}.py")).is_file():
            raise BadInput(f"{source.path} imports {beside}. List that too, so that it is frozen.")
    defined = [
        each for each in tree.body if isinstance(each, ast.FunctionDef) and each.decorator_list
    ]
    for index, later in enumerate(defined):
        if any(later.name == each.name for each in defined[:index]):
            raise BadInput(f"{source.path}, line {later.lineno}: the name {later.name} is taken.")


def _run(sources: list[Source]) -> list[tuple[Source, Function]]:
    try:
        return components(tuple(sources))
    except (Exception, SystemExit) as error:
        paths = [source.path for source in sources]
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in paths]
        where = f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else paths[0]
        raise BadInput(f"{where}: {describe(error)}") from None


def _settings_of(function: Function, mark: Mark, origin: str) -> type[Section]:
    expected, parameters = ARGUMENTS[mark.kind], inspect.signature(function).parameters.values()
    settings = {each.name: each for each in parameters if each.default is not each.empty}
    positional = [each for each in parameters if each.name not in settings]
    if [p.kind <= p.POSITIONAL_OR_KEYWORD for p in positional] != [True] * len(expected):
        form = f"{function.__name__}({', '.join(expected)})"
        raise BadInput(f"{origin}: @{mark.kind} has the form {form}, then settings with defaults.")
    for name, each in settings.items():
        if not isinstance(each.default, bool | int | float | str):
            raise BadInput(
                f"{origin}: the default of {name} must be a number, true, false or text."
            )
    try:
        hints = get_type_hints(function, include_extras=True)
        fields: Any = {n: (hints.get(n, type(p.default)), p.default) for n, p in settings.items()}
        section = create_model(function.__name__, __base__=Section, **fields)
        section.model_rebuild(force=True)
    except Exception as error:  # an annotation can be anything
        raise BadInput(f"{origin}: cannot read its settings' types: {describe(error)}") from None
    return section
