PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-installs lint lock

install: .venv/installed

# fairseq needs omegaconf 2.0, whose metadata pip 24.1 and later reject.
.venv/installed: pyproject.toml setup.py requirements.lock efl_fairseq/plugin/patches/startup.py
	@$(PYTHON) -c 'import sys; sys.exit(None if (3, 11) <= sys.version_info < (3, 14) else \
	"error: Python 3.11, 3.12 or 3.13 is needed. Name one: make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet 'pip==24.0'
	$(BIN)/python -m pip install --constraint requirements.lock --editable '.[dev]'
	$(BIN)/python -m compileall -q efl_fairseq
	touch $@

demo: install
	PATH="$(CURDIR)/$(BIN):$$PATH" examples/quickstart/demo.sh demo

test: install
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

test-installs: install
	PATH="$(CURDIR)/$(BIN):$$PATH" tests/installs.sh

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# After upgrading packages in .venv and testing them, this records the set.
lock:
	{ echo '# The tested set, used as constraints. Rewritten by `make lock`.'; \
	  $(BIN)/python -m pip freeze --exclude-editable | sed 's/+cpu$$//'; } > requirements.lock
