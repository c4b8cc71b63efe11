PYTHON ?= python3
KITTI_RAW ?= ../shared/data/kitti_raw
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python
# mypy and import-linter see jdepth.specs and jdepth.tfds_builders only in a regular install.
SITE := .cache/site

.PHONY: demo test test-slow test-all lint benchmark accuracy constraints

demo: .venv/installed
	$(BIN)/python -m jdepth.run --spec specs/demo.py --workdir runs/demo

test: lint
	$(BIN)/pytest -q -n 2 -m "not slow"

test-slow: .venv/installed-torch
	$(BIN)/pytest -q -n 2 --dist loadfile -m slow

test-all: test test-slow

lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build $(SITE)
	$(INSTALL) --no-deps --reinstall --target $(SITE) .
	cd $(SITE) && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../mypy -p jdepth
	cd $(SITE) && PYTHONPATH=. ../../$(BIN)/lint-imports --config ../../pyproject.toml --no-cache

benchmark: .venv/installed-torch
	$(BIN)/python -m benchmarks

# On KITTI drive 0005. If it lies elsewhere: make accuracy KITTI_RAW=ROOT
accuracy: .venv/installed
	$(BIN)/python -m benchmarks.adaptation $(KITTI_RAW)
	$(BIN)/python -m benchmarks.lidar_teaching $(KITTI_RAW)

constraints: | $(BIN)/uv
	$(BIN)/uv pip compile --quiet --upgrade --no-annotate --python-version 3.10 \
		--python-platform aarch64-manylinux_2_35 --custom-compile-command "make constraints" \
		pyproject.toml --output-file constraints/jetpack6.txt

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/installed: pyproject.toml | $(BIN)/uv
	$(INSTALL) --compile-bytecode --editable .
	touch $@

.venv/installed-test: .venv/installed
	$(INSTALL) --editable ".[test]"
	touch $@

# Through pip, which honours a local CPU build; PyTorch is only an oracle and the speed baseline.
.venv/installed-torch: .venv/installed-test
	$(BIN)/pip install --quiet torch==2.13.0
	$(INSTALL) onnxscript transformers
	touch $@
