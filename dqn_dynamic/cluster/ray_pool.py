"""Ray's workers as a pool. No wait in here is without an end."""

import math
import secrets
import shutil
import tempfile
import time
from collections.abc import Callable
from typing import Any

from dqn_dynamic.cluster.environment import (
    is_loopback,
    local_node,
    ray_environment,
    route_to,
    scratch_folder,
)
from dqn_dynamic.errors import BadInput, Error
from dqn_dynamic.system.processes import CLOSED, Child, Stop, last_words
from dqn_dynamic.training.worker import Job, Slice, State

_JOIN_SECONDS = 20
_START_SECONDS = 60  # of a private Ray
_SILENCE_SECONDS = 30  # Ray's driver reports every second
_OUTAGE_SECONDS = 90  # that a cluster's head may be away
_WORK_SECONDS = 900  # without any answer: time for an autoscaler to start a node
_MOST_RESTARTS = 2  # of a private Ray, in a row, with no progress between them
_LARGEST_REQUEST = 1000
# One machine needs no metrics, nor ten reports a second of its resources.
_QUIET = {
    "RAY_enable_metrics_collection": "0",
    "RAY_raylet_report_resources_period_milliseconds": "1000",
}


class ClusterLost(Error):
    """The cluster has gone, or does no work."""


