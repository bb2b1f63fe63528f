PYTHON ?= python3
BIN := .venv/bin
CONSTRAINTS := nmt_core/constraints.txt

# uv finds the Python in .python-version, or downloads it. Without a uv on PATH, pip installs one.
UV ?= $(shell command -v uv || echo .venv-uv/bin/uv)
INSTALL = $(UV) pip install --quiet --compile-bytecode
PYTEST := $(BIN)/pytest --numprocesses 2 --dist worksteal
TEST_ENVIRONMENT = PATH="$(abspath $(dir $(UV))):$$PATH"

.PHONY: install demo test test-slow test-addons lint constraints

install: .venv/has-serve
	@echo "Installed. To put nmt on PATH, run: . $(BIN)/activate"

demo: .venv/has-serve
	$(BIN)/python train.py
	@echo; echo "Sentences that are not in the sample:"
	@$(BIN)/python infer.py --model checkpoints/demo --input data/demo.en | paste -d '\n' data/demo.en -

test: .venv/has-test
	$(PYTEST) -m "not slow and not addons"

test-slow: .venv/has-test | $(UV)
	$(TEST_ENVIRONMENT) $(PYTEST) -m slow

test-addons: .venv/has-test .venv-addons/has-addons
	NMT_ADDONS_PYTHON=.venv-addons/bin/python $(BIN)/pytest -m addons

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Resolves the latest versions that pyproject.toml allows. Commit the result once .ci/run passes.
constraints: | $(UV)
	$(UV) pip compile pyproject.toml --quiet --upgrade --universal --all-extras \
		--no-annotate --no-header --output-file $(CONSTRAINTS)

.venv-uv/bin/uv:
	$(PYTHON) -m venv .venv-uv
	.venv-uv/bin/pip install --quiet uv

# Replaces an environment that was made for another Python.
.venv/has-python: .python-version | $(UV)
	$(UV) venv --quiet --clear --seed .venv
	touch $@

.venv/has-%: pyproject.toml $(CONSTRAINTS) .venv/has-python | $(UV)
	$(INSTALL) --python .venv --constraints $(CONSTRAINTS) --editable ".[$*]"
	touch $@

.venv-addons/has-addons: pyproject.toml | $(UV)
	$(UV) venv --quiet --clear --no-project --python 3.11 .venv-addons
	$(INSTALL) --python .venv-addons --group addons
	touch $@
