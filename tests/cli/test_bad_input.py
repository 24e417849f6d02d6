"""Each refusal exits 2 with one message, before anything is written."""

import socket
from contextlib import chdir

import pytest

from dqn_dynamic.cluster.environment import free_port
from tests.commands import Launch
from tests.commands import command as run_command

BOMB = "a0: &a0 [1]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(9)
)


def refused(folder, *args):
    before = set(folder.rglob("*"))
    with chdir(folder):
        ended = run_command(*args)
    assert ended.exit_code == 2, ended.output
    assert ended.output.count("\n") == 1, ended.output
    assert set(folder.rglob("*")) == before
    assert "ss#1" not in ended.output
    return ended.output


def test_a_refusal_is_the_exit_code_of_the_process(tmp_path):
    words = ("sweep", "learner=cnn", "device=cuda")
    launch = Launch(*words, cwd=tmp_path, env={"CUDA_VISIBLE_DEVICES": ""})
    assert launch.exit_code() == 2
    assert launch.output == "error: device=cuda, but torch finds no GPU on this machine.\n"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("sweep sed=3", "Did you mean seed?"),
        ("sweep +sed=3", "Did you mean seed?"),
        ("sweep max_age=3", "Did you mean soinn.max_age?"),
        ("sweep variant=p1p2", "Did you mean p1+p2?"),
        ("sweep papr", "Did you mean paper?"),
        ("sweep update.rule=centered", "Did you mean centred?"),
        ("sweep episodes=many", "episodes cannot be 'many'"),
        ("sweep episodes=true", "episodes cannot be true"),
        ("sweep q.epsilon=nan", "q.epsilon cannot be nan"),
        ("sweep q.epsilon=0.1,2", "less than or equal to 1"),
        ("sweep seed=0,-1", "seed cannot be -1"),
        ("sweep seed=0..4", "'seed=range(0,5)'"),
        ("sweep seed=1-5", "'seed=range(1,6)'"),
        ("sweep variant=p1, p2", "variant=p1,p2"),
        ("sweep seed=1 seed=2", "given twice"),
        ("sweep seed=", "no values"),
        ("sweep seed=range(0)", "no values"),
        ("sweep seed=range(0,5,0)", "cannot read the values of seed"),
        ("sweep seed=shuffle(range(1000000000000))", "100,000"),
        ("sweep seed=range(9999) soinn.max_age=range(1,999)", "100,000"),
        ("sweep episodes=1e12", "10000000"),
        ("sweep soinn.inputs=[disks]", "Did you mean discs?"),
        ("sweep learner=cnn variant=p1", "no effect"),
        ("sweep learner=cnn cnn.replay=10 cnn.batch=100", "nothing would be learned"),
        ("sweep learner=patches q.afterstates=false", "needs q.afterstates=true"),
        ("sweep --workers 0", "--workers"),
        ("sweep --worker-count 2", "Did you mean --workers?"),
        ("sweep --episodes 60", "Settings take no dashes"),
        ("sweep idea.py", "as --code idea.py"),
        ("sweep lr=0.1", "`dqn-dynamic settings` lists them"),
        ("sweep soinn.inputs=discs", "such as [a,b]"),
        ("settings epsilom", "Did you mean q.epsilon?"),
        ("sweep --out /dev/null/runs", "Cannot write to --out"),
        ("sweep --out /tmp/ray/results", "Ray's temp folder"),
        ("sweep --tracking-uri mlruns", "tracking URI"),
        ("sweep --config-dir nowhere", "not a folder"),
        ("sweep hydra/launcher=ray", "dqn-dynamic submit"),
        ("sweep +hydra.sweeper.params.seed=1", "`axes:`"),
        ("sweep q.gamma=${q.epsilon} q.epsilon=${q.gamma}", "q.gamma → q.epsilon → q.gamma"),
        ("sweep q.gamma=${nothing}", "cannot resolve q.gamma"),
        ("sweep network.hidden=${seed}", "cannot depend on the seed"),
        ("sweep ~seed", "only a group"),
        ("sweep --name ../up", "cannot be named"),
        ("sweep --measure wins", "no measure wins"),
        ("sweep --reference p3", "no arm p3"),
        ("sweep --margin 1", "point is 0.01"),
        ("sweep --max-seeds 50", "--settle"),
        ("sweep --settle --max-seeds 5", "the 10 seeds listed"),
        ("sweep --precision 0.01", "--settle"),
        ("sweep --style nothing.mplstyle", "Cannot read"),
        ("sweep --settle variant=p1", "two arms"),
        ("sweep seed=range(5000) --workers 5000", "workers fit"),
        ("sweep --tracking-uri http://ann:p@ss#1@127.0.0.1", "Percent-encode"),
        ("inspect f5--d6", "a pass, is not legal"),
        ("train seed=1,2", "Use `sweep`"),
        ("swep", "Did you mean sweep?"),
        (f"inspect {'.' * 27}12......21{'.' * 27}", "is not a list of moves"),
        (f"inspect {'.' * 64}", "is not a list of moves"),
        ("inspect 4.4.5. --game connect_four", "ddc for Connect Four"),
        ("inspect f5f5", "Move 2, 'f5', is not legal"),
        ("evaluate nothing.npz", "neither a file"),
        ("status", "no sweeps in runs"),
        ("submit slurm sed=1", "Did you mean seed?"),
        ("submit slurm --time soon", "--time"),
        ("submit ray --address http://127.0.0.1:9", "absolute path"),
    ],
)
def test_arguments(tmp_path, command, message):
    assert message in refused(tmp_path, *command.split())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"axes:\n  seed: [0, 1\n", "mine.yaml, line 3: broken YAML"),
        (b"axes:\n\tseed: 0\n", "has a tab"),
        ("axes:\n  seed:\u3000[0]\n  variant: p1\n".encode(), "special space"),
        (b"axes:\n  seed: []\n", "line 2: seed has no values"),
        (b"axes:\n  seed: 0\n  seed: 1\n", "line 3: seed is given twice"),
        (b"axes:\n  seed: 0..4\n", "range(0,5)"),
        (b"axes:\n  seed: 1\nsettings:\n  seed: 2\n", "line 4: seed is also an axis"),
        (b"axis:\n  seed: 0\n", "Did you mean axes?"),
        (b"episodes: 60\n", "Put it under `settings:`"),
        (b"settings:\n  soinn:\n    max_age: -1\n", "line 3: soinn.max_age cannot be -1"),
        (b"axes: &a\n  seed: *a\n", "inside its own anchor"),
        (BOMB.encode(), "limit of 200,000 values"),
        (b"hydra:\n  sweeper:\n    params: {seed: 1}\n", "`axes:`"),
        (b"compare:\n  measures: x\n", "line 2: `compare` has no measures"),
        (b"question: !!python/name:os.system\n", "broken YAML"),
        ("# 実験\n".encode("shift_jis"), "UTF-8"),
        (b"", "empty"),
        pytest.param(b"#" * 300_000, "limit", id="huge"),
    ],
)
def test_files(tmp_path, content, message):
    (tmp_path / "mine.yaml").write_bytes(content)
    assert message in refused(tmp_path, "sweep", "mine.yaml")


@pytest.mark.slow
def test_addresses_where_no_ray_listens(tmp_path):
    closed = f"127.0.0.1:{free_port('127.0.0.1')}"
    assert "Cannot reach" in refused(tmp_path, "sweep", "--address", closed)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        assert "Cannot join" in refused(tmp_path, "sweep", "--address", address)
