"""What a worker does: take a trial a few seconds further, and hand all of it back.

A worker keeps nothing between slices, so any worker can run the next one, a lost worker costs one
slice, and the driver can save at any moment without asking anybody.
"""

import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from dqn_dynamic.config.schema import Config
from dqn_dynamic.garbage import collect_garbage_rarely
from dqn_dynamic.version import kernel_cache

PAUSED, FINISHED = "paused", "finished"
_NOT_WORTH_A_PAUSE = 1.0  # seconds


def advance(
    settings: dict[str, Any],
    snapshot: bytes,
    seconds: float,
    should_stop: Callable[[], bool] = lambda: False,
) -> tuple[str, bytes]:
    """Returns PAUSED and a snapshot, or FINISHED and the result file's content."""
    config = Config(**settings)
    _compile_once(config, should_stop)
    if should_stop():
        return PAUSED, snapshot
    from dqn_dynamic.training.trial import Training

    training = Training(config)
    if snapshot:
        training.resume(snapshot)
    deadline = time.monotonic() + seconds

    def should_pause() -> bool:
        done = training.episode
        seconds_left = training.seconds[done - 1] * (config.episodes - done) / done
        return should_stop() or (time.monotonic() > deadline and seconds_left > _NOT_WORTH_A_PAUSE)

    training.train(should_pause)
    if training.episode == config.episodes and (result := training.result(should_stop)):
        return FINISHED, result
    return PAUSED, training.snapshot()


def compiled_marker(config: Config) -> Path:
    return kernel_cache() / f"{config.game}-{config.learner}.compiled"


def _compile_once(config: Config, should_stop: Callable[[], bool]) -> None:
    """One process on a machine compiles for all. It then ends, and its memory goes with it."""
    marker = compiled_marker(config)
    if marker.exists():
        return
    with FileLock(marker.with_suffix(".lock")):
        if marker.exists():
            return
        command = [sys.executable, "-P", "-m", __name__, config.model_dump_json()]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as compiler:
            while compiler.returncode is None and not should_stop():
                with suppress(subprocess.TimeoutExpired):
                    compiler.wait(0.1)
            compiler.kill()
        if compiler.returncode == 0:  # if not, the trial itself will meet the error and report it
            marker.touch()


if __name__ == "__main__":
    collect_garbage_rarely()
    from dqn_dynamic.training.trial import Training, miniature

    rehearsal = Training(
        miniature(Config.model_validate_json(sys.argv[1])).model_copy(update={"device": "cpu"})
    )
    rehearsal.train()
    rehearsal.result()
