import json
import shutil
import sys

import pytest

from dqn_dynamic.config.identity import code_of
from dqn_dynamic.registry import COMPONENTS, LEARNERS
from tests.commands import ROOT, Launch, config, edited_copy, plan

RELEASE = ROOT / "tests/release"
SHIPPED = LEARNERS.keys() - {"own"}
CODES = """
import json
from dqn_dynamic.config.request import *
plan = plan_sweep("paper", Request(["variant=baseline", "learner=glob(*)"]))
print(json.dumps({arm.config.learner: arm.code for arm in plan.arms}))"""


def trial(*overrides, sweep="paper"):
    return plan(sweep, "seed=0", *overrides).trials[0]


def test_the_table_has_these_sources():
    """If not, run `make behaviours`, or users would lose their stored results."""
    for kind, components in COMPONENTS.items():
        for name, component in components.items():
            chosen = config().model_copy(update={kind: name})
            assert f"{name}@{component.behaviour}" in code_of(chosen).split()


def test_identity_is_what_training_reads():
    original = trial("variant=p1")
    assert trial("variant=baseline", "p1=true").key == original.key
    assert (
        trial("variant=p1", "episodes=5000", "evaluation.final_games=1000", sweep="smoke").key
        == original.key
    )
    for change in ("episodes=9", "evaluation.noise=0.2"):
        other = trial("variant=p1", change)
        assert other.training == original.training
        assert other.key != original.key
    assert trial("variant=p1", "soinn.max_age=49").training != original.training


def test_stored_ids_stay_what_they_are():
    """A changed default, or a change in the hashing, would orphan every stored trial."""
    assert [arm.id for arm in plan("paper").arms[:2]] == [
        "d6469149f9ba24437f",
        "024b0ff3870a24437f",
    ]


@pytest.mark.parametrize(
    ("source", "old", "new", "changed"),
    [
        (
            "learners/method.py",
            "> highest",
            ">= highest",
            {"dynamic", "patches", "dynamic_torch", "raw"},
        ),
        ("learners/cnn/learner.py", ".max(1)", ".min(1)", {"cnn"}),
        ("games/reversi.py", "100, -25", "101, -25", SHIPPED),
        ("training/selfplay.py", "won[0] > 0", "won[0] >= 0", SHIPPED),
        ("report/words.py", "leads", "wins", set()),
    ],
)
def test_an_edit_changes_the_code_of_the_learners_that_run_it(tmp_path, source, old, new, changed):
    edited = edited_copy(tmp_path, source, old, new)
    codes = json.loads(Launch("-Pc", CODES, program=[sys.executable], env=edited).succeed())
    before = {name: code_of(config(f"learner={name}")) for name in SHIPPED}
    assert {name for name in SHIPPED if codes[name] != before[name]} == changed


def test_stored_sweeps_open_after_a_setting_is_added(tmp_path):
    field = "class Network(Section):\n"
    added = field + '    dropout: float = setting(0.0, "New.")\n'
    edited = edited_copy(tmp_path, "component.py", field, added)
    out = shutil.copytree(RELEASE / "runs", tmp_path / "runs")
    script = f"""
import dqn_dynamic as dqn
results = dqn.load_results(out={str(out)!r})
print(len(results), dqn.load_model(results["model"][2]).config.network.dropout)"""
    assert Launch("-Pc", script, program=[sys.executable], env=edited).succeed() == "11 0.0\n"
