"""Stored files: replaced atomically, versioned, and checked when read. Nothing is pickled.

An *archive* is an .npz file with one more member, which holds its metadata as JSON. Functions
that read one take its path or its bytes.
"""

import fnmatch
import hashlib
import io
import json
import math
import os
import uuid
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from dqn_dynamic.errors import Damaged, Error

FORMAT = 3
PARTIAL_SUFFIX = ".partial"
_META = "meta.json"

Meta = dict[str, Any]
Arrays = dict[str, np.ndarray]
NamedArrays = Iterable[tuple[str, np.ndarray]]


def write(path: Path, content: bytes, arrays: NamedArrays | None = None) -> None:
    """Writes `content`, and adds `arrays` to it if it is an archive.

    Readers see the old file or the whole new one, also after a crash or on a full disk.
    """
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        with _writing(path):
            path.parent.mkdir(exist_ok=True)  # No more than that: the sweep may have been moved.
            with _synced(partial, "w+b") as file:
                file.write(content)
                if arrays is not None:
                    _add_arrays(file, arrays)
            partial.replace(path)
    finally:
        if partial.exists():
            partial.unlink()


def append(path: Path, content: bytes) -> None:
    with _writing(path), _synced(path, "ab") as file:
        file.write(content)


def digest(value: Any) -> str:
    """16 hex digits that stand for any value that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def versioned_json(meta: Meta) -> bytes:
    """`meta` as the content of a file, with the format's number."""
    text = json.dumps({"format": FORMAT, **meta}, ensure_ascii=False)
    return text.encode(errors="backslashreplace")  # JSON reads back a name that was undecodable.


def read_json(path: Path) -> Meta:
    """What `versioned_json` wrote. A newer format is refused."""
    with _reading(path):
        return _parse(path.read_bytes(), path)


def pack(meta: Meta, arrays: Arrays | NamedArrays) -> bytes:
    """The bytes of a new archive."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(_META, versioned_json(meta))
    _add_arrays(buffer, arrays.items() if isinstance(arrays, dict) else arrays)
    return buffer.getvalue()


def read_meta(source: Path | bytes, verify: bool = False) -> Meta:
    """An archive's metadata. With `verify`, every member is checked against its checksum."""
    with _reading(source), _open(source) as archive:
        meta = _parse(archive.read(_META), source)
        if verify and (broken := archive.testzip()):
            raise ValueError(f"{broken} fails its checksum")
        return meta


def read_array(source: Path | bytes, name: str) -> np.ndarray:
    """One of an archive's arrays."""
    with _reading(source), _open(source) as archive:
        return _read_member(archive, f"{name}.npy")


def read_arrays(source: Path | bytes, prefix: str = "") -> Arrays:
    """The arrays whose names start with `prefix`, by the rest of their names."""
    with _reading(source), _open(source) as archive:
        return {
            name[len(prefix) : -len(".npy")]: _read_member(archive, name)
            for name in archive.namelist()
            if name.startswith(prefix) and name != _META
        }


def read_blocks(source: Path | bytes, prefix: str, name: str = "") -> NamedArrays:
    """As `read_arrays`, or only the array with that name, in blocks of rows of about 1 MB."""
    with _reading(source), _open(source) as archive:
        for member in fnmatch.filter(archive.namelist(), f"{prefix}{name or '*'}.npy"):
            with archive.open(member) as file:
                np.lib.format.read_magic(file)
                (rows, *shape), _, dtype = np.lib.format.read_array_header_1_0(file)
                row_bytes = dtype.itemsize * math.prod(shape)
                block_rows = max(1, 2**20 // max(1, row_bytes))
                for first in range(0, max(1, rows), block_rows):
                    count = min(block_rows, rows - first)
                    block = np.frombuffer(file.read(count * row_bytes), dtype)
                    yield member[len(prefix) : -len(".npy")], block.reshape(count, *shape)


def array_names(source: Path | bytes) -> list[str]:
    with _reading(source), _open(source) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist() if name != _META]


def _add_arrays(file: IO[bytes], arrays: NamedArrays) -> None:
    with zipfile.ZipFile(file, "a", compresslevel=1) as archive:
        for name, array in arrays:
            # Dense floats would shrink by a tenth, for more time than a short trial can spare.
            is_dense = array.dtype.kind == "f" and 4 * np.count_nonzero(array) > array.size
            archive.compression = zipfile.ZIP_STORED if is_dense else zipfile.ZIP_DEFLATED
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def _read_member(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        member.read()  # The checksum is tested at the member's end.
        return array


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
def _synced(path: Path, mode: str) -> Iterator[IO[bytes]]:
    with path.open(mode) as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Error(f"Cannot write {path}: {error.strerror}. What was stored is intact.") from None


@contextmanager
def _reading(source: Path | bytes) -> Iterator[None]:
    try:
        yield
    except (Error, FileNotFoundError, PermissionError, MemoryError):
        raise
    except Exception as error:  # zipfile, JSON and NumPy each have many ways to reject bytes.
        raise Damaged(f"{_name(source)} is damaged ({error})") from None
