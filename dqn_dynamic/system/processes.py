"""Stop signals, and child processes, such as those that talk to Ray and MLflow for the driver.

Either library can hang, crash the process that calls it, or print, and none of that must reach the
driver. A child learns of the driver's death, even by SIGKILL, from the end of their connection.
"""

import json
import os
import pkgutil
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryFile
from typing import IO, Any, NamedTuple

import psutil

from dqn_dynamic.errors import BadInput, Error, describe

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP)
CLOSED = "closed"


class Interrupted(Error):
    """A stop signal has ended the command, which has saved its work."""

    prefix = ""

    def __init__(self, number: int, what_is_kept: str) -> None:
        self.signal = number
        self.exit_code = 128 + number
        self.what_happened = f"Stopped by {signal.Signals(number).name}, {what_is_kept}."
        super().__init__(f"{self.what_happened} Run the same command again to continue.")


@dataclass
class Stop:
    """The number of the stop signal that has come, or 0."""

    signal: int = 0

    def requested(self) -> bool:
        return self.signal != 0


@contextmanager
def catch_stop_signals() -> Iterator[Stop]:
    """Yields a flag that the signals set, and puts the earlier handlers back afterwards."""
    stop = Stop()
    previous = {}
    if threading.current_thread() is threading.main_thread():
        for number in STOP_SIGNALS:
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as by nohup
                previous[number] = signal.signal(number, lambda n, _: setattr(stop, "signal", n))
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


class Message(NamedTuple):
    """What a driver and its child send each other. The fields are pickled on the way."""

    kind: str
    fields: dict[str, Any]


class Channel:
    """Sending never waits for the other side, which always reads. The last message is CLOSED."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.inbox: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self.closed = threading.Event()
        self._outbox: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        for work in (self._read, self._write):
            threading.Thread(target=work, daemon=True).start()

    def send(self, kind: str, **fields: Any) -> None:
        self._outbox.put(Message(kind, fields))

    def receive(self, timeout: float) -> list[Message]:
        """All that has arrived, after waiting that long for the first."""
        messages = []
        with suppress(queue.Empty):
            messages.append(self.inbox.get(timeout=timeout))
            while True:
                messages.append(self.inbox.get_nowait())
        return messages

    def close(self) -> None:
        self.send(CLOSED)
        self._outbox.put(None)

    def _write(self) -> None:
        with suppress(OSError):
            for message in iter(self._outbox.get, None):
                self._connection.send(message)

    def _read(self) -> None:
        with suppress(EOFError, OSError):
            while (message := self._connection.recv()).kind != CLOSED:
                self.inbox.put(message)
        self.closed.set()
        self.inbox.put(Message(CLOSED, {}))


class Child(Channel):
    """The driver's end: it starts `python -m module`, whose output goes to `log`."""

    def __init__(
        self,
        module: str,
        environment: Mapping[str, str],
        log: IO[bytes] | int,
        cwd: Path | None = None,
    ) -> None:
        ours, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, str(theirs.fileno())],
                env=environment,
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the driver alone
            )
        super().__init__(ours)

    def dismiss(self, patience: float) -> None:
        """Asks the child to end, and kills it after `patience` seconds."""
        self.close()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(patience)
        self.process.kill()
        self.process.wait()


def driver_channel() -> Channel:
    """The child's end. Slurm signals every process of a job, but the driver decides what stops."""
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: None)
    os.set_inheritable(int(sys.argv[1]), False)
    return Channel(Connection(int(sys.argv[1])))


def kill_descendants() -> None:
    """Ends this process's Ray and no other, which `ray stop` cannot do."""
    while children := psutil.Process().children(recursive=True):
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
        psutil.wait_procs(children, timeout=0.05)


def call_in_child(
    function: Callable[..., Any],
    *arguments: Any,
    environment: Mapping[str, str] = os.environ,
    should_stop: Callable[[], bool] = lambda: False,
) -> Any:
    """What a function returns in a new process, or None on a stop. Values travel as JSON.

    What it raises becomes BadInput, and a process that ends without an answer ChildProcessError.
    """
    with NamedTemporaryFile() as file, TemporaryFile() as log:
        exchange = Path(file.name)
        exchange.write_text(json.dumps([f"{function.__module__}:{function.__name__}", arguments]))
        command = [sys.executable, "-B", "-P", "-m", __name__, file.name]
        output: Any = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": log}
        with subprocess.Popen(command, env=environment, **output) as child:
            while child.returncode is None and not should_stop():
                with suppress(subprocess.TimeoutExpired):
                    child.wait(0.1)
            child.kill()
        if should_stop():
            return None
        if not isinstance(answer := json.loads(exchange.read_text()), dict):
            raise ChildProcessError(last_words(log))
    if "error" in answer:
        raise BadInput(answer["error"])
    return answer["result"]


def last_words(log: IO[bytes]) -> str:
    """The end of a child's output, on one line."""
    log.seek(max(0, log.seek(0, os.SEEK_END) - 400))
    return " ".join(log.read().decode(errors="replace").split())


def _answer_call(exchange: Path) -> None:
    name, arguments = json.loads(exchange.read_text())
    try:
        answer = {"result": pkgutil.resolve_name(name)(*arguments)}
    except Exception as error:
        answer = {"error": describe(error)}
    exchange.write_text(json.dumps(answer))


if __name__ == "__main__":
    _answer_call(Path(sys.argv[1]))
