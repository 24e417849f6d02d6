"""A change of plan: making it a folder's current one, and what the earlier ones leave behind."""

import shutil
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from dqn_dynamic import archive
from dqn_dynamic.component import Config
from dqn_dynamic.config.export import as_sweep_file
from dqn_dynamic.config.plan import Arm, Plan, Trial, TuningPlan, counted, seed_ranges
from dqn_dynamic.errors import BadInput, Damaged
from dqn_dynamic.registry import default_of, parse_config
from dqn_dynamic.settings import show
from dqn_dynamic.store import checkpoints
from dqn_dynamic.store.folder import Say, SweepFolder, time_stamp
from dqn_dynamic.store.inventory import Inventory, Key, Outcome, read_trial
from dqn_dynamic.store.ledger import write_ledger
from dqn_dynamic.store.results import Results
from dqn_dynamic.usercode.sources import files_of


def check_same_sweep(folder: SweepFolder, plan: Plan) -> None:
    """Refuses a folder that another sweep file of the same name has filled."""
    with suppress(FileNotFoundError, Damaged):
        is_old_search = isinstance(plan, TuningPlan) and folder.tuning.manifest.exists()  # 0.2.0's
        previous = (folder.tuning if is_old_search else folder).plan().recipe
        if not (previous and plan.recipe) or plan.recipe.origin in (previous.origin, ""):
            return
        source = previous.origin
        was_moved = "/" in source and not Path(source).exists()
        if not was_moved and previous.text != plan.recipe.text:
            if "/" not in source:
                source = f"the shipped sweep {source}"
            raise BadInput(
                f"{folder.path} holds the results of {source}. Give this sweep a folder of its "
                f"own with --name, or share that one with --name {folder.name}."
            )


def open_for_training(folder: SweepFolder, say: Say) -> Inventory:
    """The trials of a folder that this process holds. Damaged files are set aside."""
    return Inventory(folder, partial(folder.set_aside, say=say), verify=True)


def adopt(folder: SweepFolder, plan: Plan, say: Say) -> Results:
    """Stores `plan` as the current one, and returns what is stored of its trials.

    If it leaves out trials that the last plan counted, that plan's summary moves to `earlier/`.
    Failures that may not recur are removed, so that their trials run again.
    """
    if not _read(folder, folder.identity_file, folder.identity, say):
        archive.write(folder.identity_file, archive.versioned_json({"id": uuid.uuid4().hex}))
    inventory = open_for_training(folder, say)
    previous = _read(folder, folder.manifest, folder.plan, say)
    counted_before = Results(previous, inventory).finished() if previous else {}
    for path in inventory.forget_crashes():
        path.unlink(missing_ok=True)
    results = Results(plan.runnable(), inventory)
    for trial in results.finished():
        if leftover := inventory.checkpoints.pop(trial.key, None):
            checkpoints.remove(leftover)

    keys = {(arm.id, seed) for arm in plan.arms for seed in results.plan.possible_seeds}
    dropped = {t: r for t, r in counted_before.items() if inventory.key_today(r.path) not in keys}
    if dropped:
        kept = _keep_summaries(folder)
        say(
            f"The plan has changed, and no longer counts {counted(len(dropped), 'stored trial')}. "
            f"Nothing is deleted, and the earlier plan and report are in {kept}."
        )
        _say_code_changes({t.arm: r.provenance["code"] for t, r in dropped.items()}, plan, say)
    _write_code(folder, plan)
    if plan.recipe and plan.recipe.winners:
        write_ledger(folder, plan.recipe.ledger)
        _replace_tuned_file(folder, as_sweep_file(plan), say)
    elif not plan.is_tuned:
        _replace_tuned_file(folder, "", say)
    folder.write_plan(plan)
    return results


def _replace_tuned_file(folder: SweepFolder, text: str, say: Say) -> None:
    """Without `text`, it is removed. Its first line has a hash, which shows the user's edits."""

    def first_line(body: str) -> str:
        return f"# Each launch writes this file again, so edit a copy. ({archive.digest(body)})"

    if folder.tuned.exists():
        first, _, body = folder.tuned.read_text("utf-8", errors="replace").partition("\n")
        if first != first_line(body):
            kept = folder.tuned.rename(folder.tuned.with_stem(f"tuned-{time_stamp()}"))
            say(f"{folder.tuned} may have your edits, so it is kept as {kept.name}.")
    if text:
        archive.write(folder.tuned, f"{first_line(text)}\n{text}".encode())
    else:
        folder.tuned.unlink(missing_ok=True)


def _write_code(folder: SweepFolder, plan: Plan) -> None:
    """Copies for people to read. The plan holds what is run."""
    shutil.rmtree(folder.code, ignore_errors=True)
    for name, content in files_of(plan.recipe.code if plan.recipe else []).items():
        (folder.code / name).parent.mkdir(parents=True, exist_ok=True)
        archive.write(folder.code / name, content)


def _say_code_changes(old_codes: dict[Arm, str], plan: Plan, say: Say) -> None:
    def components(arm: Arm, code: str) -> tuple[str, ...]:
        return arm.config.variant, *(part.partition("@")[0] for part in code.split())

    new_codes = {components(arm, arm.code): arm.code for arm in plan.arms}
    changes = ((old, new_codes.get(components(arm, old), old)) for arm, old in old_codes.items())
    for old, new in dict.fromkeys(changes):
        if new != old:
            edited = {part.partition("@")[0] for part in {*old.split()} - {*new.split()}}
            say(f"The code of {', '.join(sorted(edited))} is not what those trials ran.")


def _keep_summaries(folder: SweepFolder) -> Path:
    kept = folder.path / "earlier" / time_stamp()
    kept.mkdir(parents=True)
    for path in filter(Path.exists, (folder.manifest, folder.tournament, folder.tuned)):
        shutil.copy(path, kept)
    views = (folder.table, folder.comparisons, folder.report, folder.figures, folder.questions)
    for path in filter(Path.exists, (*views, folder.code)):
        path.rename(kept / path.name)
    return kept


def _read(folder: SweepFolder, path: Path, read: Callable[[], Any], say: Say) -> Any:
    """What `read` returns, or None if `path` is missing or damaged."""
    try:
        return read()
    except FileNotFoundError:
        return None
    except Damaged as problem:
        folder.set_aside(path, problem, say)
        return None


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


def leftover_label(results: Results, arm: Arm) -> str:
    """An arm's variant and axes, and all in which it differs from the nearest arm of the plan."""
    plan = results.plan
    if arm in plan.arms:
        return plan.label(arm)

    def changes_from(other: Arm) -> list[str]:
        theirs = other.config.effective()
        changes = [
            f"{key}={show(value)}"
            for key, value in arm.config.effective().items()
            if (key in plan.varying or value != theirs.get(key, default_of(key)))
            and key not in ("variant", "seed")
        ]
        if arm.code != other.code:
            changes.append(f"code={arm.code}")
        scoring = arm.config.own.scoring
        if scoring != other.config.own.scoring:
            version = f"with version {archive.digest(scoring)[:4]} of" if scoring else "without"
            changes.append(f"{version} your measures")
        return changes

    namesakes = [a for a in plan.arms if a.config.variant == arm.config.variant]
    nearest = min(map(changes_from, namesakes or plan.arms[:1]), key=len)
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
        yield f"{leftover_label(results, arm)}: {trials}", _with_curves(paths)
    if results.ledger:
        used = set(results.ledger.files)
        if paths := [path for path in Inventory(folder.tuning).files() if path.name not in used]:
            yield f"{counted(len(paths), 'trial')} of earlier searches", _with_curves(paths)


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
