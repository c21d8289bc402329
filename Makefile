# Each target installs what it needs in a virtual environment of its own.
PYTHON ?= python3

EXTRAS_demo = plot
EXTRAS_peers = peers
EXTRAS_test = test,lint
EXTRAS_neural-tangents = test,neural-tangents

.PHONY: demo test test-neural-tangents lint figures peers
.PRECIOUS: .venv-%/installed

demo: .venv-demo/installed
	.venv-demo/bin/python examples/demo.py

test: .venv-test/installed
	.venv-test/bin/python -m pytest -q -n 2

test-neural-tangents: .venv-neural-tangents/installed
	REQUIRE_NEURAL_TANGENTS=1 .venv-neural-tangents/bin/python -m pytest -q \
		tests/test_neural_tangents.py

lint: .venv-test/installed
	.venv-test/bin/ruff check
	.venv-test/bin/ruff format --check
	.venv-test/bin/mypy

# DATA is a folder of data sets; see doc/benchmarks.md.
figures: .venv-test/installed
	.venv-test/bin/python benchmarks/paper_figures.py $(DATA:%=--data %)

peers: .venv-peers/installed
	.venv-peers/bin/python benchmarks/peers.py $(DATA:%=--data %)

.venv-%/installed: setup.cfg constraints.txt
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/python -m pip install -q -c constraints.txt -e '.[$(EXTRAS_$*)]'
	touch $@
