"""Opponents by the names that users give them, and a match as a worker's job."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

import numpy as np

from dqn_dynamic import archive
from dqn_dynamic.errors import BadInput
from dqn_dynamic.games.opponents import OPPONENTS, Player
from dqn_dynamic.training.engine import Engine
from dqn_dynamic.training.jobs import ENGINE, MatchJob, Slice, State
from dqn_dynamic.training.model import Model
from dqn_dynamic.training.players import FunctionPlayer
from dqn_dynamic.training.runner import chunks
from dqn_dynamic.usercode.loading import Source, load
from dqn_dynamic.usercode.marks import Function


@contextmanager
def seated(
    opponent: Model | Function | str, game: str, move_seconds: float, folder: str | None = None
) -> Iterator[Player]:
    """A text is an engine or one of OPPONENTS."""
    if isinstance(opponent, Model):
        if opponent.config.game != game:
            raise BadInput(f"One model plays {game} and the other {opponent.config.game}.")
        yield opponent.player
    elif callable(opponent):
        yield FunctionPlayer(opponent)
    elif not opponent.startswith(ENGINE):
        yield OPPONENTS[opponent]
    elif game != "reversi":
        raise BadInput(f"Engines play reversi, and this model plays {game}.")
    else:
        with closing(Engine(opponent.removeprefix(ENGINE), move_seconds, folder)) as engine:
            yield engine


def unpacked(
    name: str, model: bytes, sources: Sequence[Source], trust: bool
) -> Model | Function | str:
    return Model.read(model, trust) if model else load(sources).get(name, name)


def play_slice(job: MatchJob) -> Slice:
    model, state = Model.read(job.model, job.trust), archive.read_arrays(job.snapshot)
    opponent = unpacked(job.opponent, job.other_model, job.sources, job.trust)
    openings, results, deadline = (
        state["openings"],
        state["results"],
        time.monotonic() + job.seconds,
    )
    with seated(opponent, model.config.game, job.move_seconds, job.folder) as player:
        for start, stop in chunks(len(results), 2 * len(openings)):
            more = model.series(player, stop - start, 0.0, state["rng"], openings[start // 2 :])
            results = np.append(results, more)
            if time.monotonic() > deadline:
                break
    is_done = len(results) == 2 * len(openings)
    snapshot = archive.pack({}, state | {"results": results})
    return Slice(State.FINISHED if is_done else State.PAUSED, snapshot)
