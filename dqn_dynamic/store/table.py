"""trials.csv and comparisons.csv."""

import csv
import io
import math
from typing import Any

from dqn_dynamic import archive
from dqn_dynamic.config.plan import Arm, Plan
from dqn_dynamic.registry import MEASURES
from dqn_dynamic.settings import show
from dqn_dynamic.store.inventory import Result
from dqn_dynamic.store.results import Comparison, Results

COMPARISON_COLUMNS = [
    "arm",
    "reference",
    "measure",
    "seeds",
    "difference",
    "low",
    "high",
    "verdict",
]
_FIRST_MEASURES = (
    *("mean_win_rate", "final_win_rate", "heuristic_score"),
    *("p2_nominated", "p2_accepted", "p2_acceptance", "train_seconds", "weights_sha256"),
)

Row = dict[str, Any]


def columns(plan: Plan) -> list[str]:
    names = ["variant", "seed", "episodes", *plan.axes, *_FIRST_MEASURES, *plan.measures]
    return list(dict.fromkeys([*names, "cpu", "model", "code"]))


def trial_row(arm: Arm, seed: int, result: Result) -> Row:
    """With every setting that the trial reads."""
    return (
        arm.settings
        | {name: result.value(name) for name in MEASURES}
        | result.summary
        | {key: result.provenance[key] for key in ("cpu", "code")}
        | {"seed": seed, "model": f"trials/{result.path.name}"}
    )


def comparison_row(each: Comparison, arm: str, reference: str) -> Row:
    numbers = {
        name: getattr(each.estimate, name) for name in ("seeds", "difference", "low", "high")
    }
    labels = {"arm": arm, "reference": reference, "measure": each.measure.name}
    return labels | numbers | {"verdict": str(each.estimate.verdict)}


def comparisons_csv(plan: Plan, comparisons: list[Comparison]) -> bytes:
    rows = [comparison_row(c, plan.label(c.arm), plan.label(c.reference)) for c in comparisons]
    return to_csv(COMPARISON_COLUMNS, rows)


def write_tables(results: Results) -> None:
    folder, plan = results.folder, results.plan
    rows = [trial_row(t.arm, t.seed, result) for t, result in results.finished().items()]
    archive.write(folder.table, to_csv(columns(plan), rows))
    archive.write(folder.comparisons, comparisons_csv(plan, results.comparisons()))


def to_csv(names: list[str], table: list[Row]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([names, *([_cell(row.get(name)) for name in names] for row in table)])
    return text.getvalue().encode()


def _cell(value: Any) -> str:
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"  # or a spreadsheet would run it as a formula
    return "" if value is None or (isinstance(value, float) and math.isnan(value)) else show(value)
