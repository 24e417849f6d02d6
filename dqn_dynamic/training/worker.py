"""What a worker is given, what it does with that, and what it hands back.

A job takes a trial or a match a few seconds further, which is called a slice. A worker keeps
nothing between slices, so any worker can run the next one, a lost worker costs one slice, and the
driver can save at any moment without asking anybody.
"""

import json
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, NamedTuple

from filelock import FileLock

from dqn_dynamic import archive
from dqn_dynamic.component import Config
from dqn_dynamic.errors import Diverged, describe
from dqn_dynamic.registry import parse_config
from dqn_dynamic.system.cache import kernel_cache
from dqn_dynamic.usercode.loading import running
from dqn_dynamic.usercode.sources import Source
from dqn_dynamic.version import PACKAGE, current_fingerprint
from dqn_dynamic.version import fingerprint as first_fingerprint

ENGINE = "gtp:"  # begins an opponent that is a command
_NOT_WORTH_A_PAUSE = 1.0  # seconds
_loaded: set[tuple[type[Config], str]] = set()


class State(StrEnum):
    """How a slice ended."""

    PAUSED = "paused"
    FINISHED = "finished"
    DIVERGED = "diverged"
    FAILED = "failed"  # it raised
    REFUSED = "refused"  # the worker has other code than the driver
    LOST = "lost"  # the worker died


class TrialJob(NamedTuple):
    """A slice of a trial, which goes on from `snapshot` for about `seconds`."""

    settings: dict[str, Any]  # the config
    code: str  # as the trial's identity has it
    fingerprint: str  # of the driver's sources
    seconds: float
    snapshot: bytes = b""
    sources: Sequence[Source] = ()  # the user's
    curves: bytes = b""  # an archive of those so far, if a measure of the user's reads them


class MatchJob(NamedTuple):
    """A slice of a match between a model and an opponent."""

    model: bytes
    other_model: bytes  # empty against any other kind of opponent
    opponent: str
    fingerprint: str
    seconds: float
    snapshot: bytes  # the openings, the results so far, and the random stream
    sources: Sequence[Source]
    trust: bool
    move_seconds: float
    folder: str  # that an engine's command was typed in


Job = TrialJob | MatchJob
JOBS: dict[str, type[Job]] = {kind.__name__: kind for kind in (TrialJob, MatchJob)}


class Slice(NamedTuple):
    """A worker's answer to a job."""

    state: State
    snapshot: bytes = b""  # once a trial has FINISHED, its result without the curves
    curves: bytes = b""  # an archive of this slice's episodes, if it had any
    reason: str = ""
    trace: str = ""


_REFUSAL = Slice(State.REFUSED, reason="has other dqn-dynamic code than the driver")


def advance(job: Job, should_stop: Callable[[], bool] = lambda: False) -> Slice:
    """Runs one slice of a trial or a match. A trial pauses early once `should_stop` is true."""
    if isinstance(job, TrialJob):
        if not load_kernels(parse_config(job.settings), job.fingerprint, should_stop, job.sources):
            return Slice(State.PAUSED, job.snapshot) if should_stop() else _REFUSAL
    elif job.fingerprint != first_fingerprint():
        return _REFUSAL
    with running(job.sources):
        return _train(job, should_stop) if isinstance(job, TrialJob) else _play(job)


def _play(job: MatchJob) -> Slice:
    from dqn_dynamic.training.opponents import play_slice

    return play_slice(job)


def _train(job: TrialJob, should_stop: Callable[[], bool]) -> Slice:
    from dqn_dynamic.training.trainer import Trainer

    trainer = Trainer(parse_config(job.settings), job.snapshot, job.code, job.sources, job.curves)
    deadline = time.monotonic() + job.seconds

    def should_pause() -> bool:
        is_late = time.monotonic() > deadline
        return should_stop() or (is_late and trainer.seconds_left() > _NOT_WORTH_A_PAUSE)

    is_trained = False
    try:
        is_trained = trainer.train(should_pause)
        if is_trained and trainer.play_final_games(should_pause):
            done = Slice(State.FINISHED, trainer.result())
        else:
            done = Slice(State.PAUSED, trainer.snapshot())
    except Diverged as error:
        return Slice(State.DIVERGED, reason=str(error))
    except Exception as error:
        if not is_trained:
            raise
        # A measure or an opponent has failed, and the trained model is kept for the next try.
        done = failure(error)._replace(snapshot=trainer.snapshot())
    curves = trainer.curves()
    return done._replace(curves=archive.pack({}, curves) if curves else b"")


def load_kernels(
    config: Config,
    fingerprint: str,
    should_stop: Callable[[], bool] = lambda: False,
    sources: Sequence[Source] = (),
) -> bool:
    """Gets the kernels ready, so that this is not timed as training.

    Returns False on a stop, or if the package's sources do not have that `fingerprint`.
    """
    key = type(config), fingerprint
    if key not in _loaded and current_fingerprint() == fingerprint:
        if not (config.is_own("own_game") or config.is_own("own_learner")):
            sources = ()  # The miniature calls none of them.
        _compile_once(config, sources, should_stop)
        if not should_stop():
            _call_every_kernel(config, sources)
            # An edit during those imports would train under the old identity.
            if current_fingerprint() == fingerprint:
                _loaded.add(key)
    return key in _loaded


def failure(error: BaseException) -> Slice:
    """A failed slice. Its traceback begins in the user's code, if it passed through any."""
    frames = traceback.extract_tb(error.__traceback__)
    is_ours = [Path(frame.filename).is_relative_to(PACKAGE) for frame in frames]
    first = 0 if all(is_ours) else is_ours.index(False)
    lines = traceback.format_list(frames[first:]) + traceback.format_exception_only(error)
    return Slice(State.FAILED, reason=describe(error), trace="".join(lines))


def compiled_marker(config: Config) -> Path:
    """A file that exists once this learner has been compiled for this game."""
    return kernel_cache() / f"{config.game}-{config.learner}.compiled"


def _compile_once(
    config: Config, sources: Sequence[Source], should_stop: Callable[[], bool]
) -> None:
    """One process on a machine compiles for all. It then ends, and its memory goes with it."""
    marker = compiled_marker(config)
    if marker.exists():
        return
    with suppress(OSError), FileLock(marker.with_suffix(".lock")), TemporaryFile("w+") as trial:
        if marker.exists():
            return
        json.dump([config.model_dump(), sources], trial)
        trial.seek(0)
        command = [sys.executable, "-P", "-m", __name__]
        with subprocess.Popen(command, stdin=trial, stderr=subprocess.DEVNULL) as compiler:
            while compiler.returncode is None and not should_stop():
                with suppress(subprocess.TimeoutExpired):
                    compiler.wait(0.1)
            compiler.kill()
        if compiler.returncode == 0:  # If not, the trial itself meets the error and reports it.
            marker.touch()


def _call_every_kernel(config: Config, sources: Sequence[Source]) -> None:
    from dqn_dynamic.training.trainer import Trainer

    trainer = Trainer(config.miniature(), sources=sources)
    with suppress(Diverged):
        trainer.train()
    with suppress(Diverged):
        trainer.play_final_games()


if __name__ == "__main__":
    given_settings, given_sources = json.load(sys.stdin)
    _call_every_kernel(parse_config(given_settings), [Source(*fields) for fields in given_sources])
