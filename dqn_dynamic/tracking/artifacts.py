"""A run's files. A store that cannot take them does not hold up its metrics."""

import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

Files = Mapping[str, Path | str]  # a file or a text, by its path among the artifacts


def upload(client: Any, run_id: str, location: str, files: Files) -> None:
    for name, content in files.items():
        if isinstance(content, str):
            if local := _local(location):  # the client would first fetch the whole run
                (local / name).parent.mkdir(parents=True, exist_ok=True)
                (local / name).write_text(content, encoding="utf-8")
            else:
                client.log_text(run_id, content, name)
        elif not _link(content, location, name):
            client.log_artifact(run_id, content, str(PurePosixPath(name).parent))


def are_there(client: Any, run_id: str, location: str, files: Files) -> bool:
    for name, content in files.items():
        if local := _local(location):
            size = (local / name).stat().st_size if (local / name).exists() else None
        else:
            listed = client.list_artifacts(run_id, name.rpartition("/")[0] or None)
            size = next((each.file_size for each in listed if each.path == name), None)
        if not size or (isinstance(content, Path) and size != content.stat().st_size):
            return False
    return True


def delete(location: str) -> None:
    """Those in this file system. A server's go with `mlflow gc`."""
    if local := _local(location):
        shutil.rmtree(local, ignore_errors=True)


def _link(file: Path, location: str, name: str) -> bool:
    """On the same file system, a second name for the trial's file takes no room."""
    if local := _local(location):
        with suppress(OSError):
            (local / name).parent.mkdir(parents=True, exist_ok=True)
            (local / name).unlink(missing_ok=True)
            os.link(file, local / name)
            return True
    return False


def _local(location: str) -> Path | None:
    return Path(url2pathname(urlsplit(location).path)) if location.startswith("file:") else None
