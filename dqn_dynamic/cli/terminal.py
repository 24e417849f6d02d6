"""Tables and findings as text."""

import textwrap

_MOST_LINES = 40


def format_table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    )


def print_summary(table: list[list[str]], findings: list[str]) -> None:
    if len(table) > 1:
        print(f"\n{format_table(table[: _MOST_LINES + 1])}\n")
    for finding in findings[: _MOST_LINES // 4]:
        print(textwrap.fill(finding, 100, initial_indent="- ", subsequent_indent="  "))
    if len(table) > _MOST_LINES + 1 or len(findings) > _MOST_LINES // 4:
        print("- The report has the rest.")
    print()
