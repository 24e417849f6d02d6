import csv
import json
import re
import shutil
import subprocess

import pytest

from dqn_dynamic.report.build import write_brief_report, write_report
from dqn_dynamic.report.figures import Figures
from dqn_dynamic.report.summary import Summary
from dqn_dynamic.version import shipped
from tests.commands import QUICK, Launch, verdicts
from tests.stored_sweeps import FakePool, stored_sweep

ARTICLE = r"""\documentclass{article}\usepackage{booktabs}\begin{document}
\input{table.tex}\par\input{comparisons.tex}\end{document}"""


def answer(results):
    write_report(results, print)
    said = " ".join(Summary(results, results.plan.compare).answer)
    assert f'id="answer">{said}<' in results.folder.report.read_text()
    return said


def named(tmp_path, *names, **more):
    variants = {name: {"q.epsilon": (n + 1) / 100} for n, name in enumerate(names)}
    (tmp_path / "names.yaml").write_text(
        json.dumps({"variants": variants} | more, ensure_ascii=False)
    )
    return stored_sweep(tmp_path, "seed=0,1", *QUICK, sweep=tmp_path / "names.yaml")


def compile_tables(folder):
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex")
    (folder / "article.tex").write_text(ARTICLE)
    command = ["pdflatex", "-halt-on-error", "article.tex"]
    log = subprocess.run(command, cwd=folder, capture_output=True, stdin=subprocess.DEVNULL)
    assert (log.returncode, b"Overfull \\hbox" in log.stdout) == (0, False), log.stdout[-1500:]


def test_a_real_gap_is_found_and_named_the_right_way_round(tmp_path):
    overrides = ("learner=raw", "episodes=1500", "seed=range(8)", "q.learning_rate=0.01,1e-9")
    assert re.fullmatch(
        r"q.learning_rate=0.01 leads in mean win rate \(0.\d+\), clear of every other arm. "
        r"Against q.learning_rate=0.01, q.learning_rate=1e-09 is worse. "
        r"Every declared comparison is decided.",
        answer(stored_sweep(tmp_path, *overrides)),
    )


@pytest.mark.parametrize(
    ("overrides", "sentence"),
    [
        (["seed=0", "variant=baseline,p1"], "1 of 1 comparison is undecided at 1 seed"),
        (["variant=p1"], "nothing is compared"),
        (["variant=p1", "episodes=1,300"], "cannot be separated"),
        (
            ["variant=baseline,p2", "episodes=5", "seed=range(20)"],
            "p2 is equivalent (within 1 point)",
        ),
        (["variant=p1", "learner=dynamic,raw,patches"], "2 of 2 comparisons"),
        (["compare.measure=p2_acceptance,train_seconds"], "in p2 acceptance"),
    ],
)
def test_odd_sweeps_get_sensible_pages(tmp_path, overrides, sentence):
    results = stored_sweep(tmp_path, *overrides)
    assert sentence in answer(results)
    text = re.sub(r"<svg.*</svg>|<[^>]*>", " ", results.folder.report.read_text(), flags=re.DOTALL)
    assert not re.search(r"\b(nan|None|inf)\b", text)
    assert (results.folder.figures / "win_rate.pdf").read_bytes().startswith(b"%PDF")


def test_failures_are_counted_and_their_survivors_win_nothing(tmp_path):
    words = ("learner=raw", "q.learning_rate=1e-9,0.12", "episodes=300", "seed=range(8)")
    results = stored_sweep(tmp_path, *words)
    said, failed = answer(results), len(results.failed())
    assert 0 < failed < 8
    assert said.startswith("q.learning_rate=1e-09 leads")
    assert (f"0.12 failed on {failed} of 8 seeds" in said, "unfinished" in said) == (True, False)
    assert verdicts(results.folder.path)[0]["verdict"] in ("worse", "undecided")
    assert "diverged (a mean TD error" in results.folder.report.read_text()


