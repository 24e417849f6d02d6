"""Which MLflow store to use, and opening it."""

import os
import re
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from dqn_dynamic.archive import digest
from dqn_dynamic.errors import BadInput
from dqn_dynamic.store.folder import Say
from dqn_dynamic.system.passwords import redact
from dqn_dynamic.tracking import embedded

_SERVERS = ("http", "https", "databricks", "databricks-uc", "uc")
_DATABASES = ("sqlite", "postgresql", "mysql", "mssql")

NO_OUTSIDE_CONTACT = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
_UNLESS_SET = {
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    # One call to a dead server would otherwise block for minutes. The mirror retries by itself.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
}


def mlflow_environment() -> dict[str, str]:
    """For the processes of ours that import MLflow. A caller's own is never changed."""
    return _UNLESS_SET | dict(os.environ) | NO_OUTSIDE_CONTACT


@dataclass(frozen=True)
class Store:
    uri: str | None = None  # None stands for the store inside the results folder
    prefix: str = ""  # of its experiments' names

    @classmethod
    def chosen(cls, uri: str | None, prefix: str | None, say: Say) -> Self:
        """From what was given, or else from MLflow's own variables."""
        if not uri and (uri := os.environ.get("MLFLOW_TRACKING_URI")) and _is_refused_folder(uri):
            say(f"MLFLOW_TRACKING_URI={uri} is a file store, which MLflow refuses. Ignoring it.")
            uri = None
        if uri:
            _check(uri)
        return cls(uri or None, prefix or os.environ.get("MLFLOW_EXPERIMENT_NAME", ""))

    @property
    def key(self) -> str:
        """Names its files in a sweep's folder."""
        return digest(self.uri and redact(self.uri))[:8]

    def shown(self, out: Path) -> str:
        return redact(self.uri) if self.uri else str(embedded.database(out))

    def experiment_name(self, sweep: str) -> str:
        return f"{self.prefix.rstrip('/')}/{sweep}" if self.prefix else sweep

    def artifact_root(self, out: Path) -> str | None:
        """A server stores artifacts itself; with a bare database they go beside the results."""
        is_bare = not self.uri or _scheme(self.uri) in _DATABASES
        return embedded.artifact_root(out) if is_bare else None

    def variables(self) -> dict[str, str]:
        both = {"MLFLOW_TRACKING_URI": self.uri, "MLFLOW_EXPERIMENT_NAME": self.prefix}
        return {name: value for name, value in both.items() if value}

    def open(self, out: Path, say: Say, is_thorough: bool = False) -> Any:
        from mlflow import MlflowClient

        if not self.uri:
            embedded.prepare(out, say, is_thorough)
        elif self.uri.startswith("sqlite:///") and not urlsplit(self.uri).query:
            embedded.create(Path(self.uri.removeprefix("sqlite:///")).resolve())
        return MlflowClient(self.uri or embedded.uri(out))


def _scheme(uri: str) -> str:
    return found[1] if (found := re.match(r"([a-z][a-z0-9-]*)(\+\w+)?(:|$)", uri)) else ""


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
    plugins = (each.name for each in entry_points(group="mlflow.tracking_store"))
    is_folder = uri.startswith("file:") or ":" not in uri
    is_known = is_folder or _scheme(uri) in (*_SERVERS, *_DATABASES) or _scheme(uri) in plugins
    if not is_known or _is_refused_folder(uri):
        raise BadInput(
            f"MLflow cannot use the tracking URI {'given' if '@' in uri else redact(uri)}. "
            "It should look like http://HOST:5000, postgresql://... or sqlite:///FILE."
        )
