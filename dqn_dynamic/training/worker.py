"""What a worker is given, what it does with that, and what it hands back.

A job takes a trial or a match a few seconds further, which is called a slice. A worker keeps
nothing between slices, so any worker can run the next one, a lost worker costs one slice, and the
driver can save at any moment without asking anybody.
"""

import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock

from dqn_dynamic import archive
from dqn_dynamic.component import Config
from dqn_dynamic.errors import BadInput, Diverged, describe
from dqn_dynamic.registry import parse_config
from dqn_dynamic.system.cache import kernel_cache
from dqn_dynamic.system.processes import call_in_child
from dqn_dynamic.training.matches import chunks
from dqn_dynamic.training.model import Model
from dqn_dynamic.training.opponents import load_opponent, open_player
from dqn_dynamic.training.trainer import Trainer
from dqn_dynamic.usercode.loading import running
from dqn_dynamic.usercode.sources import Source
from dqn_dynamic.version import PACKAGE, current_fingerprint
from dqn_dynamic.version import fingerprint as first_fingerprint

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


_REFUSAL = Slice(State.REFUSED, reason="has another version of dqn-dynamic than this command")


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
    model = Model.read(job.model, job.trust)
    opponent = load_opponent(job.opponent, job.other_model, job.sources, job.trust)
    state = archive.read_arrays(job.snapshot)
    openings = state["openings"]
    results = state["results"]
    deadline = time.monotonic() + job.seconds
    with open_player(opponent, model.config, job.move_seconds, job.folder) as player:
        for start, stop in chunks(len(results), 2 * len(openings)):
            more = model.series(player, stop - start, 0.0, state["rng"], openings, played=start)
            results = np.append(results, more)
            if time.monotonic() > deadline:
                break
    is_done = len(results) == 2 * len(openings)
    snapshot = archive.pack({}, state | {"results": results})
    return Slice(State.FINISHED if is_done else State.PAUSED, snapshot)


def _train(job: TrialJob, should_stop: Callable[[], bool]) -> Slice:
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

    One process on a machine compiles for all. It then ends, and its memory goes with it.
    Returns False on a stop, or if the package's sources do not have that `fingerprint`.
    """
    key = type(config), fingerprint
    if key in _loaded or current_fingerprint() != fingerprint:
        return key in _loaded
    if "own" not in (config.game, config.learner):
        sources = ()  # The miniature calls none of them.
    trial = config.miniature().model_dump(), sources
    marker = compiled_marker(config)
    # If compiling fails, the trial itself meets the error and reports it.
    with suppress(OSError, BadInput), FileLock(marker.with_suffix(".lock")):
        if not marker.exists() and call_in_child(_play_out, *trial, should_stop=should_stop):
            marker.touch()
    # An edit during its imports would train under the old identity.
    if not should_stop() and _play_out(*trial) and current_fingerprint() == fingerprint:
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


def _play_out(settings: dict[str, Any], sources: Sequence[Source]) -> bool:
    trainer = Trainer(parse_config(settings), sources=sources)
    with suppress(Diverged):
        trainer.train()
    with suppress(Diverged):
        trainer.play_final_games()
    return True
