"""Matplotlib with our settings and not the user's, and text that fits and can be read."""

import io
import os
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from dqn_dynamic.report.words import text_width
from dqn_dynamic.system.cache import cache_root

# Importing it fails on a backend that is not installed here, and warns of a read-only home.
_backend = os.environ.pop("MPLBACKEND", None)
if _is_homeless := "MPLCONFIGDIR" not in os.environ and not os.access(Path.home(), os.W_OK):
    os.environ["MPLCONFIGDIR"] = str(cache_root() / "matplotlib")
try:
    import matplotlib.style
    from matplotlib import font_manager
    from matplotlib.figure import Figure, SubFigure
    from matplotlib.ft2font import FT2Font
finally:
    if _is_homeless:
        del os.environ["MPLCONFIGDIR"]
if _backend:
    os.environ["MPLBACKEND"] = _backend
    with suppress(ValueError):
        matplotlib.rcParams["backend"] = _backend  # for the caller's own figures

__all__ = ["Figure", "SubFigure"]

WIDTH = 7.0  # inches: a journal's full text width
LINE = 0.14  # inches: a line of text
DASHES = ("-", (0, (5, 1.5)), (0, (1, 1)), (0, (5, 1.2, 1, 1.2)))  # lines differ in grey too
_FONT, _LEGEND_LETTERS = "DejaVu Sans", 100
_PREFERRED_FONTS = ("ipaexg", "ipag", "notosanscjk")  # Japanese forms of the shared characters
_STYLE = {
    "figure.constrained_layout.use": True,
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.6,
    "lines.linewidth": 1.3,
    "legend.frameon": False,
    "legend.handlelength": 3.2,
    "savefig.dpi": 170,
    "pdf.fonttype": 42,
    "text.parse_math": False,
}


@contextmanager
def drawing(text: str) -> Iterator[str]:
    """Yields the letters of `text` that no installed font has."""
    style: dict[str, Any] = _STYLE | {"font.family": [_FONT]}
    lacking = _lacking(font_manager.findfont(_FONT), set(text))
    # Matplotlib's own list of fonts is not renewed when one is installed.
    paths = font_manager.findSystemFonts() if lacking else []
    for path in sorted(paths, key=lambda p: (not any(n in p.lower() for n in _PREFERRED_FONTS), p)):
        with suppress(RuntimeError, OSError):  # a font that it cannot read
            if (left := _lacking(path, lacking)) != lacking:
                font_manager.fontManager.addfont(path)
                lacking, style["font.family"] = (
                    left,
                    [*style["font.family"], FT2Font(path).family_name],
                )
                style["pdf.fonttype"] = style["pdf.fonttype"] if path.endswith(".ttf") else 3
    with matplotlib.style.context(["default", style]), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # of those letters
        yield "".join(sorted(lacking))


def rendered(figure: Figure, kind: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind)
    figure.set_layout_engine("none")  # the first drawing has done the layout
    return buffer.getvalue()


def wrapped(text: str, letters: int) -> str:
    """Whole, so that long names stay distinct."""
    return textwrap.fill(text, max(6, letters * len(text) // max(text_width(text), 1)))


def lines_in(texts: list[str]) -> int:
    return max((text.count("\n") + 1 for text in texts if text), default=0)


class Legend:
    def __init__(self, labels: list[str]) -> None:
        self._texts = {label: wrapped(label, _LEGEND_LETTERS - 10) for label in labels}
        widest = max(
            (text_width(line) for t in self._texts.values() for line in t.split("\n")), default=0
        )
        self._columns = max(1, min(len(self._texts), _LEGEND_LETTERS // (10 + widest)))
        rows = -(-len(self._texts) // self._columns)
        self.height = rows * (0.05 + LINE * lines_in(list(self._texts.values())))

    def draw(self, figure: Figure | SubFigure, handles: dict[str, Any]) -> None:
        if labels := [label for label in self._texts if label in handles]:
            lines, blanks = [handles[label] for label in labels], ["x"] * len(labels)
            legend = figure.legend(lines, blanks, loc="outside upper center", ncols=self._columns)
            # Given as labels, those that begin with an underscore would be dropped.
            for text, label in zip(legend.get_texts(), labels, strict=True):
                text.set_text(self._texts[label])


def _lacking(font: Any, letters: set[str]) -> set[str]:
    face = FT2Font(font) if letters else None
    return {each for each in letters if face and not face.get_char_index(ord(each))}
