"""From what a user asks for to a plan: a shipped sweep, a file, or a sweep that ran before."""

import os
import re
import shlex
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from dqn_dynamic import archive
from dqn_dynamic.component import Config
from dqn_dynamic.config.files import Entry, parse_sweep, read_text
from dqn_dynamic.config.options import Request
from dqn_dynamic.config.overrides import MAX_TRIALS, key_of
from dqn_dynamic.config.own_code import changed_files, freeze, with_all_it_uses
from dqn_dynamic.config.plan import (
    PLAN_FILE,
    TUNING_FOLDER,
    Arm,
    Plan,
    Recipe,
    Trial,
    TuningPlan,
    plan_from_json,
)
from dqn_dynamic.config.planner import Planner
from dqn_dynamic.config.question import MOST_BUDGET, Question
from dqn_dynamic.errors import BadInput, Damaged, Error, suggest
from dqn_dynamic.usercode.sources import LISTED
from dqn_dynamic.version import current_fingerprint, fingerprint, shipped_sweeps

MAX_SEEDS = 200
_MAX_NAME_BYTES = 150


def sweep_folder(path: Path) -> Path | None:
    """`path` under a name of its own if it is a sweep's folder. A part of one is refused."""
    if not os.path.isfile(path / PLAN_FILE):  # noqa: PTH113  # It also takes a name that is too long.
        return None
    if owner := _owner_of(path):
        advice = f"To go back to its plan, run: dqn-dynamic sweep {path / PLAN_FILE}"
        if path.resolve().name == TUNING_FOLDER:
            advice = "Name that folder instead."
        raise BadInput(f"{path} is only a part of the sweep {owner}. {advice}")
    return path.resolve() if path.name in ("", "..") or path.is_symlink() else path


def results_folder(target: str, request: Request) -> Path:
    """The folder that a sweep's own folder goes in. One that is given by its path stays there."""
    folder = _folder_of(target)
    return folder.parent if folder and not request.out else request.root


def plan_sweep(target: str, request: Request) -> Plan:
    """Plans `target`: a shipped sweep's name, a YAML file, or an earlier sweep's folder or plan."""
    _check_sources()
    request = replace(
        request,
        overrides=[
            *request.overrides,
            *(f"compare.{k}={v}" for k, v in request.question().items()),
        ],
        tunes=True if request.budget or request.batch else request.tunes,
    )
    folder = _folder_of(target)
    path = (
        folder / PLAN_FILE if folder and Path(target).expanduser().is_dir() else _sweep_file(target)
    )
    if path.suffix == ".json":
        earlier = _stored_plan(path, request)
        plan = _changed_plan(earlier, str(path), request)
        name = folder.name if folder else earlier.name
    else:
        earlier = None
        text = read_text(path)
        listed = [
            path.parent / Path(file).expanduser() for file in parse_sweep(text, str(path)).code
        ]
        origin = target if target in shipped_sweeps() else str(path.resolve())
        plan = _planned(Recipe(origin, text, code=freeze(listed)), str(path), request, None)
        name = f"{path.stem}-tuned" if isinstance(plan, TuningPlan) else path.stem
    plan = replace(
        plan,
        name=_checked_name(name if request.name is None else request.name),
        max_seeds=_max_seeds(plan, request, earlier.max_seeds if earlier else None),
        style=read_text(request.style) if request.style else earlier.style if earlier else "",
    )
    return replace(plan, command=_command(plan, earlier, target, request))


def plan_trial(request: Request) -> Plan:
    """Plans the one trial that the request's overrides describe."""
    _check_sources()
    plan = _planned(Recipe("", ""), "", request, None)
    if len(plan.trials) > 1:
        raise BadInput(f"These overrides make {len(plan.trials)} trials. Use `sweep`, not `train`.")
    if request.name is None:
        name = _folder_for_trial(plan.trials[0], request.root)
    else:
        name = _checked_name(request.name)
    return replace(plan, name=name, command=shlex.join(_words("train", request)))


def unfinished_search(folder: Path) -> BadInput:
    """The refusal of anything that needs the winners of that folder's search."""
    command = shlex.join(["dqn-dynamic", "tune", str(folder)])
    return BadInput(f"The search of {folder.name} has not ended. Go on with: {command}")


def asked_question(plan: Plan, request: Request) -> Question:
    """The plan's own question, with what the request's options change in it."""
    changes = {key: Entry(text, f"{key} {text}") for key, text in request.question().items()}
    return plan.compare.changed(changes, plan.measures)


def _owner_of(folder: Path) -> Path | None:
    """The sweep whose `tuning/` or whose `earlier/…` this folder is."""
    real = folder.resolve()
    for part, name in ((real, TUNING_FOLDER), (real.parent, "earlier")):
        if part.name == name and (part.parent / PLAN_FILE).exists():
            return part.parent
    return None


