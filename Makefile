PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
# pip compiles what it copies, but not sources that it installs in place, and every start would pay for that.
COMPILE := $(BIN)/python -m compileall -q solver service client

.PHONY: serve test lint openapi constraints wheel

serve: .venv/installed
	$(BIN)/stopwise serve $(ARGS)

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/hadolint Dockerfile

openapi: .venv/installed
	$(BIN)/python -m stopwise_service.api.app > .venv/openapi.json
	mv .venv/openapi.json openapi/openapi.json

# Pins what is installed now. To move a pin: pip install --upgrade NAME, make constraints, make test.
constraints:
	$(BIN)/python -m pip freeze --exclude-editable > constraints.txt

wheel: .venv/installed-dev
	$(BIN)/python -m build

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	$(COMPILE)
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev]'
	$(COMPILE)
	touch $@ .venv/installed
