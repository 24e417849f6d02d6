"""What all figures share: Matplotlib in our style or the sweep's, fonts, legends and panels."""

import io
import logging.handlers
import math
import os
import tempfile
import textwrap
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import cycle
from typing import Any

import numpy as np

from dqn_dynamic.config.panels import Panel
from dqn_dynamic.errors import BadInput
from dqn_dynamic.report.tables import text_width

# A notebook passes its backend on to commands, and importing fails where that is not installed.
_backend = os.environ.pop("MPLBACKEND", None)
import matplotlib.style  # noqa: E402
from matplotlib import font_manager, rcParams  # noqa: E402
from matplotlib.figure import Figure, SubFigure  # noqa: E402
from matplotlib.ft2font import FT2Font  # noqa: E402

if _backend:
    os.environ["MPLBACKEND"] = _backend
    with suppress(ValueError):
        rcParams["backend"] = _backend  # for the notebook's own figures

LINE = 0.14  # inches for a line of text
MOST_PANELS, MOST_COLUMNS = 24, 4
_FONT = "DejaVu Sans"
_PREFERRED_FONTS = ("ipaexg", "ipag", "notosanscjk")  # Japanese forms of the shared characters
_DASHES = ("-", (0, (5, 1.5)), (0, (1, 1)), (0, (5, 1.2, 1, 1.2)))  # Lines differ in grey too.
_MARKERS = "os^vDP<>Xph*"
_WIDTH, _FONT_SIZE = 7.0, 8  # a journal's full text width in inches, and points
_OUR_STYLE = {
    "figure.figsize": (_WIDTH, _WIDTH),
    "font.size": _FONT_SIZE,
    "axes.titlesize": "medium",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.6,
    "lines.linewidth": 1.3,
    "lines.markersize": 3.5,
    "legend.frameon": False,
    "legend.handlelength": 3.2,
    "savefig.dpi": 170,
    "pdf.fonttype": 42,
    "svg.hashsalt": "dqn-dynamic",  # The same results then give the same page.
    "text.parse_math": False,
}
# These would have the names of users' arms read as TeX.
_TEX_SETTINGS: Any = ("text.usetex", "text.parse_math", "axes.formatter.use_mathtext")
_NO_DATES: dict[str, Any] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


def check_style(text: str, origin: str) -> None:
    """Raises BadInput unless Matplotlib takes all of `text`, a style file, and can draw with it."""
    complaints = logging.handlers.BufferingHandler(capacity=10**6)
    complaints.setLevel(logging.WARNING)
    logger = logging.getLogger("matplotlib")
    logger.addHandler(complaints)
    try:
        with warnings.catch_warnings(action="error", category=UserWarning), _styled(text) as copy:
            if tex := [key for key in _TEX_SETTINGS if rcParams[key]]:
                raise ValueError(f"{tex[0]} must stay off, since figures show names as plain text")
            figure = new_figure(2)
            figure.subplots().plot([0, 1])
            rendered(figure, "png")
        if complaints.buffer:
            raise ValueError(complaints.buffer[0].getMessage().replace(copy, origin))
    except (ValueError, KeyError, TypeError, RuntimeError, MemoryError, UserWarning) as problem:
        reason = str(problem).strip().partition("\n")[0]
        raise BadInput(f"{origin}: this style cannot be used. {reason}") from None
    finally:
        logger.removeHandler(complaints)


@contextmanager
def drawing(style: str, labels: str) -> Iterator[str]:
    """Sets Matplotlib to our style under the text of a style file, whatever the user's own rc.

    Yields the letters of `labels` that no installed font has.
    """
    with _styled(style), warnings.catch_warnings(action="ignore", category=UserWarning):
        rcParams["font.family"] = [*rcParams["font.family"], _FONT]
        lacking = _lacking(font_manager.findfont(_FONT), set(labels))
        # Matplotlib's own list of fonts is not renewed when one is installed.
        paths = sorted(font_manager.findSystemFonts()) if lacking else []
        paths.sort(key=lambda path: not any(name in path.lower() for name in _PREFERRED_FONTS))
        for path in paths:
            with suppress(RuntimeError, OSError):  # a font that it cannot read
                if lacking and (still_lacking := _lacking(path, lacking)) != lacking:
                    font_manager.fontManager.addfont(path)
                    rcParams["font.family"] = [*rcParams["font.family"], FT2Font(path).family_name]
                    lacking = still_lacking
                    if not path.endswith(".ttf"):
                        rcParams["pdf.fonttype"] = 3
        yield "".join(sorted(lacking))


def new_figure(height: float) -> Figure:
    """A figure as wide as the style says. `height` is in inches, at our own size of text."""
    size = rcParams["figure.figsize"][0], height * rcParams["font.size"] / _FONT_SIZE
    return Figure(size, layout="constrained")


