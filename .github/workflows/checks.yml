# The make targets of .ci/run, a job for each. Tests that need the real captures skip here.
name: Checks

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  make:
    name: make ${{ matrix.targets }}
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        targets:
          - lint lint-workflows test-extension
          - test
          - test-oldest
          - test-npu
          - test-npu-2.7
          - test-torch-2.5
          - test-install
          - test-vs-code
    env:
      ASC_NOTEBOOK_REQUIRE_ALL: "1"
      CHROMIUM: google-chrome
      # PyPI's torch for Linux is a CUDA build, which torch-npu refuses. Set this repository
      # variable to `--index-url URL`, with the address of an index of CPU builds.
      TORCH_CPU_INDEX: ${{ vars.TORCH_CPU_INDEX }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          # The oldest dependencies have no wheels for a later Python.
          python-version: "3.11"
          cache: pip
      - uses: actions/setup-node@v4
        with:
          node-version: "22"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: make ${{ matrix.targets }}
