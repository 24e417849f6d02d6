"""Hydra's composition of one file from each group, and the `${...}` in the values that it gives.

Files come from the user's folder, and else from the shipped `conf/`.
"""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any, cast

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_search_path_impl import ConfigSearchPathImpl
from hydra._internal.sources_registry import SourcesRegistry
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException
from hydra.plugins.config_source import ConfigResult, ConfigSource
from hydra.types import RunMode
from omegaconf import MISSING, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from omegaconf.resolvers import oc

from dqn_dynamic.config.files import (
    Entry,
    Layer,
    is_hydra_key,
    note_on_hydra_key,
    parse_yaml,
    read_text,
)
from dqn_dynamic.errors import BadInput, suggest
from dqn_dynamic.registry import COMPONENTS, SETTINGS
from dqn_dynamic.settings import nest
from dqn_dynamic.version import shipped

GROUPS = ("game", "learner", "variant")  # Their files hold top-level settings.
# Hydra's own config is for running jobs, so it is given as empty.
_HYDRA_CONFIG = "hydra/config"
_REFERENCE = re.compile(r"\$\{\s*(?:oc\.select:\s*)?(\.*)([\w.]+)\s*[},\[]")
_MOST_LOOK_UPS = 1000
_readers: list[Callable[..., Any]] = [oc.env]  # of the environment; the last is in force


@dataclass
class ConfFile:
    """One config file, parsed."""

    values: Layer
    package: str | None
    defaults: list[Any]
    selects: Layer  # `learner: cnn` as a plain key means that group's file too
    anchors: set[str]
    notes: list[str]


class ConfFiles:
    """Files are named as in a defaults list: `variant/p1`. `frozen` ones stand in for the disk."""

    def __init__(self, folder: Path | None, frozen: dict[str, str]) -> None:
        self._folders = [*([folder] if folder else []), shipped("conf")]
        self._frozen = frozen
        self.texts: dict[str, str] = {}  # of those that have been read
        self.parsed: dict[str, ConfFile] = {}

    def options(self, group: str) -> list[str]:
        """The names of a group's files."""
        on_disk = {path.stem for root in self._folders for path in (root / group).glob("*.yaml")}
        frozen = (name.rpartition("/") for name in self._frozen)
        return sorted(on_disk | {option for parent, _, option in frozen if parent == group})

    def groups(self) -> list[str]:
        """The names of the folders that hold config files."""
        on_disk = {path.parent.name for root in self._folders for path in root.glob("*/*.yaml")}
        return sorted(on_disk | {name.rpartition("/")[0] for name in self._frozen} - {""})

    def is_group(self, name: str) -> bool:
        is_name = re.fullmatch(r"[\w-]+(/[\w-]+)*", name) and len(name) < 100
        return bool(is_name and self.options(name))

    def has(self, name: str) -> bool:
        return name in self._frozen or self._path(name) is not None

    def read(self, name: str) -> ConfFile:
        """Parses a file that `has` is true of, and keeps its text for the plan's recipe."""
        if name not in self.parsed:
            if name in self._frozen:
                text = self._frozen[name]
                where = f"{name}.yaml"
            else:
                path = self._path(name)
                assert path
                text = read_text(path)
                where = str(path)
            self.texts[name] = text
            self.parsed[name] = _parse(name, text, where)
        return self.parsed[name]

    def _path(self, name: str) -> Path | None:
        if len(name.encode(errors="replace")) > 240 or "\0" in name:
            return None
        return next((p for root in self._folders if (p := root / f"{name}.yaml").is_file()), None)


def _parse(name: str, text: str, where: str) -> ConfFile:
    document = parse_yaml(text, where)
    group, _, option = name.rpartition("/")
    values: Layer = {}
    for keys, entry in document.entries.items():
        if values.setdefault(".".join(keys), entry) is not entry:
            raise BadInput(f"{entry.origin}: {'.'.join(keys)} is given twice.")
    header = re.match(r"(?:\s*#.*\n)*?\s*#\s*@package\s+(\S+)", text)
    package = header[1] if header else "_global_" if name.partition("/")[0] in GROUPS else None
    listed = values.pop("defaults", Entry([], where))
    if not isinstance(listed.value, list) or any(key.startswith("defaults.") for key in values):
        raise BadInput(f"{listed.origin}: defaults takes a list, such as [p1, _self_].")

    notes = []
    defaults = []
    for key in [key for key in values if is_hydra_key(key)]:
        notes.append(note_on_hydra_key(key, values.pop(key).origin))
    for item in listed.value:
        words = str(next(iter(item), "") if isinstance(item, dict) else item).split()
        if words and is_hydra_key(words[-1]):
            notes.append(note_on_hydra_key(words[-1], listed.origin))
        else:
            defaults.append(item)

    selects = {}
    if package == "_global_" or not group:
        for key in ("variant", "seed") if group in GROUPS else ():
            if key in values:
                raise BadInput(f"{values[key].origin}: a {group} cannot set {key}.")
        selects = {key: values.pop(key) for key in GROUPS if key in values and key != group}
    if option in COMPONENTS.get(group, ()):
        values.setdefault(group, Entry(option, where))
    return ConfFile(values, package, defaults, selects, document.anchors, notes)


