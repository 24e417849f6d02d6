"""The Python interface. docs/python.md has examples."""

import importlib
import re
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from dqn_dynamic import archive
from dqn_dynamic.config.plan import Plan
from dqn_dynamic.config.planner import plan_sweep, plan_trial
from dqn_dynamic.errors import BadInput, Damaged, Error, suggest
from dqn_dynamic.sweep import table
from dqn_dynamic.sweep.launch import Options, Outcome, launch
from dqn_dynamic.sweep.mirror.server import fetch_model
from dqn_dynamic.sweep.mirror.tracking import chosen_uri
from dqn_dynamic.sweep.store import SweepFolder, sweep_folders

if TYPE_CHECKING:
    from pandas import DataFrame, Series

    from dqn_dynamic.report.build import Summary
    from dqn_dynamic.training.model import Model

_LEAGUE_NOISE, _MOST_GAMES = 0.1, 10**7

PathLike = str | Path


def run_sweep(
    sweep: PathLike = "paper",
    *overrides: str,
    out: PathLike = "runs",
    workers: int | None = None,
    address: str | None = None,
    tracking_uri: str | None = None,
    config_dir: PathLike | None = None,
) -> "DataFrame":
    """Run or resume a sweep, as `dqn-dynamic sweep` does. Returns what `load_results` does."""
    plan = plan_sweep(str(sweep), overrides, Path(config_dir) if config_dir else None)
    return _run(plan, Options(Path(out).expanduser(), workers, address, chosen_uri(tracking_uri)))


def run_trial(
    *overrides: str,
    out: PathLike = "runs",
    tracking_uri: str | None = None,
    config_dir: PathLike | None = None,
) -> "Series":
    """Run one trial in this process, as `dqn-dynamic train` does. Returns its row of results."""
    plan = plan_trial(overrides, Path(config_dir) if config_dir else None)
    options = Options(
        Path(out).expanduser(), tracking_uri=chosen_uri(tracking_uri), in_process=True
    )
    return _run(plan, options).iloc[0]


def load_results(sweep: str | None = None, *, out: PathLike = "runs") -> "DataFrame":
    """A row for each finished trial of a sweep, by default the latest. `model` is its file."""
    from pandas import DataFrame

    folder = sweep_folders(Path(out).expanduser(), sweep)[-1]
    plan = folder.plan()
    frame = DataFrame(table.rows(plan, folder.finished(plan)), columns=table.columns(plan))
    frame["model"] = [str(folder.path / path) for path in frame["model"]]
    return frame.astype({"p2_acceptance": float})


def load_curves(trial: PathLike) -> "DataFrame":
    """A row for each episode, from the file that a result's `model` names."""
    import numpy as np
    from pandas import DataFrame, Index

    from dqn_dynamic.sweep.curves import sampled

    records = archive.read_arrays(Path(trial), "curves/")
    window = archive.read_meta(Path(trial))["config"]["evaluation"]["window"]
    steps = np.arange(1, len(records["won"]) + 1)
    curves = sampled(records, steps, window)
    nodes = {f"nodes_{k}": curve for k, curve in enumerate(records.pop("nodes").T)}
    return DataFrame(curves | records | nodes, index=Index(steps, name="episode"))


def load_model(
    model: PathLike, *, out: PathLike = "runs", tracking_uri: str | None = None
) -> "Model":
    """From a trial's file, or from the id of its MLflow run."""
    path = Path(model).expanduser()
    with tempfile.TemporaryDirectory() as download:
        if not path.is_file():
            if not re.fullmatch("[0-9a-f]{32}", str(model)):
                raise BadInput(f"{model} is neither a file in a sweep's trials/ nor a run id.")
            path = fetch_model(str(model), Path(out), chosen_uri(tracking_uri), Path(download))
        from dqn_dynamic.training.model import Model

        try:
            return Model.read(path)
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
    model: "Model",
    opponent: "Model | str" = "random",
    *,
    games: int = 1000,
    noise: float | None = None,
    seed: int = 0,
) -> Score:
    """Play `random`, `heuristic` or another model, with colours alternating."""
    from dqn_dynamic.compiled.random import Purpose, stream
    from dqn_dynamic.games.opponents import OPPONENTS
    from dqn_dynamic.report.statistics import score_interval

    if noise is None:
        noise = 0.0 if opponent == "random" else _LEAGUE_NOISE
    if not (2 <= games <= _MOST_GAMES and 0 <= noise <= 1 and seed >= 0):
        raise BadInput(f"games takes 2 to {_MOST_GAMES:,}, noise 0 to 1, and seed 0 or more.")
    if isinstance(opponent, str):
        if opponent not in OPPONENTS:
            raise BadInput(f"There is no opponent {opponent}. {suggest(opponent, OPPONENTS)}")
    elif opponent.config.game != model.config.game:
        raise BadInput(f"One model plays {model.config.game} and the other {opponent.config.game}.")
    elif noise == 0:
        raise BadInput("Without noise, two models would repeat the same two games.")
    player = OPPONENTS[opponent] if isinstance(opponent, str) else opponent.player
    results = model.series(player, games, float(noise), stream(seed, Purpose.LATER_GAMES))
    scores, counts = (results + 1) / 2, (int((results == each).sum()) for each in (1, 0, -1))
    return Score(float(scores.mean()), score_interval(scores), *counts, noise)  # type: ignore[call-arg]


def execute(plan: Plan, options: Options) -> tuple[Outcome, "Summary"]:
    """A launch with its report: what the command line and the functions above share."""
    summaries, preload = [], partial(importlib.import_module, "dqn_dynamic.report.page")

    def summarise(folder: SweepFolder) -> None:
        from dqn_dynamic.report.build import build_report

        summaries.append(build_report(folder))

    return launch(plan, options, summarise, preload), summaries[0]


def _run(plan: Plan, options: Options) -> "DataFrame":
    outcome, _ = execute(plan, options)
    if outcome.failures:
        trial, reason = next(iter(outcome.failures.items()))
        raise Error(
            f"{len(outcome.failures)} of {len(plan.trials)} trials failed. {trial}: {reason}"
        )
    return load_results(plan.name, out=options.out)
