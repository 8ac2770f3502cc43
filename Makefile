PYTHON ?= python$(shell cat .python-version)
PEER_PYTHON ?= python3.11
BIN := .venv/bin
PEER := .venv-sample-factory
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: train test test-slow bench-setup bench bench-learning

train: .venv/.core
	$(BIN)/a3c train cartpole

test: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -n 2 --dist worksteal

test-slow: .venv/.dev
	$(BIN)/pytest -m slow

bench-setup: .venv/.bench $(PEER)/.built

bench: bench-setup
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.baselines
	$(BIN)/python -m benchmarks.acting
	$(BIN)/python -m benchmarks.serving
	$(BIN)/python -m benchmarks.commands

bench-learning: .venv/.box2d
	$(BIN)/python -m benchmarks.methods
	$(BIN)/python -m benchmarks.garic
	$(BIN)/python -m benchmarks.learning
	$(BIN)/python -m benchmarks.imitation
	$(BIN)/python -m benchmarks.sparse

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[dev]'
	touch $@ .venv/.core

.venv/.bench: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[dev,bench]'
	touch $@ .venv/.dev .venv/.core

# LunarLander's physics has no wheel for this Python, and its source does not ask for swig.
.venv/.box2d: .venv/.bench
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/pip install --quiet --constraint constraints.txt --no-build-isolation box2d-py
	touch $@

# Its older emulator comes without games, so it gets ours.
$(PEER)/.built: benchmarks/sample_factory.txt | .venv/.bench
	$(PEER_PYTHON) -m venv $(PEER)
	$(PEER)/bin/pip install --quiet --requirement $<
	cp .venv/lib/*/site-packages/ale_py/roms/pong.bin $(PEER)/lib/*/site-packages/ale_py/roms/
	touch $@
