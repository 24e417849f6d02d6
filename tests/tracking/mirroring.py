"""Mirroring a sweep in this process, and reading MLflow as a user would."""

from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from dqn_dynamic.registry import default_of
from dqn_dynamic.settings import show
from dqn_dynamic.tracking import view
from dqn_dynamic.tracking.handle import Task
from dqn_dynamic.tracking.process import Mirror
from dqn_dynamic.tracking.stores import Store
from tests.commands import client

_CURRENT_LEVELS = ("arm", "mean", "seed", "candidate")
_COMPARED_TAGS = ("level", "shown", "verdict", "error", "weights_sha256")


def mirror(folder, task=Task.SYNC, is_live=False):
    """Brings the store beside the folder up to date, as `sync`, `clean` or a launch would."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    # MLflow keeps a connection for each path, and a test may have put another database there.
    for engine in SqlAlchemyStore._engine_map.values():
        engine.dispose()
    messages = []
    one = Mirror(folder, Store(), task, messages.append)
    assert one.update(is_live)
    one.release()
    assert not one.problem
    assert one.is_whole, messages


def experiment_of(folder):
    return Store().find_experiment(client(folder.out), folder)


def runs_of(folder, level=None):
    """The sweep's runs that are not deleted, by name."""
    query = f"tags.level = '{level}'" if level else ""
    runs = client(folder.out).search_runs([experiment_of(folder).experiment_id], query)
    return sorted(runs, key=lambda run: run.info.run_name)


def artifacts_of(run):
    """The folder that holds a run's artifacts."""
    return Path(url2pathname(urlsplit(run.info.artifact_uri).path))


def mlflow_view(folder):
    """What MLflow shows of the current plan, by each run's level and name.

    It is equal for two folders with the same plan and trials, whatever their histories. So it
    leaves out ids, times, seconds, the sweep's name, and colours, which each sweep has a shade of.
    """
    mlflow = client(folder.out)
    runs = {run.info.run_id: run for run in runs_of(folder)}

    def label(run):
        return run.data.tags["level"], run.info.run_name.removesuffix(f" · {folder.name}")

    description = experiment_of(folder).tags[view.NOTE]
    shown = {"answer": description.partition("[Open the report")[2].partition("](#")[0]}
    for run in (run for run in runs.values() if run.data.tags["level"] in _CURRENT_LEVELS):
        curves = {
            metric: sorted(
                (point.step, point.value)
                for point in mlflow.get_metric_history(run.info.run_id, metric)
            )
            for metric in run.data.metrics
            if not metric.startswith(("train_seconds", "episode"))
        }
        parent = run.data.tags.get(view.PARENT)
        assert label(run) not in shown, f"{label(run)} has two runs"
        shown[label(run)] = {
            "status": run.info.status,
            "parent": parent and label(runs[parent]),
            # A seed has a param at its default only if the sweep listed it at the time.
            "params": {k: v for k, v in run.data.params.items() if v != show(default_of(k))},
            "tags": {key: run.data.tags.get(key) for key in _COMPARED_TAGS},
            "curves": curves,
        }
    return shown
