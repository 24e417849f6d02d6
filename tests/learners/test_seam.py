import sys

from tests.commands import ROOT, Launch


def test_slots_and_inputs_stay_in_step_with_bounds_checking_on():
    checked = Launch(
        program=[sys.executable, "-m", "tests.invariants"], env={"NUMBA_BOUNDSCHECK": 1}, cwd=ROOT
    )
    assert "all hold" in checked.succeed()
