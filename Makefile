PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint install

demo: .venv/runtime
	$(BIN)/deepcross demo

test: install
	$(BIN)/pytest -q -n 2

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

# The demo needs no extras and no test tools.
.venv/runtime: PACKAGE := .
.venv/installed: PACKAGE := .[dev]
.venv/runtime .venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable "$(PACKAGE)"
	touch .venv/runtime $@
