import json

import pandas as pd
import pytest

import asc_notebook as an
from tests.support.captures import ALEXNET, ALEXNET_LEVEL0
from tests.support.synthetic.runs import steady

# The least that version 1 may hold. Every later release must read it as it stands.
VERSION_1 = {
    "format": "asc_notebook summary",
    "format_version": 1,
    "info": {"backend": "cpu"},
    "summary": {"peak_allocated_bytes": None},
    "steps": {"duration_ns": [790_000, 810_000] * 2, "device_span_ns": [None] * 4},
    "breakdown": {
        "op": [
            {"name": "aten::mm", "calls": 1, "host_us": 300},
            {"name": "aten::relu", "calls": 1, "host_us": 400},
            {"name": "(outside operators)", "host_us": 100},
        ],
        **{by: [] for by in ("outer_op", "type", "line", "module")},
    },
    "counters": {},
    "problems": [],
}


@pytest.fixture
def against(tmp_path):
    def compare(text, encoding="utf-8"):
        (tmp_path / "baseline.json").write_text(text, encoding)
        return an.compare(tmp_path / "baseline.json", steady().write(tmp_path / "trace.json"))

    return compare


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_version_1_is_read_in_any_order_and_encoding(against, encoding):
    result = against(json.dumps(VERSION_1, sort_keys=True), encoding)
    assert (result.verdict, result.change) == ("slower", 0.25)
    assert list(result.table.loc[0, ["name", "change_us"]]) == ["aten::mm", 200]


def test_a_summary_compares_as_its_profile_does(real, tmp_path):
    baseline, current = real(ALEXNET), real(ALEXNET_LEVEL0)
    direct = an.compare(baseline, current)
    stored = an.compare(baseline.export(tmp_path / "a.json"), current.save(tmp_path / "b.npuprof"))
    for by in ("op", "type", "line", "module"):
        assert len(direct.top(by))
        pd.testing.assert_frame_equal(stored.top(by), direct.top(by))
    pd.testing.assert_frame_equal(stored.counters, direct.counters)
    pd.testing.assert_frame_equal(stored.summary(), direct.summary())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "version 2, and this release reads up to 1. Upgrade"),
        ({"format_version": None}, "format_version None"),
        ({"format": "asc_notebook benchmark"}, "not the summary of a profile"),
        ({"steps": {"duration_ns": [-1], "device_span_ns": [None]}}, r"steps.duration_ns\[0\]"),
        ({"steps": {"duration_ns": [float("nan")], "device_span_ns": [None]}}, "damaged"),
        ({"steps": {"duration_ns": [1, 2], "device_span_ns": []}}, "differ in length"),
        ({"steps": {"duration_ns": [], "device_span_ns": []}}, "no step whose time is known"),
        ({"breakdown": {}}, "missing required field `op`"),
    ],
)
def test_faults_are_named(against, change, message):
    with pytest.raises(an.CaptureError, match=message):
        against(json.dumps(VERSION_1 | change))


def test_a_cut_summary_is_refused(against):
    with pytest.raises(an.CaptureError, match="not valid JSON"):
        against(json.dumps(VERSION_1)[:200])
