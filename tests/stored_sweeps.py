"""Sweep folders filled with real, very short trials, without the wait for Ray."""

from dqn_dynamic import archive
from dqn_dynamic.config.planner import plan_sweep
from dqn_dynamic.store.folder import SweepFolder
from dqn_dynamic.training.worker import advance


def stored_sweep(out, *overrides, sweep="smoke", keep=slice(None)):
    plan = plan_sweep(str(sweep), overrides)
    folder = SweepFolder(out / plan.name)
    folder.adopt(plan, print)
    for trial in plan.trials[keep]:
        archive.write(folder.result(trial.name), advance(trial.config.model_dump(), b"", 60)[1])
    return folder
