"""From what a user asks for to a plan: a shipped sweep, a file, or a sweep that ran before."""

import json
import os
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any

from dqn_dynamic import archive
from dqn_dynamic.config.files import read_text
from dqn_dynamic.config.freezing import Given, freeze
from dqn_dynamic.config.overrides import MAX_TRIALS, key_of
from dqn_dynamic.config.plan import Arm, Plan, Recipe, Trial
from dqn_dynamic.config.planner import Planner
from dqn_dynamic.config.space import BUDGET, MOST_BUDGET, TUNING, Tuning
from dqn_dynamic.config.sweep_file import parse_sweep
from dqn_dynamic.config.writing import entries_for
from dqn_dynamic.errors import BadInput, Damaged, Error, suggest
from dqn_dynamic.system.sources import current_fingerprint, fingerprint
from dqn_dynamic.version import shipped

MAX_SEEDS = 200
_MAX_NAME_BYTES = 150


@dataclass(frozen=True)
class Request:
    """What is None stays as the sweep has it."""

    overrides: Sequence[str] = ()
    config_dir: Path | None = None
    config_name: str | None = None
    name: str | None = None
    settle: bool | None = None
    max_seeds: int | None = None
    code: Sequence[Given] = ()
    tunes: bool | None = False  # None: if it has a space to tune in
    budget: int | None = None


def shipped_sweeps() -> dict[str, Path]:
    return {path.stem: path for path in sorted(shipped("sweeps").glob("*.yaml"))}


def sweep_folder(target: str) -> Path | None:
    """The folder of an earlier sweep, if `target` is one."""
    path = Path(target).expanduser()
    is_folder = target not in shipped_sweeps() and os.path.isfile(path / "sweep.json")  # noqa: PTH113
    return (path if path.name not in ("", "..") else path.resolve()) if is_folder else None


def plan_sweep(target: str, request: Request) -> Plan:
    """`target` is a shipped sweep's name, a YAML file, or an earlier sweep's folder or plan."""
    _check_sources()
    folder, earlier = sweep_folder(target), None
    path = folder / "sweep.json" if folder else _find(target)
    if folder and request.tunes is not False and (folder / TUNING / path.name).exists():
        path = folder / TUNING / path.name if request.tunes or request.budget else path
    if path.suffix == ".json":
        earlier = _read_plan(path)
        recipe = earlier.recipe or _recipe_of_format_1(earlier)
        name = folder.name if folder else earlier.name
    else:
        origin = target if target in shipped_sweeps() else str(path.resolve())
        text, name = read_text(path), path.stem
        listed = [
            path.parent / Path(each).expanduser() for each in parse_sweep(text, str(path)).code
        ]
        recipe = Recipe(origin, text, code=freeze(listed))
    recipe, keys = _changed(recipe, request), set(map(key_of, request.overrides))

    is_unchanged = not (request.config_dir or request.config_name or request.code)
    if earlier and is_unchanged and not keys and not (earlier.tuning or request.tunes):
        plan = replace(earlier, arms=_under_this_code(earlier.arms), recipe=recipe)
    else:
        plan = Planner(recipe, str(path), keys, request.tunes).plan(name, "")
        if earlier and is_unchanged and keys == {"seed"} and not plan.tuning:
            plan = replace(plan, arms=_under_this_code(earlier.arms))  # whatever ${oc.env} is now
    name += "-tuned" * bool(plan.tuning and not earlier)
    plan = replace(
        plan,
        name=_checked_name(name if request.name is None else request.name),
        tuning=_tuning(plan, request, earlier),
        max_seeds=_max_seeds(plan, request, earlier.max_seeds if earlier else None),
    )
    return replace(plan, command=_command(plan, earlier, target, request))


def plan_trial(request: Request, out: Path | None = None) -> Plan:
    _check_sources()
    recipe = _changed(Recipe("", ""), request)
    plan = Planner(recipe, "", set(map(key_of, request.overrides))).plan("", "")
    if len(plan.trials) > 1:
        raise BadInput(f"These overrides make {len(plan.trials)} trials. Use `sweep`, not `train`.")
    name = (
        _trials_folder(plan.trials[0], out) if request.name is None else _checked_name(request.name)
    )
    return replace(plan, name=name, command=shlex.join(_words("train", request)))


def _trials_folder(trial: Trial, out: Path | None) -> str:
    """One for each training and seed, so that a longer trial finds the shorter one."""
    for path in sorted(out.glob(f"train-*-seed{trial.seed}-*/sweep.json")) if out else ():
        with suppress(Error):
            if (
                Trial(Arm.of(_read_plan(path).arms[0].config), trial.seed).training
                == trial.training
            ):
                return path.parent.name
    return f"train-{trial.name.removesuffix(trial.arm.id)}{trial.training[0]}"


def results_folder(target: str, out: Path | None) -> Path:
    """A sweep that is named by its folder stays where it is."""
    folder = sweep_folder(target)
    return out or (folder.parent if folder else Path("runs"))


def _find(target: str) -> Path:
    path = shipped_sweeps().get(target) or Path(target).expanduser()
    if os.path.isfile(path):  # noqa: PTH113
        return path
    nearby = (str(each) for each in path.parent.glob("*.y*ml"))
    hint = suggest(target, [*shipped_sweeps(), *nearby])
    raise BadInput(f"There is no sweep, file or sweep's folder {target}. {hint}")


