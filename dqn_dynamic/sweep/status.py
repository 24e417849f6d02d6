"""Where a sweep stands, read from its folder while it runs or after."""

from dataclasses import dataclass

from dqn_dynamic import archive
from dqn_dynamic.sweep.store import SweepFolder


@dataclass(frozen=True)
class Status:
    holder: str | None
    done: int
    pending: int
    running: dict[str, str]  # how far each trial is, by its label
    failed: dict[str, str]  # why, by label


def status_of(folder: SweepFolder) -> Status:
    plan = folder.plan()
    activity = folder.activity() if folder.is_running() else {"holder": None, "running": {}}
    finished, failures = folder.stored(folder.result), folder.stored(folder.failure)
    done, running, failed = 0, {}, {}
    for trial in plan.trials:
        if trial.name in finished:
            done += 1
            continue
        label = f"{plan.label(trial.arm)}, seed {trial.seed}"
        if trial.name in failures:
            failed[label] = archive.read_json(folder.failure(trial.name))["reason"]
        elif trial.name in activity["running"]:
            running[label] = (
                f"episode {activity['running'][trial.name]:,} of {trial.arm.config.episodes:,}"
            )
    pending = len(plan.trials) - done - len(running) - len(failed)
    return Status(activity["holder"], done, pending, running, failed)
