"""Reading a user's YAML files and sweep files, with errors that name the file and the line."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from dqn_dynamic.errors import BadInput, suggest
from dqn_dynamic.registry import SETTINGS
from dqn_dynamic.settings import show

MAX_FILE_BYTES = 256 * 1024
_MAX_DEPTH = 10
_MAX_VALUES = 200_000
_INSTEAD_OF_HYDRA_KEYS = {
    "launcher": "Trials always run on Ray. For a cluster, use `dqn-dynamic submit` or --address",
    "sweeper": "List the values under `axes:` in a sweep file, or on the command line",
    "searchpath": "Name the folder with --config-dir",
}
_SECTIONS = ("question", "axes", "settings", "variants", "compare", "code", "tune", "phases")
_SHAPES = {
    "question": "one line of text",
    "code": "a list of files",
    "phases": "indented lines such as `5000: {q.epsilon: 0.05}`",
}


class _Loader(yaml.CSafeLoader):
    """Reads numbers as YAML 1.2 and Hydra's overrides do: `1e-3` is one, and `010` is ten."""


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), "-+.0123456789"
)
_Loader.add_implicit_resolver("tag:yaml.org,2002:int", re.compile(r"\d+$"), "0")
_Loader.add_constructor(
    "tag:yaml.org,2002:int",
    lambda _, node: int(node.value) if re.fullmatch(r"[-+]?\d[\d_]*", node.value) else node.value,
)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


@dataclass(frozen=True)
class Entry:
    """A value that the user gave."""

    value: Any
    origin: str  # where the user wrote it, for error messages


Layer = dict[str, Entry]  # by dotted key


def refusal(error: ValidationError, values: Layer, prefix: str = "") -> BadInput:
    """Says which of the `values`, whose keys begin with `prefix`, was wrong, and where it is."""
    problem: Any = error.errors()[0]
    if not problem["loc"]:  # Several settings do not fit together.
        return BadInput(str(problem["ctx"]["error"]))
    path = prefix + ".".join(map(str, problem["loc"]))
    key = next(key for key in values if f"{path}.".startswith(f"{key}."))
    entry = values[key]
    rule = problem["msg"].replace("Input should", "it should") + "."
    if problem["type"] == "list_type":
        rule = "it should be a list in brackets, such as [a,b]."
    elif problem["type"] == "literal_error":
        choices = re.findall("'(.*?)'", problem["ctx"]["expected"])
        rule += f" {suggest(str(entry.value), choices)}" if choices else ""
    shown = repr(entry.value) if isinstance(entry.value, str) else show(entry.value)
    return BadInput(f"{entry.origin}: {key} cannot be {shown[:80]}: {rule}")


@dataclass(frozen=True)
class Document:
    """A YAML file, flattened."""

    entries: dict[tuple[str, ...], Entry]  # each value that is not a mapping, by its path of keys
    anchors: set[str]  # the top-level keys whose value is repeated by an alias


def _decode_yaml(content: bytes) -> str:
    return content.decode(json.detect_encoding(content))  # YAML's encodings are JSON's


def read_text(
    path: Path, decode: Callable[[bytes], str] = _decode_yaml, limit: int = MAX_FILE_BYTES
) -> str:
    """The text of a user's file of at most `limit` bytes. Any trouble with it is BadInput."""
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
        if len(content) > limit:
            raise BadInput(f"{path} is larger than the limit of {limit // 1024:,} KiB.")
        return decode(content)
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from None
    except (UnicodeError, SyntaxError):  # Python's source decoder raises either
        raise BadInput(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def parse_yaml(text: str, name: str) -> Document:
    """Parses `text` within the limits on its size. Error messages call the file `name`."""
    try:
        _refuse_too_large(text, name)
        loader = _Loader(text)
        if (root := loader.get_single_node()) is None:
            return Document({}, set())
        if not isinstance(root, yaml.MappingNode):
            raise BadInput(f"{name}, line 1: expected lines of the form `key: value`.")
        uses = Counter(map(id, _nodes(root)))
        anchors = {str(key.value) for key, node in root.value if uses[id(node)] > 1}
        _refuse_doubled_keys(root, name)
        return Document(dict(_entries(loader, root, (), name)), anchors)
    except yaml.MarkedYAMLError as error:
        raise BadInput(f"{name}, {_explain(error, text)}") from None
    except yaml.YAMLError:
        raise BadInput(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        raise BadInput(f"{name}: {error}.") from None


def _explain(error: yaml.MarkedYAMLError, text: str) -> str:
    problem = f"line {_line(error.problem_mark)}: broken YAML: {error.problem}"
    if error.context_mark:
        problem += f" {error.context} from line {_line(error.context_mark)}"
    if re.search("^ *\t|:[\xa0\u3000]", text, re.MULTILINE):
        problem += ". The file has a tab or a special space where YAML needs plain spaces"
    return f"{problem}."


def _line(mark: Any) -> int:
    return int(mark.line) + 1


def _refuse_too_large(text: str, name: str) -> None:
    """Counts the values that aliases stand for, without expanding them."""
    count = 0
    sizes: dict[str | None, int] = {}  # by anchor
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _Loader):
        problem = ""
        count += 1
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, count))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, began = opened.pop()
            sizes[anchor] = count - began
        elif isinstance(event, yaml.AliasEvent):
            count += sizes.get(event.anchor, 0)
            if any(anchor == event.anchor for anchor, _ in opened):
                problem = "an alias cannot be used inside its own anchor"
        if len(opened) > _MAX_DEPTH:
            problem = "nested too deeply"
        elif count > _MAX_VALUES:
            problem = f"with its aliases, it passes the limit of {_MAX_VALUES:,} values"
        if problem:
            raise BadInput(f"{name}, line {_line(event.start_mark)}: {problem}.")


