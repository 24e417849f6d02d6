"""A user's code is never stale: after any edit, a folder holds what a fresh one would."""

import random
import shutil

import pytest

import dqn_dynamic as dqn
from dqn_dynamic.errors import BadInput
from dqn_dynamic.training.worker import advance, failure
from dqn_dynamic.usercode.sources import MAX_COPIED_BYTES
from tests.commands import QUICK, ROOT, Launch, table
from tests.stored_sweeps import FakePool, started_from, stored_sweep

START = "import dqn_dynamic as dqn\n"
RULE = """
@dqn.heir
def mine(soinn, dying):
    soinn.bias += {} * soinn.means[dying] * soinn.weights[dying]
"""
SEEDED = "import numpy\nrng = numpy.random.default_rng(0)"
SWEEP = """code: idea.py
axes: {seed: [0]}
settings: {soinn.max_age: 3, episodes: 30, evaluation.final_games: 10}
variants: {own: {p1: true, deletion.heir: mine}}
"""


class Project:
    """A researcher's folder, which is also the working folder."""

    def __init__(self, path):
        self.path = path
        self.write("x.yaml", SWEEP)

    def write(self, name, text):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(text)

    def idea(self, *parts):
        self.write("idea.py", START + "\n".join(parts))

    def sweep(self, *overrides, target="x.yaml", out="runs", answer=advance, **options):
        """Returns the episode that each trial that had to run started from."""
        self.said, pool = [], FakePool(answer=answer)
        self.results = stored_sweep(
            self.path / out, *overrides, sweep=target, pool=pool, say=self.said.append, **options
        )
        return started_from(pool)

    def rows(self, out="runs"):
        return [row | {"train_seconds": ""} for row in table(self.path / out, "x")]

    def value(self, column):
        (row,) = self.rows()
        return row[column]


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    return Project(tmp_path / "project")


def measure(body, name="number"):
    return f"@dqn.measure\ndef {name}(model):\n    {body}\n"


def as_on_a_worker(job):
    try:
        return advance(job)
    except Exception as error:
        return failure(error)


@pytest.mark.parametrize("body", ["mine = 1\n    return mine", "return eval('1')"])
def test_a_measure_cannot_hide_an_edit_of_the_rule(project, body):
    project.idea(RULE.format(1.0), measure(body))
    project.sweep()
    before = project.value("weights_sha256")
    project.idea(RULE.format(0.5), measure(body))
    assert project.sweep() == [0]
    assert project.value("weights_sha256") != before


def test_a_helper_that_a_decorator_registers_counts(project):
    table_of = "TABLE = {}\ndef register(f): TABLE['f'] = f\n@register\ndef helper(): return "
    for number in (1, 22):
        project.idea(f"{table_of}{number}", RULE.format(1), measure("return TABLE['f']()"))
        project.sweep()
        assert float(project.value("number")) == number


def test_comments_docstrings_and_a_new_measure_retrain_nothing(project):
    project.idea(RULE.format(1.0))
    project.sweep()
    documented = RULE.replace("dying):", 'dying):\n    """Why."""\n    # How.')
    project.write("idea.py", f'"""About."""\n{START}\n\n{documented.format(1.0)}')
    assert project.sweep() == []
    project.idea(RULE.format(1.0), measure("return 2"))
    assert project.sweep() == [30]
    project.write("more.py", f"{START}import math\n{measure('return math.pi', 'other')}")
    assert project.sweep(target="runs/x", code="more.py") == [30]


def test_a_data_file_is_frozen_and_counts(project):
    project.idea(RULE.format("float(open('share' + '.txt').read())"))
    project.write("share.txt", "1.0")
    project.sweep()
    project.write("share.txt", "0.5")
    assert project.sweep("seed=0,1", target="runs/x") == [0]
    assert "share.txt now differs from this sweep's copy" in project.said[0]
    assert f"add --code {project.path}/idea.py" in project.said[0]
    frozen = project.rows()
    assert project.sweep(target="runs/x", code="idea.py") == [0, 0]
    assert project.rows()[1]["weights_sha256"] != frozen[1]["weights_sha256"]
    project.write("share.txt", "1.0")
    project.sweep("seed=0,1", out="fresh")
    assert project.rows("fresh") == frozen


def test_an_edited_file_is_named_when_its_folder_is_run(project):
    project.idea(RULE.format(1.0))
    project.sweep()
    project.idea(RULE.format(0.5))
    assert project.sweep(target="runs/x") == []
    assert "idea.py now differs" in project.said[0]