def _folder_of(target: str) -> Path | None:
    """The stored sweep that `target` is, or whose present or earlier plan it is."""
    path = Path(target).expanduser()
    if target in shipped_sweeps():
        return None
    if path.name != PLAN_FILE:
        return sweep_folder(path)
    has_run = os.path.exists(path.with_name("identity.json"))  # noqa: PTH110
    return _owner_of(path.parent) or (sweep_folder(path.parent) if has_run else None)


def _sweep_file(target: str) -> Path:
    path = shipped_sweeps().get(target) or Path(target).expanduser()
    if path.suffix == ".py":
        raise BadInput(f"{target} is not a sweep file. Pass Python files as --code {target}.")
    if os.path.isfile(path):  # noqa: PTH113
        return path
    nearby = map(str, path.parent.glob("*.y*ml"))
    hint = suggest(target, [*shipped_sweeps(), *nearby])
    raise BadInput(f"There is no sweep, file or sweep's folder {target}. {hint}")


def _read_plan(path: Path) -> Plan:
    try:
        return plan_from_json(archive.read_json(path))
    except (Damaged, KeyError, TypeError, ValueError):
        raise BadInput(f"{path} is not a sweep's {PLAN_FILE}, or is damaged.") from None


def _stored_plan(path: Path, request: Request) -> Plan:
    plan = _read_plan(path)
    if isinstance(plan, TuningPlan) and request.tunes is False:
        raise unfinished_search(path.parent)
    search_file = path.parent / TUNING_FOLDER / PLAN_FILE
    if not (plan.is_tuned and plan.recipe and search_file.exists()) or plan.recipe.winners:
        return plan
    # Version 0.2.0 made each winner a variant, and kept the recipe of the search apart.
    search = _read_plan(search_file)
    assert search.recipe
    if request.tunes:
        recipe = _changed_recipe(search.recipe, Request(plan.recipe.overrides))
        return replace(plan, arms=search.arms, recipe=replace(recipe, code=plan.recipe.code))
    for key in {"variant", *search.varying}.intersection(map(key_of, request.overrides)):
        raise BadInput(f"Version 0.2.0 tuned {path.parent}. To change its {key}, use `tune` on it.")
    return plan


def _changed_plan(earlier: Plan, where: str, request: Request) -> Plan:
    """An earlier plan with what is typed now. Its files and environment are as they were then."""
    recipe = earlier.recipe
    is_typed = request.overrides or request.config_dir or request.config_name or request.code
    has_code = recipe and recipe.code
    if not (is_typed or has_code or request.tunes or isinstance(earlier, TuningPlan)):
        arms = dict.fromkeys(Arm.of(arm.config, arm.choices) for arm in earlier.arms)
        return replace(earlier, arms=list(arms), notes=_edits_since(earlier, request))
    if not recipe:
        raise BadInput(f"Version 0.1.0 wrote {where}. To change it, name its sweep file instead.")
    plan = _planned(recipe, recipe.origin, request, earlier)
    assert plan.recipe
    typed = " ".join(request.overrides)
    if unknown := [
        n for n in plan.recipe.environment if n not in recipe.environment and n not in typed
    ]:
        # Version 0.2.0 did not store the environment, so it has to give the same arms again.
        again = Planner(recipe, where, (), tunes=None).plan()
        if [arm.settings for arm in again.arms] != [arm.settings for arm in earlier.arms]:
            raise BadInput(f"{where} was planned with another ${unknown[0]}. Set it as it was.")
    return replace(plan, notes=(*plan.notes, *_edits_since(plan, request)))


def _planned(recipe: Recipe, where: str, request: Request, earlier: Plan | None) -> Plan:
    """Plans the recipe with the request's changes, after a rehearsal if its code has a new use."""
    recipe = _changed_recipe(recipe, request)
    typed = set(map(key_of, request.overrides))
    planner = Planner(recipe, where, typed, request.tunes)
    plan = planner.plan()
    if not recipe.code:
        return plan
    configs = {_use_of_code(config): config for config in planner.configs}
    if earlier and earlier.recipe and earlier.recipe.code == recipe.code and not request.code:
        for arm in earlier.arms:
            configs.pop(_use_of_code(arm.config), None)
        if not configs:
            return plan
    code = with_all_it_uses(recipe.code, list(configs.values()))
    if code == recipe.code:
        return plan
    return Planner(replace(recipe, code=code), where, typed, request.tunes).plan()


def _use_of_code(config: Config) -> str:
    return repr([config.learner, config.game_name(), config.own.settings])


def _changed_recipe(recipe: Recipe, request: Request) -> Recipe:
    typed_words = set(re.findall(r"\w+", " ".join(request.overrides)))
    typed = set(map(key_of, request.overrides))
    size = {name: n for name in ("budget", "batch") if (n := getattr(request, name)) is not None}
    for name, trials in size.items():
        if type(trials) is not int or not 1 <= trials <= MOST_BUDGET:
            raise BadInput(f"--{name} takes 1 to {MOST_BUDGET:,} trials, not {trials}.")
    recipe = replace(
        recipe,
        overrides=[*(o for o in recipe.overrides if key_of(o) not in typed), *request.overrides],
        search_size=recipe.search_size | size,
        code=freeze(request.code, recipe.code),
        environment={k: v for k, v in recipe.environment.items() if k not in typed_words},
    )
    if request.config_dir:
        if not request.config_dir.is_dir():
            raise BadInput(f"--config-dir {request.config_dir} is not a folder.")
        recipe = replace(recipe, config_dir=str(request.config_dir.resolve()), conf={})
    if request.config_name:
        recipe = replace(recipe, config_name=request.config_name.removesuffix(".yaml"))
    return recipe


