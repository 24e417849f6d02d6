"""The files that Hydra composes: a user's own folder in front of the shipped `conf/`."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dqn_dynamic.config.files import Entry, Layer, parse_yaml, read_text
from dqn_dynamic.config.keys import is_hydras, note_on_hydras
from dqn_dynamic.errors import BadInput
from dqn_dynamic.registry import COMPONENTS
from dqn_dynamic.version import shipped

GROUPS = ("game", "learner", "variant")  # their files hold top-level settings


@dataclass
class ConfFile:
    values: Layer
    package: str | None
    defaults: list[Any]
    selects: Layer  # `learner: cnn` as a plain key means that group's file too
    anchors: set[str]
    notes: list[str] = field(default_factory=list)


class ConfFiles:
    """Files are named as in a defaults list: `variant/p1`. `frozen` ones stand in for the disk."""

    def __init__(self, folder: Path | None, frozen: dict[str, str]) -> None:
        self._folders = [*([folder] if folder else []), shipped("conf")]
        self._frozen = frozen
        self.texts: dict[str, str] = {}  # of those that have been read
        self.parsed: dict[str, ConfFile] = {}

    def options(self, group: str) -> list[str]:
        on_disk = {path.stem for root in self._folders for path in (root / group).glob("*.yaml")}
        frozen = (name.rpartition("/") for name in self._frozen)
        return sorted(on_disk | {option for parent, _, option in frozen if parent == group})

    def groups(self) -> list[str]:
        found = {path.parent.name for root in self._folders for path in root.glob("*/*.yaml")}
        return sorted(found | {name.rpartition("/")[0] for name in self._frozen} - {""})

    def is_group(self, name: str) -> bool:
        is_name = re.fullmatch(r"[\w-]+(/[\w-]+)*", name) and len(name) < 100
        return bool(is_name and self.options(name))

    def has(self, name: str) -> bool:
        return name in self._frozen or self._path(name) is not None

    def read(self, name: str) -> ConfFile:
        if name not in self.parsed:
            if name in self._frozen:
                text, where = self._frozen[name], f"{name}.yaml"
            else:
                path = self._path(name)
                assert path
                text, where = read_text(path), str(path)
            self.texts[name], self.parsed[name] = text, _parse(name, text, where)
        return self.parsed[name]

    def _path(self, name: str) -> Path | None:
        if len(name.encode(errors="replace")) > 240 or "\0" in name:
            return None
        return next((p for root in self._folders if (p := root / f"{name}.yaml").is_file()), None)


def _parse(name: str, text: str, where: str) -> ConfFile:
    document, (group, _, option) = parse_yaml(text, where), name.rpartition("/")
    values: Layer = {}
    for keys, entry in document.entries.items():
        if values.setdefault(".".join(keys), entry) is not entry:
            raise BadInput(f"{entry.origin}: {'.'.join(keys)} is given twice.")
    header = re.match(r"(?:\s*#.*\n)*?\s*#\s*@package\s+(\S+)", text)
    package = header[1] if header else "_global_" if name.partition("/")[0] in GROUPS else None
    listed = values.pop("defaults", Entry([], where))
    if not isinstance(listed.value, list) or any(key.startswith("defaults.") for key in values):
        raise BadInput(f"{listed.origin}: defaults takes a list, such as [p1, _self_].")

    notes, defaults = [], []
    for key in [key for key in values if is_hydras(key)]:
        notes.append(note_on_hydras(key, values.pop(key).origin))
    for item in listed.value:
        words = str(next(iter(item), "") if isinstance(item, dict) else item).split()
        if words and is_hydras(words[-1]):
            notes.append(note_on_hydras(words[-1], listed.origin))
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
