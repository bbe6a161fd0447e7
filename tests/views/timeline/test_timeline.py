import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import asc_notebook as an
from asc_notebook.analysis.timeline.bars import bars_in
from asc_notebook.analysis.timeline.lanes import Lanes
from asc_notebook.analysis.timeline.spans import scope_spans
from asc_notebook.views.core import palette
from asc_notebook.views.timeline.window_tables import bar_table
from tests.support.captures import ALEXNET
from tests.support.synthetic.profiles import crowded, profile_of
from tests.support.synthetic.traces import CANN, AscendTrace


def test_the_figure_holds_every_kernel(real):
    bars = real(ALEXNET).timeline().figure.select_one({"name": "bars"}).data
    kernels = real(ALEXNET).kernels
    drawn = set(zip(bars["name"], bars["start_ns"], strict=True))
    assert set(zip(kernels.name, kernels.start_ns, strict=True)) <= drawn


def test_lanes_are_grouped_from_python_to_overlap_and_hold_every_span(real):
    lanes = Lanes(real(ALEXNET)._data)
    assert list(dict.fromkeys(lane.group for lane in lanes.lanes)) == [
        *("Modules", "Python", "Python frames", "CANN", "Ascend Hardware"),
        *("Communication", "Communication tasks", "Overlap Analysis"),
    ]
    # The trace has 4,384 spans, and the step's own is a mark.
    assert (lanes.spans.process != "Modules").sum() == 4383


def test_a_module_spans_its_operators_and_the_gradients_between_them():
    rows = [
        *(("forward", "net.a"), ("forward", "net.a"), ("forward", "net.b"), ("forward", None)),
        *(("backward", "net.b"), ("backward", None), ("backward", "net.a")),
    ]
    times = {"name": "aten::x", "start_ns": np.arange(7) * 10, "duration_ns": 8}
    profile = profile_of(
        ops=times | {"phase": [row[0] for row in rows], "module": [row[1] for row in rows]},
        events=times | {"category": "cpu_op", "process": "Python", "thread": "1", "op": range(7)},
    )
    profile._data.module_parents.update({"net.a": "net", "net.b": "net"})
    spans = scope_spans(profile._data)
    assert list(zip(spans.name, spans.start_ns, spans.duration_ns, strict=True)) == [
        *(("forward", 0, 38), ("backward", 40, 28), ("net", 0, 28), ("net", 40, 28)),
        *(("a", 0, 18), ("b", 20, 8), ("b", 40, 8), ("a", 60, 8)),
    ]


def test_a_capture_without_a_trace_gets_its_timeline_from_the_kernel_table(captures):
    view = an.load(captures / "qwen3-4rank-csv", rank=0).timeline()
    # Each of 14 layers runs forward and backward for two micro-batches.
    assert len(view.figure.select_one({"name": "bars"}).data["name"]) == 2463 + 14 * 2 * 2
    assert "no trace" in view.note


def test_it_opens_on_the_work_and_not_on_the_margins(tmp_path):
    trace = AscendTrace()
    trace.span("AscendCL@aclprofStart", CANN, 1, 0, 900_000)
    trace.op("aten::mm", 1_000_000, 1000)
    trace.kernel("MatMul", 1_002_000, 8000)
    axis = an.load(trace.write(tmp_path)).timeline().figure.x_range
    assert (axis.start, axis.end) == (-100, 10_100)


def test_merging_keeps_counts_wide_spans_and_idle_gaps(tmp_path):
    trace = AscendTrace()
    for start in (*range(0, 300_000, 100), *range(700_000, 1_000_000, 100)):
        trace.kernel("small", start, 90)
    trace.kernel("wide", 300_000, 100_000)
    profile = an.load(trace.write(tmp_path))
    bars = bars_in(Lanes(profile._data), [0], 0, 1_000_000, most=100)
    assert len(bars) <= 100
    assert (bars.count.sum(), bars.busy_ns.sum()) == (6001, 6000 * 90 + 100_000)
    assert (300_000, 400_000, 1) in zip(bars.start_ns, bars.end_ns, bars.count, strict=True)
    assert not ((bars.start_ns < 700_000) & (bars.end_ns > 400_000)).any()
    assert "merge" in profile.timeline().note


@settings(deadline=None, max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 400), st.integers(1, 400)), min_size=30, max_size=200))
@pytest.mark.slow
def test_no_span_is_lost_and_no_gap_of_two_bins_is_bridged(gaps_and_lengths):
    gaps, lengths = np.array(gaps_and_lengths).T
    ends = np.cumsum(gaps + lengths)
    kernels = {"name": "k", "start_ns": ends - lengths, "duration_ns": lengths}
    lanes = Lanes(profile_of(kernels=kernels | {"is_communication": False})._data)
    bars = bars_in(lanes, [0], 0, int(ends[-1]), most=len(ends) - 1, bins=14)
    assert (bars.count.sum(), bars.busy_ns.sum()) == (len(ends), lengths.sum())
    assert set(np.flatnonzero(gaps > 2 * ends[-1] / 14)) <= set(bars.first)


def test_a_merged_bar_is_named_only_after_what_fills_it():
    lanes = Lanes(crowded(9000, names=["Add"])._data)
    assert set(bar_table(bars_in(lanes, [0], 0, 400_000, most=20), 0)["name"]) == {"Add"}
    lanes = Lanes(crowded(9000, names=[f"{letter}x" for letter in "ABCDEFGHIJKL"])._data)
    assert palette.MERGED in bar_table(bars_in(lanes, [0], 0, 400_000, most=20), 0)["color"]


def test_thousands_of_streams_share_lanes_and_lose_nothing():
    lanes = Lanes(crowded(6000, streams=3000)._data)
    assert len(lanes.lanes) <= 400
    assert bars_in(lanes, range(lanes.row_count), 0, 10**9, 10**6).count.sum() == 6000


@pytest.mark.parametrize(
    "names",
    [
        ("TransData", "trans_TransData_24", "aclnnMaxPool_TransDataSpecial_TransData"),
        ("hcom_allReduce_", "hcom_allReduce__586_0_1"),
        ("Conv2D", "Conv2D17"),
    ],
)
def test_a_kernel_has_the_colour_of_its_type(names):
    assert len(set(map(palette.color_of, names))) == 1
