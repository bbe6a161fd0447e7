import pytest

from tests.support.kernel import running_kernel

# The model has 64 * 128 + 128 + 128 * 8 + 8 = 9,352 parameters.
FRESH = """
get_ipython().reset(new_session=False)
import collections, functools, gc, sys, weakref
import torch
from torch import nn
import asc_notebook as an

sys.last_value = sys.last_exc = sys.last_traceback = get_ipython().InteractiveTB.tb = None
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 8))
x = torch.randn(32, 64)
gc.collect();
"""


@pytest.fixture(scope="package")
def shared_kernel(tmp_path_factory):
    with running_kernel(tmp_path_factory.mktemp("probe")) as running:
        running.ok("%load_ext asc_notebook")
        yield running


@pytest.fixture
def notebook(shared_kernel):
    """A real kernel whose only tensors are those of `model` and `x`."""
    shared_kernel.ok(FRESH)
    return shared_kernel
