# Every target sets up what it needs in a virtual environment. Only Python 3.11 or later is assumed.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
EXTRAS := dev,sentence-transformers,openai,anthropic,mcp,langchain,openai-agents,pydantic-ai,postgres
# mypy and editors need a strict editable install, which links the files one by one.
LINKED := --config-settings editable_mode=strict --editable
SOURCES := $(sort $(shell find app tools blocks archival base -type f -not -name '*.pyc'))

export PATH := $(BIN):$(PATH)

.PHONY: demo test lint install install-all FORCE

demo: install
	$(BIN)/memshelf demo

test: install-all
	$(BIN)/pytest --numprocesses auto --maxprocesses 4

lint: install-all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p memshelf
	$(BIN)/lint-imports

install: $(VENV)/linked

install-all: $(VENV)/extras install

$(VENV)/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

# Rewritten only when the list of files changes, which is when they need linking again.
$(VENV)/sources: $(VENV)/pyvenv.cfg FORCE
	@echo $(SOURCES) | cmp -s - $@ || echo $(SOURCES) > $@

$(VENV)/linked: $(VENV)/sources pyproject.toml constraints.txt
	$(PIP) $(LINKED) .
	@touch $@

$(VENV)/extras: $(VENV)/pyvenv.cfg pyproject.toml constraints.txt
	$(PIP) torch==2.13.0
	$(PIP) $(LINKED) '.[$(EXTRAS)]'
	@touch $@
