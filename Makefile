# Each target installs what it needs in a virtual environment of its own.
PYTHON ?= python3

EXTRAS_demo = plot
EXTRAS_test = test,lint

.PHONY: demo test lint
.PRECIOUS: .venv-%/installed

demo: .venv-demo/installed
	.venv-demo/bin/python examples/demo.py

test: .venv-test/installed
	.venv-test/bin/python -m pytest -q -n 2

lint: .venv-test/installed
	.venv-test/bin/ruff check
	.venv-test/bin/ruff format --check
	.venv-test/bin/mypy

.venv-%/installed: setup.cfg constraints.txt
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/python -m pip install -q -c constraints.txt -e '.[$(EXTRAS_$*)]'
	touch $@
