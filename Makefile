PYTHON ?= python3
VENV ?= .venv
# Extra requirements, such as PINS='tensorflow==2.16.* tf-keras==2.16.*'. Give each set its own VENV.
PINS ?=
# TensorFlow 2.15 has no wheels past Python 3.11.
PYTHON_FOR_2_15 ?= python3.11
BIN := $(VENV)/bin
PYTEST := $(BIN)/python -m pytest -n 2 --dist worksteal
# What leans on TensorFlow's private names, on its C library or on Keras 2.
VERSION_DEPENDENT_TESTS := $(addprefix tests/,runtime outputs legacy/test_imports.py legacy/test_programs.py \
	estimator/test_keras_lib.py estimator/test_strategies.py export/test_matrix.py export/test_export_model.py \
	inputs/test_builders.py inputs/test_image_formats.py test_pickled_by_releases.py test_stored_by_releases.py \
	test_keras_private.py test_tf_private.py)

# The tests start hundreds of processes, each of which would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-long test-2.15 lint docs bench on-2.15

demo: $(VENV)/.samples
	$(BIN)/python samples/digits.py $(ARGS)

test: $(VENV)/.dev
	$(PYTEST) $(ARGS)

test-long: $(VENV)/.dev
	$(PYTEST) -m long $(ARGS)

# Every comparison with the real tf.estimator, the long ones too, and then what depends on TensorFlow's version.
test-2.15:
	$(MAKE) on-2.15 GOAL=test ARGS='-m oracle $(ARGS)'
	$(MAKE) on-2.15 GOAL=test ARGS='-m "not long and not oracle" $(VERSION_DEPENDENT_TESTS) $(ARGS)'

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The manual as a site, in build/site. The list of public names is the tests'.
docs: $(VENV)/.docs
	PYTHONPATH=tests $(BIN)/python -m mkdocs build --config-file docs/site/mkdocs.yml $(ARGS)

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(ARGS)

# Makes GOAL beside the real tf.estimator, as in `make on-2.15 GOAL=test`.
on-2.15:
	$(MAKE) VENV=.venv-2.15 PYTHON='$(PYTHON_FOR_2_15)' PINS='tensorflow==2.15.1 tf-keras==2.15.*' $(GOAL)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# The stamp's name is the extra that it installs.
$(VENV)/.samples $(VENV)/.docs $(VENV)/.dev $(VENV)/.bench: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$(subst .,,$(@F))]' $(foreach pin,$(PINS),'$(pin)')
	touch $@
