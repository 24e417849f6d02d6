"""Where Ray's processes start: their addresses, their temp folder and their environment."""

import ipaddress
import os
import shutil
import socket
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from dqn_dynamic.errors import BadInput
from dqn_dynamic.system.cache import cache_root
from dqn_dynamic.system.machine import show_bytes

_CONNECT_SECONDS = 4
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


def is_loopback(ip: str) -> bool:
    return ipaddress.ip_address(ip).is_loopback


def free_port(ip: str) -> int:
    """A port at which nothing listens just now."""
    with socket.create_server((ip, 0)) as server:
        return int(server.getsockname()[1])


def public_ip(host: str, peer: str | None = None) -> str:
    """The address by which other machines reach `host`. Debian resolves its own to 127.0.1.1."""
    try:
        ips = socket.gethostbyname_ex(host)[2]
    except (OSError, UnicodeError) as error:
        raise BadInput(f"Cannot find the address of the host {host}: {error}.") from None
    if host == "localhost" or host in ips:
        return ips[0]
    return next((ip for ip in (*ips, *_own_ips(peer)) if not is_loopback(ip)), ips[0])


def route_to(address: str) -> str:
    """This machine's address as the cluster sees it.

    An address that does not answer is refused at once. Ray would try it for minutes.
    """
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if not parts.hostname or not parts.port or parts.scheme not in ("", "ray"):
            raise ValueError("it must be HOST:PORT, ray://HOST:PORT or auto")
        with socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS) as probe:
            return str(probe.getsockname()[0])
    except (OSError, ValueError) as error:
        raise BadInput(f"Cannot reach --address {address}: {error}.") from None


def local_node(port: str) -> tuple[str, str] | None:
    """The head's address and its own, as a Ray node on this machine knows them."""
    for process in psutil.process_iter(["name", "cmdline"]):
        if process.info["name"] == "raylet":
            options = dict(word.partition("=")[::2] for word in process.info["cmdline"] or ())
            if options.get("--gcs-address", "").endswith(f":{port}"):
                return options["--gcs-address"], options["--node_ip_address"]
    return None


def _own_ips(peer: str | None) -> list[str]:
    """This machine's addresses, with that on the way to `peer` first. Nothing is sent."""
    toward_peer = []
    if peer:
        with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.connect((peer, 9))
            toward_peer.append(probe.getsockname()[0])
    routes = [line.split() for line in Path("/proc/net/route").read_text().splitlines()[1:]]
    addresses = psutil.net_if_addrs()
    return toward_peer + [
        address.address
        for interface, *_ in sorted(routes, key=lambda route: route[1] != "00000000")
        for address in addresses.get(interface, ())
        if address.family == socket.AF_INET
    ]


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
        f"Ray needs a temp folder with {show_bytes(_TEMP_ROOM)} free and a path of at most "
        f"{_LONGEST_TEMP_FOLDER} characters, and neither {usual} nor /var/tmp will do. "
        "Set TMPDIR to such a folder."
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