def _read_plan(path: Path) -> Plan:
    try:
        return Plan.from_json(archive.read_json(path))
    except (Damaged, KeyError, TypeError, ValueError):
        raise BadInput(f"{path} is not a plan that dqn-dynamic wrote.") from None


def _changed(recipe: Recipe, request: Request) -> Recipe:
    typed = set(map(key_of, request.overrides))
    kept = [text for text in recipe.overrides if key_of(text) not in typed]
    recipe = replace(recipe, overrides=[*kept, *request.overrides])
    added = freeze(request.code)
    staying = [each for each in recipe.code if each.name not in [new.name for new in added]]
    recipe = replace(recipe, code=[*staying, *added])
    if request.config_dir:
        if not request.config_dir.is_dir():
            raise BadInput(f"--config-dir {request.config_dir} is not a folder.")
        recipe = replace(recipe, config_dir=str(request.config_dir.resolve()), conf={})
    if request.config_name:
        recipe = replace(recipe, config_name=request.config_name.removesuffix(".yaml"))
    return recipe


def _under_this_code(arms: list[Arm]) -> list[Arm]:
    return list(dict.fromkeys(Arm.of(arm.config, arm.choices) for arm in arms))


def _recipe_of_format_1(plan: Plan) -> Recipe:
    """Version 0.1.0 stored only the arms. This is a sweep file that gives them."""
    variants: dict[str, dict[str, Any]] = {}
    configs = [(arm.config.variant, arm.config) for arm in plan.arms]
    for (name, _), entry in zip(configs, entries_for(configs), strict=True):
        variants.setdefault(name, {}).update(entry)
    axes: dict[str, list[Any]] = {
        key: [arm.settings[key] for arm in plan.arms if key in arm.settings]
        for key in dict.fromkeys([*plan.axes, "variant"])
    }
    first = next(iter(variants.values()))
    shared = {k: v for k, v in first.items() if all(e.get(k) == v for e in variants.values())}
    text = {
        "question": plan.question,
        "axes": {key: values for key, values in axes.items() if values} | {"seed": plan.seeds},
        "settings": {key: value for key, value in shared.items() if key not in axes},
        "variants": {
            name: {key: value for key, value in own.items() if key not in shared | axes}
            for name, own in variants.items()
        },
    }
    return Recipe(origin_of(plan), json.dumps(text, ensure_ascii=False))


def origin_of(plan: Plan) -> str:
    """The shipped sweep or the file that it came from. Format 1 has only its command to tell."""
    if plan.recipe:
        return plan.recipe.origin
    _, verb, target, *_ = [*shlex.split(plan.command), "", "", ""]
    if verb != "sweep":
        return ""
    return target if target in shipped_sweeps() else str(Path(target).resolve())


def _checked_name(name: str) -> str:
    is_plain = name.isprintable() and "/" not in name and not name.startswith((".", "mlflow"))
    if not is_plain or not 0 < len(name.encode()) <= _MAX_NAME_BYTES:
        raise BadInput(f"A results folder cannot be named {name[:50]!r}. Choose one with --name.")
    return name


def _tuning(plan: Plan, request: Request, earlier: Plan | None) -> Tuning | None:
    if request.budget is not None and not (plan.tuning and 1 <= request.budget <= MOST_BUDGET):
        raise BadInput(f"--budget takes 1 to {MOST_BUDGET:,} trials, and a range to tune in.")
    budget = request.budget or (earlier.tuning.budget if earlier and earlier.tuning else BUDGET)
    return plan.tuning and replace(plan.tuning, budget=budget)


def _max_seeds(plan: Plan, request: Request, earlier: int | None) -> int | None:
    if not (request.settle or (request.settle is None and earlier)):
        if request.max_seeds is not None:
            raise BadInput("--max-seeds is the limit of --settle, which is not given.")
        return None
    listed, most = len(plan.seeds), MAX_TRIALS // len(plan.arms)
    if request.max_seeds is not None and not listed <= request.max_seeds <= most:
        raise BadInput(
            f"--max-seeds takes {listed:,}, the seeds listed, to {most:,} for this sweep."
        )
    if len(plan.arms) < 2:
        raise BadInput("--settle needs two arms to compare, and this sweep has one.")
    return request.max_seeds or min(max(earlier or MAX_SEEDS, listed), most)


def _command(plan: Plan, earlier: Plan | None, target: str, request: Request) -> str:
    if earlier and request == Request(tunes=request.tunes):
        return earlier.command
    words = _words("tune" if plan.tuning else "sweep", request)
    words.insert(2, target)
    words += ["--budget", str(plan.tuning.budget)] if plan.tuning else []
    words += (
        ["--settle"] if plan.max_seeds else ["--no-settle"] if earlier and earlier.max_seeds else []
    )
    words += ["--max-seeds", str(plan.max_seeds)] if plan.max_seeds not in (None, MAX_SEEDS) else []
    steps = [*(earlier.command.splitlines() if earlier else ()), shlex.join(words)]
    return "\n".join(step for step, _ in groupby(steps))


def _words(command: str, request: Request) -> list[str]:
    options = {"config-dir": request.config_dir, "config-name": request.config_name}
    options["name"] = request.name
    given = [word for flag, value in options.items() if value for word in (f"--{flag}", str(value))]
    given += [word for each in request.code if not callable(each) for word in ("--code", str(each))]
    return ["dqn-dynamic", command, *request.overrides, *given]


def _check_sources() -> None:
    if current_fingerprint() != fingerprint():
        raise Error("dqn-dynamic's sources have changed since they were loaded. Restart Python.")