def _edits_since(plan: Plan, request: Request) -> tuple[str, ...]:
    """A note for each file that a stored plan uses as it was, though it has been edited since."""
    if not plan.recipe:
        return ()
    listed = [s.path for s in plan.recipe.code if s.kind == LISTED and Path(s.path).is_file()]
    options = shlex.join(word for path in listed for word in ("--code", path))
    advice = f"add {options}" if listed else "pass your functions as code= again"
    edits = dict.fromkeys(changed_files(plan.recipe.code), advice)
    with suppress(BadInput):
        origin = Path(plan.recipe.origin)
        if origin.is_absolute() and read_text(origin) != plan.recipe.text:
            edits[str(origin)] = "name that file in place of the folder"
    if plan.recipe.code and not (edits or request.code):
        return ("Your code runs as it was frozen when this sweep was launched.",)
    return tuple(
        f"{path} now differs from this sweep's copy, which is used. To use the edit, {how}."
        for path, how in edits.items()
    )


def _folder_for_trial(trial: Trial, out: Path) -> str:
    """One for each training and seed, so that a longer trial finds the shorter one."""
    for path in sorted(out.glob(f"train-*-seed{trial.seed}-*/{PLAN_FILE}")):
        with suppress(Error):
            stored = Trial(Arm.of(_read_plan(path).arms[0].config), trial.seed)
            if stored.training == trial.training:
                return path.parent.name
    return f"train-{trial.name.removesuffix(trial.arm.id)}{trial.training[0]}"


def _checked_name(name: str) -> str:
    is_plain = name.isprintable() and "/" not in name and not name.startswith((".", "mlflow"))
    if not is_plain or not 0 < len(name.encode()) <= _MAX_NAME_BYTES:
        raise BadInput(f"A results folder cannot be named {name[:50]!r}. Choose one with --name.")
    return name


def _max_seeds(plan: Plan, request: Request, earlier: int | None) -> int | None:
    settles = bool(earlier) if request.settle is None else request.settle
    if not settles:
        if request.max_seeds is not None:
            raise BadInput("--max-seeds works only with --settle.")
        if any(key_of(text).startswith("compare.precision") for text in request.overrides):
            raise BadInput("--precision works only with --settle.")
        return None
    listed = len(plan.seeds)
    most = MAX_TRIALS // len(plan.arms)
    if request.max_seeds is not None and not listed <= request.max_seeds <= most:
        raise BadInput(f"--max-seeds must be between the {listed:,} seeds listed and {most:,}.")
    if len(plan.arms) < 2 and not plan.is_tuned:  # Equal winners run as one arm.
        raise BadInput("--settle needs two arms to compare, and this sweep has one.")
    return request.max_seeds or min(max(earlier or MAX_SEEDS, listed), most)


def _command(plan: Plan, earlier: Plan | None, target: str, request: Request) -> str:
    """The commands that make this plan again, one on a line."""
    if earlier and request.name == earlier.name:
        request = replace(request, name=None)
    words = _words("tune" if isinstance(plan, TuningPlan) else "sweep", request)
    options = (request.settle, request.max_seeds, request.budget, request.batch)
    if earlier and not words[2:] and set(options) == {None}:
        last = earlier.command.splitlines()[-1]
        if not isinstance(plan, TuningPlan) or last.startswith("dqn-dynamic tune"):
            return earlier.command
    words.insert(2, target)
    if isinstance(plan, TuningPlan):
        words += ["--budget", str(plan.tuning.budget), "--batch", str(plan.tuning.batch)]
    if plan.max_seeds:
        words.append("--settle")
    elif earlier and earlier.max_seeds:
        words.append("--no-settle")
    if plan.max_seeds not in (None, MAX_SEEDS):
        words += ["--max-seeds", str(plan.max_seeds)]
    steps = [*(earlier.command.splitlines() if earlier else ()), shlex.join(words)]
    return "\n".join(step for step, _ in groupby(steps))


def _words(command: str, request: Request) -> list[str]:
    words = ["dqn-dynamic", command, *request.overrides]
    for name in ("config_dir", "config_name", "name", "style"):
        if value := getattr(request, name):
            words += [f"--{name.replace('_', '-')}", str(value)]
    for code in request.code:
        if not callable(code):
            words += ["--code", str(code)]
    return words


def _check_sources() -> None:
    if current_fingerprint() != fingerprint():
        raise Error("dqn-dynamic's sources have changed since they were loaded. Restart Python.")
