"""A trained model: playing it, scoring it, and handing it to torch."""

import hashlib
import math
import time
from collections.abc import Callable, Sequence
from copy import deepcopy
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from dqn_dynamic import archive
from dqn_dynamic.archive import Arrays
from dqn_dynamic.compiled.bits import squares
from dqn_dynamic.compiled.random import Purpose, pick, stream, uniform
from dqn_dynamic.component import Config
from dqn_dynamic.errors import BadInput, Error
from dqn_dynamic.games.base import Player, Position
from dqn_dynamic.learners.base import prefixed, square_places
from dqn_dynamic.registry import parse_config
from dqn_dynamic.training.matches import chunks, series
from dqn_dynamic.training.players import OPPONENTS, FunctionPlayer, greedy
from dqn_dynamic.usercode.loading import load
from dqn_dynamic.usercode.marks import mark_of

if TYPE_CHECKING:
    from torch import nn

_SAMPLED_SHARE = 0.25  # of a random game's positions, so that the sample spans many games


class Model:
    """A trained network, which plays greedily and learns nothing.

    Attributes:
        config: The settings that were in force when its training ended.
        arrays: Its weights and prototypes by name, as docs/storage.md lists them.
        game: Its game, with `start()`, `play(position, move)` and `outcome(position)`. A position
            has the `player` to move, and `legal`: an integer with a bit for each legal move.
    """

    def __init__(self, config: Config, arrays: Arrays) -> None:
        self.config = config = config.at(config.episodes - 1)
        self.arrays = arrays
        self.game = config.new_game()
        learner = config.new_learner(self.game)
        learner.load(arrays)
        self.player = greedy(learner, config)

    @classmethod
    def read(cls, source: Path | bytes, trust: bool = False) -> Self:
        """The model in a trial's file. Code that is stored with it runs only with `trust`."""
        meta, arrays = _read_model(source)
        config = parse_config(meta["config"] | {"device": "cpu"})
        if trust:
            config = config.with_functions(load(meta.get("sources", ())))
        return cls(config, arrays)

    @staticmethod
    def packed(path: Path) -> bytes:
        """The part of a trial's file that `read` needs, as an archive."""
        meta, arrays = _read_model(path)
        return archive.pack(meta, prefixed(arrays, "model/"))

    def move_values(self, position: Position) -> dict[int, float]:
        """The Q-value of each legal move, by square."""
        self.player.choose(self.game, position, stream(0, Purpose.FINAL_GAMES))
        return {move: float(self.player.values[move]) for move in squares(position.legal)}

    def sample_positions(self, count: int = 256) -> list[Position]:
        """That many positions from games of random moves. Every model of a game gets the same."""
        rng = stream(0, Purpose.MEASURES)
        positions: list[Position] = []
        position = self.game.start()
        while len(positions) < count:
            position = self.game.play(position, pick(rng, position.legal))
            if not position.legal:
                position = self.game.start()
            if uniform(rng) < _SAMPLED_SHARE:
                positions.append(position)
        return positions

    def activations(self, positions: Sequence[Position]) -> np.ndarray:
        """float32[positions, hidden]: the last hidden layer's activations."""
        rows = []
        for position in positions:
            self.player.present(self.game, position)
            self.player.learner.evaluate(0)
            rows.append(self.player.learner.hidden_units())
        return np.array(rows)

    def series(
        self,
        opponent: Player,
        games: int,
        noise: float,
        rng: np.ndarray,
        openings: np.ndarray | None = None,
        played: int = 0,
    ) -> np.ndarray:
        """Play games against an opponent, with colours alternating.

        Args:
            opponent: The other player.
            games: How many games to play.
            noise: Either side's chance of a random move.
            rng: A stream from `compiled.random`, which the games advance.
            openings: int64[pairs, moves], the first moves of each pair of games.
            played: How many games of the series came before these. The model is black in game 0.

        Returns:
            int8[games]: +1 for the model's win, 0 for a draw and -1 for a loss.
        """
        on_gpu = bool(self.config.gpus())
        return series(self.game, self.player, opponent, games, noise, rng, openings, played, on_gpu)

    def sha256(self) -> str:
        """A hash of every array, which `trials.csv` has as `weights_sha256`."""
        return sha256(self.arrays)

    def to_torch(self) -> "nn.Module":
        """A module from a batch of `Board.planes` to the network's outputs."""
        from torch import nn

        from dqn_dynamic.learners.pytorch.export import MovedSquares

        module = self.config.to_torch(self.arrays)
        if self.config.task.permutation:
            return nn.Sequential(MovedSquares(square_places(self.config)), module).eval()
        return module


def _read_model(source: Path | bytes) -> tuple[archive.Meta, Arrays]:
    meta = archive.read_meta(source)
    arrays = archive.read_arrays(source, "model/")
    if not meta.get("config") or not arrays:
        raise BadInput(f"{source!s} holds no model. Finished trials are in a sweep's trials/.")
    return meta, arrays


