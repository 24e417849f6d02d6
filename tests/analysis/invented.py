"""Trials whose mean win rate is drawn from a known distribution."""

import numpy as np

from dqn_dynamic import archive
from dqn_dynamic.training.worker import Slice, State, advance

GAPS = {"baseline": 0, "p1": 0.012, "p2": 0, "p1+p2": 0.05}


def invented(gaps=GAPS, diverging=(), rates=None, trains=False):
    """An answer for a `FakePool`, in which each variant lies its gap above 0.8.

    `diverging` lists (variant, seed), and `rates` gives such trials another value. Only with
    `trains` does a result have the curves and the model that figures need.
    """

    def answer(job):
        trial = job.settings["variant"], job.settings["seed"]
        if trial in diverging:
            return Slice(State.DIVERGED, reason="diverged (NaN)")
        rng = np.random.default_rng([trial[1], list(gaps).index(trial[0])])
        rate = (rates or {}).get(trial, rng.normal(0.8 + gaps[trial[0]], 0.009))
        if trains:
            done = advance(job)
            meta = archive.read_meta(done.snapshot)
            meta["summary"]["mean_win_rate"] = rate
            return done._replace(snapshot=archive.pack(meta, archive.read_arrays(done.snapshot)))
        meta = {
            "config": job.settings,
            "episode": job.settings["episodes"],
            "summary": {"mean_win_rate": rate, "weights_sha256": ""},
            "provenance": {"code": job.code, "cpu": ""},
        }
        return Slice(State.FINISHED, archive.pack(meta, {}), archive.pack({}, {"won": np.ones(1)}))

    return answer
