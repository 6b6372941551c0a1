PYTHON ?= python3
BIN := .venv/bin

# Packages are installed uncompiled, which is quicker, so Python must cache what it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint lock

demo: .venv/installed
	$(BIN)/demur demo

# Two test processes fill two cores, so BLAS gets no threads of its own.
test: .venv/installed
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Needs uv. Run after changing the dependencies in pyproject.toml.
lock:
	uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header --no-annotate \
		pyproject.toml --output-file requirements.lock

.venv/installed: pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --requirement requirements.lock --editable .
	touch $@
