"""Stored files: replaced atomically, versioned, and checked when read. Nothing is pickled."""

import hashlib
import io
import json
import os
import uuid
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dqn_dynamic.errors import Damaged, Error

if TYPE_CHECKING:
    import numpy as np

FORMAT = 2
PARTIAL_SUFFIX = ".partial"
_META = "meta.json"

Meta = dict[str, Any]


def write(path: Path, content: bytes) -> None:
    """Readers see the old file or the whole new one, also after a crash or on a full disk."""
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        with _writing(path):
            path.parent.mkdir(exist_ok=True)  # but no more: a sweep's folder may have been moved
            _put(partial, content, "wb")
            partial.replace(path)
    finally:
        if partial.exists():
            partial.unlink()


def append(path: Path, content: bytes) -> None:
    with _writing(path):
        _put(path, content, "ab")


def _put(path: Path, content: bytes, mode: str) -> None:
    with path.open(mode) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Error(f"Cannot write {path}: {error.strerror}. What was stored is intact.") from None


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def versioned_json(meta: Meta) -> bytes:
    return json.dumps({"format": FORMAT, **meta}, ensure_ascii=False).encode(
        errors="backslashreplace"  # which JSON reads back: a name that the locale could not decode
    )


def read_json(path: Path) -> Meta:
    with _reading(path):
        return _parse(path.read_bytes(), path)


def pack(meta: Meta, arrays: "dict[str, np.ndarray]") -> bytes:
    """An .npz file with one more member, which holds `meta`."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(_META, versioned_json(meta))
    return extended(buffer.getvalue(), arrays.items())


def extended(content: bytes, arrays: "Iterable[tuple[str, np.ndarray]]") -> bytes:
    import numpy as np

    buffer = io.BytesIO(content)
    with zipfile.ZipFile(buffer, "a", compresslevel=1) as archive:
        for name, array in arrays:
            # Dense floats would shrink by a tenth, for more time than a short trial can spare.
            is_dense = array.dtype.kind == "f" and 4 * np.count_nonzero(array) > array.size
            archive.compression = zipfile.ZIP_STORED if is_dense else zipfile.ZIP_DEFLATED
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    return buffer.getvalue()


def read_meta(source: Path | bytes, verify: bool = False) -> Meta:
    """With `verify`, every member is checked against its checksum."""
    with _reading(source), _open(source) as archive:
        meta = _parse(archive.read(_META), source)
        if verify and (broken := archive.testzip()):
            raise ValueError(f"{broken} fails its checksum")
        return meta


def read_arrays(source: Path | bytes, prefix: str = "") -> "dict[str, np.ndarray]":
    """The arrays whose names start with `prefix`, by the rest of their names."""
    import numpy as np

    with _reading(source), _open(source) as archive:
        return {
            name[len(prefix) : -len(".npy")]: np.load(
                io.BytesIO(archive.read(name)), allow_pickle=False
            )
            for name in archive.namelist()
            if name.startswith(prefix) and name != _META
        }


def array_names(source: Path | bytes) -> list[str]:
    with _reading(source), _open(source) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist() if name != _META]


def _open(source: Path | bytes) -> zipfile.ZipFile:
    return zipfile.ZipFile(source if isinstance(source, Path) else io.BytesIO(source))


def _parse(content: bytes, source: Path | bytes) -> Meta:
    meta: Meta = json.loads(content)
    if meta["format"] > FORMAT:
        raise Error(f"{_name(source)} has format {meta['format']}: upgrade dqn-dynamic to read it.")
    return meta


def _name(source: Path | bytes) -> str:
    return str(source) if isinstance(source, Path) else "A snapshot"


@contextmanager
def _reading(source: Path | bytes) -> Iterator[None]:
    try:
        yield
    except (Error, FileNotFoundError, PermissionError, MemoryError):
        raise
    except Exception as error:  # zipfile, JSON and NumPy each have many ways to reject bytes
        raise Damaged(f"{_name(source)} is damaged ({error})") from None