def test_different_settings_are_never_pooled_and_a_pair_is_compared_once(tmp_path):
    results = stored_sweep(tmp_path, "soinn.max_age=3,50", "deletion.heir=cosine,nearest", *QUICK)
    assert [len(panel.arms) for panel in results.panels.all] == [4] * 4
    pairs = [(each.arm.settings, each.reference.settings) for each in results.comparisons()]
    assert len(pairs) == 10
    assert all(arm["soinn.max_age"] == reference["soinn.max_age"] for arm, reference in pairs)
    assert {reference["variant"] for _, reference in pairs} == {"baseline"}


def test_every_arm_is_drawn_or_named(tmp_path):
    rates = "q.learning_rate=0.001,0.003,0.01,0.03"
    results = stored_sweep(tmp_path, "soinn.max_age=12,50", rates, *QUICK)
    drawn = dict(Figures(Summary(results, results.plan.compare)).all())
    assert not any(each.left_out for each in drawn.values())
    panels = drawn["win_rate"].figure.axes
    assert [len(axes.lines) for axes in panels] == [4] * 8
    assert panels[0].get_gridspec().get_geometry() == (2, 4)
    assert len({repr(line._unscaled_dash_pattern) for line in panels[0].lines}) == 4
    for axes in (*panels, *drawn["sensitivity"].figure.axes):
        assert (len(axes.lines), min(axes.get_ylim()) >= 0, max(axes.get_ylim()) <= 1) == (
            4,
            True,
            True,
        )

    many = named(tmp_path, "_control", *(f"{'long name ' * 9}{n}" for n in range(13)))
    _, win_rate = next(Figures(Summary(many, many.plan.compare)).all())
    legend = [text.get_text() for text in win_rate.figure.legends[0].get_texts()]
    assert (legend[0], len(set(legend)), win_rate.left_out) == ("_control", 12, many.plan.arms[12:])


@pytest.mark.parametrize(
    ("finished", "missing"), [(1, "p1: seeds 0–4"), (9, "baseline: seeds 3–4")]
)
def test_an_unfinished_sweep_says_what_is_missing(tmp_path, finished, missing):
    results = stored_sweep(tmp_path, "seed=range(5)", *QUICK, pool=FakePool(stop_after=finished))
    assert f"Missing from {missing}" in Launch("report", "--out", tmp_path).succeed()
    assert 'id="missing"' in results.folder.report.read_text()


def test_names_stay_text(tmp_path):
    name = r"=1+1 <script>$x_\input{a}$ 50% λé私"
    results = named(tmp_path, "plain", name, question="<b>?")
    write_report(results, print)
    folder, page = results.folder, results.folder.report.read_text()
    assert ("<script>" in page, "<b>" in page, "&lt;script&gt;" in page) == (False, False, True)
    for path, row in (
        (folder.table, 2),
        (folder.figures / "table.csv", 2),
        (folder.comparisons, 1),
    ):
        assert list(csv.reader(path.read_text().splitlines()))[row][0] == f"'{name}"
    compile_tables(folder.figures)


def test_a_script_without_a_font_is_named(tmp_path):
    said = []
    write_report(named(tmp_path, "plain", "\U00013000\U0001b170\U00010f30"), said.append)
    assert "Install a font" in said[0]


@pytest.mark.parametrize("name", sorted(path.stem for path in shipped("sweeps").glob("*.yaml")))
def test_every_shipped_sweep_runs_and_its_tables_fit_an_article(tmp_path, name):
    results = stored_sweep(
        tmp_path, "seed=0,1", "episodes=2", "evaluation.final_games=2", sweep=name
    )
    assert len(results.finished()) == 2 * len(results.plan.arms)
    write_brief_report(results, is_running=False)
    compile_tables(results.folder.figures)


def test_the_users_matplotlib_settings_break_nothing(tmp_path):
    results = stored_sweep(tmp_path, "variant=p1", *QUICK)
    (tmp_path / "matplotlibrc").write_text("text.usetex: True\ntext.latex.preamble: \\broken")
    Launch("report", "--out", tmp_path, cwd=tmp_path, env={"MPLBACKEND": "not-installed"}).succeed()
    assert (results.folder.figures / "win_rate.png").exists()
