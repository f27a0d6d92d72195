PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
# One more than there are cores, since some tests mostly wait.
WORKERS ?= $(shell expr $$(getconf _NPROCESSORS_ONLN) + 1)

.PHONY: demo orders test lint pytest live docs bench

$(READY): pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --no-compile --no-deps -r requirements-dev.txt
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --editable .
	$(BIN)/python -m compileall -q loopd/probes  # passes write no bytecode, so each would compile them again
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
	$(BIN)/pytest -q -n $(WORKERS) --dist worksteal

live: $(READY)
	$(BIN)/pytest -rs tests_live

docs: $(READY)
	$(BIN)/python docs/generate.py

bench: $(READY)
	$(BIN)/python -m bench.speed
	$(BIN)/python -m bench.history
	$(BIN)/python -m bench.faults --set all --jobs 2 --again
	$(BIN)/python -m bench.real_bugs --set all --jobs 2 --again
	$(BIN)/python -m bench.behaviour --set all --jobs 2 --again
	rm -f .bench/gate.jsonl && $(BIN)/python -m bench.gate
	$(BIN)/python -m bench.drafts --redraft
	$(BIN)/python -m bench.drafts --set held-out --parts faults schemathesis
	$(BIN)/python -m bench.runners --again
	$(BIN)/python -m bench.go
	$(BIN)/python -m bench.trust
	$(BIN)/python -m bench.deliberate
	$(BIN)/python -m bench.database
	$(BIN)/python -m bench.package_managers
	$(BIN)/python -m bench.stacks
	$(BIN)/python -m bench.soak --ui
	$(BIN)/python -m bench.stress
