"""Settings that nothing was tuned for, against the default in the same run."""

import os
import subprocess
import sys

from benchmarks.measure import Rows, episodes_per_second

CASES = (
    "soinn.max_nodes=16",
    "soinn.max_nodes=512",
    "soinn.max_nodes=1280",
    "network.hidden=512",
    "soinn.max_nodes=201 network.hidden=77",
    "variant=p1+p2 soinn.max_age=3 soinn.cleanup_period=100",
    "game=connect_four",
    "learner=raw",
)
WITHOUT_AVX512 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": ""}


def rows() -> Rows:
    default = episodes_per_second("episodes=2000")

    def row(rate: float) -> str:
        return f"{rate:,.0f} episodes/s; {default / rate:.2f}× the default's time"

    yield "default", row(default)
    for case in CASES:
        yield f"`{case}`", row(episodes_per_second(*case.split(), "episodes=2000"))
    script = "from benchmarks.measure import *; print(episodes_per_second('episodes=2000'))"
    printed = subprocess.check_output(
        [sys.executable, "-c", script], env=os.environ | WITHOUT_AVX512
    )
    yield "AVX2 only", row(float(printed))
