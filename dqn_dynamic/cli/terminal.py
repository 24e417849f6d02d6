"""Tables and answers as text."""

import textwrap
from collections import defaultdict

from dqn_dynamic.config.question import Question
from dqn_dynamic.report import side_by_side, tournament, words
from dqn_dynamic.report.summary import Cells, Summary
from dqn_dynamic.report.tuning import winners
from dqn_dynamic.report.words import text_width
from dqn_dynamic.store.results import Results

_MOST_ROWS, _MOST_DETAILS, _MOST_COLUMNS = 24, 10, 6


def format_table(rows: Cells, text_columns: int = 1, most: int | None = None) -> str:
    shown = rows[: most and most + 1]
    widths = [max(map(text_width, column)) for column in zip(*shown, strict=True)]
    lines = [
        "  ".join(
            cell + " " * (width - text_width(cell))
            if at < text_columns
            else " " * (width - text_width(cell)) + cell
            for at, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in shown
    ]
    return "\n".join(lines + [f"... and {len(rows) - len(shown):,} more"] * (rows != shown))


def print_summary(summary: Summary) -> None:
    is_long = len(summary.results.plan.arms) > _MOST_ROWS
    means = summary.means([each.arm for each in summary.standings] if is_long else None)
    tuned = winners(summary.results.ledger) if summary.results.ledger else []
    for rows, text_columns in ((tuned, 1), (means, 1), (summary.verdicts(), 3)):
        if len(rows) > 1:
            print(f"\n{format_table(rows, text_columns, _MOST_ROWS)}")
    print(f"\n{textwrap.fill(' '.join(summary.answer), 100, break_on_hyphens=False)}\n")
    details = {"Failed in": summary.failures(), "Missing from": summary.missing()}
    for title, lines in (details | {"Try a wider range for": summary.edges()}).items():
        for line in lines[:_MOST_DETAILS]:
            print(title, line)


def print_tournament(results: Results) -> None:
    if played := results.tournament:
        print(f"\n{format_table(tournament.ratings(played))}")
        if len(played.entrants) <= _MOST_COLUMNS:
            print(f"\n{format_table(tournament.cross_table(played))}")
        print(f"\n{textwrap.fill(tournament.method(played), 100)}\n")


def print_side_by_side(
    first: Results, second: Results, names: list[str], question: Question
) -> None:
    rows = [["arm", "measure", *names, "seeds", "difference", "verdict"]]
    changes = defaultdict(list)
    for each in side_by_side.side_by_side(first, second, question):
        row, digits = side_by_side.row_of(first, second, each), each.measure.digits or 0
        label = " → ".join(dict.fromkeys([row["reference"], row["arm"]]))
        means = [
            "-" if row[k] is None else f"{row[k]:.{digits}f}"
            for k in ("reference_mean", "arm_mean")
        ]
        shown = words.interval(each.estimate, each.measure)
        rows.append([label, each.measure.title, *means, str(row["seeds"]), shown, row["verdict"]])
        changes[row["changes"] or "nothing"].append(label)
    print(f"{format_table(rows, text_columns=2)}\n\nDifferences are {names[1]} minus {names[0]}.")
    for change, labels in changes.items():
        where = "" if len(changes) == 1 else f" for {'; '.join(dict.fromkeys(labels))}"
        print(f"What differs{where}: {change}")
