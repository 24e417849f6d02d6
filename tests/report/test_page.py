import csv
import json

import pytest

from dqn_dynamic.report.build import build_report
from dqn_dynamic.report.study import Study
from dqn_dynamic.sweep import table
from tests.commands import QUICK, Launch
from tests.stored_sweeps import stored_sweep


def test_a_real_gap_is_found_and_named_the_right_way_round(tmp_path):
    overrides = (
        "variant=baseline",
        "learner=raw",
        "episodes=1500",
        "seed=range(6)",
        "q.learning_rate=0.01,1e-9",
    )
    (finding,) = build_report(stored_sweep(tmp_path, *overrides)).findings
    assert finding.startswith(
        "q.learning_rate=1e-09 is worse than q.learning_rate=0.01 in mean win rate (-"
    )


@pytest.mark.parametrize(
    ("overrides", "sentence"),
    [
        (["seed=0", "variant=baseline,p1"], "one seed cannot tell"),
        (["variant=p1"], "nothing is compared"),
        (["variant=p1,p1+p2"], "told apart from p1"),
        (["variant=p1", "episodes=1,300"], "episodes=300"),
        (["variant=baseline,p2", "episodes=5"], "exactly the results of baseline"),
        (["variant=p1", "learner=dynamic,raw,patches"], "raw, baseline"),
    ],
)
def test_odd_sweeps_get_sensible_pages(tmp_path, overrides, sentence):
    folder = stored_sweep(tmp_path, *overrides)
    assert sentence in " ".join(build_report(folder).findings)
    prose = folder.report.read_text().partition("<h2>Learning")[0]
    assert sentence in prose
    assert "nan" not in prose
    assert (folder.path / "figures/win_rate.pdf").read_bytes().startswith(b"%PDF")


def test_different_settings_are_never_pooled(tmp_path):
    axes = ("variant=baseline,p1", "soinn.max_age=3,50", "deletion.heir=cosine,nearest")
    folder = stored_sweep(tmp_path, *axes, *QUICK)
    study = Study(folder, folder.plan(), folder.finished(folder.plan()))
    assert len(study.panels) == 4
    for panel in study.panels:
        assert [(sample.series, sample.seeds) for sample in panel.samples] == [
            ("baseline", [0, 1]),
            ("p1", [0, 1]),
        ]
        assert len({sample.arm.config.soinn.max_age for sample in panel.samples}) == 1
    build_report(folder)
    assert 'id="sensitivity"' in folder.report.read_text()
    assert "622.4" not in folder.report.read_text()


def test_a_pair_that_two_panels_show_is_compared_once(tmp_path):
    folder = stored_sweep(tmp_path, "deletion.heir=cosine,nearest", *QUICK)
    pairs = Study(folder, folder.plan(), folder.finished(folder.plan())).pairs()
    assert [where for where, _, sample in pairs if sample.series == "p2"] == [""]
    assert len(pairs) == 5


@pytest.mark.parametrize(
    ("finished", "missing"), [(7, "p1+p2: seeds 1"), (0, "baseline: seeds 0, 1")]
)
def test_an_unfinished_sweep_says_what_is_missing(tmp_path, finished, missing):
    folder = stored_sweep(tmp_path, *QUICK, keep=slice(finished))
    assert f"Missing from {missing}" in Launch("report", "--out", tmp_path).succeed()
    assert 'id="missing"' in folder.report.read_text()
    assert ("622.4" in folder.report.read_text()) == bool(finished)


def test_names_stay_text(tmp_path):
    name = r"=1+1 <script>$x_\input{a}$ 50% 私"
    sweep = tmp_path / "names.yaml"
    sweep.write_text(
        json.dumps({"question": "<b>?", "variants": {"plain": {}, name: {"p1": True}}})
    )
    folder = stored_sweep(tmp_path, *QUICK, sweep=sweep)
    build_report(folder)
    page = folder.report.read_text()
    assert ("<script>" in page, "<b>" in page, "&lt;script&gt;" in page) == (False, False, True)
    latex = (folder.path / "figures/table.tex").read_text()
    assert r"\$x\_\textbackslash{}input\{a\}\$ 50\%" in latex
    trials = table.to_csv(["variant"], table.rows(folder.plan(), folder.finished(folder.plan())))
    for text in (trials.decode(), (folder.path / "figures/table.csv").read_text()):
        assert list(csv.reader(text.splitlines()))[2][0] == f"'{name}"
