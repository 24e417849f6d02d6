"""A user's own game and learner."""

import numpy as np
import pytest

import dqn_dynamic as dqn
from dqn_dynamic.compiled.bits import squares
from dqn_dynamic.component import Own
from dqn_dynamic.games.python import PythonGame
from dqn_dynamic.registry import parse_config
from dqn_dynamic.training.trainer import Trainer
from examples.one_file.dynamic_q_network import DynamicQNetwork
from examples.othello6.othello6 import Othello6
from tests.commands import QUICK, ROOT, Launch, config, hashes, plan
from tests.learners.test_method import ReversiWithoutTies, assert_same_weights
from tests.release.nim import Nim, Table
from tests.stored_sweeps import FakePool, in_short_slices, stored_sweep

NIM = ROOT / "tests/release/nim.py"
TRIALS = ("game=Nim", "learner=Table,dynamic", "variant=baseline", "evaluation.final_games=50")


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    out = tmp_path_factory.mktemp("runs")
    return stored_sweep(out, *TRIALS, "seed=0", "episodes=300", code=NIM, reports=True)


def model_file(results, learner):
    frame = dqn.load_results(results.folder.path)
    return frame.set_index("learner").loc[learner, "model"]


def test_a_users_learner_finds_the_winning_moves_of_a_users_game(swept):
    model = dqn.load_model(model_file(swept, "Table"), trust=True)
    values = model.move_values(model.game.start())
    assert max(values, key=values.get) == 1  # Taking two of ten stones leaves a multiple of four.


def test_what_they_do_not_offer_is_empty_or_refused(swept):
    frame = dqn.load_results(swept.folder.path).set_index("learner")
    model = dqn.load_model(model_file(swept, "Table"), trust=True)
    assert frame["heuristic_score"].isna().all()
    assert frame["mean_nodes"].isna().to_dict() == {"Table": True, "dynamic": False}
    with pytest.raises(dqn.BadInput, match="Table has no method `to_torch`"):
        model.to_torch()


def test_their_code_runs_only_with_trust(swept):
    with pytest.raises(dqn.BadInput, match="needs Nim"):
        dqn.load_model(model_file(swept, "dynamic"))


def test_they_resume_to_identical_results_from_any_slice(swept, tmp_path):
    for episodes in (7, 300):
        pool = FakePool(answer=in_short_slices) if episodes == 7 else None
        stored_sweep(tmp_path, *TRIALS, "seed=0", f"episodes={episodes}", code=NIM, pool=pool)
    assert hashes(tmp_path) == hashes(swept.folder.out)


@pytest.mark.slow
def test_they_resume_to_identical_results_on_a_ray_worker(swept, tmp_path):
    stored_sweep(tmp_path, *TRIALS, "seed=0", "episodes=100", code=NIM)
    output = Launch("sweep", tmp_path / "smoke", "episodes=300").succeed()
    assert "2 trials will go on from episode 100" in output
    assert hashes(tmp_path) == hashes(swept.folder.out)


def test_their_parameters_are_settings():
    planned = plan("smoke", *TRIALS, "Nim.stones=5,9", "Table.speed=1,2", code=NIM)
    assert len(planned.arms) == 6
    assert {arm.config.game_facts().inputs for arm in planned.arms} == {6, 10}
    assert planned.label(planned.arms[0]) == "Table, Nim.stones=5, Table.speed=1.0"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("min(3, state[0])", "min(4, state[0])", r"line 23: Nim.legal returned \[0, 1, 2, 3\]"),
        ("+ 1) == state[0]", "+ 1) * 2", "line 32: Nim.observe returned other numbers"),
        ("np.arange(self.stones + 1)", "np.arange(state[0] + 1)", "Nim.observe returned . inputs"),
        ("1 if state[1] else -1", "bool(state[1])", "line 29: Nim.outcome returned (True|False)"),
        ("state[0] - action - 1, 1", "state[0], 1", "lets a game pass 1,000 moves"),
        ("list(range(min(3, state[0])))", "np.arange(3) < state[0]", "not a list of different"),
        ("return self.stones, 0", "return np.random.randint(1, 11), 0", "start gave different"),
        ("def player", "def mover", "a class with the methods player"),
        ("    actions = 3\n", "", "needs the attribute `actions`"),
        ("return state[1]", "return state[2]", "line 21: IndexError"),
        ("return self.values[observation.argmax()]", "return self.values", "line 46: Table.q_v"),
        ('self.updates = state["updates"]', "pass", "does not restore self.updates"),
    ],
)
def test_a_mistake_is_refused_with_its_line(tmp_path, old, new, message):
    assert old in NIM.read_text()
    (tmp_path / "nim.py").write_text(NIM.read_text().replace(old, new))
    with pytest.raises(dqn.BadInput, match=message):
        plan("smoke", "game=Nim", "learner=Table", code=tmp_path / "nim.py")


