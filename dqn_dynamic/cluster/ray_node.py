"""One Ray node that contacts no outside host and shares its machine with other jobs.

python -m dqn_dynamic.cluster.ray_node HEAD:PORT [--head] [--cpus N] [--jobs-port N]
"""

import argparse
import os
import shutil
import subprocess
import sys
import threading
import time

from dqn_dynamic.cluster.environment import (
    free_port,
    public_ip,
    ray_environment,
    route_to,
    scratch_folder,
)
from dqn_dynamic.errors import BadInput, Error
from dqn_dynamic.system.machine import usable_cpus
from dqn_dynamic.system.processes import Stop, catch_stop_signals, kill_descendants

_HEAD_PATIENCE = 180
# Ray's fixed defaults would collide with another job's on the same machine.
_FREE_PORTS = ("--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0")


def _wait_for_head(host: str, port: str, stop: Stop) -> tuple[str, str]:
    """The head's address, and this node's."""
    deadline = time.monotonic() + _HEAD_PATIENCE
    while True:
        try:
            head_ip = public_ip(host)
            return head_ip, route_to(f"{head_ip}:{port}")
        except BadInput:
            if stop.requested() or time.monotonic() > deadline:
                raise
            time.sleep(0.5)


def _stop_at_end_of_input(stop: Stop) -> None:
    while os.read(0, 1024):
        pass
    stop.signal = -1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("address", help="the head's HOST:PORT")
    parser.add_argument("--head", action="store_true", help="be the head")
    parser.add_argument("--head-node", help="under srun: the name of the node that is the head")
    parser.add_argument("--cpus", type=int, default=usable_cpus(), help="trials to run at once")
    parser.add_argument("--jobs-port", type=int, help="on the head: serve the Ray Jobs API")
    args = parser.parse_args()
    host, _, port = args.address.rpartition(":")
    is_head = args.head or (args.head_node and args.head_node == os.environ["SLURMD_NODENAME"])

    with catch_stop_signals() as stop:
        if args.head_node:
            threading.Thread(target=_stop_at_end_of_input, args=(stop,), daemon=True).start()
        head_ip, ip = (public_ip(host),) * 2 if is_head else _wait_for_head(host, port, stop)
        scratch = scratch_folder()
        command = [sys.executable, "-P", "-m", "ray.scripts.scripts", "start", "--block"]
        command += [f"--node-ip-address={ip}", f"--num-cpus={args.cpus}", f"--temp-dir={scratch}"]
        command += ["--include-log-monitor=false", *_FREE_PORTS]
        if is_head:
            command += ["--head", f"--port={port}", "--no-monitor"]
            if args.head_node:
                command.append(f"--ray-client-server-port={free_port(ip)}")
            jobs = [f"--dashboard-host={ip}", f"--dashboard-port={args.jobs_port}"]
            command += jobs if args.jobs_port else ["--include-dashboard=false"]
        else:
            command.append(f"--address={head_ip}:{port}")
        environment = ray_environment(scratch, ip, head_ip)
        ray = subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL
        )
        try:
            announced = not is_head
            while not stop.requested() and ray.poll() is None:
                # Ray writes this file once the head takes drivers.
                if not announced and (announced := (scratch / "ray_current_cluster").exists()):
                    print(f"Ray's head is up at {ip}:{port}", flush=True)
                time.sleep(0.1)
            return 0 if stop.requested() else 1
        finally:
            kill_descendants()
            shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Error as error:
        sys.exit(f"{error.prefix}{error}")
