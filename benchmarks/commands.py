"""Each command at the usual size and ten times that, on trials so short that its cost shows."""

import shutil
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import dqn_dynamic as dqn
from benchmarks.measure import COMMAND, EXAMPLE, Rows, cost

SHORT = ("episodes=120", "soinn.max_nodes=40", "evaluation.final_games=20")
SPACE = ("q.gamma=interval(0.8,1)", "update.gain=tag(log,interval(1,20))")


def timed(
    what: str, words: list[Any], call: Callable[..., Any] | None, out: Path
) -> tuple[str, str]:
    """Python gets a copy of the folder as the command found it."""
    twin = shutil.copytree(out, out.with_name("twin")) if call else None
    shown = f"{cost(*COMMAND, *words, '--out', out).seconds:.1f} s"
    if call and twin:
        began = time.perf_counter()
        call(out=twin)
        shown += f"; from Python {time.perf_counter() - began:.1f} s"
        shutil.rmtree(twin)
    return what, shown


def at_size(times: int, out: Path) -> Rows:
    words, seeds = ["smoke", *SHORT], 10 * times
    call = partial(dqn.run_sweep, *words, "compare.margin=0", settle=True, max_seeds=seeds)
    settle = ["sweep", *words, "--margin", 0, "--settle", "--max-seeds", seeds]
    yield timed(f"--settle, up to {4 * seeds} trials", settle, call, out)
    yield "  of which there were", str(len(dqn.load_results(out=out)))

    rule = [
        *words,
        "variant=p1",
        "deletion.heir=bias",
        "soinn.max_age=5",
        f"seed=range({4 * seeds})",
    ]
    call = partial(dqn.run_sweep, *rule, code=EXAMPLE, name="rule")
    yield timed(
        f"a user's rule, {4 * seeds} trials",
        ["sweep", *rule, "--code", EXAMPLE, "--name", "rule"],
        call,
        out,
    )

    search, budget = [*words, "variant=p1", *SPACE], 60 * times
    call = partial(dqn.tune, *search, budget=budget)
    yield timed(f"tune, budget {budget}", ["tune", *search, "--budget", budget], call, out)

    call = partial(dqn.tournament, "smoke", rounds=seeds)
    yield timed(
        f"tournament, {6 * seeds} matches", ["tournament", "smoke", "--rounds", seeds], call, out
    )
    yield timed(
        "compare", ["compare", "smoke", "smoke"], partial(dqn.compare, "smoke", "smoke"), out
    )
    for command in ("report", "sync"):
        yield timed(command, [command, "smoke"], None, out)
    cost(*COMMAND, "sweep", out / "rule", "seed=0", "--out", out)
    yield timed(f"clean --yes, {4 * seeds - 1} trials", ["clean", "rule", "--yes"], None, out)


def rows() -> Rows:
    with tempfile.TemporaryDirectory() as name:
        warm = Path(name, "warm")  # compiles
        dqn.run_sweep("smoke", *SHORT, out=warm)
        dqn.tournament(out=warm, games=2)
        for times in (1, 10):
            (out := Path(name, str(times))).mkdir()
            yield from at_size(times, out)
