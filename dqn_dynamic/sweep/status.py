"""Where a sweep stands, read from its folder while it runs or after."""

from dataclasses import dataclass

from dqn_dynamic.store.folder import SweepFolder
from dqn_dynamic.store.results import Results


@dataclass(frozen=True)
class Status:
    holder: str | None
    done: int
    pending: int
    running: dict[str, str]  # how far each trial is, by its label
    failed: dict[str, str]  # why, by label


def status_of(folder: SweepFolder) -> Status:
    results = Results.read(folder)
    plan, missing = results.plan, results.missing()
    activity = folder.activity() if folder.is_running() else {"holder": None, "running": {}}
    running = {
        plan.describe(trial): f"episode {episode:,} of {trial.arm.config.episodes:,}"
        for trial in missing
        if (episode := activity["running"].get(trial.name)) is not None
    }
    failed = {plan.describe(trial): each.reason for trial, each in results.failed().items()}
    if plan.tuning and activity["holder"]:
        underway = folder.tuning.activity()["running"]
        running = {f"tuning, {name}": f"episode {episode:,}" for name, episode in underway.items()}
    pending = len(missing) - len(running) * (not plan.tuning)
    return Status(activity["holder"], len(results.finished()), pending, running, failed)
