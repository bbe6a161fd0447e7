"""Every view counts from one moment, before which no step starts."""

import pytest

import asc_notebook as an
from asc_notebook.common.units import format_moment
from asc_notebook.views.memory.report import _curve
from asc_notebook.views.profile.details import kernel_details, op_details
from tests.support.captures import ALEXNET, FORWARD, RESNET
from tests.support.synthetic.paper_job import paper_job
from tests.support.synthetic.writers.ascend import torch_npu_text


@pytest.fixture(scope="module")
def prof(tmp_path_factory):
    return an.load(torch_npu_text(tmp_path_factory.mktemp("paper"), paper_job()))


def source(figure, name):
    return figure.select_one({"name": name}).data


def test_a_moment_is_written_to_the_nanosecond():
    moments = [0, 999, 1005, -291_000, 17_000_123, 61_000_000_007]
    texts = ["0 ns", "999 ns", "1.005 µs", "-291.000 µs", "17.000 123 ms", "61.000 000 007 s"]
    assert [format_moment(ns).replace("\u202f", " ") for ns in moments] == texts


def test_steps_details_and_tooltips_count_from_the_first_step(prof):
    figure = prof.timeline().figure
    assert list(source(figure, "steps")["left"]) == [0, 1_000_000]
    bars = source(figure, "bars")
    assert ("aten::relu", "200.000 µs") in zip(bars["name"], bars["start"], strict=True)
    kernel = prof.kernels.index[prof.kernels.type == "Relu"][0]
    op = prof.ops.index[prof.ops.name == "aten::relu"][0]
    assert ("Start", "350.000 µs") in kernel_details(prof._data, kernel).facts
    assert ("Start", "200.000 µs") in op_details(prof._data, op).facts
    assert prof.kernels.start_ns[kernel] - prof.zero_ns == 350_000


@pytest.mark.parametrize("step", [None, 8])
def test_a_memory_report_has_its_peak_where_the_memory_tab_has(prof, step):
    part = prof.select(step=step)
    # The third block of a step comes 305 µs into it.
    tab = source(part.memory_curve().figure, "allocated")
    assert tab["x"][tab["y"].argmax()] == 305_000
    mark = _curve(part.memory_report()._memory).figure.renderers[-1]
    assert mark.data_source.data["x"] == [305_000]


@pytest.mark.parametrize("name", [ALEXNET, FORWARD, RESNET])
def test_no_real_step_starts_before_zero(real, name):
    assert min(source(real(name).timeline().figure, "steps")["left"]) >= 0
