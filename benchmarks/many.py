"""Many trials."""

import tempfile
import time
from pathlib import Path

from benchmarks.measure import COMMAND, Rows, cost
from dqn_dynamic import load_results

# Just long enough for MLflow to get as many points as from any longer trial.
SHORT = ("episodes=100", "soinn.max_nodes=16", "evaluation.final_games=2")
# Files as large as a default trial's after almost no training, so that storing sets the pace.
INSTANT = ("episodes=30", "soinn.max_nodes=1280", "evaluation.final_games=2", "seed=range(100)")


def stored_times(out: Path) -> list[float]:
    return sorted(path.stat().st_mtime for path in out.glob("smoke/trials/*"))


def many_trials(trials: int, out: Path) -> Rows:
    seeds = f"seed=range({trials // 4})"
    sweep = cost(*COMMAND, "sweep", "smoke", *SHORT, seeds, "--out", out, watch=True)
    mirrored = trials / (sweep.began + sweep.seconds - stored_times(out)[0])
    yield f"{trials:,} trials, each", f"{1000 * sweep.seconds / trials:.0f} ms"
    yield "trials mirrored a second", f"{mirrored:.0f}"
    yield "the driver and its companions", f"{sweep.driver_mb:.0f} MB"
    for command in ("status", "report", "sync"):
        yield command, f"{cost(*COMMAND, command, '--out', out).seconds:.1f} s"
    began = time.perf_counter()
    load_results(out=out)
    yield "load_results", f"{time.perf_counter() - began:.1f} s"


def rows() -> Rows:
    with tempfile.TemporaryDirectory() as name:
        cost(*COMMAND, "train", "episodes=2", "--out", Path(name, "warm"))
        cost(*COMMAND, "sweep", "smoke", *INSTANT, "--out", Path(name, "instant"))
        times = stored_times(Path(name, "instant"))
        yield "trials stored a second", f"{len(times) / (times[-1] - times[0]):.0f}"
        yield from many_trials(2000, Path(name, "many"))
