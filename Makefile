PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow test-hub lint peers bench

demo: .venv/installed
	$(BIN)/kerasgx demo

# Two processes fill the cores, so more threads for arithmetic would only wait for each other.
test: .venv/installed
	OMP_NUM_THREADS=1 TF_NUM_INTRAOP_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadgroup

test-slow: .venv/installed
	$(BIN)/pytest --numprocesses 2 --dist loadgroup -m slow

# KerasHub needs an older Keras, which goes into a folder that is put first on the path.
test-hub: .venv/installed .venv-hub/installed
	PYTHONPATH=.venv-hub $(BIN)/pytest -m hub
	PYTHONPATH=.venv-hub $(BIN)/pytest tests/test_internals.py tests/test_saved_files.py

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
	$(BIN)/python -m pip install --quiet --editable '.[dev,chem,serving,tune,cluster]'
	touch $@

.venv-hub/installed: | .venv/installed
	$(BIN)/python -m pip install --quiet --no-deps --upgrade --target .venv-hub 'keras==3.15.*' \
		keras-hub tensorflow-text regex kagglehub kagglesdk sentencepiece
	touch $@

.venv-xplique/installed:
	$(PYTHON) -m venv .venv-xplique
	.venv-xplique/bin/python -m pip install --quiet xplique
	touch $@

.venv-torch/installed:
	$(PYTHON) -m venv .venv-torch
	.venv-torch/bin/python -m pip install --quiet torch==2.13.0 torch_geometric captum \
		tabm shap transformers sentence-transformers setfit chemprop
	touch $@

.venv-spektral/installed:
	$(PYTHON) -m venv .venv-spektral
	.venv-spektral/bin/python -m pip install --quiet 'tensorflow==2.15.*' 'scipy<1.14' spektral
	touch $@
