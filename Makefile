# Each target sets up its own environment. It needs only Python and make.
PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
# The tested versions. Empty this to take the newest that your Python allows.
CONSTRAINTS ?= constraints.txt
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet $(CONSTRAINTS:%=--constraint %) --editable

.PHONY: demo test lint pytest docs wheel reproduce benchmark

demo: $(VENV)/.product
	$(BIN)/suffice study catcher-grip --out runs/catcher-grip

test: lint pytest

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest: $(VENV)/.test
	$(BIN)/pytest --numprocesses 2 --dist loadfile

docs: $(VENV)/.test
	$(BIN)/pytest -m docs --numprocesses 2

wheel: | $(BIN)/python
	tests/installed.sh $(BIN)/python $(CONSTRAINTS)

reproduce: $(VENV)/.test
	$(BIN)/pytest -m slow --capture no

benchmark: $(VENV)/.product
	$(BIN)/python benchmarks/peers/run.py $(ONLY)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14))' || { echo "suffice needs Python 3.14. Name one: make PYTHON=/path/to/python"; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/.product: pyproject.toml $(CONSTRAINTS) | $(BIN)/python
	$(INSTALL) '.[play]'
	@touch $@

$(VENV)/.test $(VENV)/.lint: $(VENV)/.%: pyproject.toml $(CONSTRAINTS) | $(BIN)/python
	$(INSTALL) '.[$*]'
	@touch $@