WAYS_TO_READ = """
import sys
from pathlib import Path
sys.path.insert(0, "src")

@dqn.measure
def number(model):
    import numpy as np
    from kit.inner import FOUR
    from package import EIGHT
    relative = float(np.loadtxt(f"data/{1}.txt")) if Path(f"data/{1}.txt").exists() else 0
    beside = float((Path(__file__).resolve().parent / ("two" + ".txt")).read_text())
    return relative + beside + FOUR + EIGHT
"""


@pytest.fixture
def reading_project(project):
    project.idea(RULE.format(1), WAYS_TO_READ)
    files = {"data/1.txt": "1", "two.txt": "2", "kit/inner.py": "FOUR = 4"}
    files |= {"src/package/__init__.py": "from .part import *", "src/package/part.py": "EIGHT = 8"}
    for name, text in files.items():
        project.write(name, text)
    return project


def test_files_and_modules_travel_with_the_plan(reading_project, tmp_path, monkeypatch):
    reading_project.sweep()
    assert float(reading_project.value("number")) == 15
    assert (reading_project.path / "runs/x/code/src/package/part.py").exists()
    shutil.copy("runs/x/sweep.json", tmp_path)
    monkeypatch.chdir(tmp_path)
    shutil.rmtree(reading_project.path)
    stored_sweep(tmp_path, sweep="sweep.json")
    assert float(table(tmp_path, "x")[0]["number"]) == 15


@pytest.mark.slow
def test_train_and_a_ray_worker_see_the_same_files(reading_project):
    Launch("sweep", "x.yaml").succeed()
    assert float(reading_project.value("number")) == 15
    assert dqn.run_trial(*QUICK, code="idea.py")["number"] == 15


def test_a_file_that_is_opened_only_late_is_an_error_even_behind_a_fallback(project):
    late = "def share(soinn):\n  try: return float(open('sh' + 'are').read()) if soinn.episode > 20 else 1\n  except Exception: return 1"  # noqa: E501
    project.idea(late, RULE.format("share(soinn)"))
    project.write("share", "0.5")
    project.sweep(answer=as_on_a_worker)
    (failed,) = project.results.failed().values()
    assert "share was not frozen" in failed.reason
    project.sweep(code="share")
    assert project.results.finished()


def test_a_large_file_counts_by_its_hash_and_needs_its_absolute_path(project):
    project.write("big", "1" * (MAX_COPIED_BYTES + 1))
    project.idea(RULE.format(1), measure("return len(open('big').read())"))
    with pytest.raises(BadInput, match=r"'big'.* past 8 MiB"):
        project.sweep()
    project.idea(RULE.format(1), measure(f"return len(open('{project.path}/big').read())"))
    project.sweep()
    project.write("big", "1" * (MAX_COPIED_BYTES + 2))
    project.sweep("seed=1", target="runs/x", answer=as_on_a_worker)
    (failed,) = project.results.failed().values()
    assert "big has changed since the launch" in failed.reason
    assert project.sweep() == [30]
    assert float(project.value("number")) == MAX_COPIED_BYTES + 2


def test_hidden_files_and_those_outside_the_project_are_never_copied(project, tmp_path):
    for path in (project.path / ".env", tmp_path / "token"):
        path.write_text("secret")
        project.idea(RULE.format(1), measure(f"return len(open('{path}').read())"))
        project.sweep()
        (source,) = [s for s in project.results.plan.recipe.code if s.path == str(path)]
        assert source.content() is None


def test_an_environment_variable_counts_and_is_not_stored(project, monkeypatch):
    project.idea("import os", RULE.format("float(os.environ['SHARE'])"))
    monkeypatch.setenv("SHARE", "0.123456")
    project.sweep()
    assert "0.123456" not in (project.path / "runs/x/sweep.json").read_text()
    monkeypatch.setenv("SHARE", "0.5")
    with pytest.raises(BadInput, match=r"\$SHARE, which has changed"):
        project.sweep("seed=1", target="runs/x")
    assert project.sweep() == [0]


def test_a_league_follows_its_opponent_and_a_folder_keeps_the_one_it_met(project):
    def league(out, *words, target="x.yaml"):
        started = project.sweep(*words, target=target, out=out)
        return started, project.rows(out)[0]["league_score"]

    words = ("league_score.opponent=best:smoke", "league_score.games=200")
    project.write(
        "x.yaml", SWEEP.replace("idea.py", f"[idea.py, {ROOT}/examples/league/league.py]")
    )
    project.idea(RULE.format(1))
    stored_sweep(project.path / "runs", "learner=raw", "seed=0", *QUICK)
    _, first = league("runs", *words)
    stored_sweep(project.path / "runs", "learner=raw", "seed=0", "episodes=3000", QUICK[1])
    assert league("runs", "seed=0,1", target="runs/x") == ([0], first)
    assert league("runs", *words) == ([30], league("fresh", *words)[1])
    assert float(project.value("league_score")) < float(first)


