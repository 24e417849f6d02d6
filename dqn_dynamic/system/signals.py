"""Stop signals, turned into a flag that the driver checks."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from dqn_dynamic.errors import Error

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP)


class Interrupted(Error):
    prefix = ""

    def __init__(self, message: str, number: int) -> None:
        super().__init__(message)
        self.signal, self.exit_code = number, 128 + number


@dataclass
class Stop:
    signal: int = 0

    def requested(self) -> bool:
        return self.signal != 0


@contextmanager
def catch_stop_signals() -> Iterator[Stop]:
    stop, previous = Stop(), {}
    if threading.current_thread() is threading.main_thread():
        for number in STOP_SIGNALS:
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                previous[number] = signal.signal(number, lambda n, _: setattr(stop, "signal", n))
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