def rendered(figure: Figure, kind: str) -> bytes:
    """The figure as a png, pdf or svg file."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, metadata=_NO_DATES.get(kind))
    figure.set_layout_engine("none")  # The first drawing has done the layout.
    return buffer.getvalue()


def line_styles(colours: dict[str, str]) -> dict[str, dict[str, Any]]:
    """How each series is drawn: in its colour, unless the style has a cycle of its own."""
    styles = {
        series: {"color": colour, "linestyle": dash, "marker": marker}
        for (series, colour), dash, marker in zip(colours.items(), cycle(_DASHES), cycle(_MARKERS))
    }
    if (theirs := rcParams["axes.prop_cycle"]) != matplotlib.rcParamsDefault["axes.prop_cycle"]:
        return {series: styles[series] | style for series, style in zip(styles, cycle(theirs))}
    return styles


def wrapped(text: str, share: float) -> str:
    """The text in lines that take that share of a figure's width. Long names stay whole."""
    return textwrap.fill(
        text, max(6, int(share * _letters() * len(text) / (text_width(text) or 1)))
    )


def lines_in(texts: Iterable[str]) -> int:
    """The most lines that any of the texts has."""
    return max((text.count("\n") + 1 for text in texts if text), default=0)


def panel_title(panel: Panel, share: float) -> str:
    """The values that set the panel apart, in that share of a figure's width."""
    return "\n".join(wrapped(f"{key}={value}", share) for key, value in panel.place.items())


class Legend:
    """A legend above a figure, whose `height` in inches is known before it is drawn."""

    def __init__(self, labels: Iterable[str]) -> None:
        self._texts = {label: wrapped(label, 0.9) for label in labels}
        lines = [line for text in self._texts.values() for line in text.split("\n")]
        widest = max(map(text_width, lines), default=0)
        self._columns = max(1, min(len(self._texts), int(_letters() / (10 + widest))))
        rows = math.ceil(len(self._texts) / self._columns)
        self.height = rows * (0.05 + LINE * lines_in(self._texts.values()))

    def draw(self, figure: Figure | SubFigure, lines: dict[str, Any]) -> None:
        """Draws it for those of its labels that have a line."""
        if labels := [label for label in self._texts if label in lines]:
            handles = [lines[label] for label in labels]
            place: Any = "outside upper center"
            legend = figure.legend(handles, ["x"] * len(labels), loc=place, ncols=self._columns)
            # Given as labels, those that begin with an underscore would be dropped.
            for text, label in zip(legend.get_texts(), labels, strict=True):
                text.set_text(self._texts[label])


class Grid:
    """Panels in rows and columns: by two axes where there are two, and else in reading order."""

    def __init__(self, panels: list[Panel]) -> None:
        self.panels = panels[:MOST_PANELS]
        self._cells = _cells_by_two_axes(self.panels) or _cells_in_order(len(self.panels))
        self.rows = 1 + max(row for row, _ in self._cells)
        self.columns = 1 + max(column for _, column in self._cells)
        self._titles = [panel_title(panel, 1 / self.columns - 0.03) for panel in self.panels]
        plot_height = 2.0 if self.columns < MOST_COLUMNS else 1.5
        if len(self.panels) == 1:
            plot_height = 3.3
        self.height = 0.3 + self.rows * (plot_height + LINE * lines_in(self._titles))

    def axes(self, figure: Figure | SubFigure, x: str, y: str) -> list[tuple[Any, Panel]]:
        """Makes each panel's axes, with the labels `x` and `y` on the outer ones."""
        grid: Any = figure.subplots(self.rows, self.columns, sharey=True, squeeze=False)
        for cell in set(np.ndindex(grid.shape)) - set(self._cells):
            grid[cell].set_axis_off()
        for (row, column), title in zip(self._cells, self._titles, strict=True):
            grid[row, column].set_title(title)
            if (row + 1, column) not in self._cells:
                grid[row, column].set_xlabel(x)
            if column == 0:
                grid[row, column].set_ylabel(y)
        return [(grid[cell], panel) for cell, panel in zip(self._cells, self.panels, strict=True)]


def _cells_in_order(count: int) -> list[tuple[int, int]]:
    columns = 2 if count == 4 else 3
    return [divmod(index, columns if count <= 9 else MOST_COLUMNS) for index in range(count)]


def _cells_by_two_axes(panels: list[Panel]) -> list[tuple[int, int]]:
    """Each panel's row and column, or nothing unless two axes span them and one fits across."""
    keys = list(panels[0].place)
    if len(keys) != 2 or any(list(panel.place) != keys for panel in panels):
        return []
    values = {key: list(dict.fromkeys(panel.place[key] for panel in panels)) for key in keys}
    if not (fitting := [key for key in reversed(keys) if len(values[key]) <= MOST_COLUMNS]):
        return []
    across = max(fitting, key=lambda key: len(values[key]))
    (down,) = set(keys) - {across}
    return [
        (values[down].index(p.place[down]), values[across].index(p.place[across])) for p in panels
    ]


@contextmanager
def _styled(style: str) -> Iterator[str]:
    """Applies a style's text over our own, and yields the name of its temporary file."""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".mplstyle") as file:
        file.write(style)  # Matplotlib reads a style only from a file.
        file.flush()
        with matplotlib.style.context(["default", _OUR_STYLE, file.name]):
            yield file.name


def _letters() -> float:
    """About how many letters fit across a figure."""
    return 100 * rcParams["figure.figsize"][0] / _WIDTH * _FONT_SIZE / rcParams["font.size"]


def _lacking(font: Any, letters: set[str]) -> set[str]:
    face = FT2Font(font)
    return {letter for letter in letters if not face.get_char_index(ord(letter))}
