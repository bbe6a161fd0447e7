from functools import cache

import pytest

from tests.support.synthetic.timelines import Timeline


@pytest.fixture
def gap(tmp_path):
    """A 1000 µs step whose device is idle from 200 to 600."""
    timeline = Timeline(tmp_path)
    timeline.kernel("Sort", 0, 200, timeline.op("aten::sort", 0, 10, line=3))
    timeline.kernel("Sort", 600, 400, timeline.op("aten::topk", 590, 10, line=9))
    return timeline


@pytest.fixture(scope="session")
def advice_on(real):
    """The advice for a real capture, worked out once. Do not change the result."""
    return cache(lambda name: real(name).advice())
