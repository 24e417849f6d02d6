"""A user's code in a plan: frozen, checked before any work starts, and hashed.

The hashes are coarse on purpose. They may retrain a trial needlessly, but never keep a stale one.
"""

import ast
import inspect
import os
import re
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from importlib.util import decode_source
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import ValidationError, create_model

from dqn_dynamic.archive import digest
from dqn_dynamic.component import Config, GameFacts, Measure, Own
from dqn_dynamic.config.files import Entry, Layer, read_text, refusal
from dqn_dynamic.config.notebook import notebook_source
from dqn_dynamic.config.options import Code
from dqn_dynamic.errors import BadInput, describe, suggest
from dqn_dynamic.registry import COMPONENTS, MEASURES, SETTINGS
from dqn_dynamic.settings import Section, choices_of, kind_of
from dqn_dynamic.training.rehearsal import rehearse
from dqn_dynamic.usercode.loading import FrozenCode, located
from dqn_dynamic.usercode.marks import (
    ARGUMENTS,
    RULES,
    SCORING,
    Function,
    Mark,
    declaring_function,
    mark_of,
)
from dqn_dynamic.usercode.sources import (
    DATA,
    FOLDER,
    LISTED,
    MODEL,
    VARIABLE,
    Source,
    data_source,
    file_hash,
    is_local,
    variable_source,
)

_PLUGGABLE = {key: field for key, field in SETTINGS.items() if kind_of(field)}
# Settings, columns and curves that a name of the user's would be mistaken for.
_TAKEN = {*MEASURES, *(key.partition(".")[0] for key in SETTINGS)}
_TAKEN |= {"random", "heuristic", "own", "facts", "phases", "compare", "tune", "hydra", "defaults"}
_TAKEN |= {"weights_sha256", "cpu", "model", "code", "in_plan", "arm", "seeds", "failed", "episode"}
_TAKEN |= {"win_rate", "td_error", "nodes", "shock"}
_VARIABLE = re.compile(r"""(?:getenv\(|environ\.get\(|environ\[)'(\w+)'(?!\] = )""")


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
        self._facts: dict[str, GameFacts | None] = {}  # by the game's name
        try:
            self._frozen = FrozenCode(sources, explores=True) if sources else None
            components = self._frozen.components if self._frozen else []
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
        pluggable = [key for key in config.effective() if key in _PLUGGABLE]
        rules = [values[key].value for key in pluggable if self._is_users(key, values[key])]
        return Own(
            settings={name: self._settings(name, values) for name in (*rules, *self._scorers)},
            training=" ".join(sorted({self._training_hashes[name] for name in rules})),
            game=self._training_hashes.get(getattr(config, "own_game", ""), ""),
            scoring=dict.fromkeys(self._scorers, self._scoring_hash),
            curve_readers=[n for n in self._scorers if _reads_curves(self._components[n].function)],
        )

    def game_facts(self, config: Config) -> GameFacts | None:
        """What `config.examine_game` finds. The config has been given its `used_by`."""
        if (name := config.game_name()) not in self._facts:
            functions = {name: part.function for name, part in self._components.items()}
            try:
                with self._frozen.running() if self._frozen else nullcontext():
                    self._facts[name] = config.with_functions(functions).examine_game()
            except (Exception, SystemExit) as error:
                raise BadInput(
                    located(error, self._frozen.sources if self._frozen else ())
                ) from None
        return self._facts[name]

    def conf_files(self) -> dict[str, str]:
        """A config file for each game and learner, so that `game=NAME` chooses it as any other."""
        files = {}
        for name, part in self._components.items():
            if (kind := part.mark.kind) in COMPONENTS:
                files[f"{kind}/{name}"] = f"{kind}: own\nown_{kind}: '{name}'\n"
            if kind == "game":
                files[f"{kind}/{name}"] += "soinn.inputs: [all]\n"
        return files

    def rule_settings(self) -> set[str]:
        """The dotted keys of the settings of the clean-ups, heirs and nominees."""
        return {
            key
            for key in self.defaults
            if self._components[key.partition(".")[0]].mark.kind in RULES
        }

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
            raise refusal(error, values, f"{name}.") from None

    def _is_users(self, key: str, choice: Entry) -> bool:
        field = SETTINGS[key]
        own = [name for name, part in self._components.items() if part.mark.kind == kind_of(field)]
        if choice.value not in (*choices_of(field), *own):
            hint = suggest(choice.value, [*choices_of(field), *own])
            if not own:
                hint += (
                    f" Mark your own with @dqn.{kind_of(field)}, and list its file under `code`."
                )
            raise BadInput(f"{choice.origin}: {key} cannot be {choice.value!r}. {hint}")
        return choice.value in own

    def _add(self, source: Source, function: Function) -> None:
        name = function.__name__
        mark = mark_of(function)
        assert mark
        code = getattr(declaring_function(function), "__code__", None)
        origin = f"{source.path}, line {code.co_firstlineno}" if code else source.path
        measures = {"measure": [name], "opponent": [f"{name}_score"]}.get(mark.kind, mark.counters)
        taken = _TAKEN | self._components.keys() | {measure.name for measure in self.measures}
        if mark.kind not in SCORING:
            taken |= {choice for field in _PLUGGABLE.values() for choice in choices_of(field)}
            taken |= COMPONENTS.get(mark.kind, {}).keys()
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


