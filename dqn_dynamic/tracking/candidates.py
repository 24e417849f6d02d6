"""A run for each setting that `tune` tried. Their trials stay on disk."""

from collections.abc import Iterator

import numpy as np

from dqn_dynamic import archive
from dqn_dynamic.config.colours import colours
from dqn_dynamic.settings import show
from dqn_dynamic.store.results import Results
from dqn_dynamic.tracking.claims import Claims, Tags
from dqn_dynamic.tracking.experiment import CONTENT, PARENT
from dqn_dynamic.tracking.wanted import Looks


def mirror_candidates(runs: Claims, results: Results, is_live: bool) -> Iterator[int]:
    """Under one parent. Yields after each, so that it can be cut off."""
    if not (ledger := results.ledger):
        return
    sweep, experiment = results.folder.name, runs.experiment
    tags: Tags = {"arm": "tuning", "level": "tuning"}
    parent = runs.renewed(runs.claim("tuning"), False, tags, Looks(f"tuning · {sweep}", "#000000"))
    unfinished = "RUNNING" if is_live else "KILLED"
    experiment.set_status(parent, unfinished if results.is_tuning else "FINISHED")
    palette = colours(arm.label for arm in ledger.arms)
    for arm, each in [(a, c) for a in ledger.arms for c in a.candidates]:
        params = {"arm": arm.label} | {key: show(value) for key, value in each.values.items()}
        key = f"candidate-{archive.digest([params, each.number])}"
        run, content = runs.claim(key), archive.digest([each.early_score, each.scores])
        tags = {"arm": key, "level": "candidate", PARENT: parent.id}
        tags["verdict"] = "winner" if arm.winner == each.number else None
        looks = Looks(
            f"{arm.label[:100]}, candidate {each.number} · {sweep[:100]}", palette[arm.label]
        )
        run = runs.renewed(
            run, bool(run and run.tags.get(CONTENT, content) != content), tags, looks
        )
        if CONTENT not in run.tags:
            values = {"early_score": each.early_score, "score": each.score}
            values["seeds"] = len(each.scores) or None
            points = {k: (np.zeros(1, int), np.array([v], float)) for k, v in values.items()}
            experiment.log(run, params, points, lambda _: 0, {CONTENT: content})
        experiment.set_status(run, "FAILED" if each.has_failed else "FINISHED")
        yield 0
