"""When a stored tournament counts. Its games are invented, and its models are real."""

import numpy as np

from dqn_dynamic.report import words
from dqn_dynamic.report.build import write_brief_report
from dqn_dynamic.report.summary import Summary
from dqn_dynamic.report.tournament import best_trial
from dqn_dynamic.store.results import Results
from dqn_dynamic.store.tournament import Entrant, Tournament
from tests.commands import QUICK
from tests.stored_sweeps import stored_sweep

ARMS = ("learner=raw", "seed=0,1", QUICK[0])


def won_by_the_second(results):
    entrants = []
    for arm in results.plan.arms:
        weights = [result.summary["weights_sha256"] for result in results.finished(arm).values()]
        entrants.append(Entrant(results.plan.label(arm), "", True, arm.id, [0, 1], weights))
    Tournament(entrants, "random", {(0, 1): np.zeros((2, 40))}).write(results.folder)
    return Results.read(results.folder)


def test_the_answer_names_the_strongest_player(tmp_path):
    results = won_by_the_second(stored_sweep(tmp_path, *ARMS, "q.epsilon=0.1,0.2"))
    answer = words.answer(Summary(results, results.plan.compare))
    assert "The strongest player of the tournament is q.epsilon=0.2 (+" in answer


def test_best_goes_by_a_tournament_only_if_every_arm_played(tmp_path):
    results = won_by_the_second(stored_sweep(tmp_path, *ARMS, "q.epsilon=0.1,0.2"))
    assert best_trial(results)[1] == "its tournament"
    results = stored_sweep(tmp_path, *ARMS, "q.epsilon=0.1,0.2,0.3")
    assert best_trial(results)[1] == "mean win rate"
    write_brief_report(results, is_running=False)
    assert 'id="absent"' in results.folder.report.read_text()


def test_ratings_stay_when_the_final_games_change(tmp_path):
    before = won_by_the_second(stored_sweep(tmp_path, *ARMS, "q.epsilon=0.1,0.2"))
    after = stored_sweep(tmp_path, *ARMS, "q.epsilon=0.1,0.2", "evaluation.final_games=4")
    assert after.plan.arms != before.plan.arms
    assert after.tournament.ratings == before.tournament.ratings
    assert best_trial(after)[0].arm == after.plan.arms[1]


def test_ratings_stay_when_a_measure_is_added(tmp_path):
    before = won_by_the_second(stored_sweep(tmp_path, *ARMS, "q.epsilon=0.1,0.2"))
    code = tmp_path / "mine.py"
    code.write_text("import dqn_dynamic as dqn\n@dqn.measure\ndef one(model):\n    return 1\n")
    after = stored_sweep(tmp_path, *ARMS, "q.epsilon=0.1,0.2", code=[code])
    assert after.plan.arms != before.plan.arms
    assert after.tournament.ratings == before.tournament.ratings


def test_arms_with_the_same_weights_keep_their_own_ratings(tmp_path):
    won_by_the_second(stored_sweep(tmp_path, *ARMS, "evaluation.noise=0.1,0.2"))
    after = stored_sweep(tmp_path, *ARMS, "evaluation.noise=0.2,0.1", "evaluation.final_games=4")
    assert best_trial(after)[0].arm.settings["evaluation.noise"] == 0.2


def test_the_ratings_are_fitted_once(tmp_path):
    results = won_by_the_second(stored_sweep(tmp_path, *ARMS, "q.epsilon=0.1,0.2"))
    assert results.tournament.ratings is results.tournament.ratings