@dataclass(frozen=True)
class Composed:
    """The values of one composition, and the file that it took from each group."""

    values: Layer
    choices: dict[str, str | None]  # by group
    variant: Layer  # what the variant's files say, whether or not it won
    anchors: set[str]


class _Source(ConfigSource):
    """Gives Hydra our reading of the files: with limits, line numbers and dotted keys."""

    files: ConfFiles
    primary: str

    @staticmethod
    def scheme() -> str:
        return "dqn-dynamic"

    def available(self) -> bool:
        return True

    def is_group(self, config_path: str) -> bool:
        return self.files.is_group(config_path)

    def is_config(self, config_path: str) -> bool:
        return config_path == _HYDRA_CONFIG or self.files.has(config_path.removesuffix(".yaml"))

    def list(self, config_path: str, results_filter: Any) -> list[str]:
        return self.files.options(config_path)

    def load_config(self, config_path: str) -> ConfigResult:
        name = config_path.removesuffix(".yaml")
        package = None
        tree: dict[str, Any] = {}
        if name != _HYDRA_CONFIG:
            file = self.files.read(name)
            package = file.package
            defaults = file.defaults
            if name == self.primary:
                defaults = [*_implied_defaults(file), *defaults]
            if "_self_" not in defaults:  # It goes where Hydra would put it, but with no warning.
                at = sum(not str(next(iter(item), "")).startswith("override ") for item in defaults)
                defaults = [*defaults[:at], "_self_", *defaults[at:]]
            tree["defaults"] = defaults
        return ConfigResult(self.provider, name, OmegaConf.create(tree), {"package": package})

    def __deepcopy__(self, memo: Any) -> "_Source":
        return self  # Hydra copies its sources for each composition


def _implied_defaults(primary: ConfFile) -> list[dict[str, Any]]:
    """A config.yaml that lists no game or learner still gets one, under its own values."""
    listed = {key for item in primary.defaults if isinstance(item, dict) for key in item}
    return [
        {
            group: primary.selects[group].value
            if group in primary.selects
            else SETTINGS[group].default
        }
        for group in COMPONENTS
        if group not in listed and (group in primary.selects or not primary.defaults)
    ]


class Composer:
    """Composes the file named `primary` with a choice from each group."""

    def __init__(self, files: ConfFiles, primary: str) -> None:
        if not files.has(primary):
            raise BadInput(f"There is no {primary}.yaml. {suggest(primary, files.options(''))}")
        self.files = files
        self._primary = primary
        search_path = ConfigSearchPathImpl()
        search_path.append("main", f"{_Source.scheme()}://")
        SourcesRegistry.instance().register(_Source)
        # A loader of our own, so that a caller that is itself a Hydra application keeps its Hydra.
        self._loader = ConfigLoaderImpl(search_path)
        ours = cast(_Source, self._loader.get_sources()[0])
        ours.files = files
        ours.primary = primary
        self._composed = cache(self._compose)

    def compose(self, choices: Layer) -> Composed:
        """A choice is an option of the group, a list of them, or None to leave the group out."""
        for group, choice in choices.items():
            for option in choice.value if isinstance(choice.value, list) else [choice.value]:
                if option is not None and not self.files.has(f"{group}/{option}"):
                    hint = suggest(str(option), self.files.options(group))
                    if group in COMPONENTS:
                        hint += " For one of your own, give its file as --code."
                    raise BadInput(f"{choice.origin}: there is no {group} {option}. {hint}")
        listed = self._composed(())[0].choices
        composed, selects = self._composed(
            tuple(
                _override(group, choice.value, group in listed)
                for group, choice in choices.items()
                if choice.value is not None or group in listed
            )
        )
        return self.compose(selects | choices) if selects.keys() - choices.keys() else composed

    def _compose(self, overrides: tuple[str, ...]) -> tuple[Composed, Layer]:
        try:
            listing = self._loader.compute_defaults_list(self._primary, [*overrides], RunMode.RUN)
        except RecursionError:
            raise BadInput(f"{self._latest()}: its defaults list leads back to itself.") from None
        except (HydraException, OmegaConfBaseException, ValueError, TypeError) as error:
            raise BadInput(self._explain(error)) from None
        # Hydra has put the files in order and in their packages. Their values keep their lines.
        values: Layer = {}
        variant: Layer = {}
        selects: Layer = {}
        anchors: set[str] = set()
        for default in listing.defaults:
            if (name := str(default.config_path).removesuffix(".yaml")) != _HYDRA_CONFIG:
                file = self.files.read(name)
                prefix = f"{default.package}." if default.package else ""
                own = {prefix + key: entry for key, entry in file.values.items()}
                values |= {k: e for k, e in own.items() if e.value != MISSING or k not in values}
                variant |= own if name.startswith("variant/") else {}
                selects |= file.selects
                anchors |= {prefix + key for key in file.anchors}
        return Composed(values, dict(listing.overrides.known_choices), variant, anchors), selects

    def _latest(self) -> str:
        return f"{next(reversed(self.files.parsed), self._primary)}.yaml"

    def _explain(self, error: Exception) -> str:
        text = re.sub(r"\s+", " ", re.split(r"\n\s*\n|Config search path", str(error))[0]).strip()
        if isinstance(error, MissingConfigException) and error.missing_cfg_file:
            group, _, option = error.missing_cfg_file.rpartition("/")
            if options := self.files.options(group):
                text += f". {suggest(option, options)}"
        return text if text.startswith("In '") else f"{self._latest()}: {text}"


