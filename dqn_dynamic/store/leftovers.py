"""The stored trials that the current plan does not count, and those that `clean` removes."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from dqn_dynamic import archive
from dqn_dynamic.component import Config
from dqn_dynamic.config.plan import Arm, Trial, counted, seed_ranges
from dqn_dynamic.registry import default_of, parse_config
from dqn_dynamic.settings import show
from dqn_dynamic.store import checkpoints
from dqn_dynamic.store.folder import SweepFolder
from dqn_dynamic.store.inventory import Inventory, Key, Outcome, read_trial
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


def unneeded_files(folder: SweepFolder) -> Iterator[tuple[str, list[Path]]]:
    """Yields them in groups, each with a title."""
    results = Results.read(folder)
    if results.is_tuning:  # Any stored trial may turn out to be a winner's.
        return
    needed = _needed_files(folder)
    by_arm: dict[Arm, dict[int, list[Path]]] = defaultdict(dict)
    for leftover in leftovers(results):
        if paths := [path for path in leftover.files if path not in needed]:
            by_arm[leftover.arm][leftover.seed] = paths
    for arm, by_seed in by_arm.items():
        trials = f"{counted(len(by_seed), 'trial')} (seeds {seed_ranges(list(by_seed))})"
        paths = [path for files in by_seed.values() for path in files]
        yield f"{label(results, arm)}: {trials}", _with_curves(paths)
    if results.ledger:
        used = set(results.ledger.files)
        if paths := [path for path in Inventory(folder.tuning).files() if path.name not in used]:
            yield counted(len(paths), "old tuning trial"), _with_curves(paths)


def _needed_files(folder: SweepFolder) -> set[Path | None]:
    """Asks what a launch asks: which trials are wanted, and what each could start from."""
    inventory = Inventory(folder)
    inventory.forget_crashes()
    results = Results(folder.plan(), inventory)
    starts = checkpoints.Starts(inventory)
    needed: set[Path | None] = set()
    for trial in (
        Trial(a, seed) for a in results.plan.arms for seed in results.plan.possible_seeds
    ):
        if not results.may_count(trial):
            continue
        if outcome := results.outcome(trial):
            needed.add(outcome.path)
        else:
            needed |= {start.path for start in starts.of(trial) if not start.obstacle}
    return needed


def _with_curves(paths: list[Path]) -> list[Path]:
    return [file for path in paths for file in checkpoints.files_of(path)]
