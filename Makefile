# Each target sets up what it needs in a local virtual environment. Pass pytest options in ARGS.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: test test-bounds lint bench bench-full clean
.PRECIOUS: $(VENV)/extra-%

test: $(VENV)/extra-test
	$(BIN)/pytest -n auto --dist loadfile $(ARGS)

# Kernels with bounds checks have cache keys of their own; the folder keeps them out of yours.
test-bounds: $(VENV)/extra-test
	NUMBA_BOUNDSCHECK=1 FASTPROX_CACHE_DIR=$(abspath $(VENV))/bounds-cache $(BIN)/pytest -n auto --dist loadfile $(ARGS)

lint: $(VENV)/extra-lint $(VENV)/extra-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# These two variables, where set, hold the peers' BLAS to an older processor's kernels.
# Naming the folder keeps pytest from taking a path in ARGS for the place of the tests.
BENCH := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/pytest bench --benchmark-only

bench: $(VENV)/extra-bench
	$(BENCH) $(ARGS)

bench-full: $(VENV)/extra-bench-full
	$(BENCH) --full $(ARGS)

$(VENV)/extra-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

clean:
	rm -rf $(VENV) plots/results
