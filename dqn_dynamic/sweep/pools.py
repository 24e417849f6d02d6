"""Where slices run: on Ray, or in this very process."""

import ipaddress
import os
import secrets
import shutil
import socket
import tempfile
import time
import traceback
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import urlsplit

from dqn_dynamic.config.plan import Trial
from dqn_dynamic.errors import BadInput, Error, describe
from dqn_dynamic.sweep import worker
from dqn_dynamic.sweep.companion import CLOSED, Companion, Message
from dqn_dynamic.sweep.ray_settings import ray_environment
from dqn_dynamic.sweep.signals import Stop

_CONNECT_SECONDS, _JOIN_SECONDS = 4, 12
_MOST_RESTARTS = 2  # in a row, with no progress between them
_LONGEST_TEMP_FOLDER = 30  # Ray's socket paths go below it, and must fit in 107 bytes


class Pool(Protocol):
    """Answers each slice with one message: paused, finished, failed, lost or refused."""

    capacity: int

    def submit(self, trial: Trial, snapshot: bytes, seconds: float) -> None: ...

    def poll(self, timeout: float) -> list[Message]: ...

    def close(self) -> None: ...


class InProcessPool:
    capacity = 1

    def __init__(self, stop: Stop) -> None:
        self._stop = stop
        self._slices: list[tuple[Trial, bytes, float]] = []

    def submit(self, trial: Trial, snapshot: bytes, seconds: float) -> None:
        self._slices.append((trial, snapshot, seconds))

    def poll(self, timeout: float) -> list[Message]:
        trial, snapshot, seconds = self._slices.pop()
        config, fields = trial.config.model_dump(), {"trial": trial.name}
        try:
            kind, payload = worker.advance(config, snapshot, seconds, self._stop.requested)
        except Error as error:  # any other is left to the debugger
            fields |= {"reason": describe(error), "trace": traceback.format_exc()}
            return [Message("failed", fields)]
        return [Message(kind, fields, payload)]

    def close(self) -> None:
        pass


class RayPool:
    """Without an address, a private Ray on loopback that lives as long as this pool."""

    def __init__(self, address: str | None, workers: int | None) -> None:
        self._address, self._workers = address, workers
        self._own_ip = route_to(address) if address else "127.0.0.1"
        self._in_flight: set[str] = set()
        self._restarts = self.capacity = 0
        self.gpus: float | None = None  # until Ray is up
        self._start()

    def wait_until_joined(self, stop: Stop) -> None:
        deadline = time.monotonic() + _JOIN_SECONDS
        try:
            while self.gpus is None and not stop.requested():
                if time.monotonic() > deadline:
                    raise Error("no Ray head answered. Is that its port, and RAY_AUTH_TOKEN set?")
                self.poll(0.1)
        except Error as error:
            raise BadInput(f"Cannot join --address {self._address}: {error}") from None

    def submit(self, trial: Trial, snapshot: bytes, seconds: float) -> None:
        self._in_flight.add(trial.name)
        config, gpus = trial.config.model_dump(), trial.arm.settings.get("gpu_share")
        self._ray.send(
            "slice", snapshot, trial=trial.name, config=config, seconds=seconds, gpus=gpus
        )

    def poll(self, timeout: float) -> list[Message]:
        answers: list[Message] = []
        for message in self._ray.receive(timeout):
            if message.kind == "capacity":
                self._resize(**message.fields)
            elif message.kind in (CLOSED, "broken"):
                return answers + self._restart(message.fields.get("reason"))
            else:
                self._in_flight.discard(message.fields["trial"])
                answers.append(message)
                if message.kind in (worker.PAUSED, worker.FINISHED):
                    self._restarts = 0
        return answers

    def close(self) -> None:
        self._ray.dismiss(patience=1.0)
        self._log.close()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _resize(self, cpus: int, gpus: float, refused: int) -> None:
        if refused and not cpus:
            raise Error("Every worker was refused. Install the driver's dqn-dynamic on each node.")
        # On a cluster, one slice more than fits tells an autoscaler that there is work.
        self.capacity, self.gpus = min(self._workers or cpus + 1, cpus + bool(self._address)), gpus

    def _start(self) -> None:
        self._scratch = scratch_folder()
        loopback = bool(self._own_ip) and ipaddress.ip_address(self._own_ip).is_loopback
        environment = ray_environment(None if self._address else self._scratch, loopback)
        options: dict[str, Any] = {"address": self._address or "local"}
        if not self._address:
            environment |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
            options |= {
                "num_cpus": self._workers,
                "include_dashboard": False,
                "_temp_dir": str(self._scratch),
            }
        elif self._own_ip and "://" not in self._address:
            options["_node_ip_address"] = self._own_ip
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._ray = Companion("dqn_dynamic.sweep.dispatcher", environment, self._log)
        self._ray.send("start", options=options, scratch=str(self._scratch))

    def _restart(self, reason: str | None) -> list[Message]:
        never_joined = self._address and self.gpus is None
        if never_joined or self._restarts == _MOST_RESTARTS:
            self._log.seek(0)
            last_lines = self._log.read().decode(errors="replace").strip().splitlines()[-5:]
            raise Error(f"Ray stopped: {reason or ' '.join(last_lines) or 'it was killed'}")
        self.close()
        self._restarts, self.capacity = self._restarts + 1, 0
        self._start()
        lost, self._in_flight = self._in_flight, set()
        return [Message("lost", {"trial": name, "reason": "Ray stopped"}) for name in lost]


def usable_cpus() -> int:
    """Within a container's quota, the affinity mask and a Slurm allocation, which Ray ignores."""
    from joblib import cpu_count

    return int(min(cpu_count(), int(os.environ.get("SLURM_CPUS_ON_NODE", cpu_count()))))


def scratch_folder() -> Path:
    is_short = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_TEMP_FOLDER - len("/dqn12345678")
    return Path(tempfile.mkdtemp(prefix="dqn", dir=None if is_short else "/tmp"))


def route_to(address: str) -> str:
    """This machine's address as the cluster sees it. Ray would retry a dead address for minutes."""
    if address == "auto":
        return ""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if not parts.hostname or not parts.port or parts.scheme not in ("", "ray"):
            raise ValueError("expected HOST:PORT, ray://HOST:PORT or auto")
        with socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS) as probe:
            return str(probe.getsockname()[0])
    except (OSError, ValueError) as error:
        raise BadInput(f"Cannot reach --address {address}: {error}.") from None
