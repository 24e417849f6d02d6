"""Tables for pdflatex that fit an article's width, and need only booktabs."""

import re
import string
import unicodedata

_SIGNS = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_SIGNS |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
_SIGNS |= {"±": r"$\pm$", "×": r"$\times$", "∞": r"$\infty$", "−": "$-$", "–": "--"}
_SIGNS |= {sign: f"\\{sign}" for sign in "&%$#_{}"}
_GREEK = (
    *("alpha", "beta", "gamma", "delta", "epsilon", "zeta", "eta", "theta", "iota", "kappa"),
    *("lambda", "mu", "nu", "xi", "", "pi", "rho", "varsigma", "sigma", "tau", "upsilon", "phi"),
    *("chi", "psi", "omega"),
)
_SIGNS |= {chr(ord("α") + n): f"$\\{name}$" for n, name in enumerate(_GREEK) if name}
_SIGNS |= {sign: f"$\\{_GREEK[ord(sign.lower()) - ord('α')].title()}$" for sign in "ΓΔΘΛΞΠΣΦΨΩ"}

# In points, at \footnotesize.
_TEXT_WIDTH, _LETTER, _GAP = 345, 4.3, 6
_NARROWEST_TEXT = 60


def as_latex(rows: list[list[str]], text_columns: int = 1) -> bytes:
    """The first columns wrap, in the width that the numbers leave."""
    header, *body = (row[:text_columns] + [_tight(c) for c in row[text_columns:]] for row in rows)
    longest = max((len(cell) for row in body for cell in row[:text_columns]), default=0)
    narrowest = min(_NARROWEST_TEXT, _LETTER * (longest + 2))
    for column in reversed(range(text_columns, len(header))):  # the last intervals go first
        if _room(header, body, text_columns) < narrowest * text_columns:
            for row in body:
                row[column] = row[column].partition("±")[0]
    share = max(_room(header, body, text_columns), narrowest) / _TEXT_WIDTH / text_columns
    columns = rf"p{{{share:.2f}\linewidth}}" * text_columns + "r" * (len(header) - text_columns)
    stacked = (r"\\".join(map(_escaped, title.split())) for title in rows[0][text_columns:])
    lines = [[*header[:text_columns], *(rf"\shortstack[r]{{{title}}}" for title in stacked)]]
    lines += [[*map(_wrapping, r[:text_columns]), *map(_escaped, r[text_columns:])] for r in body]
    first, *rest = (" & ".join(line) + r" \tabularnewline" for line in lines)
    opening = rf"{{\footnotesize\setlength{{\tabcolsep}}{{{_GAP / 2:g}pt}}\noindent"
    parts = [
        r"% Needs \usepackage{booktabs}.",
        opening,
        rf"\begin{{tabular}}{{@{{}}{columns}@{{}}}}",
    ]
    parts += [r"\toprule", first, r"\midrule", *rest, r"\bottomrule", r"\end{tabular}}", ""]
    return "\n".join(parts).encode()


def _tight(cell: str) -> str:
    return re.sub(r"\b0(?=\.\d{3})", "", cell).replace(" ± ", "±")


def _room(header: list[str], body: list[list[str]], text_columns: int) -> float:
    columns = list(zip(header, *body, strict=True))[text_columns:]
    letters = sum(max(map(len, [*title.split(), *cells])) for title, *cells in columns)
    return _TEXT_WIDTH - _LETTER * letters - _GAP * len(header)


def _wrapping(text: str) -> str:
    pieces = re.findall(r"[^.=_, ]{0,11}[.=_, ]|[^.=_, ]{1,12}", text)
    return r"\raggedright " + r"\allowbreak{}".join(map(_escaped, pieces))


def _escaped(text: str) -> str:
    return "".join(_SIGNS.get(letter) or _letter(letter) for letter in text)


def _letter(letter: str) -> str:
    base, *marks = list(unicodedata.normalize("NFD", letter))
    if letter.isascii() or (marks and base in string.ascii_letters and ord(letter) < 256):
        return letter
    # pdflatex has no such letter, but XeLaTeX and LuaLaTeX can, with a font for it.
    return rf"\ifdefined\Umathchar {letter}\else{{\tiny[{ord(letter):04X}]}}\fi\allowbreak{{}}"
