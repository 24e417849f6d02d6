"""A trial in progress: config in, result out, and a snapshot at any moment between."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dqn_dynamic import archive
from dqn_dynamic.archive import Arrays
from dqn_dynamic.compiled.random import Purpose, stream
from dqn_dynamic.component import MEASURED, Config
from dqn_dynamic.errors import Diverged
from dqn_dynamic.learners.base import arrays_in, overwrite, prefixed, upgraded
from dqn_dynamic.system.machine import provenance
from dqn_dynamic.training.matches import chunks, run, series
from dqn_dynamic.training.model import FinalGames, Model, measured_names, own_measures, sha256
from dqn_dynamic.training.players import HEURISTIC, greedy
from dqn_dynamic.training.selfplay import (
    EpisodeLog,
    Streams,
    empty_trajectory,
    hyperparameters,
    train_episodes,
)
from dqn_dynamic.training.totals import divergence, no_totals, with_episodes
from dqn_dynamic.usercode.loading import load, running
from dqn_dynamic.usercode.sources import Source


class Trainer:
    """One trial. Call `train`, then `play_final_games`, then `result`.

    Args:
        config: The trial's settings.
        start: A snapshot or a result to go on from. It has the same training settings, and no
            more episodes. One whose arrays do not fit the learner raises `Damaged`.
        code: The code's name in the trial's identity, which is stored with the result.
        sources: The user's frozen files.
        earlier_curves: An archive of the curves up to `start`, if a user's measure reads them.
    """

    def __init__(
        self,
        config: Config,
        start: bytes = b"",
        code: str = "",
        sources: Sequence[Source] = (),
        earlier_curves: bytes = b"",
    ) -> None:
        config = config.with_functions(load(sources))
        self.config = config
        self.game = config.new_game()
        self.streams = Streams(
            stream(config.seed, Purpose.EXPLORATION), stream(config.seed, Purpose.EVALUATION)
        )
        self.totals = no_totals()
        self.final_games = FinalGames(config)
        self._counters = config.counters()
        self._on_gpu = bool(config.gpus())
        self._code = code
        self._sources = sources
        self._earlier_curves = earlier_curves
        self._has_state = True  # A result of version 0.1.0 has a model and no training state.
        self._chunks: list[Arrays] = []
        self._seconds_per_episode = 0.0  # with the measurements, which can take far longer
        self._set_up(start)

    @property
    def episode(self) -> int:
        """How many episodes have been played."""
        return int(self.totals["episodes"])

    def train(self, should_pause: Callable[[], bool] = lambda: False) -> bool:
        """Train until `should_pause` says so. Returns whether the last episode has been played."""
        began = time.perf_counter()
        first = self.episode
        while self.episode < self.config.episodes:
            for start, stop in chunks(self.episode, self._next_halt()):
                with running(self._sources):
                    self._train_chunk(start, stop)
                    if self.config.measure_every:
                        self._measure(start, stop)
                    if stop in self.config.phase_starts():
                        self._set_up(self.snapshot())
                self._seconds_per_episode = (time.perf_counter() - began) / (stop - first)
                if should_pause():
                    return self.episode == self.config.episodes
        return True

    def play_final_games(self, should_pause: Callable[[], bool] = lambda: False) -> bool:
        """Play until `should_pause` says so. Returns whether the last game has been played."""
        arrays = self.learner.model()
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise Diverged(f"diverged (NaN) by episode {self.episode}")
        with running(self._sources):
            return self.final_games.play(Model(self.config, arrays), should_pause)

    def seconds_left(self) -> float:
        """About how long the training or the final games will take, whichever is under way."""
        if self.episode == self.config.episodes:
            return self.final_games.seconds_left()
        return self._seconds_per_episode * (self.config.episodes - self.episode)

    def curves(self) -> Arrays:
        """The curves of the episodes since `start`, and any tables of events in them."""
        names = self._chunks[0] if self._chunks else ()
        return {name: np.concatenate([chunk[name] for chunk in self._chunks]) for name in names}

    def snapshot(self) -> bytes:
        """An archive from which another trainer goes on to identical results."""
        if not self._has_state:
            return self._pack({}, self.learner.model())
        return self._pack(self._state(), {})

    def result(self) -> bytes:
        """An archive with all of a trial's file but its curves. The final games must be over."""
        model = self.learner.model()
        final = self.final_games.progress
        totals = self.totals | {"random": final["random"], "heuristic": final["heuristic"]}
        summary: dict[str, Any] = dict.fromkeys(sorted(self.config.lacking_measures()))
        for measure in self.config.all_measures():
            if measure.of and measure.name not in summary:
                summary[measure.name] = measure.of(totals)
        summary["weights_sha256"] = sha256(model)
        if self._hooks:
            summary |= self._hooks.counted()
        summary |= own_measures(self.config, model, self._curves_for_measures())
        summary |= self.final_games.own_scores()

        # Most of the state is the model again, so `_resume` is told to take that part from there.
        state = self._state() if self._has_state else {}
        rebuilt = self._phase.new_learner(self.game)
        rebuilt.load(model)
        from_model = [
            name
            for name, array in rebuilt.state().items()
            if self._has_state and _same_bits(array, state.get(f"learner/{name}"))
        ]
        for name in from_model:
            del state[f"learner/{name}"]
        return self._pack(
            state, model, summary=summary, final_seconds=final["seconds"], from_model=from_model
        )

    def _next_halt(self) -> int:
        """The episode after which a phase starts, a measurement is due or the training ends."""
        halts = [self.config.episodes, *self.config.phase_starts()]
        if period := self.config.measure_every:
            halts.append((self.episode // period + 1) * period)
        return min(halt for halt in halts if halt > self.episode)

    def _train_chunk(self, start: int, stop: int) -> None:
        # CPU time, so that a busy machine does not count against a variant.
        clock = time.perf_counter if self._on_gpu else time.thread_time
        count = stop - start
        log = EpisodeLog(
            won=np.full(count, self.totals.get("last_won", 0), np.uint8),
            td_error=np.zeros(count, np.float32),
            counters=np.zeros((count, sum(map(math.prod, self._counters.values()))), np.int32),
        )
        began = clock()
        loop = self.game, self.policy, self._hyper, self._path, self.streams
        run(train_episodes, *loop, log, start, stop, on_gpu=self._on_gpu)
        seconds = self.totals["seconds"] + np.linspace(0, clock() - began, count + 1)[1:]
        curves = {
            "won": log.won,
            "td_error": log.td_error,
            "seconds": seconds.astype(np.float32),
            **_named_columns(log.counters, self._counters),
        }
        events: Arrays = {}
        if self._hooks:
            more_curves, events = self._hooks.collect(start, stop, self.totals)
            curves |= more_curves
        if reason := divergence(curves, start):
            raise Diverged(reason)
        self._chunks.append(curves | events)
        self.totals = with_episodes(self.totals, curves)

    def _measure(self, start: int, stop: int) -> None:
        """Add the curves of `measure_every` to the last chunk, with NaN between measurements."""
        config = self.config
        curves = {name: np.full(stop - start, np.nan) for name in measured_names(config)}
        if stop % config.measure_every == 0:
            so_far = self._phase.changed(episodes=stop)
            values = own_measures(so_far, self.learner.model(), self._curves_for_measures())
            if "heuristic_score" in curves:
                rng = stream(config.seed + (stop << 54), Purpose.MEASURES)
                terms = config.measure_games, config.evaluation.noise, rng
                results = series(self.game, self.policy, HEURISTIC, *terms, on_gpu=self._on_gpu)
                values["heuristic_score"] = (results.mean() + 1) / 2
            for name, value in values.items():
                curves[name][-1] = value
        self._chunks[-1] |= prefixed(curves, MEASURED)

    def _curves_for_measures(self) -> Arrays:
        if not self.config.own.curve_readers:
            return {}
        earlier = [archive.read_arrays(self._earlier_curves)] if self._earlier_curves else []
        return {
            name: np.concatenate([chunk[name] for chunk in (*earlier, *self._chunks)])
            for name in ("won", "td_error", "seconds", *self._counters)
        }

    def _set_up(self, start: bytes) -> None:
        """Make the learner of the phase that follows `start`, with the state stored there."""
        meta = archive.read_meta(start) if start else {"episode": 0}
        self._phase = self.config.at(min(meta["episode"], self.config.episodes - 1))
        self.learner = self._phase.new_learner(self.game)
        self.policy = greedy(self.learner, self._phase)
        self._hooks = self._phase.new_hooks(self.learner)
        self._hyper = hyperparameters(self._phase)
        self._path = empty_trajectory(self.learner, self.config.game_facts().most_moves)
        if start:
            self._resume(start, meta)

    def _state(self) -> Arrays:
        learner = prefixed(self.learner.state(), "learner/")
        return learner | prefixed(arrays_in(self.streams), "streams/")

    def _resume(self, start: bytes, meta: archive.Meta) -> None:
        self.totals = meta["totals"]
        self._has_state = meta["has_state"]
        model = archive.read_arrays(start, "model/")
        if model:
            self.learner.load(model)
        if self._has_state:
            present = self.learner.state()
            state = upgraded(archive.read_arrays(start, "learner/"), present)
            if model:
                # Version 0.2.0 did not list the arrays that a result leaves to its model.
                from_model = meta.get("from_model", present)
                state = {name: present[name] for name in present if name in from_model} | state
            self.learner.restore(state)
            overwrite(arrays_in(self.streams), archive.read_arrays(start, "streams/"))
        if self._hooks:
            self._hooks.restore(meta["rules"], archive.read_arrays(start, "rules/"))
        same_games = meta["config"]["evaluation"] == self.config.evaluation.model_dump()
        if same_games and self.episode == self.config.episodes:
            self.final_games = FinalGames(self.config, meta.get("final"))

    def _pack(self, state: Arrays, model: Arrays, **more: Any) -> bytes:
        meta: dict[str, Any] = {
            "config": self.config.model_dump(),
            "episode": self.episode,
            "totals": self.totals,
            "final": self.final_games.progress,
            "has_state": self._has_state,
            "provenance": provenance(self._on_gpu) | {"code": self._code},
        }
        if self._hooks:
            meta["rules"], arrays = self._hooks.saved()
            state = state | prefixed(arrays, "rules/")
        if self._sources and model:
            meta["sources"] = [
                source for source in self._sources if not Source(*source).only_scores
            ]
        return archive.pack(meta | more, state | prefixed(model, "model/"))


def _named_columns(rows: np.ndarray, shapes: dict[str, tuple[int, ...]]) -> Arrays:
    curves = {}
    start = 0
    for name, shape in shapes.items():
        stop = start + math.prod(shape)
        curves[name] = rows[:, start:stop].reshape(len(rows), *shape)
        start = stop
    return curves


def _same_bits(one: np.ndarray, other: np.ndarray | None) -> bool:
    return other is not None and one.shape == other.shape and one.tobytes() == other.tobytes()
