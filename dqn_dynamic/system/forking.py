"""Work shared between copies of this process, which need not import or be sent anything."""

import os
import signal
import tempfile
import traceback
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import IO
from zipfile import ZipFile

from dqn_dynamic.errors import Error
from dqn_dynamic.system.signals import STOP_SIGNALS

Files = dict[str, bytes]


def in_parallel(jobs: Sequence[Callable[[], Files]]) -> Files:
    """A process for each. Unlike a pool's worker, it ends by itself if this one is killed."""
    with ExitStack() as stack:
        outputs = [stack.enter_context(tempfile.TemporaryFile()) for _ in jobs]
        copies = list(map(_start, jobs, outputs))
        if any([os.waitpid(copy, 0)[1] for copy in copies]):  # noqa: C419  # each is waited for
            raise Error("A helper process failed. Its traceback, if it left one, is above.")
        return {name: each.read(name) for each in map(ZipFile, outputs) for name in each.namelist()}


def _start(job: Callable[[], Files], output: IO[bytes]) -> int:
    # Python warns of other threads. Ours wait on sockets, and hold no lock that a job takes.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        if copy := os.fork():
            return copy
    try:
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        with ZipFile(output, "w") as archive:
            for name, content in job().items():
                archive.writestr(name, content)
        os._exit(0)
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(1)
