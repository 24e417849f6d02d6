"""The peer for tracked sweeps: a trivial Hydra application that logs one curve to MLflow."""

import os
import time

import hydra
from mlflow import MlflowClient
from mlflow.entities import Metric
from omegaconf import DictConfig


@hydra.main(version_base=None)
def trial(config: DictConfig) -> None:
    client = MlflowClient(os.environ["MLFLOW_TRACKING_URI"])
    run, now = client.create_run("0").info.run_id, int(time.time() * 1000)
    client.log_param(run, "seed", config.seed)
    for start in (0, 1000):
        client.log_batch(
            run, [Metric("win_rate", 0.5, now, step) for step in range(start, start + 1000)]
        )
    client.set_terminated(run)


if __name__ == "__main__":
    trial()
