"""Finding and reading YAML files, with errors that name the file and the line."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from dqn_dynamic.errors import BadInput
from dqn_dynamic.version import PACKAGE

MAX_FILE_BYTES = 256 * 1024
_MAX_DEPTH = 10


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


@dataclass(frozen=True)
class Entry:
    value: Any
    origin: str  # where the user wrote it, for error messages


def shipped(folder: str) -> Path:
    """`conf` or `sweeps`: a wheel has them inside the package, and a checkout beside it."""
    packaged = PACKAGE / "shipped" / folder
    return packaged if packaged.exists() else PACKAGE.parent / folder


def read_yaml(path: Path) -> dict[tuple[str, ...], Entry]:
    """Each value that is not a mapping, by its path of keys."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise BadInput(f"{path} is larger than the limit of {MAX_FILE_BYTES // 1024} KiB.")
        _refuse_blow_ups(content, path)
        loader = _Loader(content)
        root = loader.get_single_node()
        if not isinstance(root, yaml.MappingNode | None):
            raise BadInput(f"{path}, line 1: expected lines of the form `key: value`.")
        return dict(_entries(loader, root, (), path)) if root else {}
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        raise BadInput(f"{path}, {_explain(error, content)}") from None
    except yaml.YAMLError:
        raise BadInput(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        raise BadInput(f"{path}: {error}.") from None


def _explain(error: yaml.MarkedYAMLError, content: bytes) -> str:
    text = f"line {_line(error.problem_mark)}: broken YAML: {error.problem}"
    if error.context_mark:
        text += f" {error.context} from line {_line(error.context_mark)}"
    if re.search(rb"^ *\t|:(\xc2\xa0|\xe3\x80\x80)", content, re.MULTILINE):
        text += ". The file has a tab or a special space where YAML needs plain spaces"
    return f"{text}."


def _line(mark: Any) -> int:
    return int(mark.line) + 1


def _refuse_blow_ups(content: bytes, path: Path) -> None:
    depth = 0
    for event in yaml.parse(content, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > _MAX_DEPTH or isinstance(event, yaml.AliasEvent):
            problem = "nested too deeply" if depth > _MAX_DEPTH else "aliases are not supported"
            raise BadInput(f"{path}, line {_line(event.start_mark)}: {problem}.")


def _entries(
    loader: _Loader, mapping: yaml.MappingNode, keys: tuple[str, ...], path: Path
) -> Iterator[tuple[tuple[str, ...], Entry]]:
    seen = set()
    for key, node in mapping.value:
        name, origin = str(key.value), f"{path}, line {_line(key.start_mark)}"
        if name in seen:
            raise BadInput(f"{origin}: {name} is given twice.")
        seen.add(name)
        if isinstance(node, yaml.MappingNode) and node.value:
            yield from _entries(loader, node, (*keys, name), path)
        else:
            yield (*keys, name), Entry(loader.construct_object(node, deep=True), origin)
