PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
TORCH := torch==2.13.0
READY := $(VENV)/.ready
NPU_VENV ?= .venv-npu
NPU_READY := $(NPU_VENV)/.ready
# torch-npu refuses a CUDA build of torch. If pip picks one, pass `--index-url` for CPU builds here.
TORCH_CPU_INDEX ?=
OLD_TORCH_NPU := 2.7.1.post4 2.1.0.post17
NPU_WHEELS := $(OLD_TORCH_NPU:%=.cache/torch-npu/%/.ready)
OLDEST_VENV ?= .venv-oldest
OLDEST_READY := $(OLDEST_VENV)/.ready
# Between them they draw every kind of panel, from a kernel, and Bokeh's own plots.
OLDEST_BROWSER_TESTS := tests/browser/test_comparing.py \
	tests/browser/test_tabs.py::test_lines_graph_and_flame_graph_of_a_live_recording
NODE_READY := labextension/node_modules/.package-lock.json

.PHONY: demo test test-npu test-oldest test-install bench lab notebooks lint extension

demo: $(READY)
	$(BIN)/python notebooks/run.py notebooks/quickstart.ipynb

test: $(READY)
	$(BIN)/python -m pytest $(ARGS)

# The real torch-npu wheel over stub CANN libraries. Needs Linux and a C compiler, but no NPU.
test-npu: $(NPU_READY) $(NPU_WHEELS)
	$(NPU_VENV)/bin/python -m tests.npu.cann.build .cache/cann
	$(NPU_VENV)/bin/python -m tests.npu.cann.run .cache/cann -m pytest tests/npu $(ARGS)

# On the lower bound of each dependency. Those releases have wheels for Python 3.10 and 3.11 only.
test-oldest: $(OLDEST_READY)
	$(OLDEST_VENV)/bin/python -m pytest --ignore tests/browser --ignore tests/notebooks $(ARGS)
	$(OLDEST_VENV)/bin/python -m pytest $(OLDEST_BROWSER_TESTS)

# The wheel, a git URL and Binder's postBuild, each in a new environment without Node.
test-install: $(READY)
	ASC_NOTEBOOK_TORCH='$(TORCH) $(TORCH_CPU_INDEX)' $(BIN)/python -m pytest tests/release/install $(ARGS)

bench: $(READY)
	$(BIN)/python -m tests.benchmarks $(ARGS)

lab: $(READY)
	$(BIN)/jupyter lab $(ARGS) notebooks/quickstart.ipynb

notebooks: $(READY)
	$(BIN)/python notebooks/run.py --save notebooks/*.ipynb

lint: $(READY) $(NODE_READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	cd labextension && npm run check

extension: $(READY) $(NODE_READY)
	cd labextension && PATH="$(abspath $(BIN)):$$PATH" npm run build

# Installing copies the built extension, so a new build is installed again.
$(READY): pyproject.toml labextension/prebuilt/sources.sha256
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet $(TORCH) --editable '.[test,lint]'
	touch $@

# With torch-npu installed, `import torch` needs CANN, so it gets an environment of its own.
# torch comes first, or pip would choose its build to suit torch-npu's looser pin.
$(NPU_READY): pyproject.toml
	test -x $(NPU_VENV)/bin/pip || $(PYTHON) -m venv $(NPU_VENV)
	$(NPU_VENV)/bin/pip install --quiet $(TORCH) $(TORCH_CPU_INDEX)
	$(NPU_VENV)/bin/pip install --quiet $(TORCH) torch-npu==2.13.0 --editable '.[test]'
	touch $@

$(OLDEST_READY): pyproject.toml labextension/prebuilt/sources.sha256 | $(READY)
	test -x $(OLDEST_VENV)/bin/pip || $(PYTHON) -m venv $(OLDEST_VENV)
	$(BIN)/python -m tests.release.oldest > $(OLDEST_VENV)/pins.txt
	$(OLDEST_VENV)/bin/pip install --quiet $(TORCH) --requirement $(OLDEST_VENV)/pins.txt \
		--editable '.[test]'
	touch $@

# Only their Python is used, so they are fetched for a platform that each was released for.
.cache/torch-npu/%/.ready: | $(NPU_READY)
	$(NPU_VENV)/bin/pip install --quiet --no-deps --no-compile --upgrade --target $(@D) \
		--python-version 3.11 --platform manylinux_2_28_x86_64 --platform manylinux2014_x86_64 \
		torch-npu==$*
	touch $@

$(NODE_READY): labextension/package-lock.json
	cd labextension && npm ci
