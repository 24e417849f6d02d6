"""A sweep's MLflow experiment, and `apply`, which brings a run to its description.

Each run keeps a `Record` of what we last wrote, in a tag that MLflow's pages hide. Whatever differs
from that record is the user's, and stays.
"""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from functools import partial
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname

from mlflow.entities import Metric, Param, RunTag, ViewType
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from dqn_dynamic import archive
from dqn_dynamic.errors import describe
from dqn_dynamic.store.inventory import key_of
from dqn_dynamic.tracking import view
from dqn_dynamic.tracking.view import COLOUR, NAME, NOTE, PARENT

_RECORD_TAG = "mlflow.dqn_dynamic.record"
_LINKS_TAG = "mlflow.dqn_dynamic.links"
_SEED_FILES = ("model", "code", "config.yaml")
_REPLACED = "replaced"
_PAGE_RUNS = 500
_LONGEST_PARAM = 6000
# The tags that versions 0.1.0 and 0.2.0 wrote, before runs had a record.
_OLD_TAGS = (
    *("trial", "arm", "level", "shown", "verdict", "error", "weights_sha256", "behaviour", "code"),
    *("version", "commit", "cpu", "host", "python", "numba", "numpy", "torch", "gpu", "cuda"),
    PARENT,
)


class Point(NamedTuple):
    metric: str
    value: float
    step: int
    seconds: float = 0.0  # since the run's start


@dataclass(frozen=True)
class Record:
    """What we have written to a run, or want to."""

    key: str  # what the run stands for: `report`, `arm ID`, `mean ID`, `seed ID N` or a candidate
    tags: dict[str, str]
    # Params and points cannot change, so a run is replaced if either of these two does.
    variant: str | None = None
    content: str | None = None  # names its final points, once they are known
    files: str | None = None  # names its artifacts


@dataclass(frozen=True)
class RunSpec:
    """A run as it should be. The functions are called only when the store lacks what they give."""

    record: Record
    status: str
    params: Callable[[], Mapping[str, str]] | None = None
    last_step: int = 0
    # The points after a step, or None if their file cannot be read.
    points: Callable[[int], list[Point] | None] = lambda _: []
    files: Callable[[], Mapping[str, Path | bytes]] = dict  # by their paths among the artifacts
    outdated_files: tuple[str, ...] = ()  # patterns of the artifacts that new files displace
    seconds: float | None = None  # how long it took
    heir: str | None = None  # the key of the run that gets the user's edits if this one is replaced


@dataclass
class Run:
    """A run as the store has it."""

    id: str
    status: str
    start_time: int
    location: str  # of its artifacts
    record: Record
    has_params: bool = False
    last_step: int = 0  # how far its points go, and at least 1 if it has any
    is_deleted: bool = False


