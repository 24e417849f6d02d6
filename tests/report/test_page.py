"""The page, and the figures and tables beside it."""

import csv
import html
import json
import re
import shlex
import shutil
import subprocess

import pytest
from matplotlib.image import imread

from dqn_dynamic.errors import BadInput
from dqn_dynamic.report.build import write_answer, write_brief_report, write_report
from dqn_dynamic.report.canvas import check_style, drawing, new_figure, rendered
from dqn_dynamic.report.figures import Figures
from dqn_dynamic.report.summary import Summary
from dqn_dynamic.store.folder import SweepFolder
from dqn_dynamic.store.results import Results
from dqn_dynamic.version import shipped
from tests.analysis.invented import invented
from tests.commands import QUICK, Launch, command
from tests.stored_sweeps import FakePool, stored_sweep

ARTICLE = r"""\documentclass{article}\usepackage{booktabs}\begin{document}
\input{table.tex}\par\input{comparisons.tex}\end{document}"""
RAW = ("learner=raw", "q.epsilon=0.1,0.2", *QUICK)


def named(tmp_path, *names, **more):
    variants = {name: {"q.epsilon": (n + 1) / 100} for n, name in enumerate(names)}
    sweep = tmp_path / "names.yaml"
    sweep.write_text(json.dumps({"variants": variants} | more, ensure_ascii=False))
    return stored_sweep(tmp_path, "learner=raw", "seed=0,1", *QUICK, sweep=sweep)


def figures_of(results):
    return dict(Figures(Summary(results, results.plan.compare)).all())


