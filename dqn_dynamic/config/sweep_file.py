"""A sweep's YAML file."""

from dataclasses import dataclass, field

from dqn_dynamic.config.files import Entry, Layer, parse_yaml
from dqn_dynamic.config.overrides import is_hydra_key, note_on_hydra_key
from dqn_dynamic.errors import BadInput, suggest

_SECTIONS = ("question", "axes", "settings", "variants", "compare", "code", "tune")


@dataclass
class SweepFile:
    """The sections of a sweep file, as they are written."""

    question: str = ""
    axes: Layer = field(default_factory=dict)
    settings: Layer = field(default_factory=dict)
    variants: dict[str, Layer] = field(default_factory=dict)
    compare: Layer = field(default_factory=dict)
    tune: Layer = field(default_factory=dict)
    code: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def parse_sweep(text: str, where: str) -> SweepFile:
    """Reads a sweep file's `text`. Error messages call the file `where`."""
    sweep = SweepFile()
    document = parse_yaml(text, where)
    if not document.entries:
        raise BadInput(f"{where} is empty. A sweep file needs at least `axes:`.")
    for keys, entry in document.entries.items():
        match keys:
            case ("question",):
                sweep.question = str(entry.value or "")
            case ("code",):
                listed = entry.value if isinstance(entry.value, list) else [entry.value]
                sweep.code = [str(file) for file in listed if file is not None]
            case ("compare", "reference", arm):
                earlier = sweep.compare.get("reference", Entry({}, entry.origin))
                sweep.compare["reference"] = Entry(
                    earlier.value | {arm: str(entry.value)}, earlier.origin
                )
            case ("axes" | "settings" | "compare" | "tune" as section, _, *_):
                _add(getattr(sweep, section), keys[1:], entry)
            case ("variants", name) if not entry.value:
                sweep.variants[name] = {}
            case ("variants", name, _, *_):
                _add(sweep.variants.setdefault(name, {}), keys[2:], entry)
                if keys[2] in ("variant", "seed"):
                    raise BadInput(f"{entry.origin}: a variant cannot set {keys[2]}.")
            case ("settings" | "variants" | "compare",) if not entry.value:
                pass
            case (section, *_) if section in _SECTIONS:
                shape = {"question": "one line of text", "code": "a list of files"}.get(
                    section, "indented `key: value` lines"
                )
                raise BadInput(f"{entry.origin}: {'.'.join(keys)} takes {shape}.")
            case _ if is_hydra_key(".".join(keys)):
                sweep.notes.append(note_on_hydra_key(".".join(keys), entry.origin))
            case (section, *_) if section not in document.anchors:
                hint = suggest(section, _SECTIONS)
                raise BadInput(f"{entry.origin}: a sweep file has no section {section}. {hint}")
    if both := sweep.axes.keys() & sweep.settings.keys():
        key = min(both)
        raise BadInput(f"{sweep.settings[key].origin}: {key} is also an axis.")
    return sweep


def _add(layer: Layer, keys: tuple[str, ...], entry: Entry) -> None:
    key = ".".join(keys).lstrip("+")
    if key in layer:
        raise BadInput(f"{entry.origin}: {key} is given twice.")
    layer[key] = entry
