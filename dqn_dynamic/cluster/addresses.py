"""The addresses under which a cluster's machines know each other."""

import ipaddress
import socket
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from dqn_dynamic.errors import BadInput

_CONNECT_SECONDS = 4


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
        raise BadInput(f"Cannot look up {host}: {error}.") from None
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
            raise ValueError("expected HOST:PORT, ray://HOST:PORT or auto")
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
