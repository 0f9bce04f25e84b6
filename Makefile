# Each target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench pictures

demo: .venv/all.installed
	$(BIN)/autograd-mini demo

test: .venv/dev.installed
	$(BIN)/pytest -q -n 2

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Some machines pin OpenBLAS to an old processor, which would slow NumPy alone.
bench: .venv/bench.installed
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE -u PYTHONDONTWRITEBYTECODE \
		$(BIN)/python -m benchmarks $(SECTIONS)

pictures: .venv/all.installed
	$(BIN)/python docs/pictures.py

.venv/%.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
