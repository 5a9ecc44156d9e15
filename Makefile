# Each target does its own set-up: a virtualenv here, and the control plane in the user's cache.
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
PURE := tests/decisions tests/diagnostics

.PHONY: demo demo-training test test-quick test-e2e test-rest test-cluster chaos bundle lint bench bench-others bench-goodput generate

demo: $(INSTALLED)
	@$(BIN)/python -m scripts.demo

demo-training: $(INSTALLED)
	@$(BIN)/python -m scripts.demo_training

# The pure tests need a core, and the end-to-end ones mostly wait, so they overlap.
test: $(INSTALLED)
	@# Under PYTHONDONTWRITEBYTECODE, each process that a test starts would compile Piton again.
	@$(BIN)/python -m compileall -q operator
ifdef ARGS
	$(BIN)/pytest $(ARGS)
else
	@$(MAKE) --no-print-directory --jobs 2 --keep-going test-e2e test-rest
endif

# No control plane, and none of the long simulations.
test-quick: $(INSTALLED)
	$(BIN)/pytest -q --numprocesses auto $(PURE) $(ARGS)

test-e2e: $(INSTALLED)
	$(BIN)/pytest tests/e2e

test-rest: $(INSTALLED)
	nice -n 19 $(BIN)/pytest -q $(PURE) tests/simulation
	$(BIN)/pytest -q $(addprefix --ignore ,$(PURE) tests/simulation tests/e2e)

# The image and the chart on real kubelets. Needs root.
test-cluster: $(INSTALLED)
	@$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[cluster]'
	$(BIN)/python -m tests.cluster $(ARGS)

chaos: $(INSTALLED)
	$(BIN)/python -m tests.chaos $(ARGS)

bundle: $(INSTALLED)
	$(BIN)/python scripts/bundle.py $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	@$(BIN)/python -m benchmarks $(ARGS)

bench-others: $(INSTALLED)
	@$(BIN)/python -m benchmarks.decisions
	@$(BIN)/python -m benchmarks.failover
	@$(BIN)/python -m benchmarks.sharing
	@$(BIN)/python -m benchmarks.atlas_memory

bench-goodput: $(INSTALLED)
	@$(BIN)/python -m benchmarks.goodput $(ARGS)

generate: $(INSTALLED)
	$(BIN)/python scripts/generate_crds.py
	$(BIN)/python scripts/generate_reference.py
	$(BIN)/python scripts/generate_output_schema.py

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Piton needs Python 3.11 or later: try make PYTHON=python3.11")'
	@echo "Installing Piton and its tools into .venv"
	@$(PYTHON) -m venv .venv
	@$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[sandbox,dev]'
	@touch $@
