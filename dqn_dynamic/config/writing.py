"""Arms as an ordinary sweep file, which needs no config folder."""

from typing import Any

import yaml

from dqn_dynamic.component import Config
from dqn_dynamic.config.files import Entry
from dqn_dynamic.config.panels import Panels
from dqn_dynamic.config.plan import Arm, Plan, Recipe
from dqn_dynamic.config.planner import Planner
from dqn_dynamic.registry import COMPONENTS, default_of

_LONGEST_NAME = 90


def entries_for(configs: list[tuple[str, Config]]) -> list[dict[str, Any]]:
    """For each, what an entry of that name under `variants` has to say to give that config."""
    maker, entries = Planner(Recipe("", ""), "", ()).maker, []
    for name, config in configs:
        point = {kind: Entry(getattr(config, kind), "") for kind in COMPONENTS}
        if name in maker.options("variant"):
            point["variant"] = Entry(name, "")
        usual = maker.make(point).config.effective() | {k: default_of(k) for k in COMPONENTS}
        own = config.effective().items()
        entries.append(
            {
                k: v
                for k, v in own
                if v != usual.get(k, default_of(k)) and k not in ("variant", "seed")
            }
        )
    return entries


def tuned_sweep(plan: Plan, winners: dict[Arm, Config]) -> str:
    """With the plan's seeds, question and pairs."""
    names = {arm: plan.label(arm) for arm in winners}
    for number, (arm, name) in enumerate(names.items()):
        names[arm] = name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}… {number}"
    pairs = Panels(plan).pairs(plan.compare.reference)
    references = {names[a]: names[b] for a, b in pairs if a in winners and b in winners}
    compare: dict[str, Any] = {"measure": plan.compare.measures}
    if references:
        is_shared = len(set(references.values())) == 1
        compare["reference"] = min(references.values()) if is_shared else references
    compare |= {"margin": plan.compare.margins} if plan.compare.margins else {}
    entries = entries_for([(names[arm], config) for arm, config in winners.items()])
    for entry, config in zip(
        entries, winners.values(), strict=True
    ):  # also those left as they were
        entry |= {
            k: v for k, v in config.effective().items() if plan.tuning and k in plan.tuning.space
        }
    sweep = {
        "question": f"{plan.question} Each arm is tuned.".strip(),
        "code": [f"code/{source.name}.py" for source in plan.recipe.code] if plan.recipe else [],
        "axes": {"seed": plan.seeds},
        "variants": dict(zip(names.values(), entries, strict=True)),
        "compare": compare,
    }
    text = {key: value for key, value in sweep.items() if value}
    return yaml.safe_dump(
        text, allow_unicode=True, sort_keys=False, default_flow_style=None, width=99
    )
