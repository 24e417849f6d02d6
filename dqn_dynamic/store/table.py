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

_ESTIMATE_COLUMNS = (
    *("seeds", "difference", "low", "high", "verdict"),
    *("arm_mean", "reference_mean", "unseen_share"),
)
_FIRST_MEASURES = (
    *("mean_win_rate", "final_win_rate", "heuristic_score"),
    *("p2_nominated", "p2_accepted", "p2_acceptance", "train_seconds", "weights_sha256"),
)

Row = dict[str, Any]


def columns(plan: Plan) -> list[str]:
    """The columns of trials.csv."""
    names = ["variant", "seed", "episodes", *plan.axes, *_FIRST_MEASURES, *plan.measures]
    return list(dict.fromkeys([*names, "cpu", "model", "code"]))


def trial_row(arm: Arm, seed: int, result: Result) -> Row:
    """A finished trial's measures, with every setting that it reads."""
    return (
        arm.settings
        | {name: result.value(name) for name in MEASURES}
        | result.summary
        | {key: result.provenance[key] for key in ("cpu", "code")}
        | {"seed": seed, "model": f"trials/{result.path.name}"}
    )


def comparison_row(comparison: Comparison, arm: str, reference: str) -> Row:
    """A row of comparisons.csv, in which the two arms have the labels given."""
    labels = {"arm": arm, "reference": reference, "measure": comparison.measure.name}
    numbers = {name: getattr(comparison.estimate, name) for name in _ESTIMATE_COLUMNS}
    return labels | numbers | {"verdict": str(comparison.estimate.verdict)}


def comparisons_csv(plan: Plan, comparisons: list[Comparison]) -> bytes:
    """The content of comparisons.csv."""
    rows = [
        comparison_row(comparison, plan.label(comparison.arm), plan.label(comparison.reference))
        for comparison in comparisons
    ]
    return to_csv(["arm", "reference", "measure", *_ESTIMATE_COLUMNS], rows)


def write_tables(results: Results) -> None:
    """Writes both files in the sweep's folder."""
    finished = results.finished()
    rows = [trial_row(trial.arm, trial.seed, result) for trial, result in finished.items()]
    archive.write(results.folder.table, to_csv(columns(results.plan), rows))
    archive.write(results.folder.comparisons, comparisons_csv(results.plan, results.comparisons()))


def to_csv(names: list[str], rows: list[Row]) -> bytes:
    """The columns `names` of `rows`. A cell without a value is empty."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_cell, names))
    writer.writerows([_cell(row.get(name)) for name in names] for row in rows)
    return text.getvalue().encode()


def _cell(value: Any) -> str:
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"  # A spreadsheet would run it as a formula.
    return "" if value is None or (isinstance(value, float) and math.isnan(value)) else show(value)
