"""Making a plan its folder's current one, without losing the one before."""

import shutil
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from dqn_dynamic import archive
from dqn_dynamic.config.plan import Plan, counted
from dqn_dynamic.config.request import origin_of
from dqn_dynamic.errors import BadInput, Damaged
from dqn_dynamic.store import checkpoints
from dqn_dynamic.store.folder import Say, SweepFolder, time_stamp
from dqn_dynamic.store.inventory import Failure, Inventory
from dqn_dynamic.store.results import Results


def check_same_sweep(folder: SweepFolder, plan: Plan) -> None:
    """Refuses a folder that another file of the same name has filled."""
    with suppress(FileNotFoundError, Damaged):
        previous = (
            folder.tuning if plan.tuning and folder.tuning.manifest.exists() else folder
        ).plan()
        origin = origin_of(previous)
        is_gone = "/" in origin and not Path(origin).exists()  # so it was probably moved
        is_copy = previous.recipe and plan.recipe and previous.recipe.text == plan.recipe.text
        if origin_of(plan) not in (origin, "") and not is_gone and not is_copy:
            source = origin if "/" in origin else f"the shipped sweep {origin}"
            raise BadInput(
                f"{folder.path} holds the results of {source}. Give this sweep a folder of its "
                f"own with --name, or share that one with --name {folder.name}."
            )


def adopt(folder: SweepFolder, plan: Plan, say: Say) -> Results:
    """Damaged files are set aside, and failures that may not recur are forgotten."""
    if not _read(folder, folder.identity_file, folder.identity, say):
        archive.write(folder.identity_file, archive.versioned_json({"id": uuid.uuid4().hex}))
    inventory = Inventory(folder, partial(folder.set_aside, say=say), verify=True)
    previous = _read(folder, folder.manifest, folder.plan, say)
    earlier = Results(previous, inventory).finished() if previous else {}
    forget_crashes(inventory)
    results = Results(plan, inventory)
    for trial in results.finished():
        if leftover := inventory.checkpoints.pop(trial.key, None):
            checkpoints.remove(leftover)

    if previous and origin_of(previous) != origin_of(plan) and not (plan.tuning or previous.tuning):
        say(f"{folder.path} was last run from {origin_of(previous)}.")
    keys = {(arm.id, seed) for arm in plan.arms for seed in plan.possible_seeds}
    if dropped := [t for t, each in earlier.items() if inventory.key_today(each.path) not in keys]:
        kept = _keep_summaries(folder)
        say(f"This plan leaves out {counted(len(dropped), 'stored trial')}; see {kept}.")
        codes = {arm.config.variant + arm.config.learner: arm.code for arm in plan.arms}
        changes = (
            (
                earlier[trial].provenance["code"],
                codes.get(trial.arm.config.variant + trial.arm.config.learner),
            )
            for trial in dropped
        )
        for old, new in dict.fromkeys(changes):
            if new and new != old and _names(new) == _names(old):
                say(f"The code has changed from {old} to {new}, which makes other trials.")
    write_code(folder, plan)
    archive.write(folder.manifest, archive.versioned_json(plan.to_json()))
    return results


def forget_crashes(inventory: Inventory) -> None:
    for key, path in list(inventory.failures.items()):
        outcome = inventory.outcome(key)
        is_result = isinstance(outcome, Failure) and outcome.diverged
        if not is_result or archive.read_json(path)["format"] == 1:  # which names no code
            path.unlink(missing_ok=True)
            del inventory.failures[key]


def write_code(folder: SweepFolder, plan: Plan) -> None:
    for source in plan.recipe.code if plan.recipe else ():
        archive.write(folder.code / f"{source.name}.py", source.text.encode())


def _names(code: str) -> list[str]:
    return [part.partition("@")[0] for part in code.split()]


def _keep_summaries(folder: SweepFolder) -> Path:
    kept = folder.path / "earlier" / time_stamp()
    kept.mkdir(parents=True)
    for path in filter(Path.exists, (folder.manifest, folder.tournament)):
        shutil.copy(path, kept)
    for path in (
        folder.table,
        folder.comparisons,
        folder.report,
        folder.figures,
        folder.questions,
        folder.code,
    ):
        if path.exists():
            path.rename(kept / path.name)
    return kept


def _read(folder: SweepFolder, path: Path, read: Callable[[], Any], say: Say) -> Any:
    try:
        return read()
    except FileNotFoundError:
        return None
    except Damaged as problem:
        folder.set_aside(path, problem, say)
        return None
