"""What all figures share: Matplotlib in our style or the sweep's, fonts, legends and grids."""

import io
import logging.handlers
import math
import os
import tempfile
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import cycle
from typing import Any

from dqn_dynamic.errors import BadInput
from dqn_dynamic.report.tables import text_width

# A notebook passes its backend on to commands, and importing fails where that is not installed.
_backend = os.environ.pop("MPLBACKEND", None)
import matplotlib.style  # noqa: E402
from matplotlib import font_manager, rcParams  # noqa: E402
from matplotlib.figure import Figure, SubFigure  # noqa: E402
from matplotlib.ft2font import FT2Font  # noqa: E402
from matplotlib.layout_engine import ConstrainedLayoutEngine  # noqa: E402
from matplotlib.lines import Line2D  # noqa: E402

if _backend:
    os.environ["MPLBACKEND"] = _backend
    with suppress(ValueError):
        rcParams["backend"] = _backend  # for the notebook's own figures

Style = dict[str, Any]  # the keywords with which Matplotlib draws a line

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
# `rendered` does the layout once. With a layout engine, each `savefig` would draw everything twice.
_NO_ENGINE = {"figure.autolayout": False, "figure.constrained_layout.use": False}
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
    return Figure(size)


def rendered(figure: Figure, *kinds: str) -> dict[str, bytes]:
    """Lays the figure out, and returns it as a file of each kind: png, pdf or svg."""
    if rcParams["savefig.dpi"] != "figure":
        figure.set_dpi(rcParams["savefig.dpi"])
    ConstrainedLayoutEngine().execute(figure)
    files = {}
    for kind in kinds:
        buffer = io.BytesIO()
        figure.savefig(buffer, format=kind, metadata=_NO_DATES.get(kind))
        files[kind] = buffer.getvalue()
    return files


def line_styles(colours: dict[str, str]) -> dict[str, Style]:
    """How each series is drawn: in its colour, unless the style has a cycle of its own."""
    markers = _MARKERS if len(colours) > len(_DASHES) else [""]  # once the dashes repeat
    styles = {
        series: {"color": colour, "linestyle": dash, "marker": marker}
        for (series, colour), dash, marker in zip(colours.items(), cycle(_DASHES), cycle(markers))
    }
    if (theirs := rcParams["axes.prop_cycle"]) != matplotlib.rcParamsDefault["axes.prop_cycle"]:
        return {series: styles[series] | style for series, style in zip(styles, cycle(theirs))}
    return styles


def wrapped(text: str, share: float) -> str:
    """The text in lines that take that share of a figure's width."""
    letters = share * _letters() * len(text) / (text_width(text) or 1)
    return textwrap.fill(text, max(6, int(letters)))


def add_legend(figure: Figure, styles: dict[str, Style]) -> None:
    """Names each series above the figure, which grows by the height that this takes."""
    if styles:
        lines = [Line2D([], [], **style) for style in styles.values()]
        labels = [wrapped(series, 0.9) for series in styles]
        columns = max(1, int(_letters() / (10 + max(map(text_width, styles)))))
        legend = figure.legend(lines, labels, loc="outside upper center", ncols=columns)
        inches = legend.get_window_extent().height / figure.dpi
        figure.set_figheight(figure.get_figheight() + inches)


def add_grid(figure: Figure | SubFigure, count: int, columns: int, x: str, y: str) -> list[Any]:
    """Makes `count` axes with one scale in reading order, and labels the outer ones."""
    grid: Any = figure.subplots(math.ceil(count / columns), columns, sharey=True, squeeze=False)
    cells = list(grid.flat)
    for axes in cells[count:]:
        axes.remove()
    for axes in cells[:count][-columns:]:
        axes.set_xlabel(x)
    for axes in cells[::columns]:
        axes.set_ylabel(y)
    return cells[:count]


@contextmanager
def _styled(style: str) -> Iterator[str]:
    """Applies a style's text over our own, and yields the name of its temporary file."""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".mplstyle") as file:
        file.write(style)  # Matplotlib reads a style only from a file.
        file.flush()
        with matplotlib.style.context(["default", _OUR_STYLE, file.name, _NO_ENGINE]):
            yield file.name


def _letters() -> float:
    """About how many letters fit across a figure."""
    return 100 * rcParams["figure.figsize"][0] / _WIDTH * _FONT_SIZE / rcParams["font.size"]


def _lacking(font: Any, letters: set[str]) -> set[str]:
    face = FT2Font(font)
    return {letter for letter in letters if not face.get_char_index(ord(letter))}
