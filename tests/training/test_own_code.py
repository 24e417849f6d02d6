"""Mistakes in a user's rules and measures, slow opponents, and the rehearsal."""

import pytest

from dqn_dynamic import archive
from dqn_dynamic.component import Own
from dqn_dynamic.errors import Error
from dqn_dynamic.training.trainer import Trainer
from dqn_dynamic.usercode.sources import Source
from tests.commands import ROOT, config

TURNOVER = ("variant=p1+p2", "soinn.max_age=4", "soinn.cleanup_period=40", "episodes=6")
HEIR = """
@dqn.heir(counters=["calls"])
def rule(soinn, dying):
    heir = soinn.survivors[0]
    {}
"""
OPPONENT = """
@dqn.opponent
def fixed(board, index=0):
    fixed.moves += 1
    if fixed.moves == {fails_at}:
        raise KeyError("a typo")
    return board.legal[{move}]
fixed.moves = 0
"""


def source(text):
    return [Source("mine.py", f"import numpy as np\nimport dqn_dynamic as dqn\n{text}")]


def with_rules(settings, **rules):
    own = Own(settings={name: {} for name in rules.values()})
    soinn = settings.soinn.model_copy(update={"cleanup": rules.pop("cleanup", "noise")})
    deletion = settings.deletion.model_copy(update=rules)
    return settings.model_copy(update={"soinn": soinn, "deletion": deletion, "own": own})


def trained_with_heir(*lines):
    settings = with_rules(config(*TURNOVER), heir="rule")
    trainer = Trainer(settings, sources=source(HEIR.format("\n    ".join(lines))))
    trainer.train()
    return trainer


def scored_by(name, text, start=b"", **values):
    own = Own(settings={name: values}, scoring={name: archive.digest(text)})
    settings = config("learner=raw", "episodes=20", "evaluation.final_games=9")
    trainer = Trainer(settings.model_copy(update={"own": own}), start, sources=source(text))
    trainer.train()
    return trainer


def against(start=b"", move="index", fails_at=None, index=0):
    return scored_by("fixed", OPPONENT.format(move=move, fails_at=fails_at), start, index=index)


def summary(trainer):
    trainer.play_final_games()
    return archive.read_meta(trainer.result())["summary"] | {"train_seconds": None}


def test_an_heir_that_only_returns_a_slot_fails_and_says_why():
    with pytest.raises(Error, match="rule returned a slot but passed nothing on"):
        trained_with_heir("return heir")


@pytest.mark.parametrize(
    "line",
    [
        "soinn.weights[heir] += 0 * soinn.weights[dying]",
        "soinn.bias += 0",
        "np.add.at(soinn.weights, [heir], 0.01)",
    ],
)
def test_an_heir_may_pass_on_any_share_in_any_way(line):
    assert trained_with_heir(line, "return heir").totals["deletions"] > 0


@pytest.mark.parametrize("slot", ["dying", "-1", "10**6", "0.5", "soinn.survivors"])
def test_an_heir_must_be_another_node(slot):
    with pytest.raises(Error, match="not the slot of another node"):
        trained_with_heir("soinn.bias += 0", f"return {slot}")


@pytest.mark.parametrize("name", ["ages", "survivors", "means", "wins", "prototypes", "features"])
def test_writing_to_what_a_rule_only_reads_is_an_error(name):
    with pytest.raises(ValueError, match="read-only"):
        trained_with_heir(f"soinn.{name}[:] = 0")


@pytest.mark.parametrize("name", ["ages", "index", "episode", "counters", "weight"])
def test_replacing_what_a_rule_only_reads_is_an_error(name):
    with pytest.raises(AttributeError):
        trained_with_heir(f"soinn.{name} = 0")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("soinn.counters['mean_win_rate'] = 1", "No rule declares the counter mean_win_rate"),
        ("soinn.counters['calls'] += np.nan", "The counter calls is nan"),
        ("soinn.state['seen'] = [dying]", "holds numbers and arrays by name, not 'seen'"),
    ],
)
def test_what_no_result_can_hold_fails_the_training(line, cause):
    with pytest.raises(Error, match=cause):
        trained_with_heir(line)


