"""Hydra's composition of one choice from each group."""

import re
from dataclasses import dataclass
from functools import cache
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

from dqn_dynamic.config.conf_files import ConfFile, ConfFiles
from dqn_dynamic.config.files import Layer
from dqn_dynamic.errors import BadInput, suggest
from dqn_dynamic.registry import COMPONENTS, SETTINGS

# Hydra's own config is for running jobs, so it is given as empty.
_HYDRAS_OWN = "hydra/config"


@dataclass(frozen=True)
class Composed:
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
        return config_path == _HYDRAS_OWN or self.files.has(config_path.removesuffix(".yaml"))

    def list(self, config_path: str, results_filter: Any) -> list[str]:
        return self.files.options(config_path)

    def load_config(self, config_path: str) -> ConfigResult:
        name, package, tree = config_path.removesuffix(".yaml"), None, dict[str, Any]()
        if name != _HYDRAS_OWN:
            file = self.files.read(name)
            package, defaults = file.package, file.defaults
            if name == self.primary:
                defaults = [*_implied_defaults(file), *defaults]
            if "_self_" not in defaults:  # where Hydra would put it, but without its warning
                at = sum(not str(next(iter(each), "")).startswith("override ") for each in defaults)
                defaults = [*defaults[:at], "_self_", *defaults[at:]]
            tree["defaults"] = defaults
        return ConfigResult(self.provider, name, OmegaConf.create(tree), {"package": package})

    def __deepcopy__(self, memo: Any) -> "_Source":
        return self  # Hydra copies its sources for each composition


def _implied_defaults(primary: ConfFile) -> list[dict[str, Any]]:
    """A config.yaml that lists no game or learner still gets one, under its own values."""
    listed = {key for each in primary.defaults if isinstance(each, dict) for key in each}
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
    def __init__(self, files: ConfFiles, primary: str) -> None:
        if not files.has(primary):
            raise BadInput(f"There is no {primary}.yaml. {suggest(primary, files.options(''))}")
        self.files, self._primary = files, primary
        search_path = ConfigSearchPathImpl()
        search_path.append("main", f"{_Source.scheme()}://")
        SourcesRegistry.instance().register(_Source)
        # A loader of our own, so that a caller that is itself a Hydra application keeps its Hydra.
        self._loader = ConfigLoaderImpl(search_path)
        ours = cast(_Source, self._loader.get_sources()[0])
        ours.files, ours.primary = files, primary
        self._composed = cache(self._compose)

    def compose(self, choices: Layer) -> Composed:
        """A choice is an option of the group, a list of them, or None to leave the group out."""
        for group, choice in choices.items():
            for option in choice.value if isinstance(choice.value, list) else [choice.value]:
                if option is not None and not self.files.has(f"{group}/{option}"):
                    hint = suggest(str(option), self.files.options(group))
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
            found = self._loader.compute_defaults_list(self._primary, [*overrides], RunMode.RUN)
        except RecursionError:
            raise BadInput(f"{self._latest()}: its defaults list leads back to itself.") from None
        except (HydraException, OmegaConfBaseException, ValueError, TypeError) as error:
            raise BadInput(self._explain(error)) from None
        # Hydra has put the files in order and in their packages. Their values keep their lines.
        values, variant, selects, anchors = Layer(), Layer(), Layer(), set[str]()
        for default in found.defaults:
            if (name := str(default.config_path).removesuffix(".yaml")) != _HYDRAS_OWN:
                file, prefix = self.files.read(name), f"{default.package}." * bool(default.package)
                own = {prefix + key: entry for key, entry in file.values.items()}
                values |= {k: e for k, e in own.items() if e.value != MISSING or k not in values}
                variant |= own if name.startswith("variant/") else {}
                selects |= file.selects
                anchors |= {prefix + key for key in file.anchors}
        return Composed(values, dict(found.overrides.known_choices), variant, anchors), selects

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
    quoted = ",".join(QuotedString(str(each), Quote.single).with_quotes() for each in options)
    return f"{'' if is_listed else '+'}{group}={f'[{quoted}]' if options is choice else quoted}"
