"""The Python interface. docs/python.md has examples."""

import re
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import numpy as np

from dqn_dynamic import archive
from dqn_dynamic.component import Config
from dqn_dynamic.config.files import Entry
from dqn_dynamic.config.freezing import Given
from dqn_dynamic.config.plan import Plan
from dqn_dynamic.config.request import Request, plan_sweep, plan_trial, results_folder
from dqn_dynamic.errors import BadInput, Damaged, Error, suggest
from dqn_dynamic.learners.soinn.settings import CAUSES, RECORD_COLUMNS
from dqn_dynamic.registry import SETTINGS, parse_config
from dqn_dynamic.report.side_by_side import row_of, side_by_side
from dqn_dynamic.store import table
from dqn_dynamic.store.checkpoints import DELETIONS, read_curves, read_records
from dqn_dynamic.store.curves import sampled
from dqn_dynamic.store.folder import sweep_folders
from dqn_dynamic.store.inventory import Result
from dqn_dynamic.store.leftovers import leftovers
from dqn_dynamic.store.results import Results
from dqn_dynamic.sweep.launch import Options, launch
from dqn_dynamic.sweep.progress import say
from dqn_dynamic.tracking.fetch import fetch_model
from dqn_dynamic.tracking.stores import Store
from dqn_dynamic.usercode.marks import Function

if TYPE_CHECKING:
    from pandas import DataFrame, Series

    from dqn_dynamic.training.model import Model

_LEAGUE_NOISE, _MOST_GAMES = 0.1, 10**7

PathLike = str | Path


class SweepOptions(TypedDict, total=False):
    """As on the command line."""

    out: PathLike
    name: str | None
    code: Given | Sequence[Given]
    settle: bool | None
    max_seeds: int | None
    workers: int | None
    address: str | None
    tracking_uri: str | None
    experiment: str | None
    config_dir: PathLike | None
    config_name: str | None


def run_sweep(
    sweep: PathLike = "paper", *overrides: str, **options: Unpack[SweepOptions]
) -> "DataFrame":
    """Run or resume a sweep, as `dqn-dynamic sweep` does. Returns what `load_results` does."""
    return _sweep(str(sweep), Request(overrides), options)


def tune(
    sweep: PathLike = "paper",
    *overrides: str,
    budget: int | None = None,
    **options: Unpack[SweepOptions],
) -> "DataFrame":
    """Tune each arm, as `dqn-dynamic tune` does. Returns the results of the winners' sweep."""
    return _sweep(str(sweep), Request(overrides, tunes=True, budget=budget), options)


def run_trial(
    *overrides: str,
    out: PathLike = "runs",
    name: str | None = None,
    tracking_uri: str | None = None,
    experiment: str | None = None,
    config_dir: PathLike | None = None,
    config_name: str | None = None,
    code: Given | Sequence[Given] = (),
) -> "Series":
    """Run one trial in this process, as `dqn-dynamic train` does. Returns its row of results."""
    request = Request(overrides, _path(config_dir), config_name, name, code=_listed(code))
    plan = plan_trial(request, Path(out).expanduser())
    store = Store.chosen(tracking_uri, experiment, say)
    return _run(plan, Options(Path(out).expanduser(), store=store, in_process=True)).iloc[0]


def load_results(
    sweep: PathLike | None = None, *, out: PathLike = "runs", all: bool = False
) -> "DataFrame":
    """A row for each finished trial of a sweep, by default the latest. `model` is its file.

    With `all`, also those outside its current plan, for which `in_plan` is false.
    """
    return _frame(_results(sweep, out), all)


def load_curves(source: PathLike | None = None, *, out: PathLike = "runs") -> "DataFrame":
    """A row for each episode of a trial's file, or of each trial of a sweep."""
    return _by_trial(source, out, _curves)


def load_deletions(source: PathLike | None = None, *, out: PathLike = "runs") -> "DataFrame":
    """A row for each deletion in a trial's file or a sweep that ran with `deletion.record=true`."""
    if (frame := _by_trial(source, out, _deletions)).columns.empty:
        raise BadInput("No deletion was recorded. Run it with deletion.record=true.")
    return frame


def compare(
    first: PathLike,
    second: PathLike,
    *,
    out: PathLike = "runs",
    measure: str | Sequence[str] | None = None,
    margin: float | None = None,
) -> "DataFrame":
    """A row for each arm of `second` against its counterpart in `first`, paired by seed."""
    from pandas import DataFrame

    both, given = (
        (_results(first, out), _results(second, out)),
        {"measure": measure, "margin": margin},
    )
    changes = {key: Entry(value, key) for key, value in given.items() if value is not None}
    found = side_by_side(*both, both[0].plan.compare.changed(changes, both[0].plan.measures))
    return DataFrame([row_of(*both, each) for each in found])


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


