"""Which MLflow store to use, opening it, and which of its experiments is a folder's."""

import os
import platform
import re
import uuid
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from dqn_dynamic.archive import digest
from dqn_dynamic.errors import BadInput, Damaged, redact
from dqn_dynamic.store.folder import Say, SweepFolder
from dqn_dynamic.tracking import embedded

_SERVERS = ("http", "https", "databricks", "databricks-uc", "uc")
_DATABASES = ("sqlite", "postgresql", "mysql", "mssql")

# An experiment's tags: its folder's id, where that folder is, and whether it has gone from there.
_SWEEP_TAG = "dqn_dynamic.sweep"
_FOLDER_TAG = "dqn_dynamic.folder"
_HOST_TAG = "dqn_dynamic.host"
_GONE_TAG = "dqn_dynamic.gone"

_NO_OUTSIDE_CONTACT = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
_UNLESS_SET = {
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    # One call to a dead server would otherwise block for minutes. The mirror retries by itself.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
    # Or a connection would outlive a database that has been set aside.
    "MLFLOW_SQLALCHEMYSTORE_POOL_RECYCLE": "30",
}


def mlflow_environment() -> dict[str, str]:
    """For the processes of ours that import MLflow. A caller's own is never changed."""
    return _UNLESS_SET | dict(os.environ) | _NO_OUTSIDE_CONTACT


@dataclass(frozen=True)
class Store:
    """A tracking store, and how our experiments are named in it."""

    uri: str | None = None  # None stands for the store inside the results folder
    prefix: str = ""  # of its experiments' names

    @classmethod
    def chosen(cls, uri: str | None, prefix: str | None, say: Say) -> Self:
        """From what was given, or else from MLflow's own variables."""
        if not uri and (uri := os.environ.get("MLFLOW_TRACKING_URI")) and _is_refused_folder(uri):
            say(f"MLFLOW_TRACKING_URI={uri} is ignored, as MLflow no longer supports file stores.")
            uri = None
        if uri:
            _check(uri)
        return cls(uri or None, prefix or os.environ.get("MLFLOW_EXPERIMENT_NAME", ""))

    @property
    def key(self) -> str:
        """Names its files in a sweep's folder."""
        return digest(self.uri and redact(self.uri))[:8]

    def shown(self, out: Path) -> str:
        """Its name in messages, without a password."""
        return redact(self.uri) if self.uri else str(embedded.database(out))

    def variables(self) -> dict[str, str]:
        """The environment variables that choose this store."""
        both = {"MLFLOW_TRACKING_URI": self.uri, "MLFLOW_EXPERIMENT_NAME": self.prefix}
        return {name: value for name, value in both.items() if value}

    def open(self, out: Path, say: Say, is_thorough: bool = False) -> Any:
        """Returns an `MlflowClient`. With `is_thorough`, `mlflow.db` is checked first."""
        from mlflow import MlflowClient

        if not self.uri:
            embedded.prepare(out, say, is_thorough)
        elif self.uri.startswith("sqlite:///") and not urlsplit(self.uri).query:
            embedded.create(Path(self.uri.removeprefix("sqlite:///")).resolve())
        return MlflowClient(self.uri or embedded.uri(out))

    def find_experiment(self, client: Any, folder: SweepFolder) -> Any:
        """The experiment that mirrors the folder at its present place, or None."""
        twins = _experiments(client, f"= '{folder.identity()}'")
        path = folder.out.resolve() / folder.name
        return next((twin for twin in twins if self._home(twin, folder.out) == path), None)

    def claim_experiment(self, client: Any, folder: SweepFolder) -> Any:
        """The folder's experiment, which is restored, renamed or made as needed.

        A folder's id follows it when it is renamed or moved, but also when it is copied. So it
        takes over an experiment with its id only if that one's own folder is no longer there.
        """
        identity = folder.identity()
        twins = _experiments(client, f"= '{identity}'")
        own = self.find_experiment(client, folder)
        own = own or next((twin for twin in twins if self._is_gone(twin, folder.out)), None)
        for other in _experiments(client, "LIKE '%'"):
            if not own or other.experiment_id != own.experiment_id:
                self._mark_if_gone(client, other, folder.out)
        place = {_FOLDER_TAG: folder.name}  # enough for a store that moves with its folders
        if self.uri:
            place = {_FOLDER_TAG: str(folder.out.resolve() / folder.name)}
            place[_HOST_TAG] = platform.node()
        if not own:
            # A server stores artifacts itself. With a bare database they go beside the results.
            is_bare = not self.uri or _scheme(self.uri) in _DATABASES
            location = f"{embedded.artifact_root(folder.out)}/{identity}" if is_bare else None
            tags = {_SWEEP_TAG: identity, "mlflow.experimentKind": "custom_model_development"}
            name = self._free_name(client, folder)
            return client.get_experiment(client.create_experiment(name, location, tags | place))
        if own.lifecycle_stage == "deleted":
            client.restore_experiment(own.experiment_id)
        if own.tags.get(_GONE_TAG) or self._home(own, folder.out).name != folder.name:
            client.rename_experiment(own.experiment_id, self._free_name(client, folder))
        for key, value in (place | {_GONE_TAG: ""}).items():
            if own.tags.get(key, "") != value:
                client.set_experiment_tag(own.experiment_id, key, value)
        return client.get_experiment(own.experiment_id)

    def _home(self, experiment: Any, out: Path) -> Path:
        """Where its folder was last seen. Versions 0.1.0 and 0.2.0 left only its name to tell."""
        name = experiment.name.rpartition("/")[2]
        name = name.removesuffix(f"-{experiment.tags[_SWEEP_TAG][:6]}")
        return Path(out.resolve(), experiment.tags.get(_FOLDER_TAG, name))

    def _is_gone(self, experiment: Any, out: Path) -> bool:
        with suppress(OSError, Damaged):
            folder = SweepFolder(self._home(experiment, out))
            return bool(folder.identity() != experiment.tags[_SWEEP_TAG])
        return True

    def _mark_if_gone(self, client: Any, experiment: Any, out: Path) -> None:
        """Frees its name, and ends its runs. A shared store also holds other people's sweeps."""
        tags = experiment.tags
        is_local = not self.uri or tags.get(_HOST_TAG) == platform.node()
        home = self._home(experiment, out)
        if tags.get(_GONE_TAG) or not is_local or home.parent != out.resolve():
            return
        if not self._is_gone(experiment, out):
            return
        number = experiment.experiment_id
        if is_deleted := experiment.lifecycle_stage == "deleted":  # it still holds its name
            client.restore_experiment(number)
        client.set_experiment_tag(number, _FOLDER_TAG, tags.get(_FOLDER_TAG, home.name))
        for run in client.search_runs([number], "status = 'RUNNING'"):
            client.set_terminated(run.info.run_id, "KILLED")
        client.rename_experiment(number, f"{experiment.name} (folder gone, {number})")
        client.set_experiment_tag(number, _GONE_TAG, "yes")
        if is_deleted:
            client.delete_experiment(number)

    def _free_name(self, client: Any, folder: SweepFolder) -> str:
        """The plain name may belong to somebody else's sweep."""
        name = f"{self.prefix.rstrip('/')}/{folder.name}" if self.prefix else folder.name
        for suffix in ("", f"-{folder.identity()[:6]}"):
            if not client.get_experiment_by_name(name + suffix):
                return name + suffix
        return f"{name}-{uuid.uuid4().hex[:12]}"


