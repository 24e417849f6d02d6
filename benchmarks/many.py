"""Many trials, and long ones."""

import tempfile
from pathlib import Path

from benchmarks.measure import COMMAND, Rows, cost
from dqn_dynamic import load_results

SHORT = ("episodes=10", "evaluation.final_games=2")
TRIAL_SECONDS = 30


def rows() -> Rows:
    with tempfile.TemporaryDirectory() as name:
        for trials in (200, 2000):
            out = Path(name, str(trials))
            sweep = cost(
                *COMMAND,
                "sweep",
                "smoke",
                *SHORT,
                f"seed=range({trials // 4})",
                "--out",
                out,
                watch=True,
            )
            times = sorted(path.stat().st_mtime for path in out.glob("smoke/trials/*"))
            stored, mirrored = (
                trials / (times[-1] - times[0]),
                trials / (sweep.began + sweep.seconds - times[0]),
            )
            yield (
                f"{trials:,} short trials",
                (
                    f"{1000 * sweep.seconds / trials:.0f} ms each; "
                    f"{stored:.0f} stored and {mirrored:.0f} mirrored a second, "
                    f"enough for {TRIAL_SECONDS * stored:,.0f} "
                    f"and {TRIAL_SECONDS * mirrored:,.0f} workers; "
                    f"the driver and its companions take {sweep.driver_mb:.0f} MB"
                ),
            )
            commands = ("status", "report", "sync")
            seconds = (cost(*COMMAND, command, "--out", out).seconds for command in commands)
            yield (
                f"status, report and sync at {trials:,}",
                ", ".join(f"{each:.1f} s" for each in seconds),
            )

        out = Path(name, "long")
        long = (
            "variant=p1",
            "seed=0",
            "episodes=1000000",
            "soinn.max_nodes=16",
            "soinn.inputs=[discs,legal]",
        )
        sweep = cost(*COMMAND, "sweep", "smoke", *long, "--out", out, watch=True)
        trained = load_results(out=out)["train_seconds"][0]
        yield (
            "a million episodes",
            f"{sweep.seconds:.0f} s for {trained:.0f} s of "
            f"training; the worker takes {sweep.worker_mb:.0f} MB",
        )
