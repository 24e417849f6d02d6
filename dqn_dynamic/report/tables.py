"""Tables whose cells stay numbers until they are printed, as text or as LaTeX."""

import re
import string
import unicodedata
from typing import Any, NamedTuple

from dqn_dynamic.analysis.verdicts import Estimate
from dqn_dynamic.component import Measure

_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"  # the letters that LaTeX has a name for
_SIGNS = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_SIGNS |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
_SIGNS |= {"±": r"$\pm$", "×": r"$\times$", "∞": r"$\infty$", "−": "$-$", "–": "--"}
_SIGNS |= {sign: f"\\{sign}" for sign in "&%$#_{}"}

# An article's text at \footnotesize, in points, and the lines of a table that fit on its page.
_PAGE_WIDTH, _LETTER_WIDTH, _COLUMN_GAP, _PAGE_LINES = 345, 4.4, 6, 42
_WIDEST_TEXT = 130
_TABULAR = r"""\noindent\begin{tabular}{@{}%s@{}}
\toprule
%s\midrule
%s\bottomrule
\end{tabular}"""


class Number(NamedTuple):
    """A value, or None, with half its interval or with both of that interval's ends."""

    value: float | None
    digits: int
    margin: float | None = None
    ends: tuple[float, float] | None = None
    is_signed: bool = False
    unit: str = ""  # with any space before it


Cell = str | int | Number


class Table(NamedTuple):
    """The first `text_columns` name a row, and the others hold its numbers."""

    header: list[str]
    rows: list[list[Any]]  # of cells
    text_columns: int = 1


def text(cell: Cell, is_tight: bool = False) -> str:
    """Rounds and spells a cell for people: `0.816 ± 0.003`, or tightly `.816±.003`."""
    if not isinstance(cell, Number):
        return str(cell)
    if cell.value is None:
        return "-"

    def spelled(value: float) -> str:
        digits = f"{value:{'+' if cell.is_signed else ''}z,.{cell.digits}f}"
        if is_tight and cell.digits > 2:
            digits = digits.removeprefix("0")
        return digits.replace("inf", "∞").replace("-", "−")

    shown = spelled(cell.value)
    if cell.margin is not None:
        shown += ("±" if is_tight else " ± ") + spelled(cell.margin)
    if cell.ends:
        shown += f" [{spelled(cell.ends[0])}, {spelled(cell.ends[1])}]"
    return shown + cell.unit


def scale_of(measure: Measure) -> tuple[int, str]:
    """The factor by which the measure's differences are shown, and their unit then."""
    return (100, "points") if measure.is_rate else (1, "")


def difference(estimate: Estimate, measure: Measure, has_unit: bool = True) -> Number:
    """The estimate with its interval, in as many digits as it takes to bear out the verdict."""
    if not estimate.seeds:
        return Number(None, 0)
    scale, unit = scale_of(measure)
    ends = scale * estimate.low, scale * estimate.high
    edges = 0, scale * estimate.rule.margin
    distances = [abs(abs(end) - edge) for end in ends for edge in edges]
    digits = 2 if measure.is_rate else measure.digits + 1
    while digits < 8 and any(1e-12 < distance < 10**-digits / 2 for distance in distances):
        digits += 1
    suffix = f" {unit}" if unit and has_unit else ""
    return Number(scale * estimate.difference, digits, ends=ends, is_signed=True, unit=suffix)


def text_width(line: str) -> int:
    """In letters, of which Japanese ones take two."""
    return sum(2 if unicodedata.east_asian_width(letter) in ("W", "F") else 1 for letter in line)


