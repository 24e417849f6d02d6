"""A sweep's MLflow experiment: what it holds, and the few ways in which it can be changed."""

import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from mlflow.entities import Metric, Param, RunTag, ViewType
from mlflow.exceptions import MlflowException

from dqn_dynamic import archive
from dqn_dynamic.errors import Damaged
from dqn_dynamic.store.folder import SweepFolder
from dqn_dynamic.system.provenance import PROVENANCE
from dqn_dynamic.tracking import descriptions
from dqn_dynamic.tracking.points import Points
from dqn_dynamic.tracking.stores import Store

SWEEP_TAG, _INDEX_TAG = "dqn_dynamic.sweep", "dqn_dynamic.index"
PARENT, NAME, COLOUR = "mlflow.parentRunId", "mlflow.runName", "mlflow.runColor"
# MLflow's pages hide tags that begin with its own name.
CONTENT, LOOKS, FILES = (f"mlflow.dqn_dynamic.{name}" for name in ("content", "looks", "files"))
REPLACED = "replaced"
_OUR_TAGS = {
    *("trial", "arm", "level", "shown", "verdict", "error", "weights_sha256", "replaced_by"),
    *("seeds", "report", "behaviour", "code", *PROVENANCE),
}
_PAGE, _MAX_PARAM = 500, 6000


@dataclass
class Run:
    id: str
    status: str
    start_time: int
    location: str  # of its artifacts
    tags: dict[str, str]
    variant: str | None = None  # the one param that can go out of date
    episode: int = 0  # how far its points go
    seconds: float | None = None  # its training time, once that is logged
    is_deleted: bool = False


def find_experiment(client: Any, folder: SweepFolder) -> Any:
    query = f"tags.`{SWEEP_TAG}` = '{folder.identity()}'"
    return next(iter(client.search_experiments(ViewType.ALL, filter_string=query)), None)


