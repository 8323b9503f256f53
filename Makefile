# Every target sets up what it needs in a virtual environment. Only Python 3.11 or later is assumed.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
EXTRAS := dev,sentence-transformers,openai,anthropic,mcp,langchain,openai-agents,pydantic-ai,postgres
# mypy and editors need a strict editable install, which links the files one by one.
LINKED := --config-settings editable_mode=strict --editable
SOURCES := $(sort $(shell find app tools conversations blocks archival language base -type f -not -name '*.pyc'))
ON_SERVERS := tests/services tests/blocks/test_owners.py tests/blocks/test_records.py tests/promises tests/blocks/test_edits.py tests/blocks/test_definitions.py \
	tests/archival/test_archive.py tests/archival/test_upkeep.py tests/app/test_purge.py tests/app/test_repair.py \
	tests/reliability/test_upgrading.py

BENCH ?= .bench
SIZES ?= 100000 1000000
# It must be able to load SQLite extensions.
PEERS_PYTHON ?= $(PYTHON)
RUN := $(BIN)/python benchmarks

export PATH := $(BIN):$(PATH)

.PHONY: demo test test-services lint stress bench install install-all FORCE

demo: install
	$(BIN)/memshelf demo

test: install-all
	$(BIN)/pytest --numprocesses auto --maxprocesses 4

lint: install-all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p memshelf
	$(BIN)/lint-imports

# Not in parallel, since some of these kill the servers.
test-services: install-all
	EXAMPLES=10 tests/services/with_services.sh $(BIN)/pytest -m '' $(ON_SERVERS)
	$(BIN)/pytest -m services --ignore tests/services

# Each run has a fresh seed, and prints it. `make stress SEED=123` replays one.
STRESS_SEED := $(or $(SEED),$(shell od -An -N4 -tu4 /dev/urandom | tr -d ' '))
SEEDED := SEED=$(STRESS_SEED) PYTHONHASHSEED=$(STRESS_SEED)

stress: install-all
	@echo "To replay this run: make stress SEED=$(STRESS_SEED)"
	rm -rf $(BENCH)/stress
	$(SEEDED) EXAMPLES=90 $(BIN)/pytest --numprocesses 2 -rP tests/promises
	$(SEEDED) EXAMPLES=300 $(BIN)/pytest tests/reliability/test_bad_input.py
	$(SEEDED) $(BIN)/python tests/reliability/crashes.py $(BENCH)/stress 300
	$(BIN)/python tests/reliability/crowd.py $(BENCH)/stress/crowd 8 4 50
	$(BIN)/python benchmarks/growth.py 20000 1000

bench: install $(BENCH)/peers/installed
	$(if $(and $(LOCOMO),$(BEAM)),,$(error Give LOCOMO=PATH and BEAM=PATH. See docs/benchmarks.md))
	$(PIP) $(LINKED) '.[mcp]'
	$(RUN)/recall.py $(LOCOMO) --beam $(BEAM) --vectors $(BENCH)/vectors.npy --json $(BENCH)/recall.json
	$(RUN)/speed.py $(LOCOMO) --peers $(BENCH)/peers/bin/python --json $(BENCH)/speed.json
	$(RUN)/chart.py $(BENCH)/recall.json $(BENCH)/speed.json
	$(RUN)/features.py
	$(RUN)/commands.py
	$(RUN)/mcp_overhead.py
	$(RUN)/transfer.py
	$(RUN)/main_job.py $(LOCOMO)
	$(RUN)/eviction.py
	$(RUN)/context.py $(LOCOMO) --conversations 10
	$(RUN)/scale.py $(LOCOMO) --sizes $(SIZES) --keep $(BENCH)

$(BENCH)/peers/installed: benchmarks/peers.txt
	$(PEERS_PYTHON) -m venv $(BENCH)/peers
	$(BENCH)/peers/bin/pip install --quiet torch==2.13.0
	$(BENCH)/peers/bin/pip install --quiet --requirement benchmarks/peers.txt
	@touch $@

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
