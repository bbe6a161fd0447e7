"""Python time inside a `record_function` range counts once, for the line that ran."""

import inspect
import time

import pytest
import torch
from torch.profiler import record_function

import asc_notebook as an
from asc_notebook.analysis.profile.line_costs import line_costs


def sleeping(seconds):
    with an.profile(device="cpu") as run:
        for _ in range(2):
            with record_function("outer"), record_function("inner"):
                line, _ = inspect.currentframe().f_lineno, time.sleep(seconds)
                torch.ones(2).neg()
            an.step()
    return run.profile, line


@pytest.fixture(scope="module")
def slept():
    return sleeping(0.2)


def test_the_lines_add_up_to_no_more_than_the_steps(slept):
    profile, line = slept
    for part in (profile, profile.select(step=1)):
        costs = line_costs(part._data)
        assert costs.host_ns.min() >= 0
        assert costs.host_ns.sum() + costs.python_ns.sum() <= part.steps.duration_ns.sum()
        assert costs.set_index("line").python_ns[line] > 199e6 * len(part.steps)


def test_the_ranking_names_the_line_that_ran(slept):
    profile, line = slept
    lines = profile.top("line")
    assert lines.name[0] == f"{__file__}:{line}"
    assert lines.total_us.sum() == pytest.approx(profile.top("type").total_us.sum())


def test_a_comparison_names_the_line_that_ran(slept):
    profile, line = slept
    assert an.compare(sleeping(0)[0], profile).top("line").name[0] == f"{__file__}:{line}"
