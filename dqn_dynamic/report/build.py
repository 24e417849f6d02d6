"""report.html, and the figures and tables beside it. The page holds copies of those to download.

Each page ends with a stamp of what it shows, by which it is kept true of the sweep's trials.
"""

import base64
import re
import shlex
import shutil
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from dqn_dynamic import archive
from dqn_dynamic.config.question import Question
from dqn_dynamic.report import tournament, words
from dqn_dynamic.report.summary import Summary, importance, winners
from dqn_dynamic.report.tables import as_latex, text
from dqn_dynamic.store.folder import Say, SweepFolder
from dqn_dynamic.store.results import Results
from dqn_dynamic.store.table import comparisons_csv, to_csv

_BRIEF = "brief-"  # begins the stamp of a page without figures
_FIGURES = (
    *("win_rate", "win_rate_by_time", "differences", "sensitivity", "soinn", "shock"),
    *("measures", "prototypes", "tuning_progress", "tuning_settings"),
)
# Only these are ever removed, since users keep files of their own among them.
_OUR_FILES = (
    *(f"{name}.{kind}" for name in _FIGURES for kind in ("png", "pdf", "csv")),
    *("table.csv", "table.tex", "comparisons.tex", "tournament.csv", "ratings.tex"),
)
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("dqn_dynamic.report", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
)
_TEMPLATES.globals.update(
    text=text, words=words, tournament=tournament, winners=winners, importance=importance
)


def write_report(results: Results, say: Say, force: bool = False) -> None:
    """Writes the sweep's report. Without `force`, one made from the same results stays as it is."""
    if (stamp := results.stamp()) != _stamp_of(results.folder):
        _drop_other_questions(results.folder, stamp)
    elif not force:
        return
    _write_page(Summary(results, results.plan.compare), results.folder, stamp, say)


def write_brief_report(results: Results, is_running: bool) -> None:
    """Writes a notice for a sweep that starts, or a page without figures for one that stops."""
    folder = results.folder
    stamp = results.stamp()
    _drop_other_questions(folder, "" if is_running else stamp)
    if is_running:
        _replace_files(folder, {})
        archive.write(folder.report, _render("running.html.jinja", results))
    elif stamp != _stamp_of(folder):
        _write_page(Summary(results, results.plan.compare), folder, _BRIEF + stamp, None)


def write_answer(
    results: Results, question: Question, say: Say, parent: Path | None = None
) -> SweepFolder:
    """Writes a page for any question, apart from the sweep's report, and returns its folder.

    That folder is made in `parent`, or by default in the sweep's questions/.
    """
    name = re.sub(r"[^\w+]+", "-", " ".join([*question.measures, str(question.reference or "")]))
    name = f"{name.strip('-')[:60]}-{archive.digest(vars(question))[:4]}"
    into = SweepFolder((parent or results.folder.questions) / name)
    into.path.mkdir(parents=True, exist_ok=True)
    _write_page(Summary(results, question), into, results.stamp(), say)
    return into


def current_page(results: Results) -> str | None:
    """The sweep's page, if it shows these results."""
    if _stamp_of(results.folder).removeprefix(_BRIEF) != results.stamp():
        return None
    return results.folder.report.read_text(encoding="utf-8")


def _write_page(summary: Summary, into: SweepFolder, stamp: str, say: Say | None) -> None:
    """Without `say`, the page has no figures, and is done in a moment."""
    results = summary.results
    files = {
        "table.csv": summary.means_csv(),
        "table.tex": as_latex(summary.means(by_axis=True)),
        "comparisons.tex": as_latex(summary.verdicts(by_axis=True)),
    }
    if results.tournament:
        rows = tournament.rows_of(results.tournament)
        files["tournament.csv"] = to_csv(list(rows[0]), rows)
        files["ratings.tex"] = as_latex(tournament.ratings(results.tournament))
    left_out, font_advice = _add_figures(summary, files, say) if say else ({}, "")
    svg = files.pop("win_rate.svg", b"").decode()
    _replace_files(into, files)
    files["comparisons.csv"] = comparisons_csv(results.plan, summary.comparisons)
    archive.write(into.comparisons, files["comparisons.csv"])
    page = _render(
        "report.html.jinja",
        results,
        summary=summary,
        stamp=stamp,
        is_brief=say is None,
        left_out=left_out,
        font_advice=font_advice,
        win_rate_svg=Markup(svg[svg.find("<svg") :]),
        files={name: base64.b64encode(content).decode() for name, content in files.items()},
    )
    archive.write(into.report, page)


def _add_figures(
    summary: Summary, files: dict[str, bytes], say: Say
) -> tuple[dict[str, list[str]], str]:
    """Adds each figure to `files`. Returns the arms that each leaves out, and advice on fonts."""
    # Matplotlib takes a second to import, which the commands that draw nothing are spared.
    from dqn_dynamic.report.canvas import drawing, rendered
    from dqn_dynamic.report.figures import Figures

    left_out = {}
    labels = "".join(map(summary.label, summary.plan.arms))
    with drawing(summary.plan.style, labels) as lacking:
        for name, drawn in Figures(summary).all():
            kinds = ("png", "pdf", "svg") if name == "win_rate" else ("png", "pdf")
            for kind, content in rendered(drawn.figure, *kinds).items():
                files[f"{name}.{kind}"] = content
            files[f"{name}.csv"] = drawn.csv()
            left_out[name] = [summary.label(arm) for arm in drawn.left_out]
    if not lacking:
        return left_out, ""
    advice = (
        f"The figures cannot show the characters {lacking[:20]}. Install a font that has them "
        "(for Japanese, fonts-ipaexfont-gothic or fonts-noto-cjk), then run "
        f"`dqn-dynamic report {_typed_path(summary.results.folder)}`."
    )
    say(advice)
    return left_out, advice


def _replace_files(folder: SweepFolder, files: dict[str, bytes]) -> None:
    for name in _OUR_FILES:
        if name in files:
            archive.write(folder.figures / name, files[name])
        else:
            (folder.figures / name).unlink(missing_ok=True)


def _render(template: str, results: Results, **values: Any) -> bytes:
    values |= {"results": results, "plan": results.plan, "path": _typed_path(results.folder)}
    return _TEMPLATES.get_template(template).render(**values).encode(errors="replace")


def _typed_path(folder: SweepFolder) -> str:
    """The folder as a shell word that means this sweep in whichever directory it is typed."""
    return shlex.quote(str(folder.path.absolute()))


def _stamp_of(folder: SweepFolder) -> str:
    ending = folder.report.read_bytes()[-100:] if folder.report.exists() else b""
    return match[1].decode() if (match := re.search(rb"<!-- ([\w-]+) -->\s*$", ending)) else ""


def _drop_other_questions(folder: SweepFolder, stamp: str) -> None:
    """Removes the answers that are not about the results with this stamp."""
    for path in folder.questions.glob("*/"):
        if not stamp or _stamp_of(SweepFolder(path)) != stamp:
            shutil.rmtree(path)
