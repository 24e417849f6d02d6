"""A trial in progress: config in, result out, and a snapshot at any episode between."""

import platform
import time
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import numpy as np

from dqn_dynamic import archive
from dqn_dynamic.compiled.random import Purpose, stream
from dqn_dynamic.config.schema import Config
from dqn_dynamic.errors import Diverged
from dqn_dynamic.games import GAMES
from dqn_dynamic.games.opponents import HEURISTIC, RANDOM
from dqn_dynamic.learners import new_learner
from dqn_dynamic.learners.base import (
    ACCEPTED,
    DELETIONS,
    NODES,
    NOMINATED,
    Arrays,
    arrays_in,
    overwrite,
    prefixed,
    section,
)
from dqn_dynamic.training.model import Model
from dqn_dynamic.training.policy import greedy
from dqn_dynamic.training.runner import chunks, run
from dqn_dynamic.training.selfplay import (
    Curves,
    Streams,
    empty_trajectory,
    rules_for,
    train_episodes,
)
from dqn_dynamic.version import BEHAVIOUR, __version__, commit, cpu_type, fingerprint

_LIBRARIES = {name: version(name) for name in ("numba", "numpy", "torch")}
_loaded: set[tuple[str, str]] = set()


class _Stopped(Exception):
    pass


def miniature(config: Config) -> Config:
    """A trial that is over at once, yet calls the same kernels."""
    soinn = config.soinn.model_copy(update={"cleanup_period": 8})
    evaluation = config.evaluation.model_copy(update={"final_games": 2})
    return config.model_copy(update={"episodes": 1, "soinn": soinn, "evaluation": evaluation})


class Training:
    def __init__(self, config: Config) -> None:
        self.config, self.episode = config, 0
        self.game = GAMES[config.game]()
        self.learner = new_learner(config, self.game.symmetries())
        self.policy = greedy(self.learner, config)
        self.streams = Streams(
            stream(config.seed, Purpose.EXPLORATION), stream(config.seed, Purpose.EVALUATION)
        )
        self.records = Curves(
            won=np.zeros(config.episodes, np.uint8),
            td_error=np.zeros(config.episodes, np.float32),
            census=np.zeros((config.episodes, len(self.learner.census)), np.int32),
        )
        self.seconds = np.zeros(config.episodes, np.float32)
        self._loop_state = rules_for(config), empty_trajectory(), self.streams, self.records

    def train(self, should_pause: Callable[[], bool] = lambda: False) -> None:
        if (kind := (self.config.game, self.config.learner)) not in _loaded:
            Training(miniature(self.config))._play(0, 1)  # loads the kernels, off the clock
            _loaded.add(kind)
        for start, stop in chunks(self.episode, self.config.episodes):
            # CPU time, so that a busy machine does not count against a variant.
            clock = time.thread_time if self.config.device == "cpu" else time.perf_counter
            began, earlier = clock(), float(self.seconds[start - 1]) if start else 0.0
            self._play(start, stop)
            ends = np.linspace(earlier, earlier + clock() - began, stop - start + 1)
            self.seconds[start:stop], self.episode = ends[1:], stop
            if not (finite := np.isfinite(self.records.td_error[start:stop])).all():
                raise self._diverged(start + int(finite.argmin()) + 1)
            if should_pause():
                return

    def result(self, should_stop: Callable[[], bool] = lambda: False) -> bytes | None:
        """Play the final games, and pack all that the trial leaves. None if told to stop."""

        def poll() -> None:
            if should_stop():
                raise _Stopped

        arrays = {name: array.copy() for name, array in self.learner.model().items()}
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise self._diverged(self.episode)
        model, evaluation = Model(self.config, arrays), self.config.evaluation
        rng, games = stream(self.config.seed, Purpose.FINAL_GAMES), evaluation.final_games
        began = time.thread_time()
        try:
            against_random = model.series(RANDOM, games, 0.0, rng, poll)
            league = model.series(HEURISTIC, games, evaluation.noise, rng, poll)
        except _Stopped:
            return None
        census = self.records.census[-1].tolist()
        summary = {
            "mean_win_rate": float(self.records.won.mean()),
            "final_win_rate": float(np.mean(against_random > 0)),
            "heuristic_score": float(np.mean((league + 1) / 2)),
            "p2_nominated": census[NOMINATED],
            "p2_accepted": census[ACCEPTED],
            "p2_acceptance": census[ACCEPTED] / census[NOMINATED] if census[NOMINATED] else None,
            "mean_nodes": float(self.records.census[:, NODES:].sum(1).mean()),
            "deletions": census[DELETIONS],
            "train_seconds": float(self.seconds[-1]),
            "weights_sha256": model.sha256(),
        }
        return self._pack(
            prefixed(arrays, "model/"), summary=summary, final_seconds=time.thread_time() - began
        )

    def snapshot(self) -> bytes:
        state = prefixed(self.learner.state(), "learner/")
        return self._pack(state | prefixed(arrays_in(self.streams), "streams/"))

    def resume(self, snapshot: bytes) -> None:
        self.episode, arrays = archive.read_meta(snapshot)["episode"], archive.read_arrays(snapshot)
        self.learner.restore(section(arrays, "learner/"))
        overwrite(arrays_in(self.streams), section(arrays, "streams/"))
        overwrite(self._curves(), section(arrays, "curves/"))

    def _play(self, start: int, stop: int) -> None:
        run(train_episodes, self.game, self.policy, *self._loop_state, start, stop)

    def _curves(self) -> Arrays:
        census = self.records.census
        curves = {
            "won": self.records.won,
            "td_error": self.records.td_error,
            "seconds": self.seconds,
            "deletions": census[:, DELETIONS],
            "p2_nominated": census[:, NOMINATED],
            "p2_accepted": census[:, ACCEPTED],
            "nodes": census[:, NODES:],
        }
        return {name: curve[: self.episode] for name, curve in curves.items()}

    def _pack(self, arrays: Arrays, **more: Any) -> bytes:
        provenance = {
            "version": __version__,
            "commit": commit(),
            "behaviour": BEHAVIOUR,
            "code": fingerprint(),
            "cpu": cpu_type(),
            "host": platform.node(),
            "python": platform.python_version(),
            **_LIBRARIES,
        }
        meta = {
            "config": self.config.model_dump(),
            "episode": self.episode,
            "provenance": provenance,
        }
        return archive.pack(meta | more, arrays | prefixed(self._curves(), "curves/"))

    def _diverged(self, episode: int) -> Diverged:
        return Diverged(f"diverged (NaN) by episode {episode}; try a smaller q.learning_rate")
