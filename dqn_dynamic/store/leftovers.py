"""The stored trials that the current plan does not count."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from dqn_dynamic import archive
from dqn_dynamic.component import Config
from dqn_dynamic.config.plan import Arm
from dqn_dynamic.registry import default_of, parse_config
from dqn_dynamic.settings import show
from dqn_dynamic.store.inventory import Key, Outcome, read_trial
from dqn_dynamic.store.results import Results


@dataclass(frozen=True)
class Leftover:
    """A trial outside the plan, with its result, checkpoint or failure."""

    arm: Arm
    seed: int
    files: list[Path]
    outcome: Outcome | None


def leftovers(results: Results) -> list[Leftover]:
    """Every trial that has a file in the folder, and is not among `results.trials()`."""
    inventory = results.inventory
    kinds = (inventory.results, inventory.checkpoints, inventory.failures)
    counted = {kind.get(trial.key) for trial in results.trials() for kind in kinds}
    files: dict[Key, list[Path]] = defaultdict(list)
    for path in inventory.files():
        if path not in counted:
            files[inventory.key_today(path)].append(path)
    arms = {arm.id: arm for arm in results.plan.arms}
    for (arm_id, _), paths in files.items():
        if arm_id not in arms and (stored := inventory.attempt(paths[0], _code_and_config)):
            arms[arm_id] = Arm(arm_id, *stored)
    return [
        Leftover(arms[arm_id], seed, paths, inventory.outcome((arm_id, seed)))
        for (arm_id, seed), paths in files.items()
        if arm_id in arms
    ]


def label(results: Results, arm: Arm) -> str:
    """An arm's variant, and all in which it differs from the nearest arm of the plan."""
    if arm in results.plan.arms:
        return results.plan.label(arm)

    def changes_from(other: Arm) -> list[str]:
        theirs = other.config.effective()
        changes = [
            f"{key}={show(value)}"
            for key, value in arm.config.effective().items()
            if value != theirs.get(key, default_of(key)) and key not in ("variant", "seed")
        ]
        return changes or ["other measures" if arm.code == other.code else f"code={arm.code}"]

    namesakes = [a for a in results.plan.arms if a.config.variant == arm.config.variant]
    nearest = min(map(changes_from, namesakes or results.plan.arms[:1]), key=len)
    return ", ".join([arm.config.variant, *nearest])


def _code_and_config(path: Path) -> tuple[str, Config]:
    if path.suffix == ".json":
        meta = archive.read_json(path)
        code = meta.get("code", "")
    else:
        meta = read_trial(path)
        code = meta["provenance"]["code"]
    return code, parse_config(meta["config"] | {"seed": 0})
