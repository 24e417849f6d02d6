import numpy as np

from dqn_dynamic.games.base import square_name
from dqn_dynamic.games.connect_four import ConnectFour
from dqn_dynamic.games.transcript import planes_of, replay


def marked(transcript, plane):
    values = planes_of(ConnectFour(), replay(ConnectFour(), transcript)[-1])[plane].ravel()
    return {square_name(at): int(values[at]) for at in np.flatnonzero(values)}


def test_threats_are_the_squares_that_complete_four():
    assert marked("bbccdg", 3) == {"a1": 1, "e1": 1}
    assert marked("bbccd", 3) == {"a1": -1, "e1": -1}


def test_a_move_gains_by_making_a_threat_and_loses_by_allowing_a_win():
    assert marked("aabb", 2) == {"c1": 1, "d1": 1}
    assert marked("agaga", 2) == dict.fromkeys(["b1", "c1", "d1", "e1", "f1", "g3"], -1)
