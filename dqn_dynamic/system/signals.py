"""Stop signals, turned into a flag that the driver checks."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from dqn_dynamic.errors import Error

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP)


class Interrupted(Error):
    """A stop signal has ended the command, which has saved its work."""

    prefix = ""

    def __init__(self, number: int, what_is_kept: str) -> None:
        self.signal = number
        self.exit_code = 128 + number
        self.what_happened = f"Stopped by {signal.Signals(number).name}, {what_is_kept}."
        super().__init__(f"{self.what_happened} Run the same command again to go on.")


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
