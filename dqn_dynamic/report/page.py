"""report.html, and the figures and tables beside it. The page holds copies of those to download."""

import base64
from dataclasses import dataclass
from functools import partial
from typing import Any

import jinja2
from markupsafe import Markup

from dqn_dynamic import archive
from dqn_dynamic.config.plan import differences, seed_ranges
from dqn_dynamic.report import tables, tournament, tuning, words
from dqn_dynamic.report.latex import as_latex
from dqn_dynamic.report.summary import Summary
from dqn_dynamic.settings import show
from dqn_dynamic.store.folder import Say, SweepFolder
from dqn_dynamic.store.table import comparisons_csv
from dqn_dynamic.system.forking import in_parallel

_FIGURES = (
    *("win_rate", "win_rate_by_time", "differences", "sensitivity", "soinn", "shock"),
    *("prototypes", "tuning_progress", "tuning_settings"),
)
_TABLES = ("table.csv", "table.tex", "comparisons.tex", "tournament.csv", "ratings.tex")
_TYPES = {"pdf": "application/pdf", "png": "image/png", "csv": "text/csv", "tex": "text/x-tex"}
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("dqn_dynamic.report", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
)


@dataclass(frozen=True)
class _Picture:
    svg: Markup | None
    left_out: list[str]


def write_page(summary: Summary, into: SweepFolder, stamp: str, say: Say | None) -> None:
    """Without `say`, the page has no figures, and is done in a moment."""
    results, plan = summary.results, summary.results.plan
    verdicts = [[f"{row[0]} − {row[1]}", *row[2:]] for row in summary.verdicts()]
    verdicts[0][0] = "comparison"
    files = {
        "table.csv": tables.means_csv(summary),
        "table.tex": as_latex(summary.means()),
        "comparisons.tex": as_latex(verdicts, text_columns=2),
    }
    if played := results.tournament:
        files["tournament.csv"] = tournament.as_csv(played)
        files["ratings.tex"] = as_latex(tournament.ratings(played))
    pictures, font_advice = _draw(summary, files, say) if say else ({}, "")
    clear_figures(into)
    for name, content in files.items():
        archive.write(into.figures / name, content)
    files["comparisons.csv"] = comparisons_csv(plan, summary.comparisons)
    archive.write(into.comparisons, files["comparisons.csv"])

    provenance: dict[str, set[str]] = {}
    for result in results.finished().values():
        for key in result.provenance.keys() - {"host"}:
            provenance.setdefault(key, set()).add(str(result.provenance[key]))
    differing, measures = (
        differences(plan.arms),
        [plan.measures[m] for m in summary.question.measures],
    )
    keys = list(dict.fromkeys(key for each in differing for key in each))
    shared = {k: show(v) for arm in plan.arms for k, v in arm.settings.items() if k not in keys}
    page = _render(
        "report.html.jinja",
        summary=summary,
        results=results,
        plan=plan,
        stamp=stamp,
        measures=measures,
        margins=[words.margin_of(summary.question, each) for each in measures],
        ranked=summary.means([each.arm for each in summary.standings], measures[:1]),
        paper=tables.beside_the_paper(results),
        tuning=tuning,
        tournament=tournament,
        played=played,
        pictures=pictures,
        has_figures=say is not None,
        font_advice=font_advice,
        links={name: _data_uri(name, content) for name, content in files.items()},
        differing=[["arm", *keys]]
        + [
            [plan.label(a), *(d.get(k, "") for k in keys)]
            for a, d in zip(plan.arms, differing, strict=True)
        ],
        shared={"seed": seed_ranges(plan.seeds)}
        | {k: v for k, v in shared.items() if k != "variant"},
        provenance=dict(sorted(provenance.items())),
    )
    archive.write(into.report, page)


def write_notice(folder: SweepFolder) -> None:
    clear_figures(folder)
    archive.write(folder.report, _render("running.html.jinja", name=folder.name))


def clear_figures(folder: SweepFolder) -> None:
    names = [f"{name}.{kind}" for name in _FIGURES for kind in ("png", "pdf")]
    for name in (*names, *_TABLES):
        (folder.figures / name).unlink(missing_ok=True)


def _draw(summary: Summary, files: dict[str, bytes], say: Say) -> tuple[dict[str, _Picture], str]:
    from dqn_dynamic.report.canvas import drawing
    from dqn_dynamic.report.figures import Figures

    pictures, advice = {}, ""
    with drawing("".join(map(summary.label, summary.results.plan.arms))) as lacking:
        figures = dict(Figures(summary).all())
        files |= in_parallel([partial(_files_of, n, each.figure) for n, each in figures.items()])
        for name, drawn in figures.items():
            svg = files.pop(f"{name}.svg", b"").decode()
            inline = Markup(svg[svg.index("<svg") :]) if svg else None
            pictures[name] = _Picture(inline, [summary.label(arm) for arm in drawn.left_out])
    if lacking:
        advice = (
            f"The figures cannot show {lacking[:20]}. Install a font that has them (for Japanese, "
            "fonts-ipaexfont-gothic or fonts-noto-cjk), then run `dqn-dynamic report`."
        )
        say(advice)
    return pictures, advice


def _files_of(name: str, figure: Any) -> dict[str, bytes]:
    from dqn_dynamic.report.canvas import rendered

    kinds = ["png", "pdf"] + ["svg"] * (name == "win_rate")
    return {f"{name}.{kind}": rendered(figure, kind) for kind in kinds}


def _render(template: str, **values: Any) -> bytes:
    return _TEMPLATES.get_template(template).render(**values).encode(errors="replace")


def _data_uri(name: str, content: bytes) -> str:
    return f"data:{_TYPES[name.rpartition('.')[2]]};base64,{base64.b64encode(content).decode()}"
