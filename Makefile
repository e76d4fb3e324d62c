PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-fast test-frameworks docs lint drills bench simulate agreement lock

install: .venv/.installed

# Without bytecode, importing litellm takes up to a minute in every process. pip would compile on one core.
.venv/.installed: requirements.lock pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --require-hashes --no-deps -r requirements.lock
	-$(BIN)/python -m compileall -qq -j0 .venv/lib sampler judges stats shadow
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@

# The demo installs only what Shadow runs. Two imports compile the bytecode that it needs, on a core each.
.venv/.runtime: deploy/locks/full.lock deploy/locks/build.lock pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --require-hashes --no-deps -r deploy/locks/full.lock -r deploy/locks/build.lock
	unset PYTHONDONTWRITEBYTECODE; \
		$(BIN)/python -c "import judges; judges.load_litellm()" & \
		$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable . && \
		$(BIN)/python -c "import shadow.runtime.services, scipy.optimize" && wait $$!
	touch $@

demo: $(if $(wildcard .venv/.installed),install,.venv/.runtime)
	$(BIN)/shadow demo

test: install
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

test-fast: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m "not slow"

# ONLY="langgraph or adk" picks some of them.
test-frameworks: install
	$(BIN)/pytest tests/frameworks -k "$(ONLY)"

docs: install
	$(BIN)/python docs/generate.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

drills: install
	DRILL_SECONDS=70 DRILL_CLUSTER=1 $(BIN)/pytest loadtest/drills --numprocesses 3 --timeout 1200 -rsP --show-capture=no

BENCHMARKS := proxy middleware "evaluator cpu" "pages 1000000" footprint store_growth large_samples compare
SOAKS := "proxy soak" "evaluator backlog scaling" "pages 10000000" log_replay long_conversation first_demo

# SOAK=1 adds the long ones. A missed target fails the command, but only after every benchmark has run.
bench: install
	status=0; for name in $(BENCHMARKS) $(if $(SOAK),$(SOAKS)); do \
		echo "== $$name"; $(BIN)/python -m loadtest.$$name || status=1; \
	done; exit $$status

simulate: install
	$(BIN)/python -m loadtest.simulate

agreement: install
	$(BIN)/python -m loadtest.agreement $(or $(SHADOW_TEST_DATA),../shared/data)

# Needs uv.
lock:
	uv pip compile --quiet pyproject.toml --group dev --universal --python-version 3.11 \
		--generate-hashes --no-header --no-annotate --output-file requirements.lock
	deploy/locks/compile
