"""Running sweeps, searches, single trials and tournaments."""

from typing import Any

from pandas import DataFrame, Series

from dqn_dynamic.api.models import play_tournament
from dqn_dynamic.api.tables import results_frame
from dqn_dynamic.config.options import SWEEP_OPTIONS, TRAIN_OPTIONS, TUNE_OPTIONS, PathLike, Request
from dqn_dynamic.config.plan import Plan
from dqn_dynamic.errors import Error
from dqn_dynamic.report.tournament import rows_of
from dqn_dynamic.sweep.launch import Launch
from dqn_dynamic.sweep.running import prepare_sweep, prepare_trial, run_plan


def run_sweep(sweep: PathLike = "paper", *overrides: str, **options: Any) -> DataFrame:
    """Runs or resumes a sweep, as `dqn-dynamic sweep` does.

    Args:
        sweep: A shipped sweep's name, a sweep file, or an earlier sweep's folder.
        overrides: Such as "variant=baseline,p1".
        options: The command's options as keywords, such as `out`, `code`, `settle` or `workers`.

    Returns:
        What `load_results` does. If a trial fails, Error is raised once the others have ended.
    """
    return _run(*prepare_sweep(sweep, Request.of(SWEEP_OPTIONS, options, overrides=overrides)))


def tune(sweep: PathLike = "paper", *overrides: str, **options: Any) -> DataFrame:
    """Tunes each arm and sweeps the winners, as `dqn-dynamic tune` does.

    It takes what `run_sweep` does, `budget` and `batch`. It returns the winners' sweep's results.
    """
    request = Request.of(TUNE_OPTIONS, options, overrides=overrides, tunes=True)
    return _run(*prepare_sweep(sweep, request))


def run_trial(*overrides: str, **options: Any) -> Series:
    """Runs one trial in this process, as `dqn-dynamic train` does, and with its options.

    Returns the trial's row of `load_results`.
    """
    return _run(*prepare_trial(Request.of(TRAIN_OPTIONS, options, overrides=overrides))).iloc[0]


def tournament(*sweeps: PathLike, **options: Any) -> DataFrame:
    """Plays the sweeps' arms against each other, as `dqn-dynamic tournament` does.

    It takes that command's options as keywords, with `opponents` a list. It returns a row for each
    player and opponent.
    """
    played = play_tournament(sweeps, **options).tournament
    assert played
    return DataFrame(rows_of(played))


def _run(plan: Plan, launch: Launch) -> DataFrame:
    results = run_plan(plan, launch)
    if failed := results.failed():
        trial, failure = next(iter(failed.items()))
        count = f"{len(failed)} of {len(results.trials())} trials failed"
        raise Error(f"{count}. {results.plan.describe(trial)}: {failure.reason}")
    return results_frame(results, with_leftovers=False)
