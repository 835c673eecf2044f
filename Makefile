PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
BASE_IMAGE := tritoncheck-base:bookworm

# Each run is a new Python process, which takes twice as long to start without bytecode.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test quick lint prove bench setup base-image engine-images

run: setup
	$(BIN)/pytest -n auto $(ARGS)

# Each of the many processes that import NumPy would otherwise spin up a thread for each core.
test quick prove: export OPENBLAS_NUM_THREADS := 1

# pip, mmdebstrap and mypy each use only one core, and a slow test spends about half of its time waiting for a server.
test:
	$(MAKE) --no-print-directory --jobs 2 --output-sync base-image lint quick
	$(MAKE) --no-print-directory --jobs 2 prove engine-images
	$(BIN)/pytest tests -m slow -n 6 --maxschedchunk 1 $(ARGS)

quick: setup
	$(BIN)/pytest tests -m "not slow" -q -n 2 --dist worksteal --cov

prove: setup
	$(BIN)/tritoncheck prove --allow-missed-races

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

bench: setup base-image
	$(BIN)/python -m uv pip install --quiet --python $(BIN)/python testcontainers onnx safetensors
	$(BIN)/python benchmarks/process.py
	$(BIN)/python benchmarks/containers.py $(BASE_IMAGE)
	$(BIN)/python benchmarks/streaming.py
	$(BIN)/python benchmarks/commands.py
	$(BIN)/python benchmarks/outputs.py
	$(BIN)/python benchmarks/scheduling.py
	$(BIN)/python benchmarks/report.py
	$(BIN)/python benchmarks/diagnose.py
	$(BIN)/python benchmarks/own_models.py
	$(BIN)/python benchmarks/under_load.py
	$(BIN)/python benchmarks/upgrades.py
	$(BIN)/python benchmarks/reading_samples.py
	$(BIN)/python benchmarks/recording.py

base-image:
	@tests/base-image.sh

# A test would build its own, while others wait for it.
engine-images: setup base-image
	@cd tests && ../$(BIN)/python -m engines.images

setup: $(INSTALLED)

$(INSTALLED): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null || \
		{ echo "tritoncheck needs Python 3.10 or later. Install it (apt-get install python3), or name one: make PYTHON=python3.12"; exit 1; }
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv >/dev/null || \
		{ echo "tritoncheck needs Python's venv module: apt-get install python3-venv"; exit 1; }
	@echo "Installing tritoncheck into .venv (once)"
	@$(BIN)/pip install --quiet --disable-pip-version-check --no-compile --editable '.[dev]'
	@touch $@
