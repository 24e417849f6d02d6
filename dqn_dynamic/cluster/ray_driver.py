"""The child process that is Ray's driver. Only this module calls Ray's core."""

import os
import shutil
import threading
import time
import traceback
from concurrent.futures import Future
from functools import partial
from typing import Any

from dqn_dynamic.system.processes import Channel, Message, driver_channel, kill_descendants

_REPORT_SECONDS = 1.0
_OWN_NODE_DIED = "the Ray node on this machine has died"
# `ray.init` has no switch for these. A private Ray uses none, and they take 2 s and 280 MB.
IDLE_SERVICES = ("start_monitor", "start_log_monitor", "start_api_server")


def _run_slice(kind: str, **job: Any) -> dict[str, Any]:
    """Returns the fields of a `Slice`, and the node's id and name.

    Ray ships this function itself, so it runs even where the package is missing or differs.
    """
    import ray

    node = {"node": ray.get_runtime_context().get_node_id(), "host": os.uname().nodename}
    try:
        from dqn_dynamic.training.worker import JOBS, advance, failure
    except ImportError as error:
        return node | {"state": "refused", "reason": f"cannot import dqn-dynamic ({error})"}
    try:
        done = advance(JOBS[kind](**job))
    except (Exception, SystemExit) as error:
        done = failure(error)
    return node | done._asdict() | {"state": str(done.state)}


def _run_gpu_slice(kind: str, **job: Any) -> dict[str, Any]:
    return _run_slice(kind, **job)  # Ray keeps `max_calls` by the function's name


def _avoiding(nodes: set[str]) -> dict[str, str]:
    """The label selector that keeps a task off the nodes with these ids."""
    return {"ray.io/node-id": f"!in({','.join(nodes)})"} if nodes else {}


class RayDriver:
    """Starts or joins Ray with `options`, and runs the slices that come over `channel`."""

    def __init__(self, channel: Channel, options: dict[str, Any]) -> None:
        import ray
        from ray._private.node import Node

        for service in IDLE_SERVICES:
            setattr(Node, service, lambda *_, **__: None)
        ray.init(**options, log_to_driver=False)
        self._ray = ray
        self._channel = channel
        # The scheduler retries, from the snapshot that it holds, so Ray must not retry too.
        once = {"max_retries": 0, "enable_task_events": False}
        self._task = ray.remote(**once)(_run_slice)
        # CUDA reads CUDA_VISIBLE_DEVICES once, so a process cannot be given another GPU.
        self._gpu_task = ray.remote(**once, max_calls=1)(_run_gpu_slice)
        self._own_node = ray.get_runtime_context().get_node_id()
        self._refused_nodes: set[str] = set()
        self._demand = {"CPU": 0, "GPU": 0}
        self._placeholder = ray.remote(**once)(lambda: None)
        self._placeholders: dict[str, list[Any]] = {"CPU": [], "GPU": []}
        self._known_nodes: set[str] = set()

    def serve(self) -> None:
        """Answers messages until the channel closes, and reports the capacity every second."""
        next_report = 0.0
        while not self._channel.closed.is_set():
            if time.monotonic() > next_report:
                self._report_capacity()
                next_report = time.monotonic() + _REPORT_SECONDS
            for message in self._channel.receive(_REPORT_SECONDS):
                if message.kind == "slice":
                    self._submit(**message.fields)
                elif message.kind == "demand":
                    self._demand = message.fields
                elif message.kind == "lost":
                    self._report_loss(**message.fields)

    def _report_loss(self, name: str, reason: str) -> None:
        """If this node has died, Ray is started again. Retries would all fail."""
        if reason == "LocalRayletDiedError":
            raise RuntimeError(_OWN_NODE_DIED)
        self._report_capacity()
        self._channel.send("answer", name=name, state="lost", reason=reason)

    def _report_capacity(self) -> None:
        nodes = [node for node in self._ray.nodes() if node["Alive"]]
        node_ids = {node["NodeID"] for node in nodes}
        if self._own_node not in node_ids:
            raise RuntimeError(_OWN_NODE_DIED)  # Ray would wait for it for ever
        usable = [node["Resources"] for node in nodes if node["NodeID"] not in self._refused_nodes]
        present = {kind: int(sum(node.get(kind, 0) for node in usable)) for kind in self._demand}
        self._channel.send("capacity", cpus=present["CPU"], gpus=present["GPU"])
        self._ask_for_nodes(present, node_ids)

    def _ask_for_nodes(self, present: dict[str, int], node_ids: set[str]) -> None:
        """Keeps an empty task waiting for each missing CPU or GPU, which only a new node may run.

        An autoscaler adds what it can for waiting tasks. It ignores a `request_resources` that it
        cannot grant in full.
        """
        for kind, waiting in self._placeholders.items():
            missing = max(0, self._demand[kind] - present[kind])
            while len(waiting) > (missing if node_ids == self._known_nodes else 0):
                self._ray.cancel(waiting.pop())
            needs = {"num_cpus": 1} if kind == "CPU" else {"num_cpus": 0, "num_gpus": 1}
            task = self._placeholder.options(**needs, label_selector=_avoiding(node_ids))
            waiting += [task.remote() for _ in range(missing - len(waiting))]
        self._known_nodes = node_ids

    def _submit(self, name: str, job_kind: str, job: dict[str, Any], gpus: float) -> None:
        task = self._gpu_task if gpus else self._task
        placed = task.options(num_gpus=gpus, label_selector=_avoiding(self._refused_nodes.copy()))
        placed.remote(job_kind, **job).future().add_done_callback(partial(self._answer, name))

    def _answer(self, name: str, future: Future[Any]) -> None:
        try:
            fields = future.result()
        except Exception as error:
            self._channel.inbox.put(Message("lost", {"name": name, "reason": type(error).__name__}))
            return
        if fields["state"] == "refused":
            self._refused_nodes.add(fields["node"])
        self._channel.send("answer", name=name, **fields)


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
        RayDriver(channel, start["options"]).serve()
    except Exception as error:
        traceback.print_exc()
        channel.send("broken", reason=str(error).strip().partition("\n")[0])
    leaving.join()


if __name__ == "__main__":
    main()
