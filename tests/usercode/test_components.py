"""How a user's components are checked, and reach the views."""

import numpy as np
import pytest

import dqn_dynamic as dqn
from dqn_dynamic.errors import BadInput
from dqn_dynamic.report.build import write_report
from dqn_dynamic.system.cache import kernel_cache
from tests.commands import QUICK, Launch, plan, runs, table, verdicts
from tests.stored_sweeps import FakePool, started_from, stored_sweep

START = "import dqn_dynamic as dqn\n"
RULE = """from typing import Annotated, Literal
from pydantic import Field
SCALE = 1.0

@dqn.heir
def mine(soinn, dying, share: Annotated[float, Field(le=1)] = 1.0, to: Literal["a", "b"] = "a"):
    soinn.bias += SCALE * share * soinn.means[dying] * soinn.weights[dying]
"""
MEASURE = """
@dqn.measure(more_is_better=False)
def bulk(model, layer: int = 0):
    return abs(model.arrays[f"layers.{layer}.weight"]).sum()

@dqn.opponent
def first(board):
    return board.legal[0]
"""
SWEEP = """code: idea.py
axes: {variant: [baseline, p1, own], seed: [0]}
settings: {soinn.max_age: 3}
variants: {own: {p1: true, deletion.heir: mine}}
"""
SCALE = 0.5


@pytest.fixture
def sweep(tmp_path):
    (tmp_path / "idea.py").write_text(START + RULE)
    (tmp_path / "x.yaml").write_text(SWEEP)
    return tmp_path / "x.yaml"


def run(sweep, *overrides, **options):
    pool = FakePool()
    stored_sweep(sweep.parent, *QUICK, *overrides, sweep=sweep, pool=pool, **options)
    return dict(
        zip((job.settings["variant"] for job in pool.jobs), started_from(pool), strict=True)
    )


def test_an_edit_retrains_only_its_arms_and_a_new_measure_none(sweep, tmp_path):
    idea = tmp_path / "idea.py"
    run(sweep)
    kernels = set(kernel_cache().rglob("*.nbc"))
    idea.write_text(START + RULE.replace("SCALE = 1.0", "SCALE = 0.5"))
    assert run(sweep) == {"own": 0}
    assert set(kernel_cache().rglob("*.nbc")) == kernels
    assert ["idea@" in row["code"] for row in table(tmp_path, "x")] == [False, False, True]

    idea.write_text(idea.read_text() + MEASURE)
    assert run(sweep, "compare.measure=bulk,first_score") == {"baseline": 30, "p1": 30, "own": 30}
    for row in dqn.load_results(out=tmp_path).itertuples():
        weights = dqn.load_model(row.model).arrays["layers.0.weight"]
        assert row.bulk == pytest.approx(np.abs(weights).sum())
        assert 0 <= row.first_score <= 1
    assert [row["measure"] for row in verdicts(tmp_path / "x")] == ["bulk", "first_score"] * 2
    assert run(sweep, "bulk.layer=1") == {"baseline": 30, "p1": 30, "own": 30}
    idea.write_text(START + RULE + MEASURE)
    assert run(sweep) == {"baseline": 30, "p1": 30, "own": 30}  # own's from the first launch
    assert (tmp_path / "x/code/idea.py").read_text() == idea.read_text()


def test_measures_reach_every_view_and_no_view_runs_stored_code(sweep, tmp_path):
    witness = tmp_path / "ran"
    (tmp_path / "idea.py").write_text(f"{START}open({str(witness)!r}, 'w')\n{RULE}{MEASURE}")
    write_report(results := stored_sweep(tmp_path, *QUICK, sweep=sweep), print)
    witness.unlink()
    model = tmp_path / "x" / table(tmp_path, "x")[2]["model"]
    for words in (["report", "--measure", "bulk"], ["sync"], ["evaluate", model, "--games", 2]):
        Launch(*words, "--out", tmp_path).succeed()
    assert not witness.exists()
    assert "first score" in results.folder.report.read_text()
    for level in ("seed", "mean"):
        logged = sorted(run.data.metrics["bulk"] for run in runs(tmp_path, level))
        assert logged == sorted(float(row["bulk"]) for row in table(tmp_path, "x"))
    against = Launch(
        "evaluate", model, "--games", 4, "--code", tmp_path / "idea.py", "--opponent", "first"
    )
    assert "Score against first" in against.succeed()


