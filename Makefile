PYTHON ?= python3
BENCH_ARGS ?= --publish

.PHONY: demo test lint fuzz compat install-check bench bench-quick clean

# Each environment is built on first use, and again when pyproject.toml changes.
.venv/.%: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --editable ".[$*]"
	touch $@

.venv-bench/.bench: pyproject.toml
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install --quiet --editable ".[bench]"
	touch $@

demo: .venv/.demo
	.venv/bin/python examples/demo.py

test: lint
	.venv/bin/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: .venv/.test
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

fuzz: .venv/.test
	NUMBA_BOUNDSCHECK=1 .venv/bin/pytest --numprocesses auto --quiet tests/fuzz.py

compat: .venv/.test
	.venv/bin/python -m compat

install-check:
	PYTHON=$(PYTHON) .ci/install-check

bench: .venv-bench/.bench
	.venv-bench/bin/pytest bench $(BENCH_ARGS)

bench-quick: .venv-bench/.bench
	.venv-bench/bin/pytest bench --quick

clean:
	rm -rf .venv .venv-bench