def _override(group: str, choice: Any, is_listed: bool) -> str:
    if choice is None:
        return f"~{group}"
    options = choice if isinstance(choice, list) else [choice]
    quoted = ",".join(QuotedString(str(name), Quote.single).with_quotes() for name in options)
    return f"{'' if is_listed else '+'}{group}={f'[{quoted}]' if options is choice else quoted}"


@contextmanager
def reading_environment(variables: dict[str, str | None]) -> Iterator[None]:
    """Makes `${oc.env:NAME}` take its value from `variables`, to which it adds those it lacks."""

    def read(name: str, *default: object) -> str | None:
        if (value := variables.setdefault(name, os.environ.get(name))) is not None:
            return value
        if not default:
            raise KeyError(f"Environment variable '{name}' not found")
        return None if default[0] is None else str(default[0])

    _readers.append(read)
    OmegaConf.register_new_resolver("oc.env", read, replace=True)
    try:
        yield
    finally:
        _readers.pop()
        OmegaConf.register_new_resolver("oc.env", _readers[-1], replace=True)


def resolve(values: Layer) -> tuple[Layer, set[str]]:
    """The values without interpolations, and the keys that those referred to."""
    needs = {k: list(_references(k, values)) for k, e in values.items() if "${" in str(e.value)}
    if not needs:
        return values, set()
    _check(needs, values)
    resolved = dict(values)
    key = next(iter(needs))
    try:
        tree = OmegaConf.create(nest({key: entry.value for key, entry in values.items()}))
        for key in needs:
            value = OmegaConf.select(tree, key, throw_on_missing=True)
            if OmegaConf.is_config(value):
                value = OmegaConf.to_container(value, resolve=True)
            resolved[key] = Entry(value, values[key].origin)
    except (OmegaConfBaseException, RecursionError) as error:
        key = getattr(error, "full_key", None) or key
        origin = values[key if key in values else next(iter(needs))].origin
        raise BadInput(f"{origin}: cannot resolve {key}: {str(error).splitlines()[0]}.") from None
    return resolved, {other for others in needs.values() for other in others}


def _references(key: str, values: Layer) -> Iterator[str]:
    for dots, name in _REFERENCE.findall(str(values[key].value)):
        target = ".".join([*key.split(".")[: -len(dots)], name]) if dots else name
        yield from (other for other in values if f"{other}.".startswith(f"{target}."))


def _check(needs: dict[str, list[str]], values: Layer) -> None:
    try:
        order = list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        problem = f"the interpolations form a cycle: {' → '.join(cycle)}"
        raise BadInput(f"{values[cycle[0]].origin}: {problem}.") from None
    look_ups: dict[str, int] = {}
    for key in order:
        look_ups[key] = 1 + sum(look_ups[other] for other in needs.get(key, ()))
        if look_ups[key] > _MOST_LOOK_UPS:
            problem = f"{key} passes the limit of {_MOST_LOOK_UPS:,} interpolations"
        elif "seed" in needs.get(key, ()):
            problem = f"{key} cannot depend on the seed, since all seeds share their settings"
        else:
            continue
        raise BadInput(f"{values[key].origin}: {problem}.")
