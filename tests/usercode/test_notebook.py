"""Code that is typed into a real IPython shell gives what it gives there, or is refused."""

import sys

import pytest
from IPython.core.interactiveshell import InteractiveShell

import dqn_dynamic as dqn
from dqn_dynamic.config.own_code import OwnCode, freeze
from dqn_dynamic.usercode.loading import load
from tests.commands import QUICK, hashes, table
from tests.stored_sweeps import stored_sweep

ONE = ("variant=baseline", "seed=0", *QUICK)


@pytest.fixture
def notebook(tmp_path, monkeypatch):
    """Runs cells, and returns the `f` that they define."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    monkeypatch.syspath_prepend(tmp_path)
    shell = InteractiveShell()

    def run(*cells):
        for cell in ("import dqn_dynamic as dqn, functools, numpy as np", *cells):
            shell.run_cell(cell, store_history=True).raise_error()
        return shell.user_ns["f"]

    yield run
    sys.modules.pop("helper", None)


WRAPPER = """
def times(factor):
    def decorate(function):
        @functools.wraps(function)
        def wrapper(model): return factor * function(model)
        return wrapper
    return decorate
"""
FACTORY = "def make(k):\n    def add(x): return x + k\n    return add"
OPTIONS = "class Options:\n    scale = 1\n    def get(self): return self.scale"


@pytest.mark.parametrize(
    "cells",
    [
        ["def f(model): return 3", "dqn.measure(f)"],
        ["W = np.arange(6.0).reshape(2, 3) / 7", "@dqn.measure\ndef f(model): return W[1].sum()"],
        ["W = np.arange(6).reshape(2, 3).T", "@dqn.measure\ndef f(model): return W.ravel('K')[1]"],
        ["K = np.float32(0.1)", "@dqn.measure\ndef f(model): return float(K * 3)"],
        [FACTORY, "one = make(1)", "@dqn.measure\ndef f(model): return one(1)"],
        [WRAPPER, "@dqn.measure\n@times(5)\ndef f(model): return 2"],
        [OPTIONS, "@dqn.measure\ndef f(model): return Options().get()"],
        ["@functools.cache\ndef g(): return 4", "@dqn.measure\ndef f(model): return g()"],
        ["@dqn.measure\ndef g(model): return 4", "@dqn.measure\ndef f(model): return g(model)"],
    ],
)
def test_what_is_frozen_gives_the_live_value(notebook, cells):
    live = notebook(*cells)
    frozen = load(freeze([live]))
    assert list(frozen) == ["f"]
    assert frozen["f"](None) == live(None)


@pytest.mark.parametrize(
    "cells",
    [
        [FACTORY, "a, b = make(1), make(20)", "@dqn.measure\ndef f(model): return a(0) + b(0)"],
        [WRAPPER, "def f(model): return 2", "f = dqn.measure(times(5)(f))"],
        [WRAPPER, "k = 5", "@dqn.measure\n@times(k)\ndef f(model): return 2", "k = 6"],
        ["for k in (1, 2):\n    if k == 1:\n        @dqn.measure\n        def f(m, n=k): return n"],
        [OPTIONS, "Options.scale = 5", "@dqn.measure\ndef f(model): return Options.scale"],
        ["class Options:\n    scale = 1", "@dqn.measure\ndef f(model): return Options.scale"],
        ["k = 1", "@dqn.measure\ndef f(model): return globals().get('k', 0)"],
        ["rng = np.random.default_rng()", "@dqn.measure\ndef f(model): return rng.random()"],
        ["M = np.ma.array([1, 9], mask=[0, 1])", "@dqn.measure\ndef f(model): return M.sum()"],
        ["f = dqn.measure(lambda model: 1)"],
    ],
)
def test_what_cannot_be_frozen_exactly_is_refused_with_the_way_out(notebook, cells):
    with pytest.raises(dqn.BadInput, match="%%writefile"):
        OwnCode(freeze([notebook(*cells)]))


def test_a_module_that_a_cell_imports_is_frozen_as_its_file_is_now(notebook, tmp_path):
    (tmp_path / "helper.py").write_text("def number(): return 1")
    live = notebook("import helper", "@dqn.measure\ndef f(model): return helper.number()")
    for number in (1, 22):
        (tmp_path / "helper.py").write_text(f"def number(): return {number}")
        stored_sweep(tmp_path, *ONE, code=live)
        assert float(table(tmp_path)[0]["f"]) == number
    assert live(None) == 1  # The notebook's own module is left as it was.


def test_a_network_class_from_a_cell_trains_as_it_does_from_a_file(notebook, tmp_path):
    cells = [
        "from torch import nn",
        """class Net(nn.Module):
    def __init__(self, outputs):
        super().__init__()
        self.layer = nn.Linear(256, outputs)
    def forward(self, x):
        return self.layer(x.flatten(1))""",
        "@dqn.network\ndef f(shape, outputs): return Net(outputs)",
    ]
    (tmp_path / "net.py").write_text("\n".join(["import dqn_dynamic as dqn", *cells]))
    words = ("learner=cnn", "torch.network=f", "seed=0", "episodes=3", QUICK[1])
    stored_sweep(tmp_path / "cell", *words, code=notebook(*cells))
    stored_sweep(tmp_path / "file", *words, code="net.py")
    assert hashes(tmp_path / "cell") == hashes(tmp_path / "file") != []
