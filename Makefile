PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
# pip compiles what it copies, but not sources that it installs in place, and every start would pay for that.
COMPILE := $(BIN)/python -m compileall -q -j 0 solver service client
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile

.PHONY: serve test test-slow kernels lint openapi constraints lowest wheel

serve: .venv/installed
	$(BIN)/stopwise serve $(ARGS)

test: lint kernels
	$(PYTEST) -m 'not slow' $(ARGS)

# The rest of the tests: faults, PostgreSQL, Dask, the browser, the wheels and the manual's snippets.
test-slow: kernels .venv/generator
	$(PYTEST) -m slow $(ARGS)

kernels: .venv/installed-dev
	$(BIN)/stopwise compile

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

# Runs the tests with every dependency at its lower bound in pyproject.toml.
lowest:
	$(PYTHON) -m venv --clear .venv/lowest
	grep -oE '[A-Za-z0-9-]+(\[[a-z]+\])?>=[0-9.]+' pyproject.toml | sed -E 's/(\[.*\])?>=/==/' > .venv/lowest/bounds.txt
	.venv/lowest/bin/pip install --quiet --constraint .venv/lowest/bounds.txt --editable '.[dev]'
	.venv/lowest/bin/pytest --numprocesses 2 --dist loadfile -k 'not the_stored_document_is_current' $(ARGS)

wheel: .venv/installed-dev
	$(BIN)/python -m build
	$(BIN)/python -m build --wheel --outdir dist client

# It caps the versions of libraries that Stopwise uses, so it has an environment to itself.
.venv/generator: | $(BIN)/python
	$(PYTHON) -m venv $@
	$@/bin/pip install --quiet openapi-python-client==0.29.1 || { rm -r $@; exit 1; }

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