def _reads_curves(function: Function) -> bool:
    """Whether its second parameter is `curves`, with no default that would make it a setting."""
    second = list(inspect.signature(function).parameters.values())[1:2]
    return any(p.name == "curves" and p.default is p.empty for p in second)


def _settings_of(function: Function, mark: Mark, origin: str) -> type[Section]:
    """A model of the function's parameters that have defaults."""
    expected = ARGUMENTS[mark.kind]
    if mark.kind == "measure" and _reads_curves(function):
        expected = ("model", "curves")
    parameters = inspect.signature(function).parameters.values()
    defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
    others = [p for p in parameters if p.name not in defaults]
    if len(others) != len(expected) or any(p.kind > p.POSITIONAL_OR_KEYWORD for p in others):
        form = f"{function.__name__}({', '.join(expected)})"
        raise BadInput(f"{origin}: write it as {form}. Any further parameters need defaults.")
    for name, default in defaults.items():
        if not isinstance(default, bool | int | float | str):
            raise BadInput(
                f"{origin}: the default of {name} must be a number, true, false or text."
            )
    try:
        hints = get_type_hints(declaring_function(function), include_extras=True)
        fields: Any = {name: (hints.get(name, type(v)), v) for name, v in defaults.items()}
        section = create_model(function.__name__, __base__=Section, **fields)
        section.model_rebuild(force=True)
    except Exception as error:  # An annotation can be anything.
        raise BadInput(f"{origin}: cannot read its settings' types: {describe(error)}") from None
    return section


def freeze(code: Sequence[Code], earlier: Sequence[Source] = ()) -> list[Source]:
    """Reads the files and notebook functions in `code`, and adds them to the `earlier` ones.

    Where one takes the place of an earlier file, the modules and data that were found for that are
    dropped, so that the next rehearsal reads them as they are now.
    """
    added: list[Source] = []
    for given in dict.fromkeys(code):
        source = notebook_source(given) if callable(given) else _listed_file(Path(given), added)
        if source.kind == LISTED and any(source.name == s.name for s in added if s.kind == LISTED):
            raise BadInput(f"Two files of code are named {source.name}. Rename one.")
        added.append(source)
    names = {source.name for source in added if source.kind == LISTED}
    paths = {source.path for source in added}
    # A data file that the user listed has LISTED as its alias.
    kept = [source for source in earlier if source.path not in paths or source.kind != DATA]
    if any(source.kind == LISTED and source.name in names for source in kept):
        kept = [s for s in kept if s.alias == LISTED or (s.kind == LISTED and s.name not in names)]
    sources = [*kept, *added]
    if sources and not any(source.kind == FOLDER for source in sources):
        sources.append(Source(str(Path.cwd()), kind=FOLDER))
    return sources


def with_all_it_uses(sources: list[Source], configs: Sequence[Config]) -> list[Source]:
    """Rehearses the code under `configs`, and adds the modules, files and variables it uses."""
    sources = rehearse(sources, configs, _mentioned_files(sources, configs))
    code = "\n".join(ast.unparse(_parsed(source)) for source in sources if source.is_python)
    frozen = {source.path for source in sources if source.kind == VARIABLE}
    names = set(_VARIABLE.findall(code)) - frozen - {"HOME"}  # Ray's workers have their own.
    return sources + [variable_source(name) for name in sorted(names)]


def changed_files(sources: Sequence[Source]) -> list[str]:
    """The paths of the frozen files that are still there, but with other content."""
    changed = []
    for source in sources:
        path = Path(source.path)
        if source.kind in (FOLDER, VARIABLE) or not path.is_file():
            continue
        with suppress(OSError, UnicodeError, SyntaxError):
            if source.is_python and decode_source(path.read_bytes()) == source.text:
                continue
        if source.is_python or file_hash(path) != source.sha256:
            changed.append(source.path)
    return changed


def scoring_hash(sources: Sequence[Source]) -> str:
    """Of all that is frozen, less comments and docstrings."""
    return _hash({source: _parsed(source) if source.is_python else None for source in sources})