def rows_in(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def compile_tables(results):
    """Checks that no table is wider or longer than an article's page."""
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex")
    write_brief_report(results, is_running=False)
    (results.folder.figures / "article.tex").write_text(ARTICLE)
    pdflatex = ["pdflatex", "-halt-on-error", "article.tex"]
    run = subprocess.run(pdflatex, cwd=results.folder.figures, capture_output=True, input=b"")
    assert run.returncode == 0, run.stdout[-1500:]
    assert b"Overfull" not in run.stdout


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    out = tmp_path_factory.mktemp("reported")
    results = stored_sweep(out, "variant=baseline,p1", "deletion.record=true", *QUICK)
    write_report(results, print)
    return results


@pytest.mark.slow
@pytest.mark.parametrize(
    ("overrides", "sentence"),
    [
        (["seed=0", "variant=baseline,p1"], "p1 is undecided against baseline. That is after 1"),
        (["variant=p1"], "nothing is compared"),
        (["variant=p1", "episodes=1,300"], "cannot be separated"),
        (["variant=baseline,p2", "episodes=5", "seed=range(20)"], "baseline (within 1 point)"),
        (["variant=p1", "learner=dynamic,raw,patches"], "are undecided"),
        (["compare.measure=p2_acceptance,train_seconds"], "baseline has no p2 acceptance"),
    ],
)
def test_odd_sweeps_get_sensible_pages(tmp_path, overrides, sentence):
    write_report(results := stored_sweep(tmp_path, *overrides), print)
    text = re.sub(r"<svg.*</svg>|<[^>]*>", " ", results.folder.report.read_text(), flags=re.DOTALL)
    assert sentence in text
    assert not re.search(r"\b(nan|None|inf)\b", text)
    assert (results.folder.figures / "win_rate.pdf").read_bytes().startswith(b"%PDF")


def test_each_figure_has_its_numbers_beside_it(reported):
    pictures = list(reported.folder.figures.glob("*.png"))
    assert len(pictures) >= 5
    assert all(rows_in(picture.with_suffix(".csv")) for picture in pictures)


def test_a_figures_numbers_are_those_that_it_plots(reported):
    rows = [row for row in rows_in(reported.folder.figures / "win_rate.csv") if row["arm"] == "p1"]
    line = figures_of(reported)["win_rate"].figure.axes[0].lines[1]
    assert [int(row["episode"]) for row in rows] == list(line.get_xdata())
    assert [float(row["mean"]) for row in rows] == pytest.approx(line.get_ydata())


def test_the_differences_name_their_reference_and_show_a_missing_bound(reported):
    (axes,) = figures_of(reported)["differences"].figure.axes
    assert [label.get_text() for label in axes.get_yticklabels()] == ["p1 vs. baseline"]
    assert {"<", ">"} <= {line.get_marker() for line in axes.lines}


def test_the_page_tells_a_reader_in_mlflow_where_its_files_are(reported):
    assert re.search(r'id="files">[^<]*MLflow[^<]*artifacts', reported.folder.report.read_text())


def test_a_copy_of_a_sweep_gives_the_same_page(tmp_path):
    write_report(results := stored_sweep(tmp_path / "here", *RAW), print)
    copy = SweepFolder(shutil.copytree(results.folder.path, tmp_path / "there/smoke"))
    write_report(Results.read(copy), print, force=True)
    assert copy.report.read_text() == results.folder.report.read_text()


def test_an_answer_can_be_written_outside_the_sweep(tmp_path):
    results = stored_sweep(tmp_path, "learner=raw", *QUICK)
    into = write_answer(results, results.plan.compare, print, tmp_path / "elsewhere")
    assert into.report.is_relative_to(tmp_path / "elsewhere")
    assert into.report.exists()
    assert not results.folder.report.exists()


@pytest.mark.parametrize("is_running", [False, True])
def test_the_command_on_a_stopped_page_names_its_sweep(tmp_path, is_running):
    results = stored_sweep(tmp_path / "my runs", *RAW, pool=FakePool(stop_after=1))
    write_brief_report(results, is_running)
    (suggested,) = re.findall("<code>(dqn-dynamic report.*?)<", results.folder.report.read_text())
    assert shlex.split(html.unescape(suggested))[2:] == [str(results.folder.path)]


def test_two_axes_make_a_table_of_panels_with_every_arm(tmp_path):
    rates = "q.learning_rate=0.001,0.003,0.01,0.03"
    drawn = figures_of(stored_sweep(tmp_path, "soinn.max_age=12,50", rates, *QUICK))
    assert not any(figure.left_out for figure in drawn.values())
    panels = drawn["win_rate"].figure.axes
    assert panels[0].get_gridspec().get_geometry() == (2, 4)
    for axes in (*panels, *drawn["sensitivity"].figure.axes):
        assert len(axes.lines) == 4
        assert 0 <= axes.get_ylim()[0] < axes.get_ylim()[1] <= 1


def test_the_sensitivity_to_a_single_axis_has_all_of_its_values(tmp_path):
    values = ",".join(str(n / 100) for n in range(1, 15))
    results = stored_sweep(tmp_path, "learner=raw", "seed=0", f"q.epsilon={values}", *QUICK)
    (line,) = figures_of(results)["sensitivity"].figure.axes[0].lines
    assert len(line.get_xdata()) == 14


def test_the_sensitivity_marks_an_arm_that_diverged(tmp_path):
    rates = ("q.learning_rate=0.01,1000", "q.td_clip=1e30")
    results = stored_sweep(tmp_path, "learner=raw", "seed=0", *rates, *QUICK)
    lines = figures_of(results)["sensitivity"].figure.axes[0].lines
    assert [line.get_xdata()[0] for line in lines if line.get_marker() == "x"] == [1]


def test_curves_mark_where_a_phase_starts(tmp_path):
    results = stored_sweep(
        tmp_path, "learner=raw", "seed=0", "phases.12.task.permutation=1", *QUICK
    )
    lines = figures_of(results)["win_rate"].figure.axes[0].lines
    assert [line.get_xdata() for line in lines if line.get_linestyle() == ":"] == [[12, 12]]


def test_every_arm_is_drawn_or_named(tmp_path):
    results = named(tmp_path, "_control", *(f"{'long name ' * 9}{n}" for n in range(13)))
    drawn = figures_of(results)["win_rate"]
    legend = [text.get_text() for text in drawn.figure.legends[0].get_texts()]
    assert legend[0] == "_control"
    assert len(set(legend)) == 12
    assert drawn.left_out == results.plan.arms[12:]
    compile_tables(results)


def test_names_stay_text(tmp_path):
    name = r"=1+1 <script>$x_\input{a}$ 50% λé私"
    results = named(tmp_path, "plain", name, question="<b>?")
    write_report(results, print)
    folder = results.folder
    assert "<script>" not in folder.report.read_text()
    assert "&lt;script&gt;" in folder.report.read_text()
    assert "&lt;b&gt;?" in folder.report.read_text()
    for path in (folder.table, folder.comparisons, *folder.figures.glob("*.csv")):
        assert next(iter(rows_in(path)[-1].values())) == f"'{name}"
    compile_tables(results)


def test_a_script_without_a_font_is_named(tmp_path):
    said = []
    write_report(named(tmp_path, "\U00013000\U0001b170\U00010f30"), said.append)
    assert "Install a font" in said[0]


@pytest.mark.parametrize("name", sorted(path.stem for path in shipped("sweeps").glob("*.yaml")))
def test_every_shipped_sweep_runs_and_its_tables_fit_an_article(tmp_path, name):
    short = ("seed=0,1", "episodes=2", "evaluation.final_games=2")
    results = stored_sweep(tmp_path, *short, sweep=name)
    assert len(results.finished()) == 2 * len(results.plan.arms)
    compile_tables(results)


@pytest.mark.parametrize("ages", [2, 6])
def test_a_long_table_has_a_column_for_each_axis_and_every_row_on_a_page(tmp_path, ages):
    axes = (f"soinn.max_age=range(1,{ages + 1})", "q.learning_rate=0.001,0.003,0.01")
    results = stored_sweep(tmp_path, *axes, pool=FakePool(answer=invented()))
    compile_tables(results)
    table = (results.folder.figures / "table.tex").read_text()
    assert len(re.findall(r"\n(?:baseline|p1|p2|p1\+p2) & \d & 0\.\d+ & ", table)) == 12 * ages


def test_a_style_sets_the_figures_size_and_colours(tmp_path):
    style = "figure.figsize: 3.5, 2\nsavefig.dpi: 100\naxes.prop_cycle: cycler(color=['123456'])"
    (tmp_path / "mine.mplstyle").write_text(style)
    folder = stored_sweep(tmp_path, *RAW).folder
    assert command("report", folder.path, "--style", tmp_path / "mine.mplstyle").exit_code == 0
    assert imread(folder.figures / "win_rate.png").shape[1] == 350
    assert "stroke: #123456" in folder.report.read_text()


@pytest.mark.parametrize(
    "style", ["", "figure.autolayout: True", "figure.constrained_layout.use: True"]
)
def test_a_figure_is_drawn_once_for_each_file(style):
    draws = []
    with drawing(style, ""):
        figure = new_figure(2)
        figure.canvas.mpl_connect("draw_event", draws.append)
        assert list(rendered(figure, "png", "pdf")) == ["png", "pdf"]
    assert len(draws) == 2


@pytest.mark.parametrize(
    ("style", "cause"),
    [
        ("font.size: 9\nfont.sise: 9", "font.sise"),
        ("font.size: large!", "font.size"),
        ("font.size 9", "line 1"),
        ("backend: agg", "backend"),
        ("font.family: No Such Font", "No Such Font"),
        ("text.usetex: True", "text.usetex must stay off"),
        ("figure.figsize: -1, 2", "size"),
    ],
)
def test_a_style_that_matplotlib_rejects_is_refused(style, cause):
    with pytest.raises(BadInput, match=f"^mine.mplstyle: .*{cause}"):
        check_style(style, "mine.mplstyle")


def test_the_users_matplotlib_settings_break_nothing(tmp_path):
    results = stored_sweep(tmp_path, "learner=raw", *QUICK)
    (tmp_path / "matplotlibrc").write_text("text.usetex: True\ntext.latex.preamble: \\broken")
    Launch("report", "--out", tmp_path, cwd=tmp_path, env={"MPLBACKEND": "not-installed"}).succeed()
    assert (results.folder.figures / "win_rate.png").exists()
