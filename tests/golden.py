"""Short trials whose bits are known. `make behaviours` runs this file.

It lets each component's present sources go by its behaviour version, but only if they give the
recorded results. After a version was raised, it records new ones.
"""

import json
import sys
from functools import cache
from importlib.metadata import version
from pathlib import Path

from dqn_dynamic import archive
from dqn_dynamic.config.identity import TABLE, sources_of
from dqn_dynamic.config.options import Request
from dqn_dynamic.config.request import plan_trial
from dqn_dynamic.learners.pytorch import TorchConfig
from dqn_dynamic.registry import COMPONENTS
from dqn_dynamic.system.machine import cpu_type
from dqn_dynamic.training.trainer import Trainer

FILE = Path(__file__).with_name("release") / "golden.json"
GOLDEN = json.loads(FILE.read_text())
_PINNED = ("weights_sha256", "mean_win_rate", "final_win_rate", "heuristic_score")


@cache
def plan_of(case):
    code = [FILE.with_name("nim.py")] if "=Nim" in case else []
    return plan_trial(Request([*case.split(), "evaluation.final_games=100"], code=code))


def config_of(case):
    return plan_of(case).trials[0].config


def machine_for(case):
    """Torch picks its kernels by the CPU, and changes them between versions."""
    is_torch = isinstance(config_of(case), TorchConfig)
    return f"{cpu_type()}, torch {version('torch')}" if is_torch else "anywhere"


def computed(case):
    trainer = Trainer(config_of(case), sources=plan_of(case).recipe.code)
    trainer.train()
    trainer.play_final_games()
    summary = archive.read_meta(trainer.result())["summary"]
    return {key: summary[key] for key in _PINNED}


def refresh():
    table = json.loads(TABLE.read_text())
    problems = []
    covered = set()
    wanted = {
        kind: {n: {"behaviour": c.behaviour, "sources": sources_of(kind, n)} for n, c in of.items()}
        for kind, of in COMPONENTS.items()
    }
    for case, known in GOLDEN.items():
        parts = [(kind, getattr(config_of(case), kind)) for kind in COMPONENTS]
        pairs = [(table[kind].get(name, {}), wanted[kind][name]) for kind, name in parts]
        machine = machine_for(case)
        results = computed(case)
        covered.update(parts)
        if any(old.get("behaviour") != new["behaviour"] for old, new in pairs):
            known.clear()
        if not known or all(old == new for old, new in pairs):
            known.setdefault(machine, results)
        if machine not in known:
            problems.append(
                f"{case}: nothing is recorded for {machine}. Run this before your edit."
            )
        elif known[machine] != results:
            problems.append(f"{case}: other results. If that is meant, raise its `behaviour`.")
    every = {(kind, name) for kind, names in COMPONENTS.items() for name in names}
    problems += [f"{FILE} has no case for {kind}={name}." for kind, name in every - covered]
    if problems:
        sys.exit("\n".join(problems))
    for path, content in ((FILE, GOLDEN), (TABLE, wanted)):
        path.write_text(json.dumps(content, indent=1) + "\n")


if __name__ == "__main__":
    refresh()
