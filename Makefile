PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: demo test lint bench docs

demo: .venv/demo.stamp
	$(BIN)/preflight demo

test: .venv/dev.stamp
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: .venv/dev.stamp
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/mypy --platform win32
	$(BIN)/lint-imports

bench: .venv/dev.stamp
	$(BIN)/python -m tests.benchmarks.speed $(ROWS)

docs: .venv/dev.stamp
	$(BIN)/preflight checks --format markdown > docs/checks.md

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/demo.stamp: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install --editable ".[torch]"
	touch $@

.venv/dev.stamp: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install --editable ".[dev]"
	touch $@ .venv/demo.stamp
