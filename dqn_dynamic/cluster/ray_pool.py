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
from dqn_dynamic.system.processes import CLOSED, Child, Message, Stop, last_words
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
        self._refusals: set[str] = set()
        self._restarts = self.capacity = 0
        self._gpus = 0.0
        self._has_joined = False
        self._lacks = ""  # "CPU" or "GPU", while the work has to wait for one
        self._heard_at = self._answered_at = self._listened_at = self._deadline = time.monotonic()
        self._start()

    def wait_until_joined(self, stop: Stop) -> None:
        """Waits for the cluster's first answer. Without one, the address is bad input."""
        try:
            while not self._has_joined and not stop.requested():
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
        lacks = "CPU" if trials and not self.capacity else "GPU" if gpus and not self._gpus else ""
        if self._is_up and lacks and lacks != self._lacks:
            self._say(
                f"Ray has no {lacks} yet. Waiting up to {_WORK_SECONDS // 60} minutes for one."
            )
        self._lacks = lacks if self._is_up else self._lacks

    def submit(self, name: str, job: Job, gpus: float) -> None:
        self._in_flight[name] = gpus
        fields = job._asdict()
        large = [key for key, value in fields.items() if isinstance(value, bytes)]
        form = {"kind": type(job).__name__, "fields": fields, "large": large}
        self._ray.send("slice", *map(fields.pop, large), name=name, job=form, gpus=gpus)

    def poll(self, timeout: float) -> list[tuple[str, Slice]]:
        answers: list[tuple[str, Slice]] = []
        began = time.monotonic()
        messages = self._ray.receive(timeout)
        for message in messages:
            if message.kind == "capacity":
                self._resize(**message.fields)
            elif message.kind in (CLOSED, "broken"):
                return answers + self._restart(message.fields.get("reason"))
            else:
                answers.append(self._answer(message))
        self._count_from(began, was_heard=bool(messages))
        if time.monotonic() > self._deadline:
            return answers + self._restart(self._silence())
        if time.monotonic() > self._answered_at + _WORK_SECONDS:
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

    def _count_from(self, began: float, was_heard: bool) -> None:
        """Time in which this process did not listen, as under Ctrl-Z, is not held against Ray."""
        now = time.monotonic()
        away = now - self._listened_at - min(now - began, 1.0)
        self._listened_at = now
        self._deadline += away
        self._answered_at += away
        if was_heard:
            self._heard_at = now
            self._deadline = now + _SILENCE_SECONDS

    def _answer(self, message: Message) -> tuple[str, Slice]:
        fields = message.fields
        state = State(fields["state"])
        del self._in_flight[fields["name"]]
        if state is State.REFUSED and fields["node"] not in self._refusals:
            self._refusals.add(fields["node"])
            self._say(f"Refusing the workers on {fields['host']}: it {fields['reason']}.")
        elif state is not State.LOST:
            self._restarts = 0
            self._answered_at = time.monotonic()
        snapshot, curves = message.payloads or (b"", b"")
        done = Slice(state, snapshot, curves, fields["reason"], fields.get("trace", ""))
        return fields["name"], done

    def _resize(self, cpus: int, gpus: float, refused: int) -> None:
        if refused and not cpus:
            advice = "Install the driver's dqn-dynamic on each node"
            if not self._address:
                advice = "The sources were edited during the sweep, so run it again"
            raise Error(f"Every worker was refused. {advice}.")
        self.capacity = min(self._workers or cpus, cpus)
        self._gpus = gpus
        self._is_up = self._has_joined = True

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
        self._listened_at = time.monotonic()
        self._deadline = self._listened_at + (_JOIN_SECONDS if address else _START_SECONDS)

    def _silence(self) -> str:
        if self._is_up:
            return "it no longer answers"
        if not self._address:
            return (
                f"it did not start in {_START_SECONDS} s. Its last words: {last_words(self._log)}"
            )
        if self._own_ip and not local_node(self._address.rpartition(":")[2]):
            return "no node of that cluster runs on this machine. Start one, or use `submit ray`"
        return "no Ray head answered. Is that its port, and RAY_AUTH_TOKEN set?"

    def _restart(self, reason: str | None) -> list[tuple[str, Slice]]:
        reason = reason or f"it was killed. Its last words: {last_words(self._log)}"
        if not self._address:
            if self._restarts == _MOST_RESTARTS:
                raise Error(f"Ray stopped: {reason}")
        elif not self._has_joined:
            raise Error(reason)
        elif time.monotonic() > self._heard_at + _OUTAGE_SECONDS - _JOIN_SECONDS:
            raise ClusterLost(f"The Ray head at {self._address} is gone, and has not come back.")
        elif self._is_up:
            self._say(f"Lost the Ray cluster at {self._address}. Trying to join it again.")
        self.close()
        self._restarts += 1
        self._start()
        lost = [(name, Slice(State.LOST, reason="Ray stopped")) for name in self._in_flight]
        self._in_flight.clear()
        return lost
