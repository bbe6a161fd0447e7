"""These tests run the real torch-npu wheel over stub CANN libraries; `make test-npu` sets that up.

Host events, memory records, the task queue and the parser are the vendor's. Kernels are invented.
"""

import os

import pytest

from tests.npu.notebook import npu_kernel

collect_ignore_glob = [] if os.environ.get("ASCEND_STUB_DEVICES") else ["test_*.py"]


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    with npu_kernel(tmp_path_factory.mktemp("kernel")) as running:
        yield running


@pytest.fixture
def variable(kernel):
    """Sets an environment variable in the kernel for the length of a test."""
    kernel.ok("saved_environment = dict(os.environ)")
    yield lambda name, value: kernel.ok(f"os.environ[{name!r}] = {str(value)!r}")
    kernel.ok("os.environ.clear(); os.environ.update(saved_environment)")
