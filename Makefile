# Each target sets up what it needs. All it asks of the machine is Python 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PINS := requirements/dev.txt
INSTALL := PIP_CONSTRAINT=$(PINS) $(BIN)/python -m pip install --quiet --disable-pip-version-check
COMPILE := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate pyproject.toml
MEDPLUM := tests/support/medplum
AXE := tests/support/axe
RECORDINGS ?= $(or $(VITALGATE_SHARED),../shared)/recordings
# The tests start hundreds of processes, and without cached bytecode each would compile the project again.
PYTEST := env -u PYTHONDONTWRITEBYTECODE $(BIN)/pytest --numprocesses auto --dist worksteal

.PHONY: demo test quick lint drill vm-drill fuzz bench alarms pins

demo: $(VENV)/.demo
	@$(BIN)/vitalgate demo $(ARGS)

# The tests that use Medplum's FHIR server and validator, or axe, skip where there is no npm.
test: $(VENV)/.dev $(if $(shell command -v npm),$(addsuffix /node_modules/.package-lock.json,$(MEDPLUM) $(AXE)))
	$(PYTEST) $(ARGS)

quick: $(VENV)/.dev
	$(PYTEST) --quick -m "not long" --ignore tests/e2e -r fE $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

drill: $(VENV)/.dev
	$(BIN)/python -m tests.drill $(ARGS)

# Needs root, debootstrap and qemu-system-x86.
vm-drill: $(VENV)/.dev
	$(BIN)/python -m tests.drill.vm $(ARGS)

# Only this target needs atheris, which has no wheel for some of the machines that the tests run on.
fuzz: $(VENV)/.dev
	$(INSTALL) atheris==3.0.0
	$(BIN)/python -m tests.fuzz $(ARGS)

bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks $(ARGS)

alarms: $(VENV)/.dev
	$(BIN)/python -m benchmarks.alarms $(RECORDINGS) $(ARGS)

# After a change to the dependencies in pyproject.toml. With ARGS=--upgrade, every pin moves to its latest release.
pins: | $(BIN)/pip
	$(INSTALL) uv
	$(COMPILE) --all-extras --group dev --output-file $(PINS) $(ARGS)
	$(COMPILE) --constraints $(PINS) --output-file requirements/runtime.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Needs Python 3.11 or later: make PYTHON=...")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo: pyproject.toml $(PINS) | $(BIN)/pip
	$(INSTALL) --editable '.[demo]'
	@touch $@

$(VENV)/.dev: pyproject.toml $(PINS) | $(BIN)/pip
	$(INSTALL) --requirement $(PINS) --editable .
	@touch $@ $(VENV)/.demo

%/node_modules/.package-lock.json: %/package-lock.json
	cd $* && npm ci --no-audit --no-fund
