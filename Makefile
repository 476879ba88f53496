# TensorFlow has no build for a later Python yet.
PYTHON ?= python$(shell cat .python-version)
# Two of the peers need a TensorFlow that has no build for that one.
OLDER_PYTHON ?= python3.11
BIN := .venv/bin

PYTEST = OMP_NUM_THREADS=1 TF_NUM_INTRAOP_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadgroup

.PHONY: demo test test-slow docs lint peers bench

demo: .venv/installed
	$(BIN)/kerasgx demo

# Two processes fill the cores, so more threads for arithmetic would only wait for each other.
# In three parts, because a process never gets back the memory of the graphs that it has traced.
test: .venv/installed
	$(PYTEST) tests/serving tests/cli
	$(PYTEST) tests/models tests/pretrained
	$(PYTEST) $(addprefix --ignore tests/,serving cli models pretrained)

test-slow: .venv/installed
	$(PYTEST) -m slow

docs: .venv/installed
	$(BIN)/python docs/build_api.py

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The libraries that the benchmarks compare with, each in an environment of its own.
peers: .venv-torch/installed .venv-spektral/installed .venv-xplique/installed

bench: .venv/installed peers
	$(BIN)/python -m benchmarks

.venv/installed: setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev,chem,hub,serving,tune,cluster]'
	touch $@

.venv-xplique/installed:
	$(OLDER_PYTHON) -m venv .venv-xplique
	.venv-xplique/bin/python -m pip install --quiet xplique
	touch $@

.venv-torch/installed:
	$(PYTHON) -m venv .venv-torch
	.venv-torch/bin/python -m pip install --quiet torch torch_geometric captum \
		tabm shap transformers sentence-transformers setfit chemprop
	touch $@

.venv-spektral/installed:
	$(OLDER_PYTHON) -m venv .venv-spektral
	.venv-spektral/bin/python -m pip install --quiet 'tensorflow==2.15.*' 'scipy<1.14' spektral
	touch $@
