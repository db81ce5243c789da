PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint requirements.txt --editable
# The rows that run a second time, with PyTorch held to AVX2.
HELD := Richardson 'fusion, `unrolled' 'fusion, `wiener' '`learned'

.PHONY: demo test lint docs bench lock

demo: .venv/product
	$(BIN)/apertura demo --stack -o demo --overwrite

# Each process keeps to one thread, or they would spin against each other. pyBSM uses Numba.
test: .venv/installed
	OMP_NUM_THREADS=1 NUMBA_NUM_THREADS=1 $(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile

bench: .venv/installed
	$(BIN)/pip install --quiet --no-deps -r benchmarks/requirements.txt
	$(BIN)/python -m benchmarks $(ONLY)
	ATEN_CPU_CAPABILITY=avx2 ONEDNN_MAX_CPU_ISA=AVX2 $(BIN)/python -m benchmarks $(or $(ONLY),$(HELD))

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed
	$(BIN)/mkdocs build --strict --quiet

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# pyproject.toml says what is installed, and requirements.txt in which versions.
.venv/product: requirements.txt pyproject.toml | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/installed: requirements.txt pyproject.toml | $(BIN)/pip
	$(INSTALL) '.[dev]'
	touch $@ .venv/product

# Pins what is installed. The "+cpu" of a PyTorch build is dropped, so that any build will do.
# From Python 3.13 on, pyBSM needs a newer Numba than it allows before.
lock:
	$(BIN)/pip freeze --exclude-editable \
		| sed -E 's/\+cpu$$//; s/^(numba|llvmlite)==.*/&; python_version < "3.13"/' \
		| grep -vxFf benchmarks/requirements.txt > requirements.txt
