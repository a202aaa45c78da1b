# Every target but `gpu` sets up what it needs in .venv. Choose the interpreter with `make PYTHON=python3.12 ...`.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
PORT ?= 8000
# nbdev looks for Quarto on the PATH.
export PATH := $(BIN):$(PATH)
# Containers often set this, and then each of the tests' hundreds of processes compiles the package again.
unexport PYTHONDONTWRITEBYTECODE
# Each of Quarto's workers reads the whole project again for each page, so two of them gain little over one.
WORKERS ?= $(shell $(BIN)/python -c 'import os; print(min(os.cpu_count() // 2, 8))')
# Tests run one to a core, so each keeps to one thread.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 8 --dist worksteal

.PHONY: demo dev test test-slow lint export docs preview readme timings outputs gpu gpu-test gpu-bench gpu-study

demo: .venv/installed
	$(BIN)/benford compare digits --fractions 0.1 --epochs 100 --methods benford,mixup --out runs/demo

# All that nbdev's own commands need, once .venv is active.
dev: .venv/installed-dev
	$(BIN)/python -m tools.quarto

test: lint
	$(PYTEST) -m "not slow" --junitxml .venv/tests-quick.xml

test-slow: .venv/installed-dev
	$(PYTEST) -m slow --junitxml .venv/tests-slow.xml

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check --quiet
	$(BIN)/mypy

export: dev
	$(BIN)/ruff format --quiet
	$(BIN)/nbdev-clean
	$(BIN)/nbdev-export
	$(MAKE) --no-print-directory -o dev readme

readme: dev
	rm -rf _proc/index.ipynb _proc/_docs index_files
	$(BIN)/nbdev-readme

# nbdev stages a page again only when its notebook changes, but a page also shows the timings and the package's
# docstrings: hence the `rm`. `make docs PAGES="guides/torch theory/"` renders only the pages whose paths start so.
docs: dev
	rm -rf _proc
ifdef PAGES
	$(BIN)/nbdev-proc-nbs
	mkdir -p _docs && cp -Rp _docs _proc/
	cd _proc && quarto render $$(find $(PAGES:%=%*) -name '*.ipynb') --quiet
	rm -rf _docs && mv _proc/_docs .
else
	$(BIN)/nbdev-docs --n-workers $(WORKERS)
endif

preview: dev
	$(BIN)/nbdev-preview --port $(PORT) --no-browser --n-workers $(WORKERS)

# `make outputs NB=theory/laws` runs that notebook whole, and stores what it shows.
# Importing fastai calls a deprecated part of torch, whose warning would be stored too.
outputs: .venv/installed-dev
	PYTHONWARNINGS=ignore::FutureWarning:torch.jit._script $(BIN)/jupyter-execute --inplace nbs/$(NB).ipynb
	$(BIN)/nbdev-clean --fname nbs/$(NB).ipynb

# Records how long each notebook took in the last `make test` and `make test-slow`, for its page to say.
timings: .venv/installed-dev
	$(BIN)/python -m tools.timings

# For a bare machine with no network, so it takes PYTHON as it is. Each part ends within ten minutes.
DEVICE ?= cuda
JOBS ?= 4
STUDY_SECONDS ?= 510
BENFORD := $(PYTHON) -c 'from benford_research.cli import main; main()'
ifeq ($(DEVICE),cpu)
KEPT := runs/rehearsal
TRIAL := --quick --groups device
STUDY := --budget smoke --out $(KEPT)/study
else
KEPT := results
STUDY := --budget confirm --jobs $(JOBS) --out runs/rate
endif

gpu: gpu-test gpu-bench gpu-study
gpu-test: $(KEPT)/gpu/tests.txt
gpu-bench: $(KEPT)/gpu/bench.json

# Without a GPU these tests would pass on the CPU, so the device is tried first.
$(KEPT)/gpu/tests.txt:
	mkdir -p $(@D)
	$(PYTHON) -c 'import torch; torch.ones(1, device="$(DEVICE)")'
	$(PYTHON) -m pytest -q --disable-warnings -m "not slow" tests/test_gpu.py > $@.part || { cat $@.part; exit 1; }
	mv $@.part $@

$(KEPT)/gpu/bench.json:
	mkdir -p $(@D)
	$(BENFORD) bench --device $(DEVICE) $(TRIAL) --json > $@.part
	mv $@.part $@

# It goes on from the committed records. Runs save their state when told to stop, which `timeout` reports as 124.
gpu-study:
	mkdir -p $(KEPT)/gpu
	[ ! -d $(KEPT)/rate/studies ] || $(BENFORD) report $(KEPT)/rate --out $(lastword $(STUDY)) > /dev/null
	timeout $(STUDY_SECONDS) $(BENFORD) reproduce rate --device $(DEVICE) $(STUDY) || [ $$? = 124 ]
	$(BENFORD) report $(lastword $(STUDY)) --out $(KEPT)/rate --pack > $(KEPT)/gpu/summary.txt
	rm -f $(KEPT)/rate/report.html

.venv/bin/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11, 4) and "Python 3.11.4 or newer is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: settings.ini setup.py pyproject.toml | .venv/bin/python
	$(BIN)/python -m pip install --quiet -e .
	@touch $@

.venv/installed-dev: settings.ini setup.py pyproject.toml | .venv/bin/python
	$(BIN)/python -m pip install --quiet -e ".[all,dev]"
	@touch $@ .venv/installed
