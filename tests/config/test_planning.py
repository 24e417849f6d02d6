import pytest

from dqn_dynamic.config.plan import differences
from dqn_dynamic.errors import BadInput
from dqn_dynamic.registry import COMPONENTS
from dqn_dynamic.version import shipped
from tests.commands import plan as planned

CLEAN = (
    "axes:\n  variant: [baseline, p1+p2]\n  seed: range(3)\nsettings:\n  q.learning_rate: 0.001\n"
)


def labels(*overrides, sweep="paper", **options):
    plan = planned(sweep, *overrides, **options)
    return [plan.label(arm) for arm in plan.arms]


def names(path):
    return [trial.name for trial in planned(path).trials]


def test_the_paper_sweep_is_the_papers_experiment():
    plan = planned("paper")
    switches = [(a.config.variant, a.config.p1, a.config.p2, a.config.episodes) for a in plan.arms]
    assert switches == [
        ("baseline", 0, 0, 5000),
        ("p1", 1, 0, 5000),
        ("p2", 0, 1, 5000),
        ("p1+p2", 1, 1, 5000),
    ]
    assert plan.seeds == list(range(10))


def test_overrides_replace_axes_and_add_new_ones():
    plan = planned("paper", "variant=baseline,p1", "seed=range(20)", "soinn.max_age=12,50")
    assert len(plan.trials) == 80
    assert plan.varying == ["variant", "soinn.max_age"]


def test_repeated_values_run_once():
    assert len(planned("paper", "seed=0,0,1,1.0", "variant=p1,p1", "episodes=1e3,1000").trials) == 2


@pytest.mark.parametrize(
    ("override", "values"),
    [
        ("q.epsilon=range(0.1,0.4,0.1)", [0.1, 0.2, 0.3]),
        ("soinn.max_age=sort(range(50,10,-15))", [20, 35, 50]),
        ("q.epsilon=sort(range(0,0.25,0.1),reverse=true)", [0.2, 0.1, 0.0]),
        ("soinn.max_age=int(range(1,3,0.5))", [1, 2]),
    ],
)
def test_ranges_are_exact(override, values):
    arms = planned("paper", "variant=p1", override).arms
    assert [arm.settings[override.partition("=")[0]] for arm in arms] == values


def test_an_entry_builds_on_the_variant_of_its_name(tmp_path):
    text = "axes: {variant: [baseline, p1]}\nvariants: {p1: {q.learning_rate: 0.03}}"
    (tmp_path / "x.yaml").write_text(text)
    arms = planned(tmp_path / "x.yaml").arms
    assert [arm.config.variant for arm in arms] == ["baseline", "p1"]
    assert differences(arms)[1] == {"q.learning_rate": "0.03", "p1": "true"}


def test_a_label_never_hides_what_an_arm_is():
    arms = labels("variant=baseline,256 nodes", sweep="sparsity")
    assert arms == ["baseline with p1=true, p2=true", "256 nodes"]
    assert labels("variant=p1", "p2=true") == ["p1 with p2=true"]
    assert labels("variant=256 nodes", "soinn.max_nodes=9", sweep="sparsity") == [
        "256 nodes with soinn.max_nodes=9"
    ]
    assert labels("episodes=9", sweep="strong") == ["patches", "raw, 2 planes", "raw, 4 planes"]


def test_anchors_and_interpolations_in_a_sweep_file(tmp_path):
    (tmp_path / "x.yaml").write_text(
        "slow: &slow {q: {learning_rate: 0.002}, p1: true}\n"
        "settings: {rate: 0.2, q.epsilon: '${rate}', q.alpha: '${.epsilon}'}\n"
        "variants:\n  a: *slow\n  b: {<<: *slow, p1: false}\n"
    )
    a, b = (arm.config for arm in planned(tmp_path / "x.yaml").arms)
    assert a.p1
    assert not (b.p1)
    assert b.q.learning_rate == 0.002
    assert b.q.epsilon == 0.2
    assert b.q.alpha == 0.2


def test_an_interpolation_bomb_is_refused():
    keys = [f"k{n}='" + f"${{k{n + 1}}}" * 9 + "'" for n in range(12)]
    with pytest.raises(BadInput, match="limit of 1,000 interpolations"):
        planned("paper", *keys, "k12=x")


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
    baseline, own = planned("paper", "variant=baseline,私の", config_dir=folder).arms
    assert own.config.variant == "私の"
    assert own.config.p1
    assert own.config.soinn.max_age == 7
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


@pytest.mark.parametrize("kind", COMPONENTS)
def test_every_component_has_a_config_file(kind):
    files = {path.stem for path in shipped("conf").glob(f"{kind}/*.yaml")}
    assert files == COMPONENTS[kind].keys() - {"own"}  # A user's class brings its own file.


def test_listed_pairs_outlast_overrides_that_leave_out_other_arms():
    plan = planned("acceptance", "variant=p2,p1,loose p1+p2")
    assert plan.compare.reference == {"loose p1+p2": "p1"}
    assert "leave out the comparison of p2 with baseline" in plan.introduction()
