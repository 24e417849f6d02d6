"""What releases stored must open, and train on as if nothing had changed since."""

import numpy as np
import pytest

from dqn_dynamic import archive
from dqn_dynamic.errors import Damaged
from dqn_dynamic.registry import parse_config
from dqn_dynamic.store.checkpoints import read_snapshot
from dqn_dynamic.training.model import Model
from dqn_dynamic.training.trainer import Trainer
from dqn_dynamic.usercode.sources import Source
from tests.commands import ROOT

RELEASE = ROOT / "tests/release"
FORMAT2 = RELEASE / "format2/runs/release"
FORMAT1 = [*RELEASE.glob("runs/release/checkpoints/*.npz"), RELEASE / "patches-checkpoint.npz"]
RULES = [Source("rules.py", (RELEASE / "format2/rules.py").read_text())]
COMPILED = ["both", "rule", "raw", "patches"]
TORCH = ["torch", "cnn"]
FOLDERS = ["checkpoints", "trials"]


def stored(folder, variant):
    (path,) = FORMAT2.glob(f"{folder}/{variant}-*.npz")
    return path.read_bytes()


def config_of(snapshot, more_episodes=0):
    settings = archive.read_meta(snapshot)["config"]
    return parse_config(settings | {"episodes": settings["episodes"] + more_episodes})


def finished(config, start=b""):
    trainer = Trainer(config, start, sources=RULES)
    trainer.train()
    trainer.play_final_games()
    return trainer.result()


def summary(result):
    return archive.read_meta(result)["summary"] | {"train_seconds": None, "mean_shock": None}


def repacked(snapshot, without=None, **more):
    arrays = {name: a for name, a in archive.read_arrays(snapshot).items() if name != without}
    return archive.pack(archive.read_meta(snapshot), arrays | more)


@pytest.mark.parametrize("folder", FOLDERS)
@pytest.mark.parametrize("variant", COMPILED)
def test_a_stored_state_trains_on_to_the_bits_of_a_fresh_run(folder, variant):
    start = stored(folder, variant)
    config = config_of(start, more_episodes=10)
    assert summary(finished(config, start)) == summary(finished(config))


@pytest.mark.parametrize("folder", FOLDERS)
@pytest.mark.parametrize("variant", TORCH)
def test_a_stored_torch_state_trains_on(folder, variant):
    """Its bits are a fresh run's only where torch rounds as it did when they were stored."""
    start = stored(folder, variant)
    config = config_of(start, more_episodes=2)
    result = finished(config, start)
    then = archive.read_meta(start)["provenance"]
    now = archive.read_meta(result)["provenance"]
    assert archive.read_meta(result)["episode"] == config.episodes
    if all(then[key] == now[key] for key in ("cpu", "torch")):
        assert summary(result) == summary(finished(config))


@pytest.mark.parametrize("variant", TORCH)
def test_a_stored_torch_state_is_restored_to_the_bit(variant):
    start = stored("checkpoints", variant)
    restored = archive.read_arrays(Trainer(config_of(start), start, sources=RULES).snapshot())
    for name, array in archive.read_arrays(start).items():
        if not name.startswith("learner/features."):  # The compiled learners' tests cover those.
            np.testing.assert_array_equal(restored[name], array)


@pytest.mark.parametrize("variant", [*COMPILED, *TORCH])
def test_a_stored_model_has_its_hash(variant):
    result = stored("trials", variant)
    assert Model.read(result).sha256() == summary(result)["weights_sha256"]


@pytest.mark.parametrize("variant", COMPILED)
def test_a_fresh_run_has_the_stored_measures(variant):
    """These include the user's counter, measure and opponent."""
    result = stored("trials", variant)
    assert summary(finished(config_of(result))) == summary(result)


@pytest.mark.parametrize("path", FORMAT1, ids=["dynamic", "patches"])
def test_a_checkpoint_of_version_0_1_0_trains_on_to_the_bits_of_a_fresh_run(path):
    start = read_snapshot(path)
    config = config_of(start)
    assert summary(finished(config, start)) == summary(finished(config))


@pytest.mark.parametrize(
    ("variant", "name"),
    [
        ("both", "learner/features.centring.means"),
        ("both", "streams/exploration"),
        ("patches", "learner/features.visits"),
        ("torch", "learner/features.soinns.wins"),
        ("torch", "learner/optimizer.1.exp_avg"),
        ("cnn", "learner/replay.seen"),
        ("cnn", "learner/target.layers.0.bias"),
    ],
)
def test_a_missing_array_is_refused(variant, name):
    start = stored("checkpoints", variant)
    with pytest.raises(Damaged, match=f"lacks {name.partition('/')[2]}"):
        Trainer(config_of(start), repacked(start, without=name), sources=RULES)


def test_an_array_that_is_missing_from_a_result_is_not_taken_from_its_model():
    config = config_of(stored("trials", "both"))
    start = repacked(finished(config), without="learner/features.soinns.born")
    with pytest.raises(Damaged, match=r"lacks features\.soinns\.born"):
        Trainer(config, start, sources=RULES)


@pytest.mark.parametrize("folder", FOLDERS)
@pytest.mark.parametrize("variant", ["both", *TORCH])
def test_an_unknown_array_is_refused(folder, variant):
    start = repacked(stored(folder, variant), **{"learner/momentum": np.zeros(3)})
    with pytest.raises(Damaged, match="unknown momentum"):
        Trainer(config_of(start), start, sources=RULES)


def test_an_array_of_another_shape_is_refused():
    start = repacked(stored("checkpoints", "raw"), **{"learner/b2": np.zeros(1, np.float32)})
    with pytest.raises(Damaged, match="b2 has the shape"):
        Trainer(config_of(start), start, sources=RULES)
