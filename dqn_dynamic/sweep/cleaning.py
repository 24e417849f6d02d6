"""What `clean` removes: the files that launching a folder's plan again would have no use for."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from dqn_dynamic.config.plan import Arm, Trial, counted, seed_ranges
from dqn_dynamic.store import checkpoints, leftovers
from dqn_dynamic.store.folder import SweepFolder
from dqn_dynamic.store.inventory import Inventory
from dqn_dynamic.store.results import Results
from dqn_dynamic.sweep.strategies import strategy_for


def unneeded_files(folder: SweepFolder) -> Iterator[tuple[str, list[Path]]]:
    """Yields them in groups, each with a title."""
    results = Results.read(folder)
    if results.is_tuning:  # Any stored trial may turn out to be a winner's.
        return
    needed = _needed_files(folder)
    by_arm: dict[Arm, dict[int, list[Path]]] = defaultdict(dict)
    for leftover in leftovers.leftovers(results):
        if paths := [path for path in leftover.files if path not in needed]:
            by_arm[leftover.arm][leftover.seed] = paths
    for arm, by_seed in by_arm.items():
        trials = f"{counted(len(by_seed), 'trial')} (seeds {seed_ranges(list(by_seed))})"
        paths = [path for files in by_seed.values() for path in files]
        yield f"{leftovers.label(results, arm)}: {trials}", _with_curves(paths)
    if results.ledger:
        used = set(results.ledger.files)
        if paths := [path for path in Inventory(folder.tuning).files() if path.name not in used]:
            yield counted(len(paths), "old tuning trial"), _with_curves(paths)


def _needed_files(folder: SweepFolder) -> set[Path | None]:
    """Asks what a launch asks: which trials are wanted, and what each could start from."""
    inventory = Inventory(folder)
    inventory.forget_crashes()
    results = Results(folder.plan(), inventory)
    strategy = strategy_for(results)
    starts = checkpoints.Starts(inventory)
    needed: set[Path | None] = set()
    for trial in (
        Trial(a, seed) for a in results.plan.arms for seed in results.plan.possible_seeds
    ):
        if not strategy.wants(trial):
            continue
        if outcome := results.outcome(trial):
            needed.add(outcome.path)
        else:
            needed |= {start.path for start in starts.of(trial) if not start.obstacle}
    return needed


def _with_curves(paths: list[Path]) -> list[Path]:
    return [file for path in paths for file in checkpoints.files_of(path)]
