"""Loading trained models, and playing them."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dqn_dynamic.api.running import listed_code
from dqn_dynamic.api.tables import PathLike
from dqn_dynamic.config.freezing import Given, freeze
from dqn_dynamic.config.matches import RANDOM, Terms
from dqn_dynamic.config.own_code import OwnCode
from dqn_dynamic.errors import BadInput, Damaged, suggest
from dqn_dynamic.report.tournament import best_trial, rows_of
from dqn_dynamic.store.folder import sweep_folders
from dqn_dynamic.store.results import Results
from dqn_dynamic.sweep.launch import Options
from dqn_dynamic.sweep.progress import say
from dqn_dynamic.tracking.fetch import fetch_model
from dqn_dynamic.tracking.stores import Store
from dqn_dynamic.training.jobs import ENGINE
from dqn_dynamic.usercode.marks import Function

if TYPE_CHECKING:
    from pandas import DataFrame

    from dqn_dynamic.training.model import Model

_BEST, _RUN_ID, _BUILT_IN = "best:", re.compile("[0-9a-f]{32}"), ("random", "heuristic")
_USUAL_NOISE = 0.1


@dataclass(frozen=True)
class Score:
    score: float  # a draw counts as half a win
    interval: tuple[float, float]  # 95%
    wins: int
    draws: int
    losses: int
    noise: float
    resignations: int = 0  # an engine's, which are among the wins


def load_model(
    model: PathLike, *, out: PathLike = "runs", tracking_uri: str | None = None, trust: bool = False
) -> "Model":
    """From a trial's file, from `best:SWEEP`, or from the id of its MLflow run.

    A network of the user's own is built by code in that file, which runs only with `trust`.
    """
    with _model_file(model, out, tracking_uri) as path:
        from dqn_dynamic.training.model import Model

        return Model.read(path, trust)


def evaluate(
    model: "Model | PathLike",
    opponent: "Model | PathLike | Function" = "random",
    *,
    games: int | None = None,
    openings: PathLike | None = None,
    noise: float | None = None,
    seed: int = 0,
    move_seconds: float = 60,
    out: PathLike = "runs",
    tracking_uri: str | None = None,
    trust: bool = False,
) -> Score:
    """Play `random`, `heuristic`, `gtp:COMMAND`, another model or a function of a board.

    A model is one that is loaded, or anything that `load_model` takes. Colours alternate, for 1,000
    games unless `openings`, which is `random` or a file, has too few for that.
    """

    def loaded(given: Any) -> Any:
        if not isinstance(given, str | Path):
            return given
        return load_model(given, out=out, tracking_uri=tracking_uri, trust=trust)

    terms, has_openings = Terms(games, 1000, openings, seed, move_seconds), openings is not None
    if noise is None:
        noise = 0.0 if has_openings or opponent == "random" else _USUAL_NOISE
    if not 0 <= noise <= 1:
        raise BadInput(f"noise takes 0 to 1, not {noise}.")
    if not (noise or has_openings or callable(opponent) or opponent in _BUILT_IN):
        raise BadInput("Without noise or openings, these two would repeat the same two games.")
    ours, theirs = loaded(model), str(opponent) if _goes_by_name(opponent) else loaded(opponent)
    from dqn_dynamic.analysis.intervals import paired_interval, score_interval
    from dqn_dynamic.compiled.random import Purpose, stream
    from dqn_dynamic.training.opponents import seated

    with seated(theirs, ours.config.game, move_seconds) as player:
        starts = terms.drawn(ours.game)[0] if has_openings else None
        games = (games or terms.usual_games) if starts is None else 2 * len(starts)
        results = ours.series(
            player, games, float(noise), stream(seed, Purpose.LATER_GAMES), starts
        )
    scores = (results + 1) / 2
    wins, draws, losses = (int((results == each).sum()) for each in (1, 0, -1))
    interval = (paired_interval if has_openings else score_interval)(scores)
    resignations = getattr(player, "resignations", 0)
    return Score(float(scores.mean()), interval, wins, draws, losses, noise, resignations)


def tournament(*sweeps: PathLike, **options: Any) -> "DataFrame":
    """As `dqn-dynamic tournament`, with `opponents` a list. A row for each player and opponent."""
    from pandas import DataFrame

    played = play_tournament(sweeps, **options).tournament
    assert played
    return DataFrame(rows_of(played))


def play_tournament(
    sweeps: Sequence[PathLike],
    *,
    opponents: PathLike | Function | Sequence[PathLike | Function] = (),
    games: int | None = None,
    openings: PathLike = RANDOM,
    rounds: int = 10,
    seed: int = 0,
    move_seconds: float = 60,
    code: Given | Sequence[Given] = (),
    workers: int | None = None,
    address: str | None = None,
    out: PathLike = "runs",
    tracking_uri: str | None = None,
    experiment: str | None = None,
    trust: bool = False,
) -> Results:
    terms, root = Terms(games, 200, openings or RANDOM, seed, move_seconds), Path(out).expanduser()
    if rounds < 1:
        raise BadInput(f"rounds takes 1 or more, not {rounds}.")
    folders = [sweep_folders(root, each)[0] for each in sweeps] or sweep_folders(root)[-1:]
    if len({folder.path.resolve() for folder in folders}) < len(folders):
        raise BadInput("A sweep is named twice.")
    given = listed_code(opponents)
    sources = freeze([*dict.fromkeys([*listed_code(code), *filter(callable, given)])])
    own, named = OwnCode(sources), dict[str, bytes]()
    from dqn_dynamic.sweep.tournament import Field, hold_tournament
    from dqn_dynamic.training.model import Model

    for each in given:
        name = each.__name__ if callable(each) else str(each)
        if own.opponent(name) or _goes_by_name(each):
            named[name] = b""
        else:
            with _model_file(name, out, tracking_uri) as path:
                named[name] = Model.packed(path)
    field = Field([Results.read(folder) for folder in folders], named, sources, trust, rounds)
    store = Store.chosen(tracking_uri, experiment, say)
    return hold_tournament(field, terms, Options(root, workers, address, store))


def _goes_by_name(opponent: object) -> bool:
    """Only a text that the caller gave can be an engine's command, and never a path."""
    if not isinstance(opponent, str):
        return False
    is_model = Path(opponent[:255]).is_file() or _RUN_ID.fullmatch(opponent)
    if opponent.isidentifier() and opponent not in _BUILT_IN and not is_model:
        raise BadInput(f"There is no opponent {opponent}. {suggest(opponent, _BUILT_IN)}")
    return opponent in _BUILT_IN or opponent.startswith(ENGINE)


@contextmanager
def _model_file(model: PathLike, out: PathLike, tracking_uri: str | None) -> Iterator[Path]:
    name, path, root = str(model), Path(model).expanduser(), Path(out).expanduser()
    with tempfile.TemporaryDirectory() as download:
        if isinstance(model, str) and name.startswith(_BEST):
            results = Results.read(sweep_folders(root, name.removeprefix(_BEST) or None)[-1])
            trial, grounds = best_trial(results)
            say(f"{name} is {results.plan.describe(trial)}, by {grounds}.")
            path = results.finished(trial.arm)[trial].path
        elif not path.is_file():
            if not _RUN_ID.fullmatch(name):
                raise BadInput(
                    f"{model} is neither a file in a sweep's trials/, best:SWEEP nor a run id."
                )
            path = fetch_model(name, root, Store.chosen(tracking_uri, None, say), Path(download))
        try:
            yield path
        except Damaged as error:
            raise BadInput(f"{error}, or is not a model.") from None
