# Each target makes the environment that it needs, with nothing but Python 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SUITES ?=
PINS ?= serverless-4
PINNED_TESTS := tests/config/test_files.py tests/config/test_parameters.py tests/config/test_every_kind.py tests/engines/test_table_rules.py tests/engines/test_deletion_vectors.py tests/widgets/test_running.py tests/bundles/test_generating.py \
	tests/behaviour/test_repair.py tests/jobs/test_external.py::test_databricks_runs_are_followed_to_their_end_or_cancelled
# Tests and benchmarks start many processes, and each would otherwise compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test quick lint bench docs static emulators databricks

demo: $(VENV)/.base
	$(BIN)/guzzle demo

test: lint
	$(BIN)/pytest -p support.programs --numprocesses 2 --dist loadfile --durations 15

quick: $(VENV)/.dev
	$(BIN)/pytest -q --numprocesses 2 -m "not (slow or spark or postgres or mariadb or browser)"

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.dev
	$(BIN)/python tools/write_reference.py

# The custom widgets' JavaScript is committed, so only a change to widgets/browser needs Node.
static:
	cd widgets/browser && npm install --silent && node build.js

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(SUITES)

# The BigQuery and Cloud Storage emulators need other versions of DuckDB and sqlglot, and so their own environment.
emulators: .venv-emulators/.installed

.venv-emulators/.installed: tests/emulator-requirements.txt
	$(PYTHON) -m venv .venv-emulators
	.venv-emulators/bin/python -m pip install --quiet --no-deps --requirement $<
	touch $@

# The base install, beside the versions that a Databricks compute ships and will not upgrade. Publishing needs more.
databricks:
	$(PYTHON) -m venv .venv-$(PINS)
	.venv-$(PINS)/bin/python -m pip install --quiet --requirement tests/databricks_pins/$(PINS).txt --editable . pytest
	.venv-$(PINS)/bin/pytest -q -m "not (spark or postgres or browser)" -k "not is_published" $(PINNED_TESTS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: EXTRAS :=
$(VENV)/.dev: EXTRAS := [all,dev]
$(VENV)/.bench: EXTRAS := [all,dev,bench]
$(VENV)/.base $(VENV)/.dev $(VENV)/.bench: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.$(EXTRAS)'
	touch $@
