import pytest

from dqn_dynamic.config.files import shipped
from dqn_dynamic.config.planner import plan_sweep
from dqn_dynamic.component import LEARNER_SETTINGS
from dqn_dynamic.errors import BadInput

CLEAN = (
    "axes:\n  variant: [baseline, p1+p2]\n  seed: range(3)\nsettings:\n  q.learning_rate: 0.001\n"
)


def labels(*overrides, sweep="paper", **options):
    plan = plan_sweep(str(sweep), overrides, **options)
    return [plan.label(arm) for arm in plan.arms]


def names(path):
    return [trial.name for trial in plan_sweep(str(path)).trials]


def test_the_paper_sweep_is_the_papers_experiment():
    plan = plan_sweep("paper")
    switches = [(a.config.variant, a.config.p1, a.config.p2, a.config.episodes) for a in plan.arms]
    assert switches == [
        ("baseline", 0, 0, 5000),
        ("p1", 1, 0, 5000),
        ("p2", 0, 1, 5000),
        ("p1+p2", 1, 1, 5000),
    ]
    assert plan.seeds == list(range(10))


def test_overrides_replace_axes_and_add_new_ones():
    plan = plan_sweep("paper", ["variant=baseline,p1", "seed=range(20)", "soinn.max_age=12,50"])
    assert (len(plan.trials), plan.varying) == (80, ["variant", "soinn.max_age"])


def test_repeated_values_run_once():
    assert (
        len(plan_sweep("paper", ["seed=0,0,1,1.0", "variant=p1,p1", "episodes=1e3,1000"]).trials)
        == 2
    )


def test_identity_follows_the_settings_and_not_the_sweep(monkeypatch):
    def name(sweep, *overrides):
        return plan_sweep(sweep, ["variant=p1", "seed=0", *overrides]).trials[0].name

    original = name("paper")
    assert name("smoke", "episodes=5000", "evaluation.final_games=1000") == original
    assert name("paper", "soinn.max_age=49") != original
    monkeypatch.setattr("dqn_dynamic.config.plan.BEHAVIOUR", -1)
    assert name("paper") != original


def test_an_ignored_setting_never_makes_two_arms():
    assert labels("learner=cnn") == ["baseline"]
    assert labels("learner=dynamic,raw", "variant=p1") == ["p1, dynamic", "baseline, raw"]
    assert labels("variant=baseline,p1", "deletion.heir=cosine,nearest") == [
        "baseline",
        "p1, deletion.heir=cosine",
        "p1, deletion.heir=nearest",
    ]
    assert len(labels("p1=true")) == 2
    for overrides in (
        ["learner=cnn", "variant=p1"],
        ["learner=raw", "soinn.max_age=3"],
        ["device=cuda"],
    ):
        with pytest.raises(BadInput, match="has no effect"):
            labels(*overrides)


@pytest.mark.parametrize(
    "content",
    [
        "p1: true\nsoinn:\n  max_age: 7\n",
        "# @package _global_\np1: true\nsoinn.max_age: 7\n",
        "\ufeff# 私の設定\r\ndefaults:\r\n  - p1\r\n  - _self_\r\nsoinn:\r\n  max_age: 7\r\n",
        "# @package _global_\ndefaults: [p1, _self_]\nsoinn: {max_age: 7}\n",
    ],
)
def test_own_variants(tmp_path, content):
    folder = tmp_path / "私の conf, (1)"
    (folder / "variant").mkdir(parents=True)
    (folder / "variant/私の.yaml").write_bytes(content.encode())
    baseline, own = plan_sweep("paper", ["variant=baseline,私の"], folder).arms
    assert (own.config.variant, own.config.p1, own.config.soinn.max_age) == ("私の", True, 7)
    assert baseline.config.soinn.max_age == 50


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        f"# 実験の設定\n---\n{CLEAN}\n\n".encode(),
        CLEAN.replace("0.001", "1e-3").encode(),
        CLEAN.replace("range(3)", "[0, 01, 2, 2]").encode(),
        CLEAN.replace("[baseline, p1+p2]", "baseline, p1+p2").encode(),
        CLEAN.replace("q.learning_rate", "q:\n    learning_rate").encode(),
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    (tmp_path / "clean.yaml").write_text(CLEAN)
    (tmp_path / "実験 1.yml").write_bytes(content)
    assert names(tmp_path / "実験 1.yml") == names(tmp_path / "clean.yaml")


def test_every_learner_has_a_config_file():
    assert {path.stem for path in shipped("conf").glob("learner/*.yaml")} == set(LEARNER_SETTINGS)
