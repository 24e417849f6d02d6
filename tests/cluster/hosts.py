"""Test hosts on one machine: namespaces joined by a bridge, with no route out."""

import os
import subprocess
import sys
import uuid
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from tests.commands import Launch, is_alive, title, wait_for

NAMES = ("head", "node1", "node2", "node3")
ADDRESSES = {name: f"10.77.0.{number}" for number, name in enumerate(NAMES, 1)}


def ip(*words):
    subprocess.run(["ip", *words], check=True)


class Host:
    def __init__(self, name, namespace, hosts_file, environment):
        self.name, self.namespace, self.environment = name, namespace, environment
        self.ip, self._entered = ADDRESSES[name], []
        boot = (
            'hostname "$0"; mount --bind "$1" /etc/hosts; echo; while :; do sleep 999 & wait; done'
        )
        isolate = ["unshare", "--pid", "--fork", "--mount-proc", "--uts", "--kill-child"]
        self._unshare = subprocess.Popen(
            ["ip", "netns", "exec", namespace, *isolate, "bash", "-ec", boot, name, hosts_file],
            stdout=subprocess.PIPE,
        )
        assert self._unshare.stdout.readline()
        (self._init,) = psutil.Process(self._unshare.pid).children()
        self.enter = ["nsenter", f"--target={self._init.pid}", "--net", "--pid", "--mount", "--uts"]

    def launch(self, *args, env=None, **options):
        return Launch(*args, prefix=self.enter, env=self.environment | (env or {}), **options)

    def run(self, *command):
        return self.launch(program=command).succeed()

    def works(self, *command):
        return self.launch(program=command).exit_code() == 0

    def daemon(self, *command, env=None):
        """Runs until the host ends. Its output shows when a test fails."""
        environment = os.environ | {k: str(v) for k, v in (self.environment | (env or {})).items()}
        self._entered.append(subprocess.Popen([*self.enter, *map(str, command)], env=environment))

    def wait_for_port(self, host, port):
        wait_for(lambda: self.works("bash", "-c", f": </dev/tcp/{host}/{port}"), 90)

    def ray_node(self, *options, env=None):
        self.daemon(
            sys.executable, "-m", "dqn_dynamic.cluster.ray_node", "head:6379", *options, env=env
        )

    def processes(self, text):
        ours = Path(f"/proc/{self._init.pid}/ns/pid").readlink()
        inside = [process for process in psutil.process_iter() if _pid_namespace(process) == ours]
        return [process for process in inside if text in title(process) and is_alive(process)]

    def busy_workers(self):
        return self.processes("ray::_run_slice")

    def kill_ray(self):
        for node in self.processes("cluster.ray_node"):
            if title(node).startswith(sys.executable):
                for process in (*node.children(recursive=True), node):
                    with suppress(psutil.Error):
                        process.kill()

    def cut_off(self):
        ip("-n", self.namespace, "link", "set", "eth0", "down")

    def kill(self):
        self._unshare.kill()
        for process in (self._unshare, *self._entered):
            process.wait()


def _pid_namespace(process):
    try:
        return Path(f"/proc/{process.pid}/ns/pid").readlink()
    except OSError:
        return None


@contextmanager
def network(folder, environment):
    prefix = f"dqn{uuid.uuid4().hex[:6]}"
    with ExitStack() as stack:
        for name in ("switch", *NAMES):
            ip("netns", "add", f"{prefix}-{name}")
            stack.callback(ip, "netns", "delete", f"{prefix}-{name}")
        switch, hosts = f"{prefix}-switch", []
        ip("-n", switch, "link", "add", "name", "lan", "up", "type", "bridge")
        for name, address in ADDRESSES.items():
            namespace = f"{prefix}-{name}"
            ip(
                "-n",
                switch,
                "link",
                "add",
                "name",
                name,
                "type",
                "veth",
                "peer",
                "eth0",
                "netns",
                namespace,
            )
            ip("-n", switch, "link", "set", "dev", name, "master", "lan", "up")
            ip("-n", namespace, "address", "add", f"{address}/24", "dev", "eth0")
            for device in ("lo", "eth0"):
                ip("-n", namespace, "link", "set", device, "up")
            # As Debian installs it: a machine knows its own name as a loopback address.
            known = ADDRESSES | {name: "127.0.1.1", "localhost": "127.0.0.1"}
            (hosts_file := folder / f"hosts-{name}").write_text(
                "".join(f"{a} {n}\n" for n, a in known.items())
            )
            hosts.append(Host(name, namespace, hosts_file, environment))
            stack.callback(hosts[-1].kill)
        yield hosts