@pytest.mark.parametrize("value", ["np.nan", "-np.inf", "None", "'0.5'", "np.ones(2)"])
def test_a_measure_that_is_no_finite_number_is_an_error_that_names_it(value):
    trainer = scored_by("odd", f"@dqn.measure\ndef odd(model):\n    return {value}")
    with pytest.raises(Error, match="The measure odd returned"):
        summary(trainer)


def test_the_model_outlives_a_measure_that_fails():
    text = "@dqn.measure\ndef odd(model):\n    model.arrays['layers.1.bias'][:] = 9\n    return "
    broken = scored_by("odd", text + "None")
    with pytest.raises(Error):
        summary(broken)
    resumed = scored_by("odd", text + "1", broken.snapshot())
    assert summary(resumed) == summary(scored_by("odd", text + "1"))


def test_the_model_outlives_an_opponent_that_fails():
    broken = against(fails_at=100)
    with pytest.raises(KeyError):
        broken.play_final_games()
    assert summary(against(broken.snapshot())) == summary(against())


def test_games_against_a_users_opponent_can_pause_after_each_one():
    trainer = against()
    games_left = []
    while not trainer.play_final_games(lambda: True):
        trainer = against(trainer.snapshot())
        games_left.append(trainer.final_games.games_left())
    assert games_left[-9:] == [9, 8, 7, 6, 5, 4, 3, 2, 1]
    assert summary(trainer) == summary(against())


@pytest.mark.parametrize("change", [{"move": "-1"}, {"index": -1}], ids=["code", "settings"])
def test_a_tally_is_not_reused_for_another_opponent(change):
    first = against()
    first.play_final_games()
    assert against(first.result()).final_games.games_left() == 0
    assert against(first.result(), **change).final_games.games_left() == 9


COUNTING = source("""
@dqn.heir(counters=["inherited"])
def heir(soinn, dying):
    soinn.counters["inherited"] += 1

@dqn.nominee(counters=["nominated"])
def nominee(soinn, candidates):
    soinn.counters["nominated"] += 1
""")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "overrides",
    [
        [],
        ["soinn.max_nodes=2", "soinn.cleanup_period=1e9", "deletion.p2_min_age=1000"],
        ["soinn.max_nodes=4096", "soinn.max_age=1000", "sparsity.l1=100"],
        ["game=connect_four"],
        ["game=connect_four", "soinn.max_nodes=8"],
        ["learner=patches", "patches.batch=10000", "patches.growth_episodes=1"],
        ["learner=dynamic_torch", "soinn.max_nodes=8"],
    ],
    ids=" ".join,
)
def test_a_rehearsal_calls_the_heir_and_the_nominee(overrides, seed):
    settings = config("variant=p1+p2", f"seed={seed}", *overrides)
    rehearsal = with_rules(settings, heir="heir", nominee="nominee").rehearsal()
    trainer = Trainer(rehearsal, sources=COUNTING)
    trainer.train()
    calls = archive.read_meta(trainer.snapshot())["rules"]["counters"]
    assert calls["inherited"] > 0
    assert calls["nominated"] > 0


def test_a_rehearsal_runs_on_the_cpu_with_two_final_games():
    rehearsal = config("learner=cnn").model_copy(update={"device": "cuda"}).rehearsal()
    assert rehearsal.device == "cpu"
    assert rehearsal.evaluation.final_games == 2


@pytest.mark.parametrize("learner", ["dynamic", "patches"])
def test_the_least_squares_example_passes_its_rehearsal(learner):
    """Under `patches`, it often names an heir whose share is zero."""
    text = (ROOT / "examples/least_squares/least_squares.py").read_text()
    settings = config("variant=p1+p2", f"learner={learner}")
    rehearsal = with_rules(settings, heir="least_squares", nominee="least_missed").rehearsal()
    trainer = Trainer(rehearsal, sources=[Source("least_squares.py", text)])
    trainer.train()
    assert trainer.totals["deletions"] > 0
