PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test test-long lint benchmark

run: .venv/has-core
	$(BIN)/nearsight run $(ARGS)

test: .venv/has-test
	$(BIN)/pytest -n 2 --dist worksteal -m 'not long' $(ARGS)

# Published figures, real kills, and the clusters, which need Docker Compose v2 and root.
test-long: .venv/has-test
	$(BIN)/pytest -n 2 --dist loadfile -m long $(ARGS)

lint: .venv/has-test .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/has-benchmark
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/pip:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Nearsight needs Python 3.11 or later. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/has-core: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