def training_hash(rule_file: Source, sources: Sequence[Source], scorers: set[str]) -> str:
    """Of all that is frozen, less what plainly cannot reach the rules in `rule_file`.

    That is the measures and opponents named in `scorers`, the files that only they read, and the
    listed files that neither import a frozen module nor are imported by one.
    """
    trees = {source: _parsed(source) for source in sources if source.is_python}
    whole = {source: list(tree.body) for source, tree in trees.items()}
    unused = set(scorers)
    while True:
        for source, tree in trees.items():
            tree.body = [node for node in whole[source] if not _defines(node, unused)]
        words = {word for tree in trees.values() for word in _words(tree)}
        if not (named := unused if words & {"eval", "exec", "globals"} else unused & words):
            break
        unused = unused - named

    modules = {source: set((source.alias or source.name).split(".")) for source in trees}
    imports = {source: _words(tree, only_modules=True) for source, tree in trees.items()}

    def stands_alone(source: Source) -> bool:
        others = [other for other in trees if other != source]
        return not any(imports[source] & modules[o] or imports[o] & modules[source] for o in others)

    return _hash(
        {
            source: trees.get(source)
            for source in sources
            if not source.only_scores
            and (source.kind != LISTED or source == rule_file or not stands_alone(source))
        }
    )


def _hash(trees: dict[Source, ast.Module | None]) -> str:
    """Paths count from the first listed file, so that moving the project changes nothing."""
    home = next(Path(source.path).parent for source in trees if source.kind == LISTED)
    parts = []
    for source, tree in trees.items():
        if tree:
            parts.append([source.alias or source.name, ast.unparse(tree)])
        elif source.kind == DATA:
            parts.append([os.path.relpath(source.path, home), source.sha256])
        elif source.kind in (MODEL, VARIABLE):
            parts.append([source.alias or source.path, source.sha256])
    listed = [source.name for source in trees if source.kind == LISTED]  # They run in this order.
    return digest([listed, sorted(parts)])[:8]


def _listed_file(path: Path, others: Sequence[Source]) -> Source:
    path = path.expanduser()
    if path.suffix != ".py" and path.is_file():
        return data_source(path.absolute(), others)._replace(alias=LISTED)
    source = Source(str(path.resolve()), read_text(path, decode_source))
    _parsed(source)
    return source


def _parsed(source: Source) -> ast.Module:
    """Without its docstrings."""
    try:
        tree = ast.parse(source.text, source.path)
    except (SyntaxError, ValueError) as error:
        line = getattr(error, "lineno", None) or 1
        raise BadInput(f"{source.path}, line {line}: {getattr(error, 'msg', error)}.") from None
    for node in ast.walk(tree):
        has_docstring = isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef)
        if has_docstring and ast.get_docstring(node) is not None:  # type: ignore[arg-type]
            del node.body[0]  # type: ignore[attr-defined]
    return tree


def _defines(node: ast.stmt, names: set[str]) -> bool:
    """A second decorator, or a call in a default, runs on import and could change anything."""
    if not isinstance(node, ast.FunctionDef) or node.name not in names:
        return False
    defaults = [*node.args.defaults, *filter(None, node.args.kw_defaults)]
    has_calls = any(isinstance(part, ast.Call) for value in defaults for part in ast.walk(value))
    return len(node.decorator_list) == 1 and not has_calls


def _words(tree: ast.Module, only_modules: bool = False) -> set[str]:
    """Each word of the code, or only those in its imports and texts, which may name a module."""
    parts: list[ast.AST] = [tree]
    if only_modules:
        kinds = ast.Import | ast.ImportFrom | ast.Constant
        parts = [node for node in ast.walk(tree) if isinstance(node, kinds)]
    return {word for part in parts for word in re.findall(r"\w+", ast.unparse(part))}


def _mentioned_files(sources: Sequence[Source], configs: Sequence[Config]) -> list[Source]:
    """Those named by a text in the code or by a setting, which a short rehearsal may not open."""
    listed = [source for source in sources if source.kind == LISTED]
    texts = [v for config in configs for own in config.own.settings.values() for v in own.values()]
    for source in listed:
        texts += [n.value for n in ast.walk(_parsed(source)) if isinstance(n, ast.Constant)]
    folders = {Path(source.path).parent for source in listed}
    folders |= {Path(source.path) for source in sources if source.kind == FOLDER}
    paths = {
        os.path.normpath(folder / text): not Path(text).is_absolute()
        for text in texts
        for folder in folders
        if isinstance(text, str) and os.path.isfile(folder / text)  # noqa: PTH113
    }
    mentioned: list[Source] = []
    for path in sorted(filter(is_local, paths.keys() - {source.path for source in sources})):
        mentioned.append(data_source(Path(path), [*sources, *mentioned], is_copied=paths[path]))
    return mentioned
