"""What a worker does with a job."""

import json
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from dqn_dynamic import archive
from dqn_dynamic.component import Config
from dqn_dynamic.errors import Diverged, describe
from dqn_dynamic.registry import parse_config
from dqn_dynamic.system.cache import kernel_cache
from dqn_dynamic.system.sources import current_fingerprint
from dqn_dynamic.system.sources import fingerprint as first_fingerprint
from dqn_dynamic.training.jobs import Job, MatchJob, Slice, State, TrialJob
from dqn_dynamic.version import PACKAGE

_NOT_WORTH_A_PAUSE = 1.0  # seconds
_REFUSAL = Slice(State.REFUSED, reason="has other dqn-dynamic code than the driver")
_loaded: set[tuple[type[Config], str]] = set()


def advance(job: Job, should_stop: Callable[[], bool] = lambda: False) -> Slice:
    return _train(job, should_stop) if isinstance(job, TrialJob) else _play(job)


def _play(job: MatchJob) -> Slice:
    if job.fingerprint != first_fingerprint():
        return _REFUSAL
    from dqn_dynamic.training.opponents import play_slice

    return play_slice(job)


def _train(job: TrialJob, should_stop: Callable[[], bool]) -> Slice:
    settings, code, _, seconds, snapshot, sources = job
    config = parse_config(settings)
    if not load(config, job.fingerprint, should_stop):
        return Slice(State.PAUSED, snapshot) if should_stop() else _REFUSAL
    from dqn_dynamic.training.trainer import Trainer

    trainer, deadline = Trainer(config, snapshot, code, sources), time.monotonic() + seconds

    def should_pause() -> bool:
        is_late = time.monotonic() > deadline
        return should_stop() or (is_late and trainer.seconds_left() > _NOT_WORTH_A_PAUSE)

    try:
        is_done = trainer.train(should_pause) and trainer.play_final_games(should_pause)
    except Diverged as error:
        return Slice(State.DIVERGED, reason=str(error))
    curves = archive.pack({}, arrays) if (arrays := trainer.curves()) else b""
    if is_done:
        return Slice(State.FINISHED, trainer.result(), curves)
    return Slice(State.PAUSED, trainer.snapshot(), curves)


def load(config: Config, fingerprint: str, should_stop: Callable[[], bool] = lambda: False) -> bool:
    """Get the kernels ready, off the clock. False for other sources than those, or on a stop."""
    if (key := (type(config), fingerprint)) not in _loaded and current_fingerprint() == fingerprint:
        _compile_once(config, should_stop)
        if not should_stop():
            _rehearse(config)
            # Again after the imports, since an edit meanwhile would train under the old identity.
            if current_fingerprint() == fingerprint:
                _loaded.add(key)
    return key in _loaded


def failure(error: BaseException) -> Slice:
    """Its traceback begins in the user's code, if it passed through any."""
    frames = traceback.extract_tb(error.__traceback__)
    theirs = (
        n for n, frame in enumerate(frames) if not Path(frame.filename).is_relative_to(PACKAGE)
    )
    lines = traceback.format_list(frames[next(theirs, 0) :]) + traceback.format_exception_only(
        error
    )
    return Slice(State.FAILED, reason=describe(error), trace="".join(lines))


def compiled_marker(config: Config) -> Path:
    return kernel_cache() / f"{config.game}-{config.learner}.compiled"


def _compile_once(config: Config, should_stop: Callable[[], bool]) -> None:
    """One process on a machine compiles for all. It then ends, and its memory goes with it."""
    marker = compiled_marker(config)
    if marker.exists():
        return
    with suppress(OSError), FileLock(marker.with_suffix(".lock")):
        if marker.exists():
            return
        command = [sys.executable, "-P", "-m", __name__, json.dumps(config.model_dump())]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as compiler:
            while compiler.returncode is None and not should_stop():
                with suppress(subprocess.TimeoutExpired):
                    compiler.wait(0.1)
            compiler.kill()
        if compiler.returncode == 0:  # if not, the trial itself will meet the error and report it
            marker.touch()


def _rehearse(config: Config) -> None:
    from dqn_dynamic.training.trainer import Trainer

    trainer = Trainer(config.miniature())
    with suppress(Diverged):
        trainer.train()
    with suppress(Diverged):
        trainer.play_final_games()


if __name__ == "__main__":
    _rehearse(parse_config(json.loads(sys.argv[1])))
