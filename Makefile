PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
TORCH := torch==2.13.0
TORCH_NPU := torch-npu==2.13.0
READY := $(VENV)/.ready
NPU_VENV ?= .venv-npu
NPU_READY := $(NPU_VENV)/.ready
# torch-npu refuses a CUDA build of torch. If pip picks one, pass `--index-url` for CPU builds here.
TORCH_CPU_INDEX ?=
OLD_TORCH_NPU := 2.7.1.post4 2.5.1 2.1.0.post17
NPU_WHEELS := $(OLD_TORCH_NPU:%=.cache/torch-npu/%/.ready)
# Older CPU builds of torch are on conda-forge alone.
CONDA_CREATE := micromamba create --yes --quiet --override-channels --channel conda-forge
HOST_2_7 := .cache/hosts/torch-2.7.1
HOST_2_5 := .cache/hosts/torch-2.5.1
HOST_3_9 := .cache/hosts/python-3.9
ACTIONLINT := .cache/actionlint
CODE_SERVER := .cache/code-server
# Between them they run every magic.
MAGIC_TESTS := tests/magics tests/probe tests/record tests/hardware/test_npuinfo.py
OLDEST_VENV ?= .venv-oldest
OLDEST_READY := $(OLDEST_VENV)/.ready
# Between them they use IPython, Dask and transformers, open old files, and draw every panel.
OLDEST_SLOW_TESTS := tests/magics/test_cells.py tests/release/test_kept_files.py \
	tests/cli/test_advise_and_cluster.py::test_dask_gives_the_same_tables \
	tests/cli/test_run.py::test_resnet50_runs_and_writes_its_report tests/browser/results/test_comparing.py \
	tests/browser/card/test_tabs.py::test_lines_graph_and_flame_graph_of_a_live_recording
NODE_READY := labextension/node_modules/.package-lock.json
WORKERS ?= auto
# The workers fill the cores already. Threads of torch on top of them would only spin.
pytest = OMP_NUM_THREADS=1 $(1) -m pytest --numprocesses $(WORKERS) --maxprocesses 8 \
	--dist loadgroup --no-loadscope-reorder
# Tests start hundreds of Python processes, and each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo quick test test-extension test-npu test-npu-2.7 test-torch-2.5 test-oldest \
	test-install test-vs-code bench lab notebooks manual screenshots catalog lint \
	lint-workflows extension environments

demo: $(READY)
	$(BIN)/python notebooks/run.py notebooks/quickstart.ipynb

# Reading, analysis and views. The tests left out record with torch, write reports or unpack files.
quick: $(READY)
	$(call pytest,$(BIN)/python) -m 'not (captures or kernel or browser or slow)' \
		$(addprefix --ignore=tests/,cli export magics probe record read/decode read/test_limits.py \
		analysis/compare/test_same_work.py analysis/rules/test_waiting_and_recompiling.py) $(ARGS)

test: $(READY)
	$(call pytest,$(BIN)/python) $(ARGS)

test-extension: $(NODE_READY)
	cd labextension && npm test

# The real torch-npu wheel over stub CANN libraries. Needs Linux, a C compiler and micromamba.
test-npu: $(NPU_READY) $(NPU_WHEELS) $(HOST_3_9)/.ready
	$(NPU_VENV)/bin/python -m tests.npu.cann.build .cache/cann
	$(call pytest,$(NPU_VENV)/bin/python -m tests.npu.cann.run .cache/cann) tests/npu $(ARGS)

# pip's pyarrow would load the system's C++ library, which can be too old for conda-forge's torch.
on_host = LD_PRELOAD=$(abspath $(1))/lib/libstdc++.so.6 $(1)/bin/python

# test-npu on an older host, with CANN 8 and NumPy 1.26.
test-npu-2.7: $(HOST_2_7)/.ready $(NPU_WHEELS) $(HOST_3_9)/.ready
	$(HOST_2_7)/bin/python -m tests.npu.cann.build $(HOST_2_7)/cann 8.3.RC1
	$(call pytest,$(call on_host,$(HOST_2_7)) -m tests.npu.cann.run $(HOST_2_7)/cann) tests/npu \
		--ignore tests/npu/test_older_wheels.py $(ARGS)

test-torch-2.5: $(HOST_2_5)/.ready
	$(call pytest,$(call on_host,$(HOST_2_5))) $(MAGIC_TESTS) $(ARGS)

# On the lower bound of each dependency. Those releases have wheels for Python 3.10 and 3.11 only.
test-oldest: $(OLDEST_READY)
	$(call pytest,$(OLDEST_VENV)/bin/python) -m 'not (kernel or browser or slow)' $(ARGS)
	$(call pytest,$(OLDEST_VENV)/bin/python) $(OLDEST_SLOW_TESTS)

# The wheel, a git URL, an Ascend host and Binder, each in a new environment without Node.
test-install: $(READY)
	ASC_NOTEBOOK_TORCH='$(TORCH) $(TORCH_CPU_INDEX)' ASC_NOTEBOOK_TORCH_NPU=$(TORCH_NPU) \
		$(call pytest,$(BIN)/python) tests/release/install $(ARGS)

