"""Loading trained models, and playing them."""

import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from dqn_dynamic.analysis.intervals import paired_interval, score_interval
from dqn_dynamic.compiled.random import Purpose, stream
from dqn_dynamic.component import Config
from dqn_dynamic.config.matches import RANDOM, Terms
from dqn_dynamic.config.options import PathLike, Request, as_list
from dqn_dynamic.config.own_code import OwnCode, freeze, with_all_it_uses
from dqn_dynamic.errors import BadInput, Damaged, suggest
from dqn_dynamic.registry import parse_config
from dqn_dynamic.report.tournament import best_trial
from dqn_dynamic.store.folder import sweep_folders
from dqn_dynamic.store.results import Results
from dqn_dynamic.sweep.launch import Launch
from dqn_dynamic.sweep.progress import say
from dqn_dynamic.sweep.tournament import Players, hold_tournament
from dqn_dynamic.tracking.handle import fetch_model
from dqn_dynamic.tracking.stores import Store
from dqn_dynamic.training.model import Model
from dqn_dynamic.training.opponents import ENGINE, open_player
from dqn_dynamic.training.players import OPPONENTS
from dqn_dynamic.usercode.loading import model_file
from dqn_dynamic.usercode.marks import Function

_BEST = "best:"
_RUN_ID = re.compile("[0-9a-f]{32}")
_LAUNCH_OPTIONS = ("code", "workers", "address", "out", "tracking_uri", "experiment")
_USUAL_NOISE = 0.1


@dataclass(frozen=True)
class Score:
    """How a model did in one match.

    Attributes:
        score: The share of games won, with a draw as half a win.
        interval: The two ends of its 95% interval.
        wins, draws, losses: The numbers of games.
        noise: Either side's chance of a random move.
        resignations: How many of the wins came from an engine resigning.
    """

    score: float
    interval: tuple[float, float]
    wins: int
    draws: int
    losses: int
    noise: float
    resignations: int = 0


def load_model(
    model: PathLike, *, out: PathLike = "runs", tracking_uri: str | None = None, trust: bool = False
) -> Model:
    """Loads a trained model.

    Args:
        model: A trial's file, `best:SWEEP`, or the id of a trial's MLflow run.
        trust: Whether to run code that is stored with it: a user's network, game or learner.
    """
    with _model_file(model, out, tracking_uri) as path:
        return Model.read(path, trust)


