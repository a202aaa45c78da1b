# Every target sets up what it needs in .venv. Choose the interpreter with `make PYTHON=python3.12 ...`.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
PORT ?= 8000
WEBSITE := $(BIN)/python tools/website.py
# Tests run one to a core, so each keeps to one thread.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 8 --dist worksteal

.PHONY: demo test test-slow lint export docs preview readme timings outputs

demo: .venv/installed
	$(BIN)/benford compare digits --fractions 0.1 --out runs/demo

test: lint
	$(PYTEST) -m "not slow" --junitxml .venv/tests-quick.xml

test-slow: .venv/installed-dev
	$(PYTEST) -m slow --junitxml .venv/tests-slow.xml

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check --quiet
	$(BIN)/mypy

export: .venv/installed-dev
	$(BIN)/ruff format --quiet
	$(BIN)/nbdev-clean
	$(BIN)/nbdev-export
	$(WEBSITE) readme

# `make docs PAGES="guides/torch theory/"` renders only the pages whose paths start so.
docs: .venv/installed-dev
	$(WEBSITE) build $(PAGES)

preview: _docs/search.json
	$(WEBSITE) preview --port $(PORT)

_docs/search.json: $(wildcard nbs/*.* nbs/*/*.ipynb) | .venv/installed-dev
	$(WEBSITE) build

readme: .venv/installed-dev
	$(WEBSITE) readme

# `make outputs NB=theory/laws` runs that notebook whole, and stores what it shows.
# Importing fastai calls a deprecated part of torch, whose warning would be stored too.
outputs: .venv/installed-dev
	PYTHONWARNINGS=ignore::FutureWarning:torch.jit._script $(BIN)/jupyter-execute --inplace nbs/$(NB).ipynb
	$(BIN)/nbdev-clean --fname nbs/$(NB).ipynb

# Records how long each notebook took in the last `make test` and `make test-slow`, for its page to say.
timings: .venv/installed-dev
	$(WEBSITE) timings

.venv/bin/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: settings.ini setup.py pyproject.toml | .venv/bin/python
	$(BIN)/python -m pip install --quiet -e .
	@touch $@

.venv/installed-dev: settings.ini setup.py pyproject.toml | .venv/bin/python
	$(BIN)/python -m pip install --quiet -e ".[all,dev]"
	@touch $@ .venv/installed