class Experiment:
    """Our runs in one experiment, by their keys. Call `load` first."""

    def __init__(self, client: Any, stored: Any, checks_files: bool) -> None:
        self.client = client
        self.id = str(stored.experiment_id)
        self.runs: dict[str, Run] = {}
        self.checks_files = checks_files  # whether `apply` looks for the files that a record names
        self.upload_error: str | None = None
        self._tags = dict(stored.tags)

    def load(self, ids_today: Mapping[str, str]) -> Iterator[None]:
        """Lists the runs, and yields after each. `ids_today` renews the arms' ids in their keys."""
        runs = []
        for stored in self._stored_runs():
            if stored.data.tags.get("level") != _REPLACED:
                runs.append(_read_run(stored))
            elif stored.info.lifecycle_stage == "active":  # it came back with its experiment
                self.client.delete_run(stored.info.run_id)
            yield
        for run in sorted(filter(None, runs), key=lambda run: (run.is_deleted, -run.start_time)):
            key = " ".join(ids_today.get(word, word) for word in run.record.key.split())
            first = self.runs.setdefault(key, run)
            if first is not run:  # a replacement was cut short, or a request was sent twice
                self.retire(run, first)

    def set_tag(self, key: str, value: str) -> None:
        """Sets a tag of the experiment itself."""
        if self._tags.get(key, "") != value:
            self.client.set_experiment_tag(self.id, key, value)
            self._tags[key] = value

    def set_links(self, links: list[str]) -> None:
        """Puts our links in the experiment's description, around what the user has written."""
        self._tags = dict(self.client.get_experiment(self.id).tags)
        written = self._tags.get(_LINKS_TAG, "")
        description, line = view.with_links(self._tags.get(NOTE, ""), written, links)
        self.set_tag(NOTE, description)
        self.set_tag(_LINKS_TAG, line)

    def tags_now(self, run: Run) -> dict[str, str]:
        """A run's tags in the store, with the user's edits."""
        return dict(self.client.get_run(run.id).data.tags)

    def apply(self, spec: RunSpec) -> Run | None:
        """Makes, updates or replaces the run. Returns it, or None if its points cannot be read.

        Doing so twice, or after a crash, changes nothing more.
        """
        record = spec.record
        old = self.runs.get(record.key)
        run = old if old and _can_become(old.record, record) else None
        logged = run.last_step if run else 0
        points = spec.points(logged) if logged < spec.last_step else []
        if points is None:
            return None
        is_new = run is None
        if run is None:
            info = self.client.create_run(self.id, tags=record.tags | _record_tag(record)).info
            run = Run(info.run_id, info.status, info.start_time, info.artifact_uri, record)
            self.runs[record.key] = run
        self._restore(run)
        # A new run's record names its files in advance, which saves a transaction. They are known
        # to be there only once it has ended.
        is_ending = run.status == "RUNNING" and spec.status != "RUNNING"
        is_missing = is_new or is_ending or run.record.files != record.files
        if record.files and not self._upload(run, spec, is_missing):
            record = replace(record, files=None)
        self._write_record(run, record)
        self._log(run, spec, points)
        self._set_status(run, spec.status, spec.seconds)
        if old and old is not run:
            self.retire(old, self.runs[spec.heir or record.key])
        return run

    def remove(self, key: str) -> bool:
        """Deletes a run and returns True, unless the user has edited it. Its model goes anyway."""
        run = self.runs[key]
        is_edited = bool(_edits(self.tags_now(run), run.record))
        if folder := _local_path(run.location):  # a server's artifacts go with `mlflow gc`
            is_edited |= any(path.name not in _SEED_FILES for path in folder.glob("*"))
            self._delete_files(run, ("model",) if is_edited else _SEED_FILES)
        if not is_edited:
            self.retire(run, None)
            del self.runs[key]
        return not is_edited

    def _restore(self, run: Run) -> None:
        if run.is_deleted:
            self.client.restore_run(run.id)
            run.is_deleted = False

    def _write_record(self, run: Run, record: Record) -> None:
        """Changes the tags that still hold what we wrote last."""
        if record == run.record:
            return
        actual = self.tags_now(run)
        written = run.record.tags
        for key in written.keys() - record.tags.keys():
            if actual.get(key) == written[key]:
                self.client.delete_tag(run.id, key)
        changed = {
            key: value
            for key, value in record.tags.items()
            if value != written.get(key) and actual.get(key) in (written.get(key), None)
        }
        self._set_tags(run, changed | _record_tag(record))
        run.record = record

    def _set_tags(self, run: Run, tags: Mapping[str, str]) -> None:
        pairs = [RunTag(key, value) for key, value in tags.items()]
        self.client.log_batch(run.id, tags=pairs, synchronous=True)

    def _log(self, run: Run, spec: RunSpec, points: list[Point]) -> None:
        """The points go in one request, so that they land together or not at all."""
        params = spec.params() if spec.params and not run.has_params else {}
        if not params and not points:
            return
        metrics = [
            Metric(metric, value, run.start_time + int(1000 * seconds), step)
            for metric, value, step, seconds in points
        ]
        pairs = [Param(key, value[:_LONGEST_PARAM]) for key, value in params.items()]
        self.client.log_batch(run.id, metrics, pairs, synchronous=True)
        run.has_params = True
        if points:
            run.last_step = max(1, *(point.step for point in points))

    def _set_status(self, run: Run, status: str, seconds: float | None = None) -> None:
        if status == run.status:
            return
        if status == "RUNNING":
            self.client.update_run(run.id, status=status)
        else:
            end_time = None if seconds is None else run.start_time + int(1000 * seconds)
            self.client.set_terminated(run.id, status, end_time)
        run.status = status

    def retire(self, run: Run, heir: Run | None) -> None:
        """Deletes a run for good. Its page links to the heir, which gets any edits of the user.

        The heir's own edits stay as they are, and the two notes are joined.
        """
        self._restore(run)
        actual = self.tags_now(run)
        tags = {"level": _REPLACED, "shown": "no"}
        if heir:
            self._restore(heir)
            if edits := _edits(actual, run.record):
                self._hand_on(edits, heir)
            link = f"[Replaced: open the current run]({view.run_link(self.id, heir.id)})"
            tags[NOTE] = f"{link}\n\n{edits.get(NOTE, '')}".strip()
            tags[NAME] = f"(replaced) {actual.get(NAME, '')}"[: view.LONGEST_NAME]
        self._set_status(run, "KILLED" if run.status == "RUNNING" else run.status)
        self._set_tags(run, tags)
        self.client.delete_run(run.id)

    def _hand_on(self, edits: Mapping[str, str], heir: Run) -> None:
        actual = self.tags_now(heir)
        tags = {key: edits[key] for key in edits.keys() - _edits(actual, heir.record).keys()}
        note = actual.get(NOTE, "")
        if edits.get(NOTE, "") not in note:
            tags[NOTE] = f"{note}\n\n{edits[NOTE]}".strip()
        self._set_tags(heir, tags)

    def _upload(self, run: Run, spec: RunSpec, is_missing: bool) -> bool:
        """Returns whether the run has its files. A store that refuses them holds up no metric."""
        if not is_missing and not self.checks_files:
            return True
        if self.upload_error:
            return not is_missing
        files = spec.files()
        try:
            if is_missing or not all(self._has_file(run, *pair) for pair in files.items()):
                if spec.outdated_files:
                    self._delete_files(run, spec.outdated_files)
                for name, content in files.items():
                    self._put_file(run, name, content)
        except Exception as error:  # each kind of artifact store raises its own
            self.upload_error = describe(error)
        return not self.upload_error

    def _has_file(self, run: Run, name: str, content: Path | bytes) -> bool:
        size = content.stat().st_size if isinstance(content, Path) else len(content)
        if folder := _local_path(run.location):
            return (folder / name).exists() and (folder / name).stat().st_size == size
        listed = self.client.list_artifacts(run.id, name.rpartition("/")[0] or None)
        return any(file.path == name and file.file_size == size for file in listed)

    def _put_file(self, run: Run, name: str, content: Path | bytes) -> None:
        # The client would first fetch the whole run, and copy a model where a link takes no room.
        if folder := _local_path(run.location):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).unlink(missing_ok=True)
            if isinstance(content, bytes):
                (folder / name).write_bytes(content)
                return
            with suppress(OSError):
                os.link(content, folder / name)
                return
        with TemporaryDirectory() as scratch:
            if isinstance(content, bytes):
                file = Path(scratch, PurePosixPath(name).name)
                file.write_bytes(content)
                content = file
            self.client.log_artifact(run.id, content, name.rpartition("/")[0] or None)

    def _delete_files(self, run: Run, patterns: tuple[str, ...]) -> None:
        files = get_artifact_repository(run.location, tracking_uri=self.client.tracking_uri)
        for file in files.list_artifacts(None):
            if any(fnmatch(file.path, pattern) for pattern in patterns):
                files.delete_artifacts(file.path)

    def _stored_runs(self) -> Iterator[Any]:
        search = partial(self.client.search_runs, [self.id], "", ViewType.ALL, _PAGE_RUNS)
        yield from (page := search())
        while page.token:
            yield from (page := search(page_token=page.token))


