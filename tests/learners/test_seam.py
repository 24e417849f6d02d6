import sys

import pytest

from tests.commands import ROOT, Launch


@pytest.mark.slow
def test_slots_and_inputs_stay_in_step_with_bounds_checking_on():
    options = {"NUMBA_BOUNDSCHECK": 1, "NUMBA_OPT": 1}  # less optimised, so compiled sooner
    checked = Launch(program=[sys.executable, "-m", "tests.invariants"], env=options, cwd=ROOT)
    assert "all hold" in checked.succeed()
