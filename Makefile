# Each target installs what it needs in a virtual environment of its own.
PYTHON ?= python3
PYTEST = python -m pytest -q -n 2 --dist worksteal

EXTRAS_demo = plot
EXTRAS_neural-tangents = test,neural-tangents
EXTRAS_oldest = test
EXTRAS_peers = peers
EXTRAS_test = test,lint,doc
CONSTRAINTS = constraints.txt
.venv-oldest/installed: CONSTRAINTS = constraints-oldest.txt

.PHONY: demo test test-slow test-all test-oldest test-neural-tangents test-install \
	lint doc figures peers deployed
.PRECIOUS: .venv-%/installed

demo: .venv-demo/installed
	.venv-demo/bin/python examples/demo.py

test: .venv-test/installed
	.venv-test/bin/$(PYTEST) -m "not slow"

test-slow: .venv-test/installed
	.venv-test/bin/$(PYTEST) -m slow

test-all: .venv-test/installed
	.venv-test/bin/$(PYTEST)

test-oldest: .venv-oldest/installed
	.venv-oldest/bin/$(PYTEST)

test-neural-tangents: .venv-neural-tangents/installed
	REQUIRE_NEURAL_TANGENTS=1 .venv-neural-tangents/bin/python -m pytest -q \
		tests/test_neural_tangents.py

test-install:
	$(PYTHON) tests/check_install.py

lint: .venv-test/installed
	.venv-test/bin/ruff check
	.venv-test/bin/ruff format --check
	.venv-test/bin/mypy

doc: .venv-test/installed
	rm -rf doc/_build doc/generated
	.venv-test/bin/sphinx-build -q -W --keep-going doc doc/_build

# DATA is a folder of data sets; see doc/benchmarks.md.
figures: .venv-test/installed
	.venv-test/bin/python benchmarks/paper_figures.py $(DATA:%=--data %)

# calvera asks for torchvision and torchaudio, which only its own data sets use.
peers: .venv-peers/installed
	.venv-peers/bin/python -m pip install -q --no-deps calvera==1.0.2
	.venv-peers/bin/python benchmarks/peers.py $(DATA:%=--data %) \
		$(if $(ONLY),--only $(ONLY))

# PLAYERS chooses who plays; see benchmarks/deployed.py.
deployed: .venv-peers/installed
	.venv-peers/bin/python benchmarks/deployed.py $(DATA:%=--data %) \
		$(if $(ONLY),--only $(ONLY))

.venv-%/installed: setup.cfg $(wildcard constraints*.txt)
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/python -m pip install -q -c $(CONSTRAINTS) -e '.[$(EXTRAS_$*)]'
	touch $@
