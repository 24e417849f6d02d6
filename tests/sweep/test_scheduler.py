"""The scheduler and its strategies, on a pool that is not Ray."""

import random
import shutil

import numpy as np
import pytest

from dqn_dynamic import archive
from dqn_dynamic.store.checkpoints import read_curves
from dqn_dynamic.store.folder import Moved
from dqn_dynamic.store.results import Results
from dqn_dynamic.training.jobs import Slice, State
from dqn_dynamic.training.worker import advance
from tests.commands import QUICK, checkpoints, hashes, verdicts
from tests.stored_sweeps import FakePool, in_short_slices, started_from, stored_sweep

ONE = ("variant=p1", "seed=0", *QUICK)
GAPS = {"baseline": 0, "p1": 0.012, "p2": 0, "p1+p2": 0.05}


def invented(job, fails=()):
    """A result with a known gap and a real spread, in no time."""
    variant, seed = job.settings["variant"], job.settings["seed"]
    if (variant, seed) in fails:
        return Slice(State.DIVERGED, reason="diverged (NaN)")
    rate = np.random.default_rng([seed, list(GAPS).index(variant)]).normal(
        0.8 + GAPS[variant], 0.009
    )
    meta = {"config": job.settings, "episode": job.settings["episodes"]}
    meta |= {"summary": {"mean_win_rate": rate, "weights_sha256": ""}}
    meta |= {"provenance": {"code": job.code, "cpu": ""}}
    return Slice(State.FINISHED, archive.pack(meta, {}), archive.pack({}, {}))


def curves_of(results):
    (result,) = results.finished().values()
    return {k: v.tolist() for k, v in read_curves(result.path).items() if k != "seconds"}


def test_a_stopped_trial_goes_on_from_its_episode_with_all_its_curves(tmp_path):
    expected = stored_sweep(tmp_path / "calm", *ONE)
    for first in (0, 10, 20):
        pool = FakePool(answer=in_short_slices, stop_after=5)
        stored_sweep(tmp_path, *ONE, pool=pool)
        assert started_from(pool) == list(range(first, first + 10, 2))
        with next(tmp_path.glob("smoke/checkpoints/*.curves")).open("ab") as file:
            file.write(b"half of a segment, from a launch that was killed")
    results = stored_sweep(tmp_path, *ONE, pool=(pool := FakePool()))
    assert started_from(pool) == [30]  # the training was saved before the final games
    assert curves_of(results) == curves_of(expected)
    assert hashes(tmp_path) == hashes(tmp_path / "calm")
    assert not list(tmp_path.glob("smoke/checkpoints/*"))


def test_a_checkpoint_with_damaged_curves_is_named_and_made_again(tmp_path):
    stored_sweep(tmp_path, *ONE, pool=FakePool(answer=in_short_slices, stop_after=5))
    (checkpoint,), said = checkpoints(tmp_path), []
    checkpoint.with_suffix(".curves").write_bytes(b"")
    stored_sweep(tmp_path, *ONE, pool=(pool := FakePool()), say=said.append)
    assert (started_from(pool), f"{checkpoint} is damaged" in said[0]) == ([0], True)


def test_a_lost_slice_is_run_again_and_four_in_a_row_fail_the_trial(tmp_path):
    fates = iter([in_short_slices, None, None, None, in_short_slices, None, None, None, None])

    def answer(job):
        return fate(job) if (fate := next(fates)) else Slice(State.LOST, reason="killed")

    results = stored_sweep(tmp_path, *ONE, pool=(pool := FakePool(answer=answer)))
    assert started_from(pool) == [0, 2, 2, 2, 2, 4, 4, 4, 4]
    assert "lost 4 times" in next(iter(results.failed().values())).reason
    assert stored_sweep(tmp_path, *ONE, pool=(pool := FakePool())).finished()
    assert started_from(pool) == [4]


def test_a_divergence_is_a_result_and_is_not_run_again(tmp_path):
    blown = (*ONE, "q.learning_rate=1000", "q.td_clip=1e30")
    stored_sweep(tmp_path, *blown)
    assert stored_sweep(tmp_path, *blown, pool=(pool := FakePool())).failed()
    assert not pool.jobs


def test_a_moved_folder_stops_the_sweep(tmp_path):
    def answer(job):
        shutil.move(tmp_path / "here", tmp_path / "there")
        return advance(job)

    with pytest.raises(Moved, match="was moved"):
        stored_sweep(tmp_path / "here", *ONE, pool=FakePool(answer=answer))
    assert not (tmp_path / "here").exists()


def test_settling_does_not_depend_on_workers_order_or_stops(tmp_path):
    alone = stored_sweep(tmp_path, sweep="paper", settle=True, pool=FakePool(answer=invented))
    expected = verdicts(alone.folder.path)
    assert [row["verdict"] for row in expected] == ["better", "equivalent", "better"]
    seeds = [int(row["seeds"]) for row in expected]
    assert seeds[2] == 10 < min(seeds[:2])
    assert len(list(tmp_path.glob("paper/trials/*"))) == sum(seeds) + max(seeds)

    for seed, workers in enumerate((3, 16, 256)):
        rng, out = random.Random(seed), tmp_path / str(workers)
        for stop_after in (rng.randrange(1, 60), rng.randrange(1, 60), None):
            pool = FakePool(workers, invented, rng, stop_after)
            stored_sweep(out, sweep="paper", settle=True, pool=pool)
            assert pool.loads[:20] == [workers] * len(pool.loads[:20])
        assert verdicts(out / "paper") == expected
        assert (out / "paper/trials.csv").read_text() == alone.folder.table.read_text()
        assert Results.read(type(alone.folder)(out / "paper")).stamp() == alone.stamp()


def test_settling_counts_on_from_the_largest_seed_up_to_the_limit(tmp_path):
    options = {"sweep": "paper", "settle": True, "max_seeds": 5, "pool": FakePool(answer=invented)}
    results = stored_sweep(tmp_path, "seed=40,7", "variant=baseline,p2", **options)
    assert [results.seeds(arm) for arm in results.plan.arms] == [[7, 40, 41, 42, 43]] * 2
    assert (verdicts(results.folder.path)[0]["verdict"], results.missing()) == ("undecided", [])


def test_an_arm_that_fails_stops_there_without_a_good_verdict(tmp_path):
    pool = FakePool(
        4, lambda job: invented(job, fails=[("p1", 12), ("p1+p2", 9)]), random.Random(0)
    )
    found = verdicts(stored_sweep(tmp_path, sweep="paper", settle=True, pool=pool).folder.path)
    assert [(row["seeds"], row["verdict"]) for row in found[::2]] == [
        ("13", "undecided"),
        ("10", "undecided"),
    ]
