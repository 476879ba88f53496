PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint peers bench

demo: .venv/installed
	$(BIN)/kerasgx demo

test: .venv/installed
	$(BIN)/pytest

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The libraries that the benchmarks compare with, each in an environment of its own.
peers: .venv-torch/installed .venv-spektral/installed

bench: .venv/installed peers
	$(BIN)/python -m benchmarks.parse
	$(BIN)/python -m benchmarks.explain_text
	$(BIN)/python -m benchmarks.graphs
	$(BIN)/python -m benchmarks.sequence_step

.venv/installed: setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev,serving,tune,cluster]'
	touch $@

.venv-torch/installed:
	$(PYTHON) -m venv .venv-torch
	.venv-torch/bin/python -m pip install --quiet torch==2.13.0 torch_geometric captum
	touch $@

.venv-spektral/installed:
	$(PYTHON) -m venv .venv-spektral
	.venv-spektral/bin/python -m pip install --quiet 'tensorflow==2.15.*' 'scipy<1.14' spektral
	touch $@
