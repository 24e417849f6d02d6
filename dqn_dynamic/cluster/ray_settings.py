"""The folder and the environment that Ray's processes start in."""

import os
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from dqn_dynamic.errors import BadInput
from dqn_dynamic.system.cache import cache_root
from dqn_dynamic.system.machine import show_bytes

_SINGLE_THREADED = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_LONGEST_TEMP_FOLDER = 18  # Ray's socket paths go below it, and must fit in 107 bytes
_TEMP_ROOM = 100e6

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


def ray_environment(scratch: Path | None, *ips: str) -> dict[str, str]:
    """The environment for one of Ray's processes, in which it contacts no outside host.

    Args:
        scratch: A temp folder, if the process will start a Ray node.
        ips: The node's own address, and the head's.
    """
    environment = os.environ | FAILURE_DETECTION | dict.fromkeys(_SINGLE_THREADED, "1")
    environment |= {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")]),
    }
    direct = [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "localhost", "127.0.0.1"]
    for name in ("no_proxy", "NO_PROXY", "no_grpc_proxy"):
        environment[name] = "*" if direct[0] == "*" else ",".join(filter(None, [*direct, *ips]))
    if ips and ips[0].startswith("127."):
        environment["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    if scratch:
        environment |= {
            "HOME": str(_stand_in_home(scratch)),
            "DQN_DYNAMIC_CACHE": str(cache_root()),
        }
    return environment


def scratch_folder() -> Path:
    """Makes a temp folder for Ray. With too little room in it, Ray would hang without a word."""
    usual = tempfile.gettempdir()
    for folder in (usual, "/tmp", "/var/tmp"):
        with suppress(OSError):
            is_short = len(os.fsencode(folder)) <= _LONGEST_TEMP_FOLDER
            if is_short and shutil.disk_usage(folder).free > _TEMP_ROOM:
                return Path(tempfile.mkdtemp(prefix="dqn", dir=folder))
    raise BadInput(
        f"Ray needs {show_bytes(_TEMP_ROOM)} in a temp folder, and neither {usual} nor /var/tmp "
        f"has that. Set TMPDIR to a path of up to {_LONGEST_TEMP_FOLDER} characters that does."
    )


def _stand_in_home(scratch: Path) -> Path:
    """Unless it finds one file at home, Ray asks cloud metadata services where it runs.

    The user's home is not ours to write to, so this one has that file and links to all the rest.
    """
    home = scratch / "home"
    home.mkdir()
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    with suppress(OSError):
        for entry in Path.home().iterdir():
            with suppress(FileExistsError):
                (home / entry.name).symlink_to(entry)
    return home