@dataclass(frozen=True)
class Score:
    score: float  # a draw counts as half a win
    interval: tuple[float, float]  # 95%
    wins: int
    draws: int
    losses: int
    noise: float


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


def _listed(code: Given | Sequence[Given]) -> list[Given]:
    return [code] if isinstance(code, str | Path) or callable(code) else list(code)


def _path(given: PathLike | None) -> Path | None:
    return None if given is None else Path(given).expanduser()


def _results(sweep: PathLike | None, out: PathLike) -> Results:
    return Results.read(sweep_folders(Path(out).expanduser(), sweep)[-1])


def _sweep(target: str, request: Request, given: SweepOptions) -> "DataFrame":
    for key in given.keys() - SweepOptions.__annotations__.keys():
        raise BadInput(f"There is no option {key}. {suggest(key, SweepOptions.__annotations__)}")
    request = replace(
        request,
        config_dir=_path(given.get("config_dir")),
        config_name=given.get("config_name"),
        name=given.get("name"),
        settle=given.get("settle"),
        max_seeds=given.get("max_seeds"),
        code=_listed(given.get("code", ())),
    )
    options = Options(
        results_folder(target, _path(given.get("out"))),
        given.get("workers"),
        given.get("address"),
        Store.chosen(given.get("tracking_uri"), given.get("experiment"), say),
        is_named=request.name is not None,
    )
    return _run(plan_sweep(target, request), options)


def _run(plan: Plan, options: Options) -> "DataFrame":
    results = launch(plan, options).results
    if failed := results.failed():
        trial, failure = next(iter(failed.items()))
        count = f"{len(failed)} of {len(results.trials())} trials failed"
        raise Error(f"{count}. {results.plan.describe(trial)}: {failure.reason}")
    return _frame(results, with_leftovers=False)


def _frame(results: Results, with_leftovers: bool) -> "DataFrame":
    from pandas import DataFrame

    rows = [
        table.trial_row(t.arm, t.seed, r) | {"in_plan": True} for t, r in results.finished().items()
    ]
    for each in leftovers(results) if with_leftovers else ():
        if isinstance(each.outcome, Result):
            rows.append(table.trial_row(each.arm, each.seed, each.outcome) | {"in_plan": False})
    columns = [
        *table.columns(results.plan),
        *SETTINGS,
        *(key for row in rows for key in row if key != "in_plan"),
        *["in_plan"] * with_leftovers,
    ]
    frame = DataFrame(rows, columns=list(dict.fromkeys(columns)))
    frame["model"] = [str(results.folder.path / path) for path in frame["model"]]
    return frame.astype(
        {name: float for name, each in results.plan.measures.items() if each.absent is None}
    )


def _by_trial(
    source: PathLike | None, out: PathLike, read: "Callable[[Path, Config], DataFrame]"
) -> "DataFrame":
    """One trial's rows, or those of a sweep's trials under their arms and seeds."""
    from pandas import DataFrame, concat

    path = Path(source or "").expanduser()
    if path.is_file() and path.suffix not in (".yaml", ".yml"):
        return read(path, parse_config(archive.read_meta(path)["config"]))
    results, frames = _results(source, out), []
    for trial, result in results.finished().items():
        names: dict[str, Any] = {"arm": results.plan.label(trial.arm), "seed": trial.seed}
        for key in ("variant", *results.plan.varying):
            value = trial.arm.settings.get(key)
            names[key] = str(value) if isinstance(value, list) else value
        if not (rows := read(result.path, trial.arm.config)).columns.empty:
            rows = rows.reset_index(drop=not rows.index.name)
            frames.append(rows.assign(**names)[[*names, *rows]])
    return concat(frames, ignore_index=True) if frames else DataFrame()


def _deletions(path: Path, config: Config) -> "DataFrame":
    from pandas import DataFrame

    if (rows := read_records(path).get(DELETIONS)) is None:
        return DataFrame()
    frame = DataFrame(rows, columns=RECORD_COLUMNS).astype(dict.fromkeys(RECORD_COLUMNS[:-1], int))
    heirs = frame["heir"].astype("Int64").where(frame["heir"] >= 0)
    return frame.assign(cause=np.array(CAUSES)[frame["cause"]], heir=heirs)


def _curves(path: Path, config: Config) -> "DataFrame":
    from pandas import DataFrame, Index

    records = read_curves(path)
    steps = np.arange(1, len(records["won"]) + 1)
    curves = sampled(records, steps, config)
    nodes = {f"nodes_{k}": curve for k, curve in enumerate(records.pop("nodes").T)}
    return DataFrame(curves | records | nodes, index=Index(steps, name="episode"))
