"""Each row is measured beside its peer in one run, on an otherwise idle machine.

python -m benchmarks [PART...]
"""

import importlib
import os
import sys

PARTS = (
    *("core", "sweeps", "sizes", "commands", "features"),
    *("many", "mirror", "workers", "long", "tuning"),
)

for threads in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[threads] = "1"

for name in sys.argv[1:] or PARTS:
    print(f"\n{name}")
    for what, result in importlib.import_module(f"benchmarks.{name}").rows():
        print(f"| {what} | {result} |", flush=True)
