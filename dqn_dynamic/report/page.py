"""report.html, and the figures and tables beside it."""

import base64
import io
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import jinja2
import matplotlib
from markupsafe import Markup
from matplotlib import font_manager
from matplotlib.figure import Figure

from dqn_dynamic import archive
from dqn_dynamic.config.plan import show
from dqn_dynamic.report import figures, tables
from dqn_dynamic.report.comparisons import Comparison
from dqn_dynamic.report.findings import findings
from dqn_dynamic.report.prototypes import prototype_boards
from dqn_dynamic.report.study import Study

_JAPANESE_FONTS = ("Noto Sans CJK JP", "Hiragino Sans", "IPAexGothic", "IPAGothic", "Yu Gothic")
_FIGURES = {"win_rate", "win_rate_by_time", "differences", "sensitivity", "soinn", "prototypes"}
_STYLE = {
    "figure.constrained_layout.use": True,
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.6,
    "lines.linewidth": 1.3,
    "legend.frameon": False,
    "savefig.dpi": 200,
    "pdf.fonttype": 42,
    "text.parse_math": False,
    "axes.formatter.use_mathtext": False,
}
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("dqn_dynamic.report", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)


@dataclass(frozen=True)
class _Picture:
    png: str  # base64
    svg: Markup | None


def write_page(study: Study, comparisons: list[Comparison], stamp: str) -> None:
    folder, cells = study.folder.path / "figures", tables.cells(study)
    archive.write(folder / "table.csv", tables.as_csv(study))
    archive.write(folder / "table.tex", tables.as_latex(cells))
    installed = set(font_manager.fontManager.get_font_names())
    fonts = ["DejaVu Sans", *(font for font in _JAPANESE_FONTS if font in installed)]
    pictures = {}
    with matplotlib.rc_context(_STYLE | {"font.family": fonts}), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.simplefilter("ignore", UserWarning)  # a name in a script that no font covers
        for name, figure in _figures(study, comparisons):
            if figure:
                png = _rendered(figure, "png")
                figure.set_layout_engine("none")  # the first drawing has done the layout
                archive.write(folder / f"{name}.png", png)
                archive.write(folder / f"{name}.pdf", _rendered(figure, "pdf"))
                svg = _rendered(figure, "svg").decode() if name == "win_rate" else None
                inline = Markup(svg[svg.index("<svg") :]) if svg else None
                pictures[name] = _Picture(base64.b64encode(png).decode(), inline)
    for leftover in (*folder.glob("*.png"), *folder.glob("*.pdf")):
        if leftover.stem in _FIGURES - pictures.keys():
            leftover.unlink()

    settings: dict[str, dict[str, list[str]]] = {}
    for arm in study.plan.arms:
        for key, value in arm.settings.items():
            settings.setdefault(key, {}).setdefault(show(value), []).append(study.plan.label(arm))
    provenance: dict[str, set[str]] = {}
    for meta in study.results.values():
        for key, value in meta["provenance"].items():
            if key != "host":
                provenance.setdefault(key, set()).add(str(value))
    page = _TEMPLATES.get_template("report.html.jinja").render(
        study=study,
        plan=study.plan,
        stamp=stamp,
        findings=findings(study, comparisons),
        comparisons=comparisons,
        table=cells,
        paper=tables.beside_the_paper(study),
        pictures=pictures,
        example=next((sample for sample in study.samples if "nodes" in sample.curves), None),
        is_cut=len(study.panels) > figures.MOST_PANELS
        or any(len(panel.samples) > figures.MOST_SERIES for panel in study.panels),
        settings=settings,
        provenance=provenance,
    )
    archive.write(study.folder.report, page.encode())


def _figures(study: Study, comparisons: list[Comparison]) -> Iterator[tuple[str, Figure | None]]:
    if not study.samples:
        return
    yield "win_rate", figures.win_rates(study)
    pace = [s.measure("train_seconds").mean() / s.arm.config.episodes for s in study.samples]
    if max(pace) > 1.5 * min(pace):
        yield "win_rate_by_time", figures.win_rates(study, by="seconds")
    yield "differences", figures.differences(comparisons)
    yield "sensitivity", figures.sensitivity(study)
    yield "soinn", figures.soinn_activity(study)
    if example := next((sample for sample in study.samples if "nodes" in sample.curves), None):
        yield "prototypes", prototype_boards(example)


def _rendered(figure: Figure, kind: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind)
    return buffer.getvalue()
