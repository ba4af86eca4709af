# Each target sets up what it needs, in .venv and .cache.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH):/usr/sbin
# Without bytecode, the sandbox's read-only imports are several times slower.
unexport PYTHONDONTWRITEBYTECODE

WITH_MODEL := $(BIN)/python scripts/sandboxes.py any $(BIN)/python scripts/local_model.py
WITH_ENGINE := $(BIN)/python scripts/sandboxes.py all

.PHONY: demo lab test test-all test-oldest test-quick lint bench bench-trust bench-model bench-review setup tools

demo: .venv/demo.installed
	@$(WITH_MODEL) python scripts/demo.py .cache/demo.ipynb

lab: .venv/demo.installed
	@scripts/labextension.sh install || echo "==> No Lab extension without Node 20: insert code with %agent insert."
	@$(WITH_MODEL) --no-wait jupyter lab --notebook-dir notebooks notebooks/demo.ipynb $(if $(filter 0,$(shell id -u)),--allow-root) $(ARGS)

test: setup
	$(WITH_ENGINE) scripts/test.sh $(ARGS)

test-all: setup
	TEST_ALL=1 $(WITH_ENGINE) scripts/test.sh $(ARGS)
	$(if $(ARGS),,$(WITH_ENGINE) python scripts/oldest.py)

test-oldest: setup
	$(WITH_ENGINE) python scripts/oldest.py $(ARGS)

test-quick: .venv/dev.installed
	$(BIN)/pytest -n 2 -m "not heavy" $(ARGS)

lint: .venv/dev.installed
	ruff check .
	ruff format --check .
	mypy
	scripts/labextension.sh check

bench: setup
	$(WITH_ENGINE) python benchmarks/speed.py $(ARGS)

bench-trust: .venv/dev.installed
	$(BIN)/python scripts/sandboxes.py any python benchmarks/trust.py $(ARGS)
	$(BIN)/python scripts/sandboxes.py any python benchmarks/drift.py

bench-model: .venv/dev.installed
	@$(WITH_MODEL) python benchmarks/model.py $(ARGS)

bench-review: .venv/dev.installed
	@$(WITH_MODEL) python benchmarks/review.py $(ARGS)

setup:
	@$(MAKE) --no-print-directory --silent --jobs=2 .venv/dev.installed tools

tools:
	@scripts/test-tools.sh

.venv/%.installed: pyproject.toml
	@echo "==> Installing Python packages into .venv."
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@$(BIN)/pip install -qq --editable ".[$*]"
	@touch $@
