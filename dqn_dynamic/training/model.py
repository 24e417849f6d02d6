"""A trained model: playing it, scoring it, and handing it to torch."""

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from dqn_dynamic import archive
from dqn_dynamic.compiled.bits import squares
from dqn_dynamic.compiled.random import Purpose, stream
from dqn_dynamic.component import Config
from dqn_dynamic.errors import BadInput
from dqn_dynamic.games.base import Position
from dqn_dynamic.games.opponents import Player
from dqn_dynamic.learners.base import Arrays, prefixed
from dqn_dynamic.registry import parse_config
from dqn_dynamic.training.matches import play_series
from dqn_dynamic.training.policy import greedy
from dqn_dynamic.training.runner import chunks, paired, run
from dqn_dynamic.usercode.loading import load

if TYPE_CHECKING:
    from torch import nn


class Model:
    def __init__(self, config: Config, arrays: Arrays) -> None:
        self.config, self.arrays = config, arrays
        self.game = config.new_game()
        learner = config.new_learner(self.game)
        learner.load(arrays)
        self.player = greedy(learner, config)

    @classmethod
    def read(cls, source: Path | bytes, trust: bool = False) -> Self:
        """Code that is stored with it runs only with `trust`."""
        meta, arrays = _stored(source)
        config = parse_config(meta["config"] | {"device": "cpu"})
        return cls(
            config.with_functions(load(meta.get("sources", ()))) if trust else config, arrays
        )

    @staticmethod
    def packed(path: Path) -> bytes:
        """What `read` needs of a trial's file."""
        meta, arrays = _stored(path)
        return archive.pack(meta, prefixed(arrays, "model/"))

    def move_values(self, position: Position) -> dict[int, float]:
        """The Q-value of each legal move, by square."""
        self.player.choose(self.game, position, stream(0, Purpose.FINAL_GAMES))
        return {move: float(self.player.values[move]) for move in squares(position.legal)}

    def series(
        self,
        opponent: Player,
        games: int,
        noise: float,
        rng: np.ndarray,
        openings: np.ndarray | None = None,
    ) -> np.ndarray:
        """+1, 0 or -1 for each game, with colours alternating, and an opening for each pair."""
        openings = np.zeros((games, 0), np.int64) if openings is None else openings
        results = np.zeros(games, np.int8)
        for start, stop in chunks(0, games):
            players, rest = paired(self.player, opponent), openings[start // 2 :]
            run(play_series, self.game, *players, rest, noise, rng, results[start:stop])
        return results

    def sha256(self) -> str:
        return sha256(self.arrays)

    def to_torch(self) -> "nn.Module":
        """A module from planes [batch, 4, 8, 8] to the network's outputs."""
        return self.config.to_torch(self.arrays)


def _stored(source: Path | bytes) -> tuple[archive.Meta, Arrays]:
    meta, arrays = archive.read_meta(source), archive.read_arrays(source, "model/")
    if not meta.get("config") or not arrays:
        raise BadInput(f"{source!s} holds no model. Finished trials are in a sweep's trials/.")
    return meta, arrays


def sha256(arrays: Arrays) -> str:
    digest = hashlib.sha256()
    for name in sorted(arrays):
        # Adding zero turns -0.0, which an empty slot may hold, into 0.0.
        digest.update(name.encode() + (arrays[name] + 0).tobytes())
    return digest.hexdigest()
