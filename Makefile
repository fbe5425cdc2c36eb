PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# uv finds or downloads the Python that .python-version names. Any python3 can install uv.
UV_VENV := $(abspath $(VENV))-uv
UV := $(UV_VENV)/bin/uv
INSTALL := $(UV) pip install --python $(BIN)/python --constraints constraints.txt --editable

PYTEST := $(BIN)/python -m pytest -q -n 2 --dist loadfile --no-loadscope-reorder
# mypy and import-linter name a module by its path, so they check a copy in the installed layout.
LINT_ROOT := build/lint

.PHONY: demo test test-fast lint gpu pins

demo: $(VENV)/.installed
	$(BIN)/electra-jax run --out runs/demo

test: $(VENV)/.installed-for-tests
	$(PYTEST)

test-fast: $(VENV)/.installed-for-tests
	$(PYTEST) -m "not slow"

lint: $(VENV)/.installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf $(LINT_ROOT) && mkdir -p $(LINT_ROOT)
	cp -Rp electra_jax pyproject.toml $(LINT_ROOT) && cp -Rp corpus eval $(LINT_ROOT)/electra_jax
	cd $(LINT_ROOT) && $(abspath $(BIN))/mypy --cache-dir $(CURDIR)/.mypy_cache
	cd $(LINT_ROOT) && $(abspath $(BIN))/lint-imports --no-cache

# make gpu TEXT=articles.jsonl PAIRS=pairs.csv, in an environment with CUDA builds of JAX and PyTorch.
gpu:
	PYTHON=$(BIN)/python benchmarks/gpu.sh "$(TEXT)" "$(PAIRS)"

pins: | $(UV)
	$(UV) pip compile pyproject.toml --extra test --universal --upgrade --quiet \
		--no-header --no-annotate --output-file constraints.txt

# From /, because here pyenv would refuse to start python3 without the version in .python-version.
$(UV):
	cd / && $(if $(findstring /,$(PYTHON)),$(abspath $(PYTHON)),$(PYTHON)) -m venv $(UV_VENV)
	$(UV_VENV)/bin/python -m pip install --quiet --constraint constraints.txt uv

$(BIN)/python: | $(UV)
	$(UV) venv --quiet --seed $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python $(UV)
	$(INSTALL) .
	touch $@

$(VENV)/.installed-for-tests: pyproject.toml constraints.txt | $(BIN)/python $(UV)
	$(INSTALL) '.[test]'
	touch $@ $(VENV)/.installed
