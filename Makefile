# Every target sets itself up in .venv, with ROS 2 as wheels. They need Python 3.11 or 3.12.
PYTHON ?= $(shell for python in python3 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 12))' 2>/dev/null \
	&& echo $$python && break; done)
BIN := .venv/bin

# The wheels must not mix with a ROS that this shell has sourced.
unexport PYTHONPATH AMENT_PREFIX_PATH CMAKE_PREFIX_PATH COLCON_PREFIX_PATH LD_LIBRARY_PATH
unexport RMW_IMPLEMENTATION

.PHONY: demo test lint
.DELETE_ON_ERROR:

demo: .venv/has-ros
	$(BIN)/gp-explorer demo

test: lint
	$(BIN)/pytest

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/pip:
	@test -n "$(PYTHON)" || { echo "The ROS 2 wheels need Python 3.11 or 3.12:" \
		"install one, or name it as in 'make PYTHON=/path/to/python3.12'." >&2; exit 1; }
	$(PYTHON) -m venv .venv

.venv/has-ros: setup.py | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[ros]"
	touch $@

.venv/has-dev: setup.py | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[ros,test,dev]"
	touch .venv/has-ros $@