def trainer_of(agent, monkeypatch, episodes, start=b""):
    monkeypatch.setattr("dqn_dynamic.training.trainer.load", lambda _: {"Agent": agent})
    own = Own(settings={"Agent": {}})
    settings = {"learner": "own", "own_learner": "Agent", "own": own, "episodes": episodes}
    return Trainer(parse_config(settings), start)


def test_state_that_is_forgotten_only_late_in_training_fails_the_trial(monkeypatch):
    class WithTarget(Table):
        def update(self, *lesson):
            super().update(*lesson)
            if self.updates % 500 == 0:
                self.target = self.values.copy()

    trainer = trainer_of(WithTarget, monkeypatch, 10)
    trainer.train(lambda: True)
    assert trainer.snapshot()
    trainer.train()
    with pytest.raises(dqn.Error, match=r"does not restore self\.target"):
        trainer.snapshot()


@pytest.mark.parametrize("number", [0.1, 3, True, np.float64(0.1), np.float32(2), np.array(1.5)])
def test_a_number_comes_back_with_its_type(monkeypatch, number):
    class WithNumber(Table):
        def state_dict(self):
            return super().state_dict() | {"number": number}

        def load_state_dict(self, state):
            super().load_state_dict(state)
            self._number = state["number"]

    snapshot = trainer_of(WithNumber, monkeypatch, 1).snapshot()
    assert repr(trainer_of(WithNumber, monkeypatch, 1, snapshot).learner.agent._number) == repr(
        number
    )


def test_models_of_an_edited_game_do_not_meet(swept, tmp_path):
    (tmp_path / "nim.py").write_text(NIM.read_text().replace("1 if state[1]", "1 if not state[1]"))
    trial = ("game=Nim", "variant=baseline", "seed=0", "episodes=2", "evaluation.final_games=2")
    edited = stored_sweep(tmp_path, *trial, code=tmp_path / "nim.py")
    with pytest.raises(dqn.BadInput, match=r"One model plays Nim.* and the other Nim"):
        dqn.evaluate(model_file(edited, "dynamic"), model_file(swept, "dynamic"), trust=True)


def test_classes_from_a_script_can_be_tuned_in_a_phase(tmp_path):
    trial = ("game=Nim", "Nim.stones=7", "learner=Table", "variant=baseline", "seed=0", *QUICK)
    space = ("Table.speed=interval(1,30)", "phases.10.q.epsilon=interval(0.1,0.9)")
    tuned = stored_sweep(tmp_path, *trial, *space, code=[Nim, Table], tunes=True, budget=2)
    (winner,) = tuned.plan.arms
    assert winner.settings["learner"] == "Table"
    assert winner.config.game_facts().inputs == 8
    assert 0.1 <= winner.settings["phases.10.q.epsilon"] <= 0.9
    assert len(tuned.finished()) == 1


def test_a_game_that_changes_its_state_in_place_is_refused():
    class InPlace(Othello6):
        def start(self):
            return list(super().start())

        def play(self, state, action):
            state[:] = super().play(state, action)
            return state

    with pytest.raises(dqn.BadInput, match="changed the state that it was given"):
        PythonGame(InPlace()).examine()


def test_othello6_has_the_known_numbers_of_positions():
    game = PythonGame(Othello6())
    positions = [game.start()]
    counts = []
    for _ in range(6):
        positions = [game.play(at, move) for at in positions for move in squares(at.legal)]
        counts.append(len(positions))
    assert counts == [4, 12, 56, 244, 1364, 7604]


def test_the_one_file_learner_trains_as_the_compiled_one_does(monkeypatch):
    soinn = {"max_nodes": 24, "max_age": 6, "cleanup_period": 40}
    compiled = config("variant=p1+p2", "episodes=4", *(f"soinn.{k}={v}" for k, v in soinn.items()))
    own = Own(settings={"DynamicQNetwork": soinn | {"p1": True, "p2": True}})
    one_file = parse_config(
        {"learner": "own", "own_learner": "DynamicQNetwork", "own": own, "episodes": 4}
    )
    functions = {"DynamicQNetwork": DynamicQNetwork}
    monkeypatch.setattr("dqn_dynamic.training.trainer.load", lambda _: functions)
    trainers = Trainer(compiled), Trainer(one_file)
    agent = trainers[1].learner.agent
    agent.W2[...] = trainers[0].learner.model()["layers.1.weight"]
    for trainer in trainers:
        trainer.game = ReversiWithoutTies(trainer.game)
        trainer.train()
    assert_same_weights(trainers[0].learner, agent)
    np.testing.assert_array_equal(trainers[0].curves()["won"], trainers[1].curves()["won"])