def _nodes(root: yaml.Node) -> list[yaml.Node]:
    nodes = [root]
    for node in nodes:
        if isinstance(node, yaml.CollectionNode):
            nodes += [part[1] if isinstance(part, tuple) else part for part in node.value]
    return nodes


def _refuse_doubled_keys(root: yaml.Node, name: str) -> None:
    for mapping in (node for node in _nodes(root) if isinstance(node, yaml.MappingNode)):
        seen = set()
        for key, _ in mapping.value:
            if str(key.value) in seen:
                raise BadInput(f"{name}, line {_line(key.start_mark)}: {key.value} is given twice.")
            seen.add(str(key.value))


def _entries(
    loader: _Loader, mapping: yaml.MappingNode, keys: tuple[str, ...], name: str
) -> Iterator[tuple[tuple[str, ...], Entry]]:
    if len(keys) > _MAX_DEPTH:
        raise BadInput(f"{name}, line {_line(mapping.start_mark)}: nested too deeply.")
    loader.flatten_mapping(mapping)  # puts what `<<` brings first, so that the rest wins
    for word, (key, node) in {str(pair[0].value): pair for pair in mapping.value}.items():
        if isinstance(node, yaml.MappingNode) and node.value:
            yield from _entries(loader, node, (*keys, word), name)
        else:
            origin = f"{name}, line {_line(key.start_mark)}"
            yield (*keys, word), Entry(loader.construct_object(node, deep=True), origin)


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
            case ("phases", _, _, *_):
                _add(sweep.settings, keys, entry)
            case ("variants", name) if not entry.value:
                sweep.variants[name] = {}
            case ("variants", name, _, *_):
                _add(sweep.variants.setdefault(name, {}), keys[2:], entry)
                if keys[2] in ("variant", "seed"):
                    raise BadInput(f"{entry.origin}: a variant cannot set {keys[2]}.")
            case ("settings" | "variants" | "compare" | "phases",) if not entry.value:
                pass
            case (section, *_) if section in _SECTIONS:
                shape = _SHAPES.get(section, "indented `key: value` lines")
                raise BadInput(f"{entry.origin}: {'.'.join(keys)} takes {shape}.")
            case _ if is_hydra_key(".".join(keys)):
                sweep.notes.append(note_on_hydra_key(".".join(keys), entry.origin))
            case (section, *_) if section not in document.anchors:
                is_setting = ".".join(keys) in SETTINGS
                hint = "Put it under `settings:`." if is_setting else suggest(section, _SECTIONS)
                raise BadInput(f"{entry.origin}: a sweep file has no section {section}. {hint}")
    if both := sweep.axes.keys() & sweep.settings.keys():
        key = min(both)
        raise BadInput(f"{sweep.settings[key].origin}: {key} is also an axis.")
    return sweep


def is_hydra_key(key: str) -> bool:
    """Whether it configures Hydra itself."""
    return key.lstrip("/").startswith(("hydra.", "hydra/"))


def note_on_hydra_key(key: str, origin: str) -> str:
    """Says that the key is ignored. One that would have run other jobs is refused."""
    for word, advice in _INSTEAD_OF_HYDRA_KEYS.items():
        if key.lstrip("/")[len("hydra.") :].startswith(word):
            raise BadInput(f"{origin}: {key} is not used. {advice}.")
    return f"{origin}: {key} is ignored. Results go where --out and --name say."


def _add(layer: Layer, keys: tuple[str, ...], entry: Entry) -> None:
    key = ".".join(keys).lstrip("+")
    if key in layer:
        raise BadInput(f"{entry.origin}: {key} is given twice.")
    layer[key] = entry