class Experiment:
    """`runs` are ours and not replaced, by id. They come from the index, unless `is_thorough`."""

    def __init__(
        self,
        client: Any,
        folder: SweepFolder,
        store: Store,
        is_thorough: bool,
        beat: Callable[[], None],
    ) -> None:
        self.client, self._beat = client, beat
        self._index = folder.path / f".mlflow-{store.key}.json"
        found = find_experiment(client, folder) or self._create(folder, store)
        self.id, self._tags = str(found.experiment_id), dict(found.tags)
        self._location = str(found.artifact_location)
        if found.lifecycle_stage == "deleted":
            client.restore_experiment(self.id)
            is_thorough = True
        if is_thorough:
            self._begin_change()
        self.runs = self._indexed()
        searches = [(ViewType.ALL, f"tags.level != '{REPLACED}'")]
        if self.runs:  # only what a user may have changed since
            searches = [
                (ViewType.DELETED_ONLY, searches[0][1]),
                (ViewType.ALL, "tags.level = 'mean'"),
            ]
        self.runs |= {run.id: run for search in searches for run in self._search(*search)}

    def save_index(self) -> None:
        """It stands for the store until the next change, so that a launch need not list runs."""
        if not self._tags.get(_INDEX_TAG) or not self._index.exists():
            token, runs = uuid.uuid4().hex, [asdict(run) for run in self.runs.values()]
            index = {"token": token, "location": self._location, "runs": runs}
            archive.write(self._index, archive.versioned_json(index))
            self.set_tag(_INDEX_TAG, token)

    def set_tag(self, key: str, value: str) -> None:
        if self._tags.get(key, "") != value:
            self.client.set_experiment_tag(self.id, key, value)
            self._tags[key] = value

    def describe(self, run: Run | None, links: list[str], insist: bool = False) -> None:
        """The experiment, or a run. The user may have written there since it was read."""

        def is_current(tags: Mapping[str, str]) -> bool:
            text = tags.get(descriptions.TAG, "")
            return descriptions.with_links(text, links, insist) == text

        if not is_current(run.tags if run else self._tags):
            fresh = self.client.get_run(run.id).data if run else self.client.get_experiment(self.id)
            text = descriptions.with_links(fresh.tags.get(descriptions.TAG, ""), links, insist)
            if run:
                self.set_tags(run, {descriptions.TAG: text})
            else:
                self.set_tag(descriptions.TAG, text)

    def create(self, tags: Mapping[str, str | None]) -> Run:
        self._begin_change()
        given = {key: value for key, value in tags.items() if value is not None}
        info = self.client.create_run(self.id, tags=given).info
        run = Run(info.run_id, info.status, info.start_time, info.artifact_uri, given)
        self.runs[run.id] = run
        return run

    def set_tags(self, run: Run, tags: Mapping[str, str | None]) -> None:
        """None removes one."""
        changed = {key: value for key, value in tags.items() if run.tags.get(key) != value}
        if not changed:
            return
        self._begin_change()
        for key in [key for key, value in changed.items() if value is None]:
            self.client.delete_tag(run.id, key)
            del changed[key], run.tags[key]
        if changed:
            self.client.log_batch(run.id, tags=[RunTag(*pair) for pair in changed.items()])
            run.tags |= changed  # type: ignore[arg-type]

    def set_status(self, run: Run, status: str, end_time: int | None = None) -> None:
        if status != run.status:
            self._begin_change()
            if status == "RUNNING":
                self.client.update_run(run.id, status=status)
            else:
                self.client.set_terminated(run.id, status, end_time)
            run.status = status

    def log(
        self,
        run: Run,
        params: Mapping[str, str],
        points: Points,
        seconds: Callable[[int], float],
        tags: Mapping[str, str | None],
    ) -> None:
        """In one request, so that it lands whole. Points that are logged twice are the same."""
        self._begin_change()
        metrics = [
            Metric(key, value, run.start_time + int(1000 * seconds(step)), step)
            for key, (steps, values) in points.items()
            for step, value in zip(steps.tolist(), values.tolist(), strict=True)
            if not np.isnan(value)
        ]
        pairs = [Param(key, value[:_MAX_PARAM]) for key, value in params.items()]
        changed = {k: v for k, v in tags.items() if v is not None and run.tags.get(k) != v}
        self.client.log_batch(run.id, metrics, pairs, [RunTag(*pair) for pair in changed.items()])
        run.tags, run.variant = run.tags | changed, params.get("variant", run.variant)

    def restore(self, run: Run) -> None:
        if run.is_deleted:
            self._begin_change()
            self.client.restore_run(run.id)
            run.is_deleted = False
            run.tags.pop(FILES, None)

    def retire(self, run: Run, successor: Run | None) -> None:
        """Logged points cannot be taken back. What the user added goes to the run that follows."""
        self.restore(run)
        tags: dict[str, str | None] = {"level": REPLACED, "shown": None, "verdict": None}
        if successor:
            found = self.client.get_run(run.id).data.tags
            theirs = {
                k: v for k, v in found.items() if k not in _OUR_TAGS and not k.startswith("mlflow.")
            }
            if descriptions.note_in(description := found.get(descriptions.TAG, "")):
                theirs[descriptions.TAG] = description
            own_note = descriptions.note_in(successor.tags.get(descriptions.TAG, ""))
            if own_note and descriptions.TAG in theirs:
                theirs[descriptions.TAG] += f"\n\n{own_note}"
            self.set_tags(successor, theirs)
            link = f"[Replaced: open the current run]({self.link(successor)})"
            self.describe(run, [link], insist=True)
            tags |= {"replaced_by": successor.id, NAME: f"(replaced) {found.get(NAME, '')}"[:240]}
        self.set_status(run, "KILLED" if run.status == "RUNNING" else run.status)
        self.set_tags(run, tags)
        self.client.delete_run(run.id)
        del self.runs[run.id]

    def link(self, run: Run) -> str:
        return f"#/experiments/{self.id}/runs/{run.id}"

    def _begin_change(self) -> None:
        self.set_tag(_INDEX_TAG, "")

    def _indexed(self) -> dict[str, Run]:
        with suppress(FileNotFoundError, Damaged, KeyError, TypeError):
            index = archive.read_json(self._index)
            # In a copied folder, it would lead to the original's artifacts.
            if (index["token"], index["location"]) == (self._tags.get(_INDEX_TAG), self._location):
                return {run["id"]: Run(**run) for run in index["runs"]}
        self._begin_change()
        return {}

    def _create(self, folder: SweepFolder, store: Store) -> Any:
        identity, root = folder.identity(), store.artifact_root(folder.out)
        tags = {SWEEP_TAG: identity, "mlflow.experimentKind": "custom_model_development"}
        # The plain name may belong to the same sweep in somebody else's folder.
        for suffix in ("", f"-{identity[:6]}", f"-{identity}-{int(time.time())}"):
            try:
                name = store.experiment_name(folder.name) + suffix
                self.client.create_experiment(name, root and f"{root}/{identity}", tags)
            except MlflowException as error:
                if error.error_code != "RESOURCE_ALREADY_EXISTS":
                    raise
            if found := find_experiment(self.client, folder):
                return found
        raise MlflowException(f"no experiment could be made for {folder.name}")

    def _search(self, view: int, query: str) -> Iterator[Run]:
        token = None
        while True:
            page = self.client.search_runs([self.id], query, view, _PAGE, page_token=token)
            self._beat()
            for found in page:
                info, data = found.info, found.data
                if data.tags.keys() & {"trial", "arm"} or data.tags["level"] == "report":
                    yield Run(
                        *(info.run_id, info.status, info.start_time, info.artifact_uri, data.tags),
                        variant=data.params.get("variant"),
                        episode=int(data.metrics.get("episode", 0)),
                        seconds=data.metrics.get("train_seconds"),
                        is_deleted=info.lifecycle_stage == "deleted",
                    )
            if not (token := page.token):
                return
