PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python

# Packages are installed uncompiled, which is quicker, so Python must cache what it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo docs embed test test-quick lint lock

demo: .venv/installed
	$(BIN)/demur demo

# Two test processes fill two cores, so native code gets no threads of its own. A file's tests share their fixtures
# and simulations, so they stay in one process. tests/conftest.py puts the files in order.
# glibc keeps freed memory for the next array, which would otherwise fault its pages in anew.
PYTEST := OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 MALLOC_TRIM_THRESHOLD_=268435456 MALLOC_MMAP_THRESHOLD_=33554432 \
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

test: .venv/installed
	$(PYTEST) --durations 20

test-quick: .venv/installed
	$(PYTEST) -m "not slow"

# For the tests of real pretrained models. Without a GPU, point PIP_EXTRA_INDEX_URL at PyTorch's CPU builds.
embed: .venv/installed
	$(BIN)/pip install --quiet --no-compile --no-deps torch==2.13.0
	$(INSTALL) --constraint requirements.lock --editable ".[embed]"

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: .venv/installed
	rm -rf docs/generated
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs build/site

# Run after changing the dependencies in pyproject.toml.
lock: .venv/installed
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header --no-annotate \
		pyproject.toml --output-file requirements.lock

.venv/installed: pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements.lock uv
	$(INSTALL) --requirement requirements.lock --editable .
	touch $@
