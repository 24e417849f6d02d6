"""tuned.yaml: a tuned plan as an ordinary sweep file, with a variant for each arm."""

import yaml

from dqn_dynamic.component import Config
from dqn_dynamic.config.arms import ArmMaker
from dqn_dynamic.config.files import Entry
from dqn_dynamic.config.panels import Panels
from dqn_dynamic.config.plan import Plan, Recipe
from dqn_dynamic.config.planner import Planner
from dqn_dynamic.config.question import Point
from dqn_dynamic.registry import COMPONENTS, SETTINGS
from dqn_dynamic.usercode.sources import listed_paths

_LONGEST_NAME = 90


def as_sweep_file(plan: Plan) -> str:
    """The text of a file that needs no config folder. It expects the user's code in `code/`."""
    assert plan.recipe
    maker = Planner(Recipe("", "", code=plan.recipe.code), "", ()).maker
    tuned = {key for _, values in plan.recipe.winners for key in values}
    names = {}
    variants = {}
    for number, arm in enumerate(plan.arms):
        label = plan.label(arm)
        names[arm] = label if len(label) <= _LONGEST_NAME else f"{label[:_LONGEST_NAME]}… {number}"
        variants[names[arm]] = _settings_for(names[arm], arm.config, maker, tuned)
    first, *others = variants.values()
    shared = {
        key: value
        for key, value in first.items()
        if key not in tuned and all(other.get(key) == value for other in others)
    }
    references = {
        names[arm]: names[base] for arm, base in Panels(plan).pairs(plan.compare.reference)
    }
    compare = {
        "measure": plan.compare.measures,
        "reference": min(references.values()) if len({*references.values()}) == 1 else references,
        "margin": plan.compare.margins,
        "precision": plan.compare.precisions,
    }
    sections = {
        "question": plan.question,
        "code": [f"code/{path}" for path in listed_paths(plan.recipe.code)],
        "axes": {"seed": plan.seeds},
        "settings": shared,
        "variants": {
            name: {key: value for key, value in settings.items() if key not in shared}
            for name, settings in variants.items()
        },
        "compare": {key: value for key, value in compare.items() if value},
    }
    filled = {key: value for key, value in sections.items() if value}
    return yaml.safe_dump(filled, allow_unicode=True, sort_keys=False, default_flow_style=None)


def _settings_for(name: str, config: Config, maker: ArmMaker, tuned: set[str]) -> Point:
    """What a variant of this name has to say to give `config`, and the `tuned` values anyway."""
    chosen = {kind: config.chosen(kind) for kind in COMPONENTS}
    point = {kind: Entry(choice, "") for kind, choice in chosen.items()}
    if name in maker.options("variant"):
        point["variant"] = Entry(name, "")
    usual = {key: field.default for key, field in SETTINGS.items()}
    usual |= {k: v for k, v in maker.make(point).config.effective().items() if k not in point}
    return {
        key: value
        for key, value in (config.effective() | chosen).items()
        if key not in ("variant", "seed")
        and (key not in usual or value != usual[key] or key in tuned)
    }