class RayPool:
    """A scheduler's pool with up to `workers` jobs at once, on the cluster at `address`.

    Without an address, it starts a private Ray on loopback, which lives as long as this pool.
    """

    def __init__(
        self, address: str | None, workers: int | None, say: Callable[[str], None]
    ) -> None:
        self._address = address
        self._workers = workers
        self._say = say
        self._own_ip = "127.0.0.1"
        if address:
            self._own_ip = "" if address == "auto" else route_to(address)
        self._in_flight: dict[str, float] = {}  # the GPUs of each slice
        self._restarts = 0
        self._gpus = 0.0
        self._lacks = ""  # "CPU" or "GPU", while the work has to wait for one
        self._heard_at: float | None = None
        self._idle_seconds = 0.0  # since the last slice came back
        self._patience = 0.0  # the seconds for which Ray may still be silent
        self._start()

    def wait_until_joined(self, stop: Stop) -> None:
        """Waits for the cluster's first answer. Without one, the address is bad input."""
        try:
            while not self._is_up and not stop.requested():
                self.poll(0.1)
        except Error as error:
            raise BadInput(f"Cannot join --address {self._address}: {error}") from None

    def has_room(self, gpus: float) -> bool:
        has_gpu = not gpus or sum(self._in_flight.values()) + gpus <= self._gpus + 1e-9
        return len(self._in_flight) < self.capacity and has_gpu

    def expect(self, trials: int, gpus: float) -> None:
        """Tells a cluster's autoscaler of all the work that is left."""
        if self._address:
            cpus = min(trials, self._workers or _LARGEST_REQUEST)
            self._ray.send("demand", CPU=cpus, GPU=math.ceil(gpus * cpus / max(trials, 1)))
        if self._is_up:
            lacked = self._lacks
            self._lacks = ""
            if trials and not self.capacity:
                self._lacks = "CPU"
            elif gpus and not self._gpus:
                self._lacks = "GPU"
            if self._lacks and self._lacks != lacked:
                minutes = _WORK_SECONDS // 60
                self._say(f"Ray has no {self._lacks} yet. Waiting up to {minutes} minutes for one.")

    def submit(self, name: str, job: Job, gpus: float) -> None:
        self._in_flight[name] = gpus
        # Only built-in types travel, so that a node without this package can still say so.
        fields = job._asdict() | {"sources": [tuple(source) for source in job.sources]}
        self._ray.send("slice", name=name, job_kind=type(job).__name__, job=fields, gpus=gpus)

    def poll(self, timeout: float) -> list[tuple[str, Slice]]:
        began = time.monotonic()
        messages = self._ray.receive(timeout)
        # Time in which this process did not listen, as under Ctrl-Z, is not held against Ray.
        waited = min(time.monotonic() - began, 1.0)
        self._idle_seconds += waited
        self._patience -= waited
        answers: list[tuple[str, Slice]] = []
        for kind, fields in messages:
            if kind in (CLOSED, "broken"):
                return answers + self._restart(fields.get("reason"))
            self._heard_at = time.monotonic()
            self._patience = _SILENCE_SECONDS
            if kind == "capacity":
                self._resize(**fields)
            else:
                answers.append(self._answer(**fields))
        if self._patience < 0:
            return answers + self._restart(self._silence())
        if self._idle_seconds > _WORK_SECONDS:
            cause = f"has had no {self._lacks}" if self._lacks else "is busy, or its workers hang"
            raise ClusterLost(f"No work was done for {_WORK_SECONDS // 60} minutes: Ray {cause}.")
        return answers

    def release(self) -> None:
        """Tells Ray to end, without waiting for it as `close` does."""
        self._ray.close()

    def close(self) -> None:
        self._ray.dismiss(patience=1.5)
        self._log.close()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _answer(
        self, name: str, state: str, node: str = "", host: str = "", **fields: Any
    ) -> tuple[str, Slice]:
        done = Slice(State(state), **fields)
        del self._in_flight[name]
        if done.state is State.REFUSED and node not in self._refused_nodes:
            self._refused_nodes.add(node)
            self._say(f"The workers on {host} will not be used: that node {done.reason}.")
        elif done.state is not State.LOST:
            self._restarts = 0
            self._idle_seconds = 0.0
        return name, done

    def _resize(self, cpus: int, gpus: float) -> None:
        if self._refused_nodes and not cpus:
            advice = "Install the same version of dqn-dynamic on every node as on this machine"
            if not self._address:
                advice = "dqn-dynamic's source files changed during the sweep, so run it again"
            raise Error(f"No worker has the same code as this command. {advice}.")
        self.capacity = min(self._workers or cpus, cpus)
        self._gpus = gpus
        self._is_up = True

    def _start(self) -> None:
        self._scratch = scratch_folder()
        address = self._address
        own_ip = self._own_ip
        options: dict[str, Any] = {}
        if not address:
            environment = ray_environment(self._scratch, own_ip)
            environment |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
            environment |= _QUIET
            environment["TMPDIR"] = str(self._scratch)
            options = {"num_cpus": self._workers, "include_dashboard": False}
            options["_temp_dir"] = str(self._scratch)
        else:
            if own_ip and "://" not in address:
                if is_loopback(own_ip):  # The head is here, but its nodes know it by another name.
                    address, own_ip = local_node(address.rpartition(":")[2]) or (address, own_ip)
                options["_node_ip_address"] = own_ip
            environment = ray_environment(None, *filter(None, [own_ip]))
        self._log = tempfile.TemporaryFile(dir=self._scratch)  # noqa: SIM115
        # Ray lets workers import from the driver's folder, so that is an empty one.
        self._ray = Child("dqn_dynamic.cluster.ray_driver", environment, self._log, self._scratch)
        options["address"] = address or "local"
        self._ray.send("start", options=options, scratch=str(self._scratch))
        self._is_up = False
        self.capacity = 0
        self._refused_nodes: set[str] = set()
        self._patience = _JOIN_SECONDS if address else _START_SECONDS

    def _silence(self) -> str:
        if self._is_up:
            return "it no longer answers."
        if not self._address:
            return f"it did not start in {_START_SECONDS} s. Its log ends: {last_words(self._log)}"
        if self._own_ip and not local_node(self._address.rpartition(":")[2]):
            return "no node of that cluster runs on this machine. Start one, or use `submit ray`."
        return "no Ray head answered. Check the port, and that RAY_AUTH_TOKEN is the cluster's."

    def _restart(self, reason: str | None) -> list[tuple[str, Slice]]:
        reason = reason or f"it was killed. Its log ends: {last_words(self._log)}"
        if not self._address:
            if self._restarts == _MOST_RESTARTS:
                raise Error(
                    f"Ray failed {_MOST_RESTARTS + 1} times in a row. The last time: {reason}"
                )
        elif self._heard_at is None:
            raise Error(reason)
        elif time.monotonic() > self._heard_at + _OUTAGE_SECONDS - _JOIN_SECONDS:
            raise ClusterLost(f"The Ray head at {self._address} is gone, and has not come back.")
        elif self._is_up:
            self._say(f"Lost the Ray cluster at {self._address}. Trying to join it again.")
        self.close()
        self._restarts += 1
        self._start()
        lost = [(name, Slice(State.LOST, reason="Ray was restarted")) for name in self._in_flight]
        self._in_flight.clear()
        return lost
