PYTHON ?= python3
BIN := .venv/bin

# Packages are installed uncompiled, which is quicker, so Python must cache what it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo docs embed test test-slow test-further lint lock

demo: .venv/installed
	$(BIN)/demur demo

# Two test processes fill two cores, so BLAS gets no threads of its own. A file's tests share their fixtures.
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2

test: .venv/installed
	$(PYTEST) --dist loadfile -m "not slow"

test-slow: .venv/installed
	$(PYTEST) --dist worksteal -m "slow and not further"

test-further: .venv/installed
	$(PYTEST) --dist loadfile -m further

# For the tests of real pretrained models. Without a GPU, point PIP_EXTRA_INDEX_URL at PyTorch's CPU builds.
embed: .venv/installed
	$(BIN)/pip install --quiet --no-compile torch==2.13.0
	$(BIN)/pip install --quiet --no-compile --constraint requirements.lock --editable ".[embed]"

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: .venv/installed
	rm -rf docs/generated
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs build/site

# Needs uv. Run after changing the dependencies in pyproject.toml.
lock:
	uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header --no-annotate \
		pyproject.toml --output-file requirements.lock

.venv/installed: pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --requirement requirements.lock --editable .
	touch $@
