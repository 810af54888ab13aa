PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: demo test lint bench docs compiled

demo: .venv/demo.stamp compiled
	$(BIN)/preflight demo

test: .venv/dev.stamp .venv/nnunet-2.5.2 compiled
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadgroup

lint: .venv/dev.stamp
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/mypy --platform win32
	$(BIN)/lint-imports

bench: .venv/dev.stamp compiled
	$(BIN)/python -m tests.benchmarks.speed $(ROWS)

docs: .venv/dev.stamp
	$(BIN)/preflight checks --format markdown > docs/checks.md

# As an installed wheel is. Under PYTHONDONTWRITEBYTECODE every process would otherwise compile the source again.
compiled: | .venv/pyvenv.cfg
	@$(BIN)/python -m compileall -q preflight checks

# The gates are tested on the last release before nnU-Net changed its data format, too.
.venv/nnunet-2.5.2: | .venv/dev.stamp
	$(BIN)/python -m pip install --quiet --no-deps --target $@ nnunetv2==2.5.2

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/demo.stamp: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install --editable ".[torch]"
	touch $@

.venv/dev.stamp: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install --editable ".[dev]"
	touch $@ .venv/demo.stamp
