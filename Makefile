PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --disable-pip-version-check --no-compile -c constraints.txt

.PHONY: bench demo test chaos lint format constraints

demo: .venv/installed
	$(BIN)/comity demo

test: .venv/installed-train
	$(BIN)/pytest

# make bench FILE=messages.jsonl OPTIONS='--only end_to_end'
bench: .venv/installed-test .venv-peers/installed
	$(BIN)/python -m bench $(FILE) $(OPTIONS)

chaos: .venv/installed-test
	$(BIN)/pytest -s --tb=short tests/faults/chaos.py

lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict app

format: .venv/installed-test
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

# Pins what .venv holds. Both builds of ONNX Runtime share a version, and PyTorch pins its own CUDA.
constraints: .venv/installed-train
	{ echo '# The versions that CI tests. `make constraints` writes this file from .venv.'; \
	  $(BIN)/pip list --format=freeze --exclude-editable \
	  | grep -Ev '^(nvidia-|cuda-|triton=|pip=|setuptools=)' \
	  | sed -E 's/^onnxruntime(-gpu)?(==.*)/onnxruntime\2 onnxruntime-gpu\2/' | tr ' ' '\n'; \
	} > constraints.txt

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# Each marker stands for an install, so only `make test` pays for PyTorch.
.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) -e .
	touch $@

.venv/installed-test: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) -e '.[test]'
	touch .venv/installed $@

.venv/installed-train: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) -e '.[test,train]'
	touch .venv/installed .venv/installed-test $@

.venv-peers/installed: bench/peers/requirements.txt constraints.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --disable-pip-version-check -c constraints.txt -r $<
	touch $@
