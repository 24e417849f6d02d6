"""`conf/` and a user's own config folder, composed by Hydra."""

from collections.abc import Collection
from pathlib import Path
from typing import Any
from unittest.mock import patch

from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from dqn_dynamic.config.files import Entry, read_yaml, shipped
from dqn_dynamic.config.schema import check_key, flatten
from dqn_dynamic.errors import BadInput, suggest

GROUPS = ("game", "learner", "variant")

Layer = dict[str, Entry]


class Groups:
    """Each file is a layer of settings, with or without a `# @package _global_` line."""

    def __init__(self, config_dir: Path | None, own_variants: Collection[str] = ()) -> None:
        if config_dir and not config_dir.is_dir():
            raise BadInput(f"--config-dir {config_dir} is not a folder.")
        self._folders = [shipped("conf"), *([config_dir.resolve()] if config_dir else [])]
        self._own_variants = own_variants
        self._layers: dict[tuple[str, str], Layer] = {}

    def names(self, group: str) -> list[str]:
        files = {file.stem for folder in self._folders for file in folder.glob(f"{group}/*.yaml")}
        return sorted({*files, *(self._own_variants if group == "variant" else ())})

    def defaults(self) -> Layer:
        composed = self._compose("config", [])
        choices = composed.pop("hydra")["runtime"]["choices"]
        values = dict(flatten(composed | {group: choices[group] for group in GROUPS}))
        return {key: Entry(value, "conf/config.yaml") for key, value in values.items()}

    def layer(self, group: str, choice: Entry) -> Layer:
        name = str(choice.value)
        if (group, name) not in self._layers:
            if name not in (known := self.names(group)):
                raise BadInput(
                    f"{choice.origin}: there is no {group} {name}. {suggest(name, known)}"
                )
            self._layers[group, name] = self._read(group, name)
        return self._layers[group, name]

    def _read(self, group: str, name: str) -> Layer:
        candidates = (folder / group / f"{name}.yaml" for folder in self._folders)
        path, *namesakes = (candidate for candidate in candidates if candidate.exists())
        if any(other.read_bytes() != path.read_bytes() for other in namesakes):
            raise BadInput(f"{namesakes[0]} differs from the shipped {group} {name}. Rename it.")
        own = {".".join(keys): entry for keys, entry in read_yaml(path).items()}
        inherited = {}
        if own.pop("defaults", None):
            composed = self._compose(None, [f"+{group}={_quoted(name)}"], path)
            del composed["hydra"]
            values = flatten(composed | composed.pop(group, {}))
            inherited = {key: Entry(value, str(path)) for key, value in values if key != group}
        for key, entry in (inherited | own).items():
            check_key(key, entry.origin)
            if key in ("variant", "seed"):
                raise BadInput(f"{entry.origin}: a {group} cannot set {key}.")
        return inherited | own

    def _compose(self, name: str | None, overrides: list[str], path: Path | None = None) -> Any:
        primary, *others = self._folders
        search = ",".join(_quoted(f"file://{folder}") for folder in others)
        try:
            # A caller that is itself a Hydra application keeps its own Hydra.
            with (
                patch.object(GlobalHydra.instance(), "hydra", None),
                initialize_config_dir(str(primary), version_base=None),
            ):
                overrides = [*overrides, f"hydra.searchpath=[{search}]"]
                return OmegaConf.to_container(compose(name, overrides, return_hydra_config=True))
        except (HydraException, OmegaConfBaseException, ValueError) as error:
            raise BadInput(f"{path or primary}: {str(error).splitlines()[0]}") from None


def _quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()