def test_its_settings_are_axes_and_a_folder_keeps_its_code(sweep, tmp_path):
    planned = plan(sweep, "mine.share=0.5,1")
    assert [planned.label(arm) for arm in planned.arms] == [
        *("baseline", "p1", "own, mine.share=0.5", "own, mine.share=1.0")
    ]
    run(sweep)
    (tmp_path / "idea.py").unlink()
    assert run(tmp_path / "x", "mine.to=b") == {"own": 0}


def test_listed_files_import_each_other_and_count_as_one(sweep, tmp_path):
    (tmp_path / "idea.py").write_text(
        START + RULE.replace("SCALE = 1.0", "from helper import SCALE")
    )
    helper, codes = tmp_path / "helper.py", set()
    for scale in (1, 2):
        helper.write_text(f"SCALE = {scale}")
        codes.add(plan(sweep, code=[helper]).arms[2].code)
    assert len(codes) == 2


def halved(array):
    return SCALE * np.asarray(array)


def test_functions_from_a_notebook(sweep, tmp_path):
    offset = 0

    @dqn.heir
    def typed(soinn, dying):
        soinn.bias += halved(soinn.means[dying]) * soinn.weights[dying] + offset

    words = ("variant=p1", "soinn.max_age=3", *QUICK)
    row = dqn.run_trial(*words, "deletion.heir=typed", code=typed, out=tmp_path)
    run(sweep, "variant=own", "mine.share=0.5")
    assert row["weights_sha256"] == table(tmp_path, "x")[0]["weights_sha256"]
    assert dqn.evaluate(row["model"], lambda board: board.legal[-1], games=4).noise == 0.1
    with pytest.raises(dqn.Error, match="played 'z9'"):
        dqn.evaluate(row["model"], lambda board: "z9", games=2)

    offset = np.random.default_rng(0)
    with pytest.raises(BadInput, match="uses offset"):
        dqn.run_trial(*words, code=typed, out=tmp_path)


@pytest.mark.parametrize(
    ("text", "override", "message"),
    [
        (None, "", "Cannot read"),
        ("def broken(:", "", "idea.py, line 2: invalid syntax"),
        ("import not_installed", "", "idea.py, line 2: ModuleNotFoundError"),
        ("@dqn.heir\ndef cosine(soinn, dying): pass", "", "the name cosine is taken"),
        ("@dqn.measure\ndef mean_win_rate(model): pass", "", "is taken"),
        ("@dqn.heir(counters=['seed'])\ndef mine(a, b): pass", "", "the name seed is taken"),
        (RULE + "@dqn.heir\ndef mine(a, b): pass", "", "line 9: the name mine is taken"),
        ("@dqn.heir\ndef mine(soinn): pass", "", "line 2: write it as mine(soinn, dying)"),
        ("@dqn.heir\ndef mine(a, b, c=None): pass", "", "the default of c"),
        ("@dqn.nominee\ndef mine(a, b): pass", "", "deletion.heir cannot be 'mine'"),
        (RULE, "mine.share=2", "less than or equal to 1"),
        (RULE, "mine.to=c", "'a' or 'b'"),
        (RULE, "mine.shar=1", "Did you mean mine.share?"),
    ],
)
def test_mistakes_are_refused_before_work_starts(sweep, text, override, message):
    (idea := sweep.with_name("idea.py")).unlink()
    if text:
        idea.write_text(START + text)
    with pytest.raises(BadInput) as refusal:
        plan(sweep, *override.split())
    assert message in str(refusal.value)
