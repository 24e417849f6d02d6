import os

import pytest
from filelock import FileLock

from dqn_dynamic.tracking.stores import mlflow_environment
from tests.commands import STUDY, Launch, hashes

os.environ.update(mlflow_environment())
for inherited in ("MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_NAME"):
    os.environ.pop(inherited, None)


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory, worker_id):
    """A finished sweep that nothing was done to. Tests copy it before they change it."""
    shared = tmp_path_factory.getbasetemp()
    out = (shared if worker_id == "master" else shared.parent) / "undisturbed"
    with FileLock(f"{out}.lock"):
        if not out.exists():
            Launch("sweep", *STUDY, "--out", out).succeed()
    assert len(hashes(out)) == 4
    return out


@pytest.fixture(autouse=True)
def _no_launch_outlives_its_test():
    yield
    Launch.end_all()
