"""Linking without the task queue, and mstx ranges, on a real capture rewritten to have them."""

import pytest

import asc_notebook as an
from tests.support.captures import ALEXNET, FORWARD, edit_trace, messages


def without_queue(events):
    """The launch thread's spans become the operators, and torch_npu's own links go."""
    kept = [e for e in events if e.get("cat") not in ("cpu_op", "enqueue", "async_npu")]
    return [
        {**e, "cat": "cpu_op", "name": e["name"].removeprefix("Dequeue@")}
        if e.get("cat") == "dequeue"
        else e
        for e in kept
    ]


@pytest.mark.parametrize("name", [ALEXNET, FORWARD])
def test_containment_finds_the_operators_that_the_vendor_linked(real, copy_of, name):
    capture, original = copy_of(name), real(name)
    edit_trace(capture, without_queue)
    profile = an.load(capture)
    linked = original.ops.name[original.kernels.op].tolist()
    assert profile.ops.name[profile.kernels.op].tolist() == linked
    assert "host timings can differ" in messages(profile, "info")
    assert "host timings" not in messages(original)


def test_an_mstx_range_holds_the_kernels_launched_inside_it(copy_of):
    def with_ranges(events):
        ops = [e for e in events if e.get("cat") == "cpu_op"]
        first = min(ops, key=lambda e: e["ts"])
        start_us = int(first["ts"].partition(".")[0]) - 1
        span = {"ph": "X", "pid": 7, "tid": first["tid"], "ts": f"{start_us}.000", "dur": 1e9}
        process = {"ph": "M", "name": "process_name", "pid": 7, "args": {"name": "python3"}}
        return [*events, process, {**span, "name": "all"}, {**span, "name": '{"count": "4"}'}]

    capture = copy_of(FORWARD)
    edit_trace(capture, with_ranges)
    ops = an.load(capture).ops
    assert ops.device_ns[ops.name == "all"].tolist() == [174_320]
    assert not ops.name.str.startswith("{").any()
