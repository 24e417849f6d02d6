PYTHON ?= python3
PYTEST_MARKS ?= not cluster
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: sweep test test-all lint behaviours test-cluster soak bench

sweep: .venv/.installed
	$(BIN)/dqn-dynamic sweep paper --settle

test: lint
	$(BIN)/pytest --numprocesses 2 --dist worksteal

# With the slower tests, which start and kill processes and drive a browser.
test-all: lint
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m '$(PYTEST_MARKS)'

# After a change to the training code that is meant to keep its results. See docs/extending.md.
behaviours: .venv/.installed-test
	$(BIN)/python -m tests.golden

lint: .venv/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs root on Debian. The servers run in network namespaces of the tests' own.
test-cluster: .venv/.installed-test .venv/.installed-postgres
	tests/cluster/install.sh slurm-wlm munge postgresql iproute2 texlive-latex-recommended
	$(BIN)/pytest -m cluster --numprocesses 2 --dist loadfile

soak: .venv/.installed-test
	$(BIN)/python -m tests.soak
	HISTORIES=40 $(BIN)/pytest -m slow tests/store/test_random_histories.py

bench: .venv/.installed-bench
	$(BIN)/python -m benchmarks

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	$(BIN)/python -m compileall -q dqn_dynamic
	touch $@

.venv/.installed-%: .venv/.installed
	$(INSTALL) --editable '.[$*]'
	touch $@
