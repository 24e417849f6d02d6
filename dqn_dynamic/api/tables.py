"""Stored results as data frames."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pandas import DataFrame, Index, concat

from dqn_dynamic import archive
from dqn_dynamic.component import Config
from dqn_dynamic.config.options import PathLike, Request, as_list
from dqn_dynamic.config.request import asked_question
from dqn_dynamic.errors import BadInput
from dqn_dynamic.learners.soinn.settings import CAUSES, RECORD_COLUMNS
from dqn_dynamic.registry import SETTINGS, parse_config
from dqn_dynamic.report.summary import row_of, side_by_side
from dqn_dynamic.store import table
from dqn_dynamic.store.adoption import leftovers
from dqn_dynamic.store.curves import DELETIONS, read_records, read_sampled
from dqn_dynamic.store.folder import sweep_folders
from dqn_dynamic.store.inventory import Result
from dqn_dynamic.store.results import Results


def load_results(
    sweep: PathLike | None = None, *, out: PathLike = "runs", all: bool = False
) -> DataFrame:
    """Reads a sweep's finished trials, also while it runs.

    Args:
        sweep: Its folder, or its name under `out`. By default it is the latest sweep.
        all: Whether to add the trials outside its plan, for which the column `in_plan` is false.

    Returns:
        A row for each trial, with its `arm`, `seed`, measures and settings. `model` is its file.
    """
    return results_frame(_results(sweep, out), all)


def load_curves(source: PathLike | None = None, *, out: PathLike = "runs") -> DataFrame:
    """Reads the curves of a sweep, or of one trial's file.

    Returns:
        A row for each episode, with `win_rate`, `won`, `td_error`, `seconds`, the learner's counts
        and any measurements. A sweep's rows also have `arm`, `seed` and `episode`.
    """
    return _by_trial(source, out, _curves)


def load_deletions(source: PathLike | None = None, *, out: PathLike = "runs") -> DataFrame:
    """Returns a row for each deletion of a sweep or a trial that had `deletion.record=true`."""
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
) -> DataFrame:
    """Compares each arm of the sweep `second` with the same arm of `first`, seed by seed.

    Args:
        measure: What to compare. By default it is what `first` compares.
        margin: The largest difference that counts as equivalent.

    Returns:
        A row for each comparison, as in comparisons.csv, and the `changes` between its arms.
    """
    both = _results(first, out), _results(second, out)
    question = asked_question(both[0].plan, Request(measure=as_list(measure), margin=margin))
    return DataFrame([row_of(*both, comparison) for comparison in side_by_side(*both, question)])


def results_frame(results: Results, with_leftovers: bool) -> DataFrame:
    """What `load_results` returns."""
    rows = [
        table.trial_row(t.arm, t.seed, r) | {"arm": results.plan.label(t.arm), "in_plan": True}
        for t, r in results.finished().items()
    ]
    for other in leftovers(results) if with_leftovers else ():
        if isinstance(other.outcome, Result):
            rows.append(table.trial_row(other.arm, other.seed, other.outcome) | {"in_plan": False})
    columns = [
        *table.columns(results.plan),
        "arm",
        *SETTINGS,
        *(key for row in rows for key in row if key != "in_plan"),
    ]
    if with_leftovers:
        columns.append("in_plan")
    frame = DataFrame(rows, columns=list(dict.fromkeys(columns)))
    frame["model"] = [str(results.folder.path / path) for path in frame["model"]]
    return frame.astype(
        {name: float for name, measure in results.plan.measures.items() if measure.absent is None}
    )


def _results(sweep: PathLike | None, out: PathLike) -> Results:
    return Results.read(sweep_folders(Path(out).expanduser(), sweep)[-1])


def _by_trial(
    source: PathLike | None, out: PathLike, read: Callable[[Path, Config], DataFrame]
) -> DataFrame:
    """One trial's rows, or those of a sweep's trials under their arms and seeds."""
    path = Path(source or "").expanduser()
    if path.is_file() and path.suffix not in (".yaml", ".yml"):
        return read(path, parse_config(archive.read_meta(path)["config"]))
    results = _results(source, out)
    frames = []
    for trial, result in results.finished().items():
        names: dict[str, Any] = {"arm": results.plan.label(trial.arm), "seed": trial.seed}
        for key in ("variant", *results.plan.varying):
            value = trial.arm.settings.get(key)
            names[key] = str(value) if isinstance(value, list) else value
        if not (rows := read(result.path, trial.arm.config)).columns.empty:
            rows = rows.reset_index(drop=not rows.index.name)
            frames.append(rows.assign(**names)[[*names, *rows]])
    return concat(frames, ignore_index=True) if frames else DataFrame()


def _deletions(path: Path, config: Config) -> DataFrame:
    if (rows := dict(read_records(path)).get(DELETIONS)) is None:
        return DataFrame()
    frame = DataFrame(rows, columns=RECORD_COLUMNS).astype(dict.fromkeys(RECORD_COLUMNS[:-1], int))
    heirs = frame["heir"].astype("Int64").where(frame["heir"] >= 0)
    return frame.assign(cause=np.array(CAUSES)[frame["cause"]], heir=heirs)


def _curves(path: Path, config: Config) -> DataFrame:
    records = {name: rows for name, rows in read_records(path) if name != DELETIONS}
    steps = np.arange(1, len(records["won"]) + 1)
    curves = read_sampled(path, steps, config)
    nodes = {f"nodes_{k}": curve for k, curve in enumerate(np.transpose(records.pop("nodes", [])))}
    return DataFrame(curves | records | nodes, index=Index(steps, name="episode"))
