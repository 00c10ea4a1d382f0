# Each target makes the environment that it needs, with nothing but Python 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SUITES ?=
# Tests and benchmarks start many processes, and each would otherwise compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test quick lint bench docs emulators

demo: $(VENV)/.base
	$(BIN)/guzzle demo

test: lint
	$(BIN)/pytest -p support.programs --numprocesses 2 --dist loadfile --durations 15

quick: $(VENV)/.dev
	$(BIN)/pytest -q --numprocesses 2 -m "not (slow or spark or postgres or browser)"

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.dev
	$(BIN)/python tools/write_reference.py

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(SUITES)

# The BigQuery and Cloud Storage emulators need other versions of DuckDB and sqlglot, and so their own environment.
emulators: .venv-emulators/.installed

.venv-emulators/.installed: tests/emulator-requirements.txt
	$(PYTHON) -m venv .venv-emulators
	.venv-emulators/bin/python -m pip install --quiet --no-deps --requirement $<
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: EXTRAS :=
$(VENV)/.dev: EXTRAS := [all,dev]
$(VENV)/.bench: EXTRAS := [all,dev,bench]
$(VENV)/.base $(VENV)/.dev $(VENV)/.bench: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.$(EXTRAS)'
	touch $@
