"""trials.csv: a row for each finished trial of the current plan."""

import csv
import io
from collections.abc import Mapping
from typing import Any

from dqn_dynamic.archive import Meta
from dqn_dynamic.config.plan import Plan, show

_MEASURES = (
    "mean_win_rate",
    "final_win_rate",
    "heuristic_score",
    "p2_nominated",
    "p2_accepted",
    "p2_acceptance",
    "train_seconds",
    "weights_sha256",
    "mean_nodes",
    "deletions",
)

Row = dict[str, Any]


def columns(plan: Plan) -> list[str]:
    return list(
        dict.fromkeys(["variant", "seed", "episodes", *plan.axes, *_MEASURES, "cpu", "model"])
    )


def rows(plan: Plan, results: Mapping[str, Meta]) -> list[Row]:
    """An axis that a trial does not read is None."""
    names, table = columns(plan), []
    for trial in plan.trials:
        if meta := results.get(trial.name):
            values = trial.arm.settings | meta["summary"] | {"seed": trial.seed}
            values |= {"cpu": meta["provenance"]["cpu"], "model": f"trials/{trial.name}.npz"}
            table.append({name: values.get(name) for name in names})
    return table


def to_csv(names: list[str], table: list[Row]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([names, *([_cell(row.get(name)) for name in names] for row in table)])
    return text.getvalue().encode()


def _cell(value: Any) -> str:
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"  # or a spreadsheet would run it as a formula
    return "" if value is None else show(value)
