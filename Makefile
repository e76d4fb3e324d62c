PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint drills bench simulate agreement lock

install: .venv/.installed

# Without bytecode, importing litellm takes up to a minute in every process.
.venv/.installed: requirements.lock pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --compile --require-hashes --no-deps -r requirements.lock
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@

demo: install
	$(BIN)/shadow demo

test: install
	$(BIN)/pytest --numprocesses 3 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

drills: install
	DRILL_SECONDS=70 $(BIN)/pytest loadtest/drills --numprocesses 3 --timeout 1200 -rsP --show-capture=no

bench: install
	$(BIN)/python -m loadtest.proxy
	$(BIN)/python -m loadtest.evaluator
	$(BIN)/python -m loadtest.pages

simulate: install
	$(BIN)/python -m loadtest.simulate

agreement: install
	$(BIN)/python -m loadtest.agreement $(or $(SHADOW_TEST_DATA),../shared/data)

# Needs uv.
lock:
	uv pip compile --quiet pyproject.toml --group dev --universal --python-version 3.11 \
		--generate-hashes --no-header --no-annotate --output-file requirements.lock
	deploy/locks/compile
