"""What a Hydra user writes. Where Hydra can compose the same files, it is the reference."""

import shutil

import pytest
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf

from dqn_dynamic.config.options import Request
from dqn_dynamic.config.request import plan_trial
from dqn_dynamic.errors import BadInput
from dqn_dynamic.settings import flatten
from dqn_dynamic.version import shipped
from tests.commands import plan

GLOBAL = "# @package _global_\n"
FILES = {
    "config": "defaults: [_self_, game: reversi, learner: dynamic, variant: baseline, q: null]\n"
    "base_rate: 0.004\nepisodes: 77\nnetwork: {leak: '${base_rate}'}",
    "variant/both": GLOBAL + "defaults: [p1, p2]",
    "variant/late": GLOBAL + "defaults: [_self_, p1]\np1: false\np2: true",
    "variant/early": GLOBAL + "defaults: [p1, _self_]\np1: false\np2: true",
    "variant/wide": GLOBAL + "defaults:\n  - override /learner: wide_cnn",
    "learner/wide_cnn": GLOBAL + "defaults: [cnn]\ncnn: {channels: 64}",
    "q/fast": "learning_rate: 0.1\nepsilon: ${.learning_rate}",
    "experiment/long": GLOBAL + "defaults:\n  - override /variant: p2\n  - override /q: fast\n"
    "episodes: 9000",
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.yaml").write_text(text)
    return folder


def arm_of(folder, *overrides):
    return plan_trial(Request(overrides, folder)).arms[0]


@pytest.mark.parametrize(
    "overrides",
    [
        [],
        ["variant=both"],
        ["variant=late"],
        ["variant=early"],
        ["variant=wide"],
        ["variant=wide", "learner=raw"],
        ["learner=wide_cnn", "++cnn.channels=8"],
        ["q=fast", "base_rate=0.5"],
        ["+experiment=long"],
        ["+experiment=long", "variant=p1", "episodes=5"],
        ["q=fast", "++q.epsilon=0.3", "~variant"],
    ],
)
def test_it_composes_as_hydra_does(tmp_path, overrides):
    theirs = shutil.copytree(shipped("conf"), tmp_path / "theirs")
    for path in theirs.glob("*/*.yaml"):  # what the shipped files may leave out
        own_name = f"{path.parent.name}: {path.stem}\n" * (path.parent.name != "variant")
        path.write_text(GLOBAL + own_name + path.read_text())
    with initialize_config_dir(str(write(theirs, FILES)), version_base=None):
        expected = dict(flatten(OmegaConf.to_container(compose("config", overrides), resolve=True)))
        ours = arm_of(write(tmp_path / "ours", FILES), *overrides).config.effective()
    assert {"learner", "episodes", "network.leak"} <= expected.keys() & ours.keys()
    assert ours == ours | {key: value for key, value in expected.items() if key in ours}


def test_a_defaults_list_takes_all_of_its_files_in_order(tmp_path):
    configs = (
        arm_of(write(tmp_path, FILES), f"variant={v}").config for v in ("both", "late", "early")
    )
    assert [(c.p1, c.p2) for c in configs] == [(True, True), (True, True), (False, True)]


def test_presets_and_own_groups_are_axes_under_their_own_names(tmp_path):
    words = ("variant=baseline", "learner=cnn,wide_cnn", "+experiment=long,short")
    files = FILES | {"experiment/short": GLOBAL + "episodes: 9"}
    planned = plan("paper", *words, config_dir=write(tmp_path, files))
    assert [planned.label(arm) for arm in planned.arms][1:3] == [
        "cnn, experiment=short",
        "wide_cnn, experiment=long",
    ]


def test_a_learner_named_in_a_variant_brings_its_file(tmp_path):
    config = arm_of(write(tmp_path, {"variant/deep": "learner: cnn"}), "variant=deep").config
    assert config.learner == "cnn"
    assert config.torch.optimizer == "Adam"


def test_a_plain_config_yaml_and_hydras_own_settings(tmp_path):
    text = "game: connect_four\nepisodes: 7\nhydra: {run: {dir: out}}"
    planned = plan("paper", config_dir=write(tmp_path, {"config": text}))
    assert [(a.config.game, a.config.episodes, a.config.p1) for a in planned.arms[:2]] == [
        ("connect_four", 7, False),
        ("connect_four", 7, True),
    ]
    assert "hydra.run.dir is ignored" in planned.notes[0]


def test_a_file_cannot_quietly_change_what_a_shipped_name_means(tmp_path):
    arm = arm_of(write(tmp_path, {"variant/p1": "q.gamma: 0.5"}), "variant=p1")
    assert arm.config.variant == "p1 with p1=false"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("variant/x", "defaults: [x]", "leads back to itself"),
        ("variant/x", "defaults: [p3]", "Did you mean p2?"),
        ("variant/x", "defaults: p1", "takes a list"),
        ("variant/x", "soinn:\n  max_age: 0", "x.yaml, line 2: soinn.max_age cannot be 0"),
        ("variant/x", "defaults:\n  - override /hydra/launcher: ray", "dqn-dynamic submit"),
        ("learner/x", "cnn.channels: 9", "does not say which learner"),
        ("experiment/x", "episodes: 9", "@package _global_"),
    ],
)
def test_mistakes_are_named(tmp_path, name, text, message):
    with pytest.raises(BadInput) as refusal:
        arm_of(write(tmp_path, {name: text}), name.replace("/", "="))
    assert message in str(refusal.value)
