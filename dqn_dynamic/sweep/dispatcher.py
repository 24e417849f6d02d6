"""The companion process that hands slices to Ray. Only this module calls Ray's core."""

import os
import shutil
import threading
import time
import traceback
from concurrent.futures import Future
from functools import partial
from typing import Any

from dqn_dynamic.sweep.companion import Channel, Message, driver_channel, kill_descendants
from dqn_dynamic.version import fingerprint

_CENSUS_SECONDS = 1.0
_OWN_NODE_DIED = "the driver's own node died"
# `ray.init` has no switch for these. A private Ray uses none, and they take 2 s and 280 MB.
_IDLE_SERVICES = ("start_monitor", "start_log_monitor", "start_api_server")


def _run_slice(code: str, config: dict[str, Any], snapshot: bytes, seconds: float) -> Any:
    """Ray ships this function itself, so it runs even where the package is missing."""
    import ray

    node = {"node": ray.get_runtime_context().get_node_id(), "host": os.uname().nodename}
    try:
        from dqn_dynamic import errors, version
        from dqn_dynamic.sweep import worker
    except ImportError as error:
        return "refused", node | {"reason": f"cannot import dqn-dynamic ({error})"}, b""
    if version.fingerprint() != code:
        return "refused", node | {"reason": "has other dqn-dynamic code than the driver"}, b""
    try:
        kind, payload = worker.advance(config, snapshot, seconds)
    except Exception as error:
        return "failed", {"reason": errors.describe(error), "trace": traceback.format_exc()}, b""
    return kind, {}, payload


class Dispatcher:
    def __init__(self, channel: Channel, options: dict[str, Any]) -> None:
        import ray
        from ray._private.node import Node

        for service in _IDLE_SERVICES:
            setattr(Node, service, lambda *_, **__: None)
        ray.init(**options, log_to_driver=False)
        self._ray, self._channel = ray, channel
        # The driver retries, from the snapshot that it holds, so a late answer has no taker.
        self._task = ray.remote(max_retries=0, enable_task_events=False)(_run_slice)
        self._own_node = ray.get_runtime_context().get_node_id()
        self._refused_nodes: set[str] = set()
        self._pending: set[Any] = set()

    def serve(self) -> None:
        next_census = 0.0
        while not self._channel.closed.is_set():
            if time.monotonic() > next_census:
                self._report_capacity()
                next_census = time.monotonic() + _CENSUS_SECONDS
            for message in self._channel.receive(_CENSUS_SECONDS):
                if message.kind == "slice":
                    self._submit(message)
                elif message.kind == "lost":
                    self._report_loss(message)

    def _report_loss(self, loss: Message) -> None:
        """Unless it is this node that died, which would cost each trial a retry at every try."""
        if loss.fields["reason"] == "LocalRayletDiedError":
            raise RuntimeError(_OWN_NODE_DIED)
        self._report_capacity()
        self._channel.send("lost", **loss.fields)

    def _report_capacity(self) -> None:
        nodes = [node for node in self._ray.nodes() if node["Alive"]]
        if self._own_node not in (node["NodeID"] for node in nodes):
            raise RuntimeError(_OWN_NODE_DIED)  # Ray would wait for it for ever
        usable = [node["Resources"] for node in nodes if node["NodeID"] not in self._refused_nodes]
        cpus, gpus = (sum(node.get(kind, 0) for node in usable) for kind in ("CPU", "GPU"))
        self._channel.send("capacity", cpus=int(cpus), gpus=gpus, refused=len(self._refused_nodes))

    def _submit(self, message: Message) -> None:
        config, options = message.fields["config"], {}
        if message.fields["gpus"]:
            options["num_gpus"] = message.fields["gpus"]
        if refused := ",".join(self._refused_nodes.copy()):
            options["label_selector"] = {"ray.io/node-id": f"!in({refused})"}
        task = self._task.options(**options) if options else self._task
        reference = task.remote(fingerprint(), config, message.payload, message.fields["seconds"])
        self._pending.add(reference)
        reference.future().add_done_callback(
            partial(self._answer, message.fields["trial"], reference)
        )

    def _answer(self, trial: str, reference: Any, future: Future[Any]) -> None:
        self._pending.discard(reference)
        try:
            kind, fields, payload = future.result()
        except Exception as error:
            self._channel.inbox.put(
                Message("lost", {"trial": trial, "reason": type(error).__name__})
            )
            return
        if kind == "refused":
            self._refused_nodes.add(fields["node"])
        self._channel.send(kind, payload, trial=trial, **fields)


def _leave_when_closed(channel: Channel, scratch: str) -> None:
    """Ends Ray without calling it, since its calls hang once its processes have been signalled."""
    channel.closed.wait()
    kill_descendants()
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


def main() -> None:
    channel = driver_channel()
    start = channel.inbox.get().fields
    leaving = threading.Thread(target=_leave_when_closed, args=(channel, start["scratch"]))
    leaving.start()
    try:
        Dispatcher(channel, start["options"]).serve()
    except Exception as error:
        traceback.print_exc()
        channel.send("broken", reason=str(error).strip().partition("\n")[0])
    leaving.join()


if __name__ == "__main__":
    main()