def evaluate(
    model: Model | PathLike,
    opponent: Model | PathLike | Function = "random",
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
    """Plays a match in which the colours alternate, and returns the model's score.

    Args:
        model: A loaded model, or anything that `load_model` takes.
        opponent: `random`, `heuristic`, `gtp:COMMAND`, another model, or a function of a board.
        games: By default 1,000, or fewer if there are not enough openings.
        openings: `random`, or a file with an opening on each line.
        noise: Either side's chance of a random move. By default it is 0.1, but 0 with openings or
            against `random`.
        move_seconds: How long an engine may take over a move.
    """

    def loaded(given: Any) -> Any:
        if not isinstance(given, str | Path):
            return given
        return load_model(given, out=out, tracking_uri=tracking_uri, trust=trust)

    terms = Terms(games, 1000, openings, seed, move_seconds)
    has_openings = openings is not None
    if noise is None:
        noise = 0.0 if has_openings or opponent == "random" else _USUAL_NOISE
    if not 0 <= noise <= 1:
        raise BadInput(f"noise takes 0 to 1, not {noise}.")
    if not (noise or has_openings or callable(opponent) or str(opponent) in OPPONENTS):
        raise BadInput("Without noise or openings, these two would repeat the same two games.")
    ours = loaded(model)
    theirs = str(opponent) if _goes_by_name(opponent) else loaded(opponent)
    # An opponent from a user's file would otherwise set up its folder and modules for each move.
    running = getattr(theirs, "running", nullcontext)
    with open_player(theirs, ours.config, move_seconds) as player, running():
        starts = terms.drawn(ours.config)[0] if has_openings else None
        games = (games or terms.usual_games) if starts is None else 2 * len(starts)
        results = ours.series(
            player, games, float(noise), stream(seed, Purpose.LATER_GAMES), starts
        )
    scores = (results + 1) / 2
    wins, draws, losses = (int((results == result).sum()) for result in (1, 0, -1))
    interval = (paired_interval if has_openings else score_interval)(scores)
    resignations = getattr(player, "resignations", 0)
    return Score(float(scores.mean()), interval, wins, draws, losses, noise, resignations)


def play_tournament(
    sweeps: Sequence[PathLike],
    launching: Mapping[str, Any] = {},
    *,
    opponents: PathLike | Function | Sequence[PathLike | Function] = (),
    games: int | None = None,
    openings: PathLike = RANDOM,
    rounds: int = 10,
    seed: int = 0,
    move_seconds: float = 60,
    trust: bool = False,
    **options: Any,
) -> Results:
    """Returns the results of the first sweep, which keeps it. `launching` goes to `Launch`."""
    request = Request.of(_LAUNCH_OPTIONS, options)
    terms = Terms(games, 200, openings or RANDOM, seed, move_seconds)
    if rounds < 1:
        raise BadInput(f"rounds takes 1 or more, not {rounds}.")
    folders = [sweep_folders(request.root, sweep)[0] for sweep in sweeps]
    folders = folders or sweep_folders(request.root)[-1:]
    if len({folder.path.resolve() for folder in folders}) < len(folders):
        raise BadInput("A sweep is named twice.")
    launch = Launch(folders[0], request, **launching)
    sources = freeze([*request.code, *filter(callable, as_list(opponents))])
    own_code = OwnCode(sources)
    archives = {}
    for opponent in as_list(opponents):
        name = opponent.__name__ if callable(opponent) else str(opponent)
        archives[name] = b""
        if not own_code.opponent(name) and not _goes_by_name(opponent):
            with _model_file(name, request.root, request.tracking_uri) as path:
                archives[name] = Model.packed(path)
    if sources:
        functions = [name for name in archives if own_code.opponent(name)]
        arm = folders[0].plan().arms[0]
        sources = with_all_it_uses(sources, [_rehearsal_config(functions, arm.config)])
    return hold_tournament(Players(folders, archives, sources, trust, rounds), terms, launch)


def _rehearsal_config(opponents: list[str], played: Config) -> Config:
    """A config in which a small model meets the user's opponents, at the game that is `played`."""
    if played.own.game:
        raise BadInput("At a game of your own, list your opponents in its sweep's `code` instead.")
    own = {"settings": {name: {} for name in opponents}, "scoring": dict.fromkeys(opponents, "")}
    game = played.model_dump(include={"game", "openspiel", "facts"})
    return parse_config(game | {"learner": "raw", "own": own})


def _goes_by_name(opponent: object) -> bool:
    """Only a text that the caller gave can be an engine's command, and never a path."""
    if not isinstance(opponent, str):
        return False
    is_model = Path(opponent[:255]).is_file() or _RUN_ID.fullmatch(opponent)
    if opponent.isidentifier() and opponent not in OPPONENTS and not is_model:
        raise BadInput(f"There is no opponent {opponent}. {suggest(opponent, OPPONENTS)}")
    return opponent in OPPONENTS or opponent.startswith(ENGINE)


@contextmanager
def _model_file(model: PathLike, out: PathLike, tracking_uri: str | None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as download:
        find = partial(_find_model, model, Path(out).expanduser(), tracking_uri, Path(download))
        try:
            yield model_file(f"{model} in {out}", find)
        except Damaged as error:
            raise BadInput(f"{error}, or is not a model.") from None


def _find_model(model: PathLike, out: Path, tracking_uri: str | None, download: Path) -> Path:
    if isinstance(model, str) and model.startswith(_BEST):
        results = Results.read(sweep_folders(out, model.removeprefix(_BEST))[0])
        trial, grounds = best_trial(results)
        say(f"{model} is {results.plan.describe(trial)}, by {grounds}.")
        return results.finished(trial.arm)[trial].path
    if (path := Path(model).expanduser()).is_file():
        return path
    if not _RUN_ID.fullmatch(str(model)):
        raise BadInput(f"{model} is neither a file in a sweep's trials/, best:SWEEP nor a run id.")
    return fetch_model(str(model), out, Store.chosen(tracking_uri, None, say), download)
