"""Running sweeps and trials."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, Unpack

from dqn_dynamic.api.tables import PathLike, results_frame
from dqn_dynamic.config.freezing import Given
from dqn_dynamic.config.plan import Plan
from dqn_dynamic.config.request import Request, plan_sweep, plan_trial, results_folder
from dqn_dynamic.errors import BadInput, Error, suggest
from dqn_dynamic.sweep.launch import Options, launch
from dqn_dynamic.sweep.progress import say
from dqn_dynamic.tracking.stores import Store

if TYPE_CHECKING:
    from pandas import DataFrame, Series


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
    request = Request(overrides, _path(config_dir), config_name, name, code=listed_code(code))
    plan = plan_trial(request, Path(out).expanduser())
    store = Store.chosen(tracking_uri, experiment, say)
    return _run(plan, Options(Path(out).expanduser(), store=store, in_process=True)).iloc[0]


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
        code=listed_code(given.get("code", ())),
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
    return results_frame(results, with_leftovers=False)


def listed_code(code: Given | Sequence[Given]) -> list[Given]:
    return [code] if isinstance(code, str | Path) or callable(code) else list(code)


def _path(given: PathLike | None) -> Path | None:
    return None if given is None else Path(given).expanduser()
