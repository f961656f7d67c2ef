PYTHON ?= python3
VENV ?= .venv
# Extra requirements, such as PINS='tensorflow==2.16.* tf-keras==2.16.*'. Give each set its own VENV.
PINS ?=
BIN := $(VENV)/bin
PYTEST := $(BIN)/python -m pytest -n 2 --dist worksteal

.PHONY: demo test test-long lint bench

demo: $(VENV)/.samples
	$(BIN)/python samples/digits.py $(ARGS)

test: $(VENV)/.dev
	$(PYTEST) $(ARGS)

test-long: $(VENV)/.dev
	$(BIN)/python -m pytest -m long $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# The stamp's name is the extra that it installs.
$(VENV)/.samples $(VENV)/.dev: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$(subst .,,$(@F))]' $(foreach pin,$(PINS),'$(pin)')
	touch $@
