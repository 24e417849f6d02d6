"""A trial in progress: config in, result out, and a snapshot at any moment between."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dqn_dynamic import archive
from dqn_dynamic.compiled.random import Purpose, stream
from dqn_dynamic.component import Config
from dqn_dynamic.errors import Diverged
from dqn_dynamic.games.opponents import HEURISTIC, RANDOM
from dqn_dynamic.learners.base import (
    ACCEPTED,
    DELETIONS,
    NODES,
    NOMINATED,
    Arrays,
    arrays_in,
    overwrite,
    prefixed,
    trimmed,
)
from dqn_dynamic.system.provenance import provenance
from dqn_dynamic.training.model import Model, sha256
from dqn_dynamic.training.policy import greedy
from dqn_dynamic.training.runner import chunks, run
from dqn_dynamic.training.scoring import own_measures
from dqn_dynamic.training.selfplay import (
    Curves,
    Streams,
    empty_trajectory,
    hyperparameters,
    train_episodes,
)
from dqn_dynamic.training.totals import divergence, no_totals, with_episodes
from dqn_dynamic.usercode.loading import Source, load


class Trainer:
    """`start` is a snapshot or a result with the same training settings, and no more episodes."""

    def __init__(
        self, config: Config, start: bytes = b"", code: str = "", sources: Sequence[Source] = ()
    ) -> None:
        self.config = config = config.with_functions(load(sources))
        self.game, self._code, self._sources = config.new_game(), code, sources
        self.learner = config.new_learner(self.game)
        self._hooks = config.new_hooks(self.learner)
        self.policy = greedy(self.learner, config)
        self.streams = Streams(
            stream(config.seed, Purpose.EXPLORATION), stream(config.seed, Purpose.EVALUATION)
        )
        self.totals = no_totals()
        self.final: dict[str, Any] = {
            "rng": int(stream(config.seed, Purpose.FINAL_GAMES)[0]),
            "seconds": 0.0,
            **{name: {"games": 0, "wins": 0, "draws": 0} for name in ("random", "heuristic")},
        }
        self._has_state = True
        self._chunks: list[Arrays] = []
        if start:
            self._resume(start)

    @property
    def episode(self) -> int:
        return int(self.totals["episodes"])

    def train(self, should_pause: Callable[[], bool] = lambda: False) -> bool:
        """Returns whether the last episode has been played."""
        # CPU time, so that a busy machine does not count against a variant.
        clock = time.perf_counter if self.config.gpus() else time.thread_time
        loop = self.game, self.policy, hyperparameters(self.config), empty_trajectory()
        for start, stop in chunks(self.episode, self.config.episodes):
            count, began = stop - start, clock()
            census = np.zeros((count, len(self.learner.census)), np.int32)
            won = np.full(count, self.totals.get("last_won", 0), np.uint8)
            rows = Curves(won, np.zeros(count, np.float32), census)
            run(train_episodes, *loop, self.streams, rows, start, stop)
            seconds = self.totals["seconds"] + np.linspace(0, clock() - began, count + 1)[1:]
            curves = {
                "won": rows.won,
                "td_error": rows.td_error,
                "seconds": seconds.astype(np.float32),
                "deletions": census[:, DELETIONS],
                "p2_nominated": census[:, NOMINATED],
                "p2_accepted": census[:, ACCEPTED],
                "nodes": census[:, NODES:],
            }
            if self._hooks:
                curves |= self._hooks.collect(start, stop, self.totals.get("shock", 0.0))
            if reason := divergence(curves, start):
                raise Diverged(reason)
            self._chunks.append(curves)
            self.totals = with_episodes(self.totals, curves)
            if should_pause():
                break
        return self.episode == self.config.episodes

    def play_final_games(self, should_pause: Callable[[], bool] = lambda: False) -> bool:
        """Returns whether the last game has been played."""
        model, evaluation = Model(self.config, self.learner.model()), self.config.evaluation
        if not all(np.isfinite(array).all() for array in model.arrays.values()):
            raise Diverged(f"diverged (NaN) by episode {self.episode}")
        rng = np.array([self.final["rng"]], np.uint64)
        opponents = {"random": (RANDOM, 0.0), "heuristic": (HEURISTIC, evaluation.noise)}
        for name, (opponent, noise) in opponents.items():
            tally = self.final[name]
            for start, stop in chunks(tally["games"], evaluation.final_games):
                began = time.thread_time()
                results = model.series(opponent, stop - start, noise, rng)
                tally["games"] = stop
                tally["wins"] += int((results > 0).sum())
                tally["draws"] += int((results == 0).sum())
                self.final["rng"] = int(rng[0])
                self.final["seconds"] += time.thread_time() - began
                if should_pause():
                    return self.final["heuristic"]["games"] == evaluation.final_games
        return True

    def seconds_left(self) -> float:
        """In the training or in the final games, whichever is under way."""
        if played := self.final["random"]["games"] + self.final["heuristic"]["games"]:
            return self.final["seconds"] * (2 * self.config.evaluation.final_games / played - 1)
        return self.totals["seconds"] * (self.config.episodes / self.episode - 1)

    def curves(self) -> Arrays:
        """Of the episodes since `start`."""
        names = self._chunks[0] if self._chunks else ()
        return {name: np.concatenate([each[name] for each in self._chunks]) for name in names}

    def snapshot(self) -> bytes:
        if not self._has_state:
            return self._pack({}, self.learner.model())
        return self._pack(self._state(), {})

    def result(self) -> bytes:
        """All of a trial's file but its curves."""
        model = self.learner.model()
        totals = self.totals | {name: self.final[name] for name in ("random", "heuristic")}
        summary: dict[str, Any] = {
            each.name: each.of(totals) for each in self.config.all_measures()
        }
        summary["weights_sha256"] = sha256(model)
        summary |= self._hooks.counted() if self._hooks else {}
        summary |= own_measures(Model(self.config, model)) if self.config.own.scoring else {}
        # Most of the state is the model again, and is left for `_resume` to take from there.
        rebuilt = self.config.new_learner(self.game)
        rebuilt.load(model)
        known = prefixed(rebuilt.state(), "learner/")
        rest = {
            name: array
            for name, array in (self._state() if self._has_state else {}).items()
            if name not in known or not _same_bits(array, known[name])
        }
        return self._pack(rest, model, summary=summary, final_seconds=self.final["seconds"])

    def _state(self) -> Arrays:
        state = {name: trimmed(array) for name, array in self.learner.state().items()}
        return prefixed(state, "learner/") | prefixed(arrays_in(self.streams), "streams/")

    def _resume(self, start: bytes) -> None:
        meta = archive.read_meta(start)
        self.totals, self._has_state = meta["totals"], meta["has_state"]
        if model := archive.read_arrays(start, "model/"):
            self.learner.load(model)
        if self._has_state:
            arrays = archive.read_arrays(start, "learner/")
            self.learner.restore(self.learner.state() | arrays)
            overwrite(arrays_in(self.streams), archive.read_arrays(start, "streams/"))
        if self._hooks:
            self._hooks.restore(meta["rules"], archive.read_arrays(start, "rules/"))
        is_alike = meta["config"]["evaluation"] == self.config.evaluation.model_dump()
        if is_alike and self.episode == self.config.episodes:
            self.final = meta.get("final", self.final)

    def _pack(self, state: Arrays, model: Arrays, **more: Any) -> bytes:
        meta: dict[str, Any] = {
            "config": self.config.model_dump(),
            "episode": self.episode,
            "totals": self.totals,
            "final": self.final,
            "has_state": self._has_state,
            "provenance": provenance(bool(self.config.gpus())) | {"code": self._code},
        }
        if self._hooks:
            meta["rules"], arrays = self._hooks.saved()
            state = state | prefixed(arrays, "rules/")
        if self._sources and model:
            meta["sources"] = self._sources
        return archive.pack(meta | more, state | prefixed(model, "model/"))


def _same_bits(one: np.ndarray, other: np.ndarray) -> bool:
    return one.shape == other.shape and one.tobytes() == other.tobytes()