def seed_content(weights_sha256: str, train_seconds: float) -> str:
    """Tells one training of a seed from another, whose seconds differ even if its weights agree."""
    return f"{weights_sha256[:16]} {train_seconds:.6g}"


def _can_become(written: Record, wanted: Record) -> bool:
    return written.variant in (None, wanted.variant) and written.content in (None, wanted.content)


def _record_tag(record: Record) -> dict[str, str]:
    return {_RECORD_TAG: json.dumps(vars(record), ensure_ascii=False)}


def _edits(actual: Mapping[str, str], record: Record) -> dict[str, str]:
    """The user's name, colour, tags and note, among a run's tags."""
    edits = {
        key: value
        for key, value in actual.items()
        if value != record.tags.get(key)
        and (key in (NAME, COLOUR) or not key.startswith("mlflow."))
    }
    if note := view.without_links(actual.get(NOTE, "")):
        edits[NOTE] = note
    return edits


def _read_run(stored: Any) -> Run | None:
    """None for a run that is not ours."""
    info = stored.info
    data = stored.data
    if _RECORD_TAG in data.tags:
        record: Record | None = Record(**json.loads(data.tags[_RECORD_TAG]))
    else:
        record = _old_record(data)
    if not record:
        return None
    run = Run(info.run_id, info.status, info.start_time, info.artifact_uri, record)
    run.has_params = bool(data.params)
    run.last_step = int(data.metrics.get("episode", 1 if data.metrics else 0))
    run.is_deleted = info.lifecycle_stage == "deleted"
    return run


def _old_record(data: Any) -> Record | None:
    """What version 0.1.0 or 0.2.0 wrote to a run, as far as its tags show."""
    tags = data.tags
    looks = tags.get("mlflow.dqn_dynamic.looks")
    ours = [*_OLD_TAGS] if looks else [*_OLD_TAGS, "seeds", "report"]
    if looks in (None, archive.digest([tags.get(NAME), tags.get(COLOUR)])):
        ours += [NAME, COLOUR]
    content = tags.get("mlflow.dqn_dynamic.content")
    variant = None
    if trial := key_of(tags.get("trial", "")):
        key = f"seed {trial[0]} {trial[1]}"
        variant = data.params.get("variant")
        if "train_seconds" in data.metrics:
            content = seed_content(tags.get("weights_sha256", ""), data.metrics["train_seconds"])
    elif re.fullmatch("[0-9a-f]{16,18}", tags.get("arm", "")):
        key = f"mean {tags['arm']}"
        content = "an arm and its mean in one run"
    elif "level" in tags and ("arm" in tags or tags["level"] == "report"):
        key = tags.get("arm", "report")
    else:
        return None
    written = {name: tags[name] for name in ours if name in tags}
    return Record(key, written, variant, content, tags.get("mlflow.dqn_dynamic.files"))


def _local_path(location: str) -> Path | None:
    return Path(url2pathname(urlsplit(location).path)) if location.startswith("file:") else None
