PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
# Two more than there are cores, since some tests mostly wait.
WORKERS ?= $(shell expr $$(getconf _NPROCESSORS_ONLN) + 2)

.PHONY: demo orders test lint pytest slow live docs bench

$(READY): pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --no-compile --no-deps -r requirements-dev.txt
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --editable .
	$(BIN)/python -m compileall -q loopd  # passes write no bytecode, so each would compile the probes again
	touch $@

demo: $(READY)
	$(BIN)/loopd demo

orders: $(READY)
	$(BIN)/python examples/orders/demo.py

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --no-namespace-packages loopd/demo/market/*.py

test: lint pytest

pytest: $(READY)
	$(BIN)/pytest -q -n $(WORKERS) --dist worksteal -m "not slow"

slow: $(READY)
	$(BIN)/pytest -q -n 2 -m slow

live: $(READY)
	$(BIN)/pytest -rs tests_live

docs: $(READY)
	$(BIN)/python docs/generate.py

bench: $(READY)
	$(BIN)/python -m bench --set all --jobs 2 --again \
		speed big_suites locate undo waiting deliberate week diff diff_cost drafts runners stacks package_managers kills
