"""The environment that Ray's processes start in."""

import os
import site
from pathlib import Path

from dqn_dynamic.version import cache_root

_SINGLE_THREADED = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")

# With Ray's defaults, a node that is cut off is waited for for six minutes.
FAILURE_DETECTION = {
    "RAY_health_check_period_ms": "2000",
    "RAY_health_check_timeout_ms": "3000",
    "RAY_health_check_failure_threshold": "4",
    "RAY_grpc_client_keepalive_time_ms": "10000",
    "RAY_grpc_client_keepalive_timeout_ms": "10000",
    "RAY_grpc_keepalive_time_ms": "10000",
    "RAY_grpc_keepalive_timeout_ms": "10000",
}


def ray_environment(home: Path | None, loopback_only: bool) -> dict[str, str]:
    """`home` is an empty folder, for processes that will start a Ray node."""
    environment = os.environ | FAILURE_DETECTION | dict.fromkeys(_SINGLE_THREADED, "1")
    environment |= {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    }
    if loopback_only:
        environment["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    if home:
        # Unless it finds this file at home, Ray asks cloud metadata services where it runs.
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        environment |= {"HOME": str(home), "DQN_DYNAMIC_CACHE": str(cache_root().absolute())}
        environment["PYTHONUSERBASE"] = site.getuserbase()
    return environment
