"""The stored trials that the current plan does not count."""

from dataclasses import dataclass
from pathlib import Path

from dqn_dynamic import archive
from dqn_dynamic.config.plan import Arm
from dqn_dynamic.registry import default_of, parse_config
from dqn_dynamic.settings import show
from dqn_dynamic.store import format1
from dqn_dynamic.store.inventory import Key, Outcome
from dqn_dynamic.store.results import Results


@dataclass(frozen=True)
class Leftover:
    arm: Arm
    seed: int
    files: list[Path]
    outcome: Outcome | None

    @property
    def key(self) -> Key:
        return self.arm.id, self.seed


def leftovers(results: Results) -> list[Leftover]:
    inventory, found = results.inventory, []
    kinds = (inventory.results, inventory.checkpoints, inventory.failures)
    counted = {kind.get(trial.key) for trial in results.trials() for kind in kinds}
    files: dict[Key, list[Path]] = {}
    for path in inventory.files():
        if path not in counted:
            files.setdefault(inventory.key_today(path), []).append(path)
    arms = {arm.id: arm for arm in results.plan.arms}
    for (arm_id, seed), paths in files.items():
        if arm_id not in arms and (arm := inventory.attempt(paths[0], _arm_in)):
            arms[arm_id] = Arm(arm_id, *arm)
        if arm_id in arms:
            found.append(Leftover(arms[arm_id], seed, paths, inventory.outcome((arm_id, seed))))
    return found


def label(results: Results, arm: Arm) -> str:
    """Its variant, and all in which it differs from the nearest arm of the plan."""
    if arm in results.plan.arms:
        return results.plan.label(arm)

    def changes(other: Arm) -> list[str]:
        theirs = other.config.effective()
        found = [
            f"{key}={show(value)}"
            for key, value in arm.config.effective().items()
            if value != theirs.get(key, default_of(key)) and key not in ("variant", "seed")
        ]
        return found or ["other measures" if arm.code == other.code else f"code={arm.code}"]

    namesakes = [each for each in results.plan.arms if each.config.variant == arm.config.variant]
    nearest = min(map(changes, namesakes or results.plan.arms[:1]), key=len)
    return ", ".join([arm.config.variant, *nearest])


def _arm_in(path: Path) -> tuple:
    if path.suffix == ".json":
        meta = archive.read_json(path)
        code = meta.get("code", "")
    else:
        meta = archive.read_meta(path)
        code = meta["provenance"]["code"] if meta["format"] > 1 else format1.code_of(meta)
    return code, parse_config(meta["config"] | {"seed": 0})