def sha256(arrays: Arrays) -> str:
    """A hash of the arrays' names and values."""
    digest = hashlib.sha256()
    for name in sorted(arrays):
        # Adding zero turns -0.0, which an empty slot may hold, into 0.0.
        digest.update(name.encode() + (arrays[name] + 0).tobytes())
    return digest.hexdigest()


class FinalGames:
    """The games that end a trial: against the random mover, the heuristic and the user's opponents.

    `progress` is plain JSON, which a snapshot holds. It changes only after a whole chunk of games,
    so it stays valid if an opponent raises.
    """

    def __init__(self, config: Config, progress: dict[str, Any] | None = None) -> None:
        """`progress` is that of the same model under the same `evaluation` settings, if any."""
        self._config = config
        self._seconds_per_game = 0.0
        self.progress = progress or {
            "rng": int(stream(config.seed, Purpose.FINAL_GAMES)[0]),
            "seconds": 0.0,
            "random": _empty_tally(),
            "heuristic": _empty_tally(),
        }
        stored = self.progress.get("own", {})
        self.progress["own"] = {}
        for name in _scoring_functions(config, "opponent"):
            code = archive.digest([config.own.scoring[name], config.own.settings[name]])
            tally = stored.get(name)
            if not tally or tally["code"] != code:
                rng = stream(config.seed, Purpose.LATER_GAMES)
                tally = _empty_tally() | {"code": code, "rng": int(rng[0])}
            self.progress["own"][name] = tally
        built_in = OPPONENTS if config.game_facts().has_heuristic else ["random"]
        self._tallies = {name: self.progress[name] for name in built_in} | self.progress["own"]

    def play(self, model: Model, should_pause: Callable[[], bool]) -> bool:
        """Play on until `should_pause` says so. Returns whether the last game has been played."""
        evaluation = self._config.evaluation
        for name, tally in self._tallies.items():
            is_own = name not in OPPONENTS
            opponent = (
                FunctionPlayer(self._config.bound_function(name)) if is_own else OPPONENTS[name]
            )
            noise = 0.0 if name == "random" else evaluation.noise
            # The built-in opponents share one stream, and each of the user's has its own.
            stream_holder = tally if is_own else self.progress
            # One game of the user's can take seconds, so a chunk may be as short as that.
            for start, stop in chunks(tally["games"], evaluation.final_games, 1 if is_own else 2):
                began = time.perf_counter()
                cpu_began = time.thread_time()
                rng = np.array([stream_holder["rng"]], np.uint64)
                results = model.series(opponent, stop - start, noise, rng, played=start)
                stream_holder["rng"] = int(rng[0])
                tally["games"] = stop
                tally["wins"] += int((results > 0).sum())
                tally["draws"] += int((results == 0).sum())
                self.progress["seconds"] += time.thread_time() - cpu_began
                self._seconds_per_game = (time.perf_counter() - began) / len(results)
                if should_pause():
                    return self.games_left() == 0
        return True

    def games_left(self) -> int:
        """How many games are yet to be played, against all opponents together."""
        tallies = self._tallies.values()
        return sum(self._config.evaluation.final_games - tally["games"] for tally in tallies)

    def seconds_left(self) -> float:
        """How long those games would take at the pace of the last chunk."""
        return self._seconds_per_game * self.games_left()

    def own_scores(self) -> dict[str, float]:
        """The measure `NAME_score` for each of the user's opponents. A draw counts half."""
        return {
            f"{name}_score": (tally["wins"] + tally["draws"] / 2) / tally["games"]
            for name, tally in self.progress["own"].items()
        }


def call_measure(config: Config, name: str, arrays: Arrays, curves: Arrays) -> Any:
    """What a user's measure returns. It gets copies of the arrays, in case it changes them."""
    arguments: list[Any] = [Model(config, deepcopy(arrays))]
    if name in config.own.curve_readers:
        arguments.append(deepcopy(curves))
    return config.bound_function(name)(*arguments)


def own_measures(config: Config, arrays: Arrays, curves: Arrays) -> dict[str, float]:
    """The user's measures of the model with these arrays, by name.

    Anything but a finite number is an error. As a gap, it would drop the seed from its arm's mean.
    """
    values = {}
    for name in _scoring_functions(config, "measure"):
        value = call_measure(config, name, arrays, curves)
        if not _is_finite_number(value):
            raise Error(f"The measure {name} returned {value!r}, which is not a finite number.")
        values[name] = float(value)
    return values


def measured_names(config: Config) -> list[str]:
    """The measures that `measure_every` takes."""
    ours = {"heuristic_score"} - config.lacking_measures()
    return [*ours, *_scoring_functions(config, "measure")]


def _is_finite_number(value: Any) -> bool:
    try:
        return math.isfinite(value)
    except (TypeError, ValueError):
        return False


def _scoring_functions(config: Config, kind: str) -> list[str]:
    marks = {name: mark_of(config.bound_function(name).func) for name in config.own.scoring}
    return [name for name, mark in marks.items() if mark and mark.kind == kind]


def _empty_tally() -> dict[str, Any]:
    return {"games": 0, "wins": 0, "draws": 0}
