"""Tables and answers as text."""

import textwrap
from collections import defaultdict
from collections.abc import Sequence

from dqn_dynamic.config.question import Question
from dqn_dynamic.report import tournament, words
from dqn_dynamic.report.summary import (
    Summary,
    paired_means,
    row_of,
    side_by_side,
    unseen_percent,
    winners,
)
from dqn_dynamic.report.tables import Cell, Table, difference, text, text_width
from dqn_dynamic.store.results import Results

_MOST_ROWS, _MOST_DETAILS, _MOST_PLAYERS, _LINE_WIDTH = 24, 10, 6, 100


def format_table(
    rows: Sequence[Sequence[Cell]], text_columns: int = 1, is_tight: bool = False
) -> str:
    """A header and its rows in aligned columns. Those after `text_columns` align to the right."""
    texts = [[text(cell, is_tight) for cell in row] for row in rows]
    widths = [max(map(text_width, column)) for column in zip(*texts, strict=True)]

    def padded(column: int, cell: str) -> str:
        padding = " " * (widths[column] - text_width(cell))
        return cell + padding if column < text_columns else padding + cell

    return "\n".join("  ".join(map(padded, range(len(row)), row)).rstrip() for row in texts)


def print_summary(summary: Summary) -> None:
    """Prints the tuning's winners, the means, the verdicts and the answer."""
    if summary.results.ledger:
        _print_table(winners(summary.results.ledger))
    is_long = len(summary.plan.arms) > _MOST_ROWS
    _print_table(
        summary.means([standing.arm for standing in summary.standings] if is_long else None)
    )
    if len(summary.plan.seeds) > 1:
        print("± is half of a 95% interval over seeds.")
    _print_table(summary.verdicts())
    _print_paragraph(words.answer(summary))
    details = {
        "Failed in": summary.failures(),
        "Missing from": summary.missing(),
        "Try a wider range for": summary.edges(),
    }
    for title, lines in details.items():
        for line in lines[:_MOST_DETAILS]:
            print(title, line)


def print_tournament(results: Results) -> None:
    """Prints the ratings, if the sweep has a tournament, and a small one's cross table."""
    if played := results.tournament:
        _print_table(tournament.ratings(played), len(played.entrants))
        if len(played.entrants) <= _MOST_PLAYERS:
            _print_table(tournament.cross_table(played), is_tight=True)
        _print_paragraph(tournament.method(played))


def print_side_by_side(
    first: Results, second: Results, names: list[str], question: Question
) -> None:
    """Prints the arms of the second sweep against the first's. `names` are the sweeps'."""
    header = ["arm", "measure", *names, "seeds", "difference", "verdict", "unseen"]
    rows: list[Sequence[Cell]] = [header]
    labels_by_change = defaultdict(list)
    for comparison in side_by_side(first, second, question):
        _, _, measure, estimate = comparison
        row = row_of(first, second, comparison)
        label = " → ".join(dict.fromkeys([row["reference"], row["arm"]]))
        means = reversed(paired_means(comparison))
        verdict = difference(estimate, measure), row["verdict"], unseen_percent(estimate)
        rows.append([label, measure.title, *means, estimate.seeds, *verdict])
        labels_by_change[row["changes"] or "nothing"].append(label)
    print(f"{format_table(rows, text_columns=2)}\n\nDifferences are {names[1]} minus {names[0]}.")
    print("Unseen: training could collapse on up to that share of seeds without showing here.")
    for change, labels in labels_by_change.items():
        where = f" for {'; '.join(dict.fromkeys(labels))}" if len(labels_by_change) > 1 else ""
        print(f"What differs{where}: {change}")


def _print_table(table: Table, most_rows: int = _MOST_ROWS, is_tight: bool = False) -> None:
    if table.rows:
        shown: list[Sequence[Cell]] = [table.header, *table.rows[:most_rows]]
        print(f"\n{format_table(shown, table.text_columns, is_tight)}")
    if len(table.rows) > most_rows:
        print(f"... and {len(table.rows) - most_rows:,} more")


def _print_paragraph(paragraph: str) -> None:
    print(f"\n{textwrap.fill(paragraph, _LINE_WIDTH, break_on_hyphens=False)}\n")
