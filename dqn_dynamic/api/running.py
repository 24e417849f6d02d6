"""Running sweeps, searches and single trials."""

from typing import TYPE_CHECKING, Any

from dqn_dynamic.api.tables import PathLike, results_frame
from dqn_dynamic.config.options import SWEEP_OPTIONS, TRAIN_OPTIONS, TUNE_OPTIONS, Request
from dqn_dynamic.config.plan import Plan
from dqn_dynamic.config.request import plan_sweep, plan_trial, results_folder
from dqn_dynamic.errors import Error
from dqn_dynamic.store.folder import SweepFolder
from dqn_dynamic.sweep.launch import Launch
from dqn_dynamic.sweep.running import run_plan
from dqn_dynamic.sweep.scheduler import InProcessPool

if TYPE_CHECKING:
    from pandas import DataFrame, Series


def run_sweep(sweep: PathLike = "paper", *overrides: str, **options: Any) -> "DataFrame":
    """Runs or resumes a sweep, as `dqn-dynamic sweep` does.

    Args:
        sweep: A shipped sweep's name, a sweep file, or an earlier sweep's folder.
        overrides: Such as "variant=baseline,p1".
        options: The command's options as keywords, such as `out`, `code`, `settle` or `workers`.

    Returns:
        What `load_results` does. If a trial fails, Error is raised once the others have ended.
    """
    return _run(*prepare_sweep(sweep, Request.of(SWEEP_OPTIONS, options, overrides=overrides)))


def tune(sweep: PathLike = "paper", *overrides: str, **options: Any) -> "DataFrame":
    """Tunes each arm and sweeps the winners, as `dqn-dynamic tune` does.

    It takes what `run_sweep` does, `budget` and `batch`. It returns the winners' sweep's results.
    """
    request = Request.of(TUNE_OPTIONS, options, overrides=overrides, tunes=True)
    return _run(*prepare_sweep(sweep, request))


def run_trial(*overrides: str, **options: Any) -> "Series":
    """Runs one trial in this process, as `dqn-dynamic train` does, and with its options.

    Returns the trial's row of `load_results`.
    """
    return _run(*prepare_trial(Request.of(TRAIN_OPTIONS, options, overrides=overrides))).iloc[0]


def prepare_sweep(sweep: PathLike, request: Request, **launching: Any) -> tuple[Plan, Launch]:
    """Checks and plans a sweep, and writes nothing. `launching` goes to `Launch`."""
    plan = plan_sweep(str(sweep), request)
    if request.style:
        from dqn_dynamic.report.canvas import check_style

        check_style(plan.style, str(request.style))
    folder = SweepFolder(results_folder(str(sweep), request) / plan.name)
    return plan, Launch(folder, request, **launching)


def prepare_trial(request: Request) -> tuple[Plan, Launch]:
    """Checks and plans one trial to run in this process, and writes nothing."""
    plan = plan_trial(request)
    return plan, Launch(SweepFolder(request.root / plan.name), request, new_pool=InProcessPool)


def _run(plan: Plan, launch: Launch) -> "DataFrame":
    results = run_plan(plan, launch)
    if failed := results.failed():
        trial, failure = next(iter(failed.items()))
        count = f"{len(failed)} of {len(results.trials())} trials failed"
        raise Error(f"{count}. {results.plan.describe(trial)}: {failure.reason}")
    return results_frame(results, with_leftovers=False)
