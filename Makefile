# Each target sets up what it needs. PYTHON must be 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: run test lint quality adaptation learning realtime faults cluster scaling recordings bench lock

run: $(READY)
	$(BIN)/dhpctl run $(ARGS)

test: $(READY)
	$(BIN)/pytest $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

quality: $(READY)
	$(BIN)/python -m benchmarks.quality $(ARGS)

adaptation: $(READY)
	$(BIN)/python -m benchmarks.adaptation $(ARGS)

learning: $(READY)
	$(BIN)/python -m benchmarks.learning $(ARGS)

realtime: $(READY)
	$(BIN)/python -m benchmarks.realtime $(ARGS)

faults: $(READY)
	$(BIN)/python -m benchmarks.faults $(ARGS)

cluster: $(READY)
	$(BIN)/python -m benchmarks.cluster

scaling: $(READY)
	$(BIN)/python -m benchmarks.scaling $(ARGS)

recordings: $(READY)
	$(BIN)/python -m benchmarks.recordings $(ARGS)

bench: $(READY) .venv-peers/.installed
	$(BIN)/python -m benchmarks.speed --peers .venv-peers/bin/python $(ARGS)

# Needs uv on the PATH.
lock:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file requirements.txt

$(READY): pyproject.toml requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "dhpctl needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements.txt
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@

.venv-peers/.installed: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --requirement $<
	touch $@