def _experiments(client: Any, condition: str) -> list[Any]:
    """Ours whose folder's id meets the condition, the oldest first, with the deleted ones."""
    from mlflow.entities import ViewType

    query = f"tags.`{_SWEEP_TAG}` {condition}"
    order = ["creation_time ASC"]
    return list(client.search_experiments(ViewType.ALL, filter_string=query, order_by=order))


def _scheme(uri: str) -> str:
    return match[1] if (match := re.match(r"([a-z][a-z0-9-]*)(\+\w+)?(:|$)", uri)) else ""


def _is_refused_folder(uri: str) -> bool:
    is_folder = uri.startswith("file:") or (":" not in uri and uri not in _SERVERS)
    return is_folder and os.environ.get("MLFLOW_ALLOW_FILE_STORE", "").lower() not in ("true", "1")


def _check(uri: str) -> None:
    """A URI that may hold a password in the wrong place is not repeated."""
    if login := re.match(r"[^:]*://([^/:]*:.*)@", uri, re.DOTALL):
        user_or_host, _, rest = login[1].partition(":")
        is_port = re.fullmatch(r"\d+/.*", rest) and "@" not in user_or_host + rest  # an @ in a path
        if re.search(r"[@/?#\s\[\]]", rest) and not is_port:
            raise BadInput(
                "The tracking URI's password has a character that a URI cannot hold as it is. "
                "Percent-encode it (@ is %40, # is %23), or set MLFLOW_TRACKING_PASSWORD."
            )
    plugins = (plugin.name for plugin in entry_points(group="mlflow.tracking_store"))
    is_folder = uri.startswith("file:") or ":" not in uri
    is_known = is_folder or _scheme(uri) in (*_SERVERS, *_DATABASES) or _scheme(uri) in plugins
    if not is_known or _is_refused_folder(uri):
        raise BadInput(
            f"MLflow cannot use the tracking URI {'given' if '@' in uri else redact(uri)}. "
            "It should look like http://HOST:5000, postgresql://... or sqlite:///FILE."
        )