def test_a_setting_that_is_set_to_null_is_none_throughout(project):
    project.write("x.yaml", SWEEP + "compare: {measure: number}")
    body = "@dqn.measure\ndef number(model, k: int | None = 3):\n    return 7 if k is None else k"
    project.idea(RULE.format(1), body)
    project.sweep("number.k=null", "q.epsilon=interval(0,1)", tunes=True, budget=1, name="x")
    assert float(project.value("number")) == 7


def test_marks_made_by_a_call_count_as_decorators_do(project):
    project.write("helper.py", "def number(model): return 5")
    project.idea("import helper\ndqn.measure(helper.number)", RULE.format(1))
    project.sweep()
    assert float(project.value("number")) == 5


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ([RULE.format(1), measure("return model.arays")], "idea.py, line 9: AttributeError"),
        ([RULE.format(1), measure("return 'much'")], "returned 'much', which is not a number"),
        ([RULE.format("soinn.agse")], "idea.py, line 5: AttributeError"),
        ([RULE.format(1), "@dqn.opponent\ndef f(board): return 99"], "played 99"),
        (["import random", RULE.format("random.random()")], "two different models"),
        ([RULE.format(1), SEEDED, measure("return rng.random()")], "global generator rng"),
        ([RULE.format(1), measure("open('log', 'w')")], "by a relative path"),
        ([RULE.format(1), measure("import os; os._exit(3)")], "ended its process"),
    ],
)
def test_a_mistake_is_refused_before_any_trial_trains(project, parts, message):
    project.idea(*parts)
    with pytest.raises(BadInput, match=message):
        project.sweep()
    assert not (project.path / "runs").exists()


def test_a_measure_that_fails_only_later_fails_the_trial_and_keeps_the_model(project):
    project.idea(RULE.format(1), measure("return float('nan') if model.config.seed else 1"))
    project.sweep("seed=0,1")
    (failed,) = project.results.failed().values()
    assert "number" in failed.reason
    project.idea(RULE.format(1), measure("return 1"))
    assert project.sweep("seed=0,1") == [30, 30]


def test_what_version_0_2_0_stored_with_code_opens_and_only_its_rule_retrains(tmp_path):
    out = shutil.copytree(ROOT / "tests/release/format2/runs", tmp_path / "runs")
    assert "rule" in set(dqn.load_results(out=out)["variant"])
    pool = FakePool(answer=lambda job: advance(job._replace(seconds=99)))
    stored_sweep(out, "variant=both,rule", "seed=0", sweep=out / "release", pool=pool)
    assert started_from(pool) == [pool.jobs[0].settings["episodes"], 0]


FILES = {
    "idea.py": START
    + """import helper
from pathlib import Path
TABLE = {{}}
def register(function): TABLE["share"] = function
@register
def share(): return {0} / 9
class Options:
    scale = 1
Options.scale = {1} / 9
# Note {2}.
@dqn.heir
def mine(soinn, dying):
    "Version {3}."
    size = TABLE["share"]() + Options.scale + helper.size() + float(Path("n" + "1").read_text())
    soinn.bias += size / 9 * soinn.means[dying] * soinn.weights[dying]
@dqn.measure
def number(model):
    mine = {4} + helper.OFFSET
    return mine + float(Path("n" + "2").read_text()) + model.arrays["layers.0.bias"].sum()
""",
    "helper.py": "OFFSET = {5}\ndef size(): return {6} / 9",
    "n1": "{7}",
    "n2": "{8}",
}


@pytest.mark.slow
def test_after_random_edits_the_folder_holds_what_a_fresh_one_does(project):
    rng, numbers = random.Random(0), [1] * 9
    for step, place in enumerate([0, *rng.sample(range(9), 9)]):
        numbers[place] = rng.choice([n for n in range(1, 5) if n != numbers[place]])
        for name, text in FILES.items():
            project.write(name, text.format(*numbers))
        started = project.sweep()
        project.sweep(out=f"fresh{step}")
        assert project.rows() == project.rows(f"fresh{step}")
        if step and place in (2, 3):
            assert started == []
        if step and place in (4, 8):
            assert started == [30]
