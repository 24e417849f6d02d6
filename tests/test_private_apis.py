"""Internals that we lean on. pyproject.toml caps these libraries, and these fail if one moves.

MLflow's view JSON and local storage are tested in a browser, in tracking/test_ui.py. Numba's
pipeline and cache run under every kernel.
"""

import inspect
import sqlite3
import tomllib
from contextlib import closing

from dqn_dynamic.cluster.ray_driver import IDLE_SERVICES
from dqn_dynamic.tracking import embedded
from tests.commands import ROOT


def test_these_libraries_are_capped():
    required = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    for name in ("hydra-core", "mlflow", "numba", "ray"):
        assert any(line.startswith(name) and ",<" in line for line in required)


def test_rays_node_still_starts_the_services_that_we_switch_off():
    from ray._private.node import Node

    assert all(f"self.{name}(" in inspect.getsource(Node) for name in IDLE_SERVICES)


def test_rays_raylet_still_shows_its_addresses():
    from ray._private.services import start_raylet

    source = inspect.getsource(start_raylet)
    assert "--gcs-address=" in source
    assert "--node_ip_address=" in source


def test_mlflows_tables_and_server_variables(tmp_path):
    from mlflow.server import constants

    embedded.create(tmp_path / "mlflow.db")
    with closing(sqlite3.connect(tmp_path / "mlflow.db")) as database:
        query = (
            "SELECT version_num, artifact_location, artifact_uri FROM alembic_version, experiments"
        )
        assert database.execute(f"{query} LEFT JOIN runs USING (experiment_id)").fetchone()
    variables = {"_MLFLOW_SERVER_FILE_STORE", "_MLFLOW_SERVER_ARTIFACT_ROOT"}
    assert variables <= {value for value in vars(constants).values() if isinstance(value, str)}


def test_mlflows_artifact_repository_deletes_files_which_its_client_cannot(tmp_path):
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    (tmp_path / "figures").mkdir()
    (tmp_path / "figures/old.png").touch()
    get_artifact_repository(tmp_path.as_uri(), tracking_uri=None).delete_artifacts("figures")
    assert not (tmp_path / "figures").exists()


def test_hydras_parser_takes_our_range_and_its_loader_gives_a_defaults_list():
    from hydra._internal.config_loader_impl import ConfigLoaderImpl
    from hydra.core.override_parser.overrides_parser import create_functions

    assert list(create_functions().definitions["range"].parameters) == ["start", "stop", "step"]
    parameters = inspect.signature(ConfigLoaderImpl.compute_defaults_list).parameters
    assert list(parameters) == ["self", "config_name", "overrides", "run_mode"]
