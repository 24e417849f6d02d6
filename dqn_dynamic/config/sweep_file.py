"""A sweep's YAML file."""

from dataclasses import dataclass, field
from pathlib import Path

from dqn_dynamic.config.files import Entry, read_yaml, shipped
from dqn_dynamic.config.groups import Layer
from dqn_dynamic.config.schema import check_key
from dqn_dynamic.errors import BadInput, suggest

_SECTIONS = ("question", "axes", "settings", "variants")
_MAX_NAME_BYTES = 150


@dataclass
class SweepFile:
    name: str
    question: str = ""
    axes: Layer = field(default_factory=dict)
    settings: Layer = field(default_factory=dict)
    variants: dict[str, Layer] = field(default_factory=dict)


def find_sweep(target: str) -> Path:
    """A shipped sweep's name, or a file's path."""
    names = {path.stem: path for path in shipped("sweeps").glob("*.yaml")}
    if target in names:
        return names[target]
    if Path(target).is_file():
        return Path(target)
    nearby = (str(path) for path in Path(target).parent.glob("*.y*ml"))
    raise BadInput(f"There is no sweep or file {target}. {suggest(target, [*names, *nearby])}")


def read_sweep(path: Path) -> SweepFile:
    if path.stem.startswith((".", "mlflow")) or len(path.stem.encode()) > _MAX_NAME_BYTES:
        raise BadInput(f"{path}: a results folder cannot be named {path.stem}. Rename the file.")
    sweep, entries = SweepFile(path.stem), read_yaml(path)
    if not entries:
        raise BadInput(f"{path} is empty. A sweep file needs at least `axes:`.")
    for keys, entry in entries.items():
        match keys:
            case ("question",):
                sweep.question = str(entry.value or "")
            case ("axes", _, *_):
                _add(sweep.axes, keys[1:], entry)
            case ("settings", _, *_):
                _add(sweep.settings, keys[1:], entry)
            case ("variants", name) if not entry.value:
                sweep.variants[name] = {}
            case ("variants", name, _, *_):
                _add(sweep.variants.setdefault(name, {}), keys[2:], entry)
                if keys[2] in ("variant", "seed"):
                    raise BadInput(f"{entry.origin}: a variant cannot set {keys[2]}.")
            case ("settings" | "variants",) if not entry.value:
                pass
            case (section, *_) if section in _SECTIONS:
                shape = (
                    "one line of text" if section == "question" else "indented `key: value` lines"
                )
                raise BadInput(f"{entry.origin}: {'.'.join(keys)} takes {shape}.")
            case (section, *_):
                hint = suggest(section, _SECTIONS)
                raise BadInput(f"{entry.origin}: a sweep file has no section {section}. {hint}")
    if both := sweep.axes.keys() & sweep.settings.keys():
        key = min(both)
        raise BadInput(f"{sweep.settings[key].origin}: {key} is also an axis.")
    return sweep


def _add(layer: Layer, keys: tuple[str, ...], entry: Entry) -> None:
    key = ".".join(keys)
    check_key(key, entry.origin)
    if key in layer:
        raise BadInput(f"{entry.origin}: {key} is given twice.")
    layer[key] = entry
