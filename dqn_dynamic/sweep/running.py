"""Running a plan: the search, if it asks for one, and then each trial that is not stored yet."""

from collections import Counter
from contextlib import closing
from typing import Any

from dqn_dynamic.config.options import PathLike, Request
from dqn_dynamic.config.plan import Plan, Trial, TuningPlan, counted
from dqn_dynamic.config.request import plan_sweep, plan_trial, results_folder
from dqn_dynamic.report.words import trials_finished, trials_spent
from dqn_dynamic.store.adoption import adopt, check_same_sweep, open_for_training
from dqn_dynamic.store.checkpoints import Starts
from dqn_dynamic.store.folder import SweepFolder
from dqn_dynamic.store.ledger import Ledger
from dqn_dynamic.store.results import Results
from dqn_dynamic.store.table import write_tables
from dqn_dynamic.sweep.launch import Launch, local_workers
from dqn_dynamic.sweep.progress import Display, Progress
from dqn_dynamic.sweep.scheduler import InProcessPool
from dqn_dynamic.sweep.trials import SeedBySeed, TrialAgenda
from dqn_dynamic.training.worker import compiled_marker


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


def check_folder(plan: Plan, launch: Launch) -> None:
    """Refuses another sweep's folder, unless the user chose it by its name."""
    if launch.request.name is None:
        check_same_sweep(launch.folder, plan)


def run_plan(plan: Plan, launch: Launch) -> Results:
    """Runs what is not stored yet, and writes every view. A stop raises Interrupted."""
    check_folder(plan, launch)
    if not launch.request.address:
        launch.workers = local_workers(plan, launch.workers, launch.is_in_process)
    with launch:
        launch.say(plan.introduction())
        if isinstance(plan, TuningPlan):
            plan = _tune(plan, launch)
        results = adopt(launch.folder, plan, launch.say)
        _say_what_is_stored(results, launch)
        _train(results, launch)
        launch.finish(results)
    launch.end_if_stopped(f"with the running trials saved: {trials_finished(results)}")
    return results


def beginnings(results: Results) -> Counter[str]:
    """What becomes of the missing trials for which something is stored, with how many there are."""
    starts = Starts(results.inventory)
    fates: Counter[str] = Counter()
    for trial in results.missing():
        for start in starts.of(trial)[:1]:
            if start.obstacle:
                fates[f"start again, since {start.obstacle}"] += 1
            elif start.episode == trial.arm.config.episodes:
                fates["only be scored again, from the stored model"] += 1
            elif start.path.parent == results.folder.result("").parent:
                fates[f"go on from episode {start.episode:,}"] += 1
            else:
                fates["go on from a checkpoint"] += 1
    return fates


def _tune(plan: TuningPlan, launch: Launch) -> Plan:
    """Runs the search, and returns the plan that confirms its winners."""
    from dqn_dynamic.sweep.tuning import Tune  # Optuna takes a while to import.

    folder = launch.folder
    with (inner := folder.tuning).claim():
        inventory = open_for_training(inner, launch.say)
        for path in inventory.forget_crashes():
            path.unlink(missing_ok=True)
        strategy = Tune(plan, inventory, Ledger.read(folder))
        if strategy.missing():
            results = adopt(folder, plan, launch.say)
            strategy.ledger().write(folder)
            launch.write_brief_views(results, is_running=True)
            _say_if_compiling(strategy.missing(), launch)
            with closing(Display()) as display:

                def show(_: dict[str, int]) -> None:
                    ledger = strategy.ledger()
                    ledger.write(folder)
                    spent = [
                        arm.spent / plan.tuning.budget for arm in ledger.arms if arm.has_ranges
                    ]
                    display.draw(sum(spent) / len(spent), trials_spent(ledger))

                launch.run(TrialAgenda(results.plan, inventory, strategy, launch.say, show))
            launch.write_brief_views(Results.read(folder), is_running=False)
            launch.end_if_stopped(f"while tuning: {trials_spent(strategy.ledger())}")
    return strategy.confirmation()


def _train(results: Results, launch: Launch) -> None:
    """However this ends, no page is left that tells of other trials than the folder's."""
    if missing := results.missing():
        launch.write_brief_views(results, is_running=True)
        _say_if_compiling(missing, launch)
        if launch.workers and not results.plan.max_seeds and not launch.request.address:
            launch.workers = min(launch.workers, len(missing))
    progress = Progress(results)
    tabled = results.recorded

    def show(underway: dict[str, int]) -> None:
        nonlocal tabled
        if tabled != results.recorded:
            tabled = results.recorded
            write_tables(results)
        progress.show(underway)

    strategy = SeedBySeed(results)
    try:
        launch.run(TrialAgenda(results.plan, results.inventory, strategy, launch.say, show))
    finally:
        progress.close()
        if results.missing() or launch.stop.requested():
            launch.write_brief_views(results, is_running=False)


def _say_if_compiling(missing: list[Trial], launch: Launch) -> None:
    markers = (compiled_marker(arm.config) for arm in {trial.arm for trial in missing})
    if not launch.request.address and not all(marker.exists() for marker in markers):
        launch.say("Compiling the game loop, once for this machine: about 20 s.")


def _say_what_is_stored(results: Results, launch: Launch) -> None:
    total = len(results.trials())
    if stored := total - len(results.missing()):
        launch.say(f"{stored:,} of {total:,} trials are stored already.")
    for fate, count in beginnings(results).items():
        launch.say(f"{counted(count, 'trial')} will {fate}.")
