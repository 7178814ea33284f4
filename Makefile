PYTHON ?= python3
# An older Python for the benchmark's peers. Without it, bench/peers.py looks for one.
PEERS_PYTHON ?=
BENCH_ARGS ?= --publish

.PHONY: python demo test lint docs fuzz compat install-check bench bench-quick clean

python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 15) or sys.exit("fastcluster_jit needs Python 3.15 or later, and $(PYTHON) is %d.%d. Name a newer one, as in: make test PYTHON=python3.15" % sys.version_info[:2])'

# Each environment is built on first use, and again when its Python or its requirements change.
.venv/.python .venv-bench/.python: .python-version | python
	$(PYTHON) -m venv --clear $(@D)
	touch $@

.venv/.demo .venv/.test: .venv/.%: pyproject.toml .venv/.python
	.venv/bin/pip install --quiet --editable ".[$*]"
	touch $@

.venv-bench/.bench: pyproject.toml .venv-bench/.python
	.venv-bench/bin/pip install --quiet --editable ".[bench]"
	touch $@

.venv-peers/.peers: bench/peers.py | .venv-bench/.bench
	.venv-bench/bin/python -m bench.peers $(PEERS_PYTHON)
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

docs: .venv/.test
	.venv/bin/python docs/write_api.py

fuzz: .venv/.test
	NUMBA_BOUNDSCHECK=1 .venv/bin/pytest --numprocesses auto --quiet tests/fuzz.py

compat: .venv/.test
	.venv/bin/python -m compat

install-check: python
	PYTHON=$(PYTHON) .ci/install-check

bench: .venv-bench/.bench .venv-peers/.peers
	.venv-bench/bin/pytest bench $(BENCH_ARGS)

bench-quick: .venv-bench/.bench .venv-peers/.peers
	.venv-bench/bin/pytest bench --quick

clean:
	rm -rf .venv .venv-bench .venv-peers