test-vs-code: $(READY) $(CODE_SERVER)/.ready
	ASC_NOTEBOOK_CODE_SERVER=$(abspath $(CODE_SERVER))/bin/code-server \
		$(BIN)/python -m pytest tests/browser/front_ends/test_vs_code.py $(ARGS)

bench: $(READY)
	$(BIN)/python -m tests.benchmarks $(ARGS)

lab: $(READY)
	$(BIN)/jupyter lab $(ARGS) notebooks/quickstart.ipynb

notebooks: $(READY)
	$(BIN)/python notebooks/run.py --save notebooks/*.ipynb

manual: $(READY)
	$(BIN)/python -m tests.manual.examples

screenshots: $(READY)
	$(BIN)/python -m tests.manual.screenshots

catalog: $(READY)
	$(BIN)/python -m tests.language.catalog

lint: $(READY) $(NODE_READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	cd labextension && npm run check

lint-workflows: $(ACTIONLINT)/.ready
	PATH="$(abspath $(ACTIONLINT))/bin:$$PATH" actionlint .github/workflows/*.yml

# Everything that the checks install, so that `make --jobs` can do it side by side.
environments: $(READY) $(NODE_READY) $(NPU_READY) $(NPU_WHEELS) $(OLDEST_READY) \
	$(addsuffix /.ready,$(HOST_2_7) $(HOST_2_5) $(HOST_3_9) $(ACTIONLINT) $(CODE_SERVER))

extension: $(READY) $(NODE_READY)
	cd labextension && PATH="$(abspath $(BIN)):$$PATH" npm run build

# Installing copies the built extension, so a new build is installed again.
$(READY): pyproject.toml labextension/prebuilt/sources.sha256
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet $(TORCH) $(TORCH_CPU_INDEX)
	$(BIN)/pip install --quiet $(TORCH) --editable '.[test,lint]'
	touch $@

# With torch-npu installed, `import torch` needs CANN, so it gets an environment of its own.
# torch comes first, or pip would choose its build to suit torch-npu's looser pin.
$(NPU_READY): pyproject.toml
	test -x $(NPU_VENV)/bin/pip || $(PYTHON) -m venv $(NPU_VENV)
	$(NPU_VENV)/bin/pip install --quiet $(TORCH) $(TORCH_CPU_INDEX)
	$(NPU_VENV)/bin/pip install --quiet $(TORCH) $(TORCH_NPU) --editable '.[test]'
	touch $@

$(OLDEST_READY): pyproject.toml labextension/prebuilt/sources.sha256 | $(READY)
	test -x $(OLDEST_VENV)/bin/pip || $(PYTHON) -m venv $(OLDEST_VENV)
	$(BIN)/python -m tests.release.oldest > $(OLDEST_VENV)/pins.txt
	$(OLDEST_VENV)/bin/pip install --quiet $(TORCH) $(TORCH_CPU_INDEX)
	$(OLDEST_VENV)/bin/pip install --quiet $(TORCH) --requirement $(OLDEST_VENV)/pins.txt \
		--editable '.[test]'
	touch $@

# Only their Python is used, so they are fetched for a platform that each was released for.
.cache/torch-npu/%/.ready: | $(NPU_READY)
	$(NPU_VENV)/bin/pip install --quiet --no-deps --no-compile --upgrade --target $(@D) \
		--python-version 3.11 --platform manylinux_2_28_x86_64 --platform manylinux2014_x86_64 \
		torch-npu==$*
	touch $@

# torch-npu asks for torch's `+cpu` build by name, which conda-forge's does not bear.
define install_torch_npu_2_7
	$(@D)/bin/python -m pip install --quiet --no-deps torch-npu==2.7.1.post4 pyyaml
	cp tests/npu/cann/without_distributed.py $(@D)/lib/python$(1)/site-packages/sitecustomize.py
endef

$(HOST_2_7)/.ready: pyproject.toml tests/npu/cann/without_distributed.py
	$(CONDA_CREATE) --prefix $(abspath $(@D)) python=3.10 'pytorch=2.7.1=cpu_generic*' numpy=1.26 pip
	$(@D)/bin/python -m pip install --quiet 'numpy<2' ipykernel pytest pytest-xdist --editable .
	$(call install_torch_npu_2_7,3.10)
	touch $@

$(HOST_2_5)/.ready: pyproject.toml
	$(CONDA_CREATE) --prefix $(abspath $(@D)) python=3.11 'pytorch=2.5.1=cpu_generic*' numpy=1.26 pip
	$(@D)/bin/python -m pip install --quiet 'numpy<2' ipykernel pytest pytest-xdist coverage --editable .
	touch $@

# It records without this package, and its `python3` is of another minor version than any of ours.
$(HOST_3_9)/.ready: tests/npu/cann/without_distributed.py
	$(CONDA_CREATE) --prefix $(abspath $(@D)) python=3.9 'pytorch=2.7.1=cpu_generic*' numpy=1.26 pip \
		importlib-metadata
	$(call install_torch_npu_2_7,3.9)
	touch $@

$(ACTIONLINT)/.ready:
	$(CONDA_CREATE) --prefix $(abspath $(@D)) actionlint shellcheck
	touch $@

$(CODE_SERVER)/.ready:
	$(CONDA_CREATE) --prefix $(abspath $(@D)) code-server
	touch $@

$(NODE_READY): labextension/package-lock.json
	cd labextension && npm ci
