"""The scheduler and its strategies, on a pool that is not Ray."""

import random
import re
import shutil

import pytest

from dqn_dynamic.errors import BadInput
from dqn_dynamic.store.folder import Moved, SweepFolder
from dqn_dynamic.store.results import Results
from dqn_dynamic.sweep.progress import Progress
from dqn_dynamic.training.worker import Slice, State, advance
from tests.analysis.invented import GAPS, invented
from tests.commands import QUICK, checkpoints, hashes, plan, verdicts
from tests.stored_sweeps import FakePool, in_short_slices, read_curves, started_from, stored_sweep

ONE = ("variant=p1", "seed=0", *QUICK)


def settled(out, *overrides, pool=None, **options):
    pool = pool or FakePool(answer=invented())
    return stored_sweep(out, *overrides, sweep="paper", settle=True, pool=pool, **options)


def seed_counts(results):
    return [len(results.seeds(arm)) for arm in results.plan.arms]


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
    (checkpoint,) = checkpoints(tmp_path)
    said = []
    checkpoint.with_suffix(".curves").write_bytes(b"")
    stored_sweep(tmp_path, *ONE, pool=(pool := FakePool()), say=said.append)
    assert started_from(pool) == [0]
    assert f"{checkpoint} is damaged" in "\n".join(said)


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
    answer = invented(GAPS | {"p1": 0.015, "p2": -0.05})
    alone = settled(tmp_path, pool=FakePool(answer=answer))
    expected = verdicts(alone.folder.path)
    assert [row["verdict"] for row in expected] == ["better", "worse", "better"]
    assert len(list(tmp_path.glob("paper/trials/*"))) == sum(seed_counts(alone))

    for seed, workers in enumerate((3, 16, 256)):
        rng = random.Random(seed)
        out = tmp_path / str(workers)
        for stop_after in (rng.randrange(1, 60), rng.randrange(1, 60), None):
            settled(out, pool=(pool := FakePool(workers, answer, rng, stop_after)))
            assert set(pool.loads[:20]) <= {workers}
        assert verdicts(out / "paper") == expected
        assert (out / "paper/trials.csv").read_text() == alone.folder.table.read_text()
        assert Results.read(SweepFolder(out / "paper")).stamp() == alone.stamp()


def test_arms_advance_together_and_only_a_worse_one_stops_early(tmp_path):
    results = settled(tmp_path, pool=FakePool(answer=invented(GAPS | {"p1": -0.05})))
    baseline, p1, p2, both = seed_counts(results)
    assert p1 == 10
    assert baseline == p2 == both > 29


def test_settling_counts_on_from_the_largest_seed_up_to_the_limit(tmp_path):
    results = settled(tmp_path, "seed=40,7", "variant=baseline,p2", max_seeds=5)
    assert [results.seeds(arm) for arm in results.plan.arms] == [[7, 40, 41, 42, 43]] * 2
    assert verdicts(results.folder.path)[0]["verdict"] == "undecided"
    assert not results.missing()


@pytest.mark.parametrize(("limit", "seeds", "share"), [(None, "29", 0.098), (12, "12", 0.221)])
def test_a_lower_limit_gives_a_good_verdict_with_a_larger_share(tmp_path, limit, seeds, share):
    (row,) = verdicts(settled(tmp_path, "variant=baseline,p1+p2", max_seeds=limit).folder.path)
    assert row["verdict"] == "better"
    assert row["seeds"] == seeds
    assert float(row["unseen_share"]) == pytest.approx(share, abs=0.001)


def test_a_stopped_settling_sweep_has_no_good_verdict_before_29_seeds(tmp_path):
    pool = FakePool(answer=invented(), stop_after=40)
    (row,) = verdicts(settled(tmp_path, "variant=baseline,p1+p2", pool=pool).folder.path)
    assert float(row["low"]) > 0
    assert row["verdict"] == "undecided"


def test_a_precision_adds_seeds_until_the_interval_is_that_narrow(tmp_path):
    results = settled(tmp_path, "variant=baseline,p1+p2", precision=0.007)
    estimate = Results.read(results.folder).comparisons()[0].estimate
    assert 29 < estimate.seeds < 200
    assert estimate.reach <= 0.007


@pytest.mark.parametrize("precision", ["0", "-0.1", "1", "nan", "fine"])
def test_an_impossible_precision_is_refused(precision):
    with pytest.raises(BadInput, match=f"the precision cannot be {precision}"):
        plan("paper", f"compare.precision={precision}", settle=True)


def test_an_arm_that_fails_stops_there_without_a_good_verdict(tmp_path):
    pool = FakePool(4, invented(diverging=[("p1", 12), ("p1+p2", 9)]), random.Random(0))
    p1, _, both = verdicts(settled(tmp_path, pool=pool).folder.path)
    assert [p1["seeds"], both["seeds"]] == ["13", "10"]
    assert p1["verdict"] == both["verdict"] == "undecided"


def test_arms_that_an_earlier_release_stopped_one_by_one_keep_all_their_seeds(tmp_path):
    results = settled(tmp_path)
    for arm, kept in zip(results.plan.arms, (28, 28, 20, 12), strict=True):
        for result in list(results.finished(arm).values())[kept:]:
            result.path.unlink()
    reopened = Results.read(results.folder)
    assert [len(reopened.finished(arm)) for arm in reopened.plan.arms] == [28, 28, 20, 12]
    assert [comparison.estimate.seeds for comparison in reopened.comparisons()] == [28, 20, 12]


def test_progress_forecasts_the_seeds_that_are_left(tmp_path):
    progress = Progress(settled(tmp_path, pool=FakePool(answer=invented(), stop_after=80)))
    drawn = []
    progress.draw = lambda *shown: drawn.extend(shown)
    progress.show({})
    share, text = drawn
    assert 0.1 < share < 0.9
    assert re.match(r"80 trials, about \d+ seeds left; open: p1 ", text)
