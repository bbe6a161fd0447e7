from functools import cache

import pytest

import asc_notebook as an
from tests.support.captures import ALEXNET, writable_copy
from tests.support.kernel import running_kernel
from tests.support.requirements import SHARED, require

SET_UP = """
%load_ext asc_notebook
import torch
from torch import nn
import asc_notebook as an

model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 8))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
x = torch.randn(32, 64)

def train():
    optimizer.zero_grad()
    model(x).square().mean().backward()
    optimizer.step()
"""


@pytest.fixture(scope="session")
def captures():
    require((SHARED / "captures").is_dir(), "the real captures in ../shared/captures")
    return SHARED / "captures"


@pytest.fixture(scope="session")
def real(captures):
    """Loads a real capture by its path under captures/, once. Do not change the result."""
    return cache(lambda name: an.load(captures / name))


@pytest.fixture
def copy_of(captures, tmp_path):
    return lambda name=ALEXNET: writable_copy(captures / name, tmp_path / name)


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    """A real kernel with the extension, `model`, `optimizer`, `x` and `train()`."""
    with running_kernel(tmp_path_factory.mktemp("kernel")) as running:
        running.ok(SET_UP)
        yield running