def as_latex(table: Table) -> bytes:
    """The table for pdflatex, with only booktabs, to fit an article's page.

    One that is too wide or too long comes in parts, which repeat its header and its text columns.
    """
    rows = [[text(cell, is_tight=True) for cell in row] for row in table.rows]
    header = [re.findall(r"[^ ._]+[._]?|[._]", title) for title in table.header]
    widths = [
        _COLUMN_GAP + max(map(_points, [*words, *(row[column] for row in rows)]))
        for column, words in enumerate(header)
    ]
    texts = range(table.text_columns)
    numbers = range(table.text_columns, len(header))
    room = _PAGE_WIDTH - max((widths[column] for column in numbers), default=0)
    widest = _WIDEST_TEXT
    while widest > 20 and sum(min(widths[column], widest) for column in texts) > room:
        widest -= 1
    wrapping = {column for column in texts if widths[column] > widest}

    columns = []  # Each has its kind, its title and its cells.
    for column, words in enumerate(header):
        cells = [row[column] for row in rows]
        if column in wrapping:
            kind = f"p{{{widest - _COLUMN_GAP}pt}}"
            columns.append([kind, *map(_breakable, [table.header[column], *cells])])
        else:
            kind = "l" if column in texts else "r"
            stacked = r"\\".join(map(_escaped, words))
            columns.append(
                [kind, rf"\shortstack[{kind}]{{{stacked}\strut}}", *map(_escaped, cells)]
            )
    heights = [1 + max([0, *(_points(row[c]) // (0.7 * widest) for c in wrapping)]) for row in rows]
    room = _PAGE_WIDTH + _COLUMN_GAP - sum(min(widths[column], widest) for column in texts)
    parts = []
    for some_numbers in _in_parts(numbers, widths, room):
        kinds, *shown = zip(*(columns[c] for c in [*texts, *some_numbers]), strict=True)
        head, *lines = [" & ".join(cells) + " \\tabularnewline\n" for cells in shown]
        for some_rows in _in_parts(range(len(rows)), heights, _PAGE_LINES):
            parts.append(_TABULAR % ("".join(kinds), head, "".join(lines[r] for r in some_rows)))
    opening = rf"{{\footnotesize\setlength{{\tabcolsep}}{{{_COLUMN_GAP / 2:g}pt}}%"
    body = "\n\\par\\bigskip\n".join(parts)
    return f"% Needs \\usepackage{{booktabs}}.\n{opening}\n{body}}}\n".encode()


def _in_parts(indices: range, sizes: list[float], room: float) -> list[list[int]]:
    """Consecutive indices, in parts whose sizes fit the room."""
    parts: list[list[int]] = [[]]
    for index in indices:
        if parts[-1] and sum(sizes[earlier] for earlier in parts[-1]) + sizes[index] > room:
            parts.append([])
        parts[-1].append(index)
    return parts


def _points(cell: str) -> float:
    """About how wide LaTeX sets the text. A letter that it lacks is set as its code."""

    def letters(letter: str) -> float:
        if letter in ".,[]ijl":
            return 0.6
        if letter in " ()frst":
            return 0.78
        if letter.isupper() or letter in "mw%+=<>&#@±×∞−":
            return 2 if letter in "MW∞" else 1.6
        return 1 if letter.isascii() or letter in _SIGNS or letter in _GREEK else 5

    return _LETTER_WIDTH * sum(map(letters, cell))


def _breakable(cell: str) -> str:
    """Text that may break after a separator or a long run of letters, but not within a number."""
    pieces = re.findall(r"(?:\d\.\d|[^.=_, ]){1,11}[.=_, ]?|[.=_, ]", cell)
    return r"\raggedright " + r"\allowbreak{}".join(map(_escaped, pieces))


def _escaped(cell: str) -> str:
    return "".join(_SIGNS.get(letter) or _letter(letter) for letter in cell)


def _letter(letter: str) -> str:
    if letter in _GREEK:
        name = unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
        return f"$\\{name.title() if letter.isupper() else name.lower()}$"
    base, *marks = list(unicodedata.normalize("NFD", letter))
    if letter.isascii() or (marks and base in string.ascii_letters and ord(letter) < 256):
        return letter
    # pdflatex has no such letter, but XeLaTeX and LuaLaTeX can, with a font for it.
    return rf"\ifdefined\Umathchar {letter}\else{{\tiny[{ord(letter):04X}]}}\fi\allowbreak{{}}"
