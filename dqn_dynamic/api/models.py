"""Loading and scoring trained models."""

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from dqn_dynamic.api.tables import PathLike
from dqn_dynamic.errors import BadInput, Damaged, suggest
from dqn_dynamic.sweep.progress import say
from dqn_dynamic.tracking.fetch import fetch_model
from dqn_dynamic.tracking.stores import Store
from dqn_dynamic.usercode.marks import Function

if TYPE_CHECKING:
    from dqn_dynamic.training.model import Model

_LEAGUE_NOISE, _MOST_GAMES = 0.1, 10**7


@dataclass(frozen=True)
class Score:
    score: float  # a draw counts as half a win
    interval: tuple[float, float]  # 95%
    wins: int
    draws: int
    losses: int
    noise: float


def load_model(
    model: PathLike, *, out: PathLike = "runs", tracking_uri: str | None = None, trust: bool = False
) -> "Model":
    """From a trial's file, or from the id of its MLflow run.

    A network of the user's own is built by code in that file, which runs only with `trust`.
    """
    path = Path(model).expanduser()
    with tempfile.TemporaryDirectory() as download:
        if not path.is_file():
            if not re.fullmatch("[0-9a-f]{32}", str(model)):
                raise BadInput(f"{model} is neither a file in a sweep's trials/ nor a run id.")
            store = Store.chosen(tracking_uri, None, say)
            path = fetch_model(str(model), Path(out).expanduser(), store, Path(download))
        from dqn_dynamic.training.model import Model

        try:
            return Model.read(path, trust)
        except Damaged as error:
            raise BadInput(f"{error}, or is not a model.") from None


def evaluate(
    model: "Model | PathLike",
    opponent: "Model | PathLike | Function" = "random",
    *,
    games: int = 1000,
    noise: float | None = None,
    seed: int = 0,
    out: PathLike = "runs",
    tracking_uri: str | None = None,
    trust: bool = False,
) -> Score:
    """Play `random`, `heuristic`, another model or a function of a board, with colours alternating.

    A model is one that is loaded, or anything that `load_model` takes.
    """

    def loaded(given: "Model | PathLike") -> "Model":
        if not isinstance(given, str | Path):
            return given
        return load_model(given, out=out, tracking_uri=tracking_uri, trust=trust)

    if noise is None:
        noise = 0.0 if opponent == "random" else _LEAGUE_NOISE
    if not (2 <= games <= _MOST_GAMES and 0 <= noise <= 1 and seed >= 0):
        raise BadInput(f"games takes 2 to {_MOST_GAMES:,}, noise 0 to 1, and seed 0 or more.")
    model = loaded(model)
    from dqn_dynamic.analysis.intervals import score_interval
    from dqn_dynamic.compiled.random import Purpose, stream
    from dqn_dynamic.games.opponents import OPPONENTS, Player
    from dqn_dynamic.training.players import FunctionPlayer

    player: Player
    if isinstance(opponent, str) and opponent in OPPONENTS:
        player = OPPONENTS[opponent]
    elif callable(opponent):
        player = FunctionPlayer(opponent)
    elif isinstance(opponent, str) and opponent.isidentifier() and not Path(opponent).is_file():
        raise BadInput(f"There is no opponent {opponent}. {suggest(opponent, OPPONENTS)}")
    elif (other := loaded(opponent)).config.game != model.config.game:
        raise BadInput(f"One model plays {model.config.game} and the other {other.config.game}.")
    elif noise == 0:
        raise BadInput("Without noise, two models would repeat the same two games.")
    else:
        player = other.player
    results = model.series(player, games, float(noise), stream(seed, Purpose.LATER_GAMES))
    scores, counts = (results + 1) / 2, (int((results == each).sum()) for each in (1, 0, -1))
    return Score(float(scores.mean()), score_interval(scores), *counts, noise)  # type: ignore[call-arg]
