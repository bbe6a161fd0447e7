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
gc.collect()
# Collections and censuses then skip the libraries' objects, which took most of each test's time.
gc.freeze()
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 8))
x = torch.randn(32, 64)
"""


@pytest.fixture(scope="session")
def kernel(tmp_path_factory):
    with running_kernel(tmp_path_factory.mktemp("probe")) as running:
        # The first report imports what all later ones need.
        running.ok("%load_ext asc_notebook\n%npumem pass")
        yield running


@pytest.fixture
def notebook(kernel):
    """A real kernel whose only tensors are those of `model` and `x`."""
    kernel.ok(FRESH)
    return kernel
