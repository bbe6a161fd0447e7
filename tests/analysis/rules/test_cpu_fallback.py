"""Operators that fall back to the CPU. The trees are those that the real wheel records."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import asc_notebook as an
from asc_notebook.analysis.profile.verdict import verdict
from tests.support.captures import OUTPUT, write_rows
from tests.support.synthetic.timelines import Timeline, only, savings

# A synthetic trace: three steps of 10 ms, each with a kernel of 1 ms and a fallback of 9.5 ms.
CASE = Path(__file__).parent / "cases/cpu-fallback"


def move(timeline, start, duration, thread=1):
    for depth, name in enumerate(("aten::to", "aten::_to_copy", "aten::copy_")):
        timeline.op(name, start + depth, duration - 2 * depth, thread=thread)


def fall_back(timeline, name, start=300, duration=100, thread=1):
    """Fetches its inputs for 20 µs, and returns its result for 10."""
    timeline.op(name, start, duration, line=5, thread=thread)
    timeline.op("aten::_to_cpu", start + 1, 20, thread=thread)
    move(timeline, start + 2, 18, thread)
    timeline.op("aten::_copy_from_and_resize", start + duration - 11, 10, thread=thread)


def test_the_case_has_one_finding_and_a_verdict_that_agrees():
    profile = an.load(CASE)
    advice = profile.advice()
    # Only the 40 µs before the first kernel of all are not its doing.
    assert savings(advice) == {"cpu-fallback": pytest.approx(9000 - 40 / 3, abs=0.001)}
    finding = only(advice, "cpu-fallback")
    assert finding.operators == ["toylib::pick_boxes"]
    assert finding.title == "toylib::pick_boxes falls back to the CPU"
    # It fetches for 1,100 µs and returns its result in 150.
    assert "takes 9.50 ms. Of that, 1.25 ms is copying" in finding.evidence
    assert "PrivateUse1" in finding.fix
    assert "comes while toylib::pick_boxes falls back to the CPU" in verdict(profile._data)


def test_level0_has_no_cann_calls_and_the_same_answer(tmp_path):
    events = json.loads((CASE / "trace_view.json").read_text())
    file = tmp_path / "trace_view.json"
    file.write_text(json.dumps([event for event in events if event["pid"] != 700]))
    assert savings(an.load(file).advice()) == {"cpu-fallback": pytest.approx(8986.667)}


def test_a_selected_step_has_only_its_own_call():
    finding = only(an.load(CASE).select(step=2).advice(), "cpu-fallback")
    assert finding.evidence.startswith("1 call per step takes 9.50 ms")


def test_the_copies_inside_are_blamed_on_no_other_rule(gap):
    fall_back(gap, "aten::igamma")
    gap.api("aclrtSynchronizeStreamWithTimeout", 305, 5)
    gap.api("aclrtMemcpy", 311, 5)
    gap.api("aclrtMemcpy", 391, 5)
    profile = gap.load()
    assert savings(profile.advice()) == {"cpu-fallback": 100, "host-bound": 300}
    finding = only(profile.advice(), "cpu-fallback")
    assert (finding.lines, finding.start_ns, finding.end_ns) == (["train.py:5"], 300_000, 400_000)
    assert "30.0 µs is copying" in finding.evidence


def test_a_fallback_that_is_a_minor_cause_is_not_the_verdict(tmp_path):
    timeline = Timeline(tmp_path)
    timeline.kernel("Sort", 0, 100, timeline.op("aten::sort", 0, 10))
    fall_back(timeline, "aten::igamma")
    profile = timeline.load()
    assert profile.advice().rule.tolist() == ["host-bound", "cpu-fallback"]
    assert "igamma" not in verdict(profile._data)


def test_blocking_launches_do_not_hide_it(gap):
    gap.environment(ASCEND_LAUNCH_BLOCKING="1")
    fall_back(gap, "aten::igamma")
    assert savings(gap.advice()) == {"cpu-fallback": 100, "environment": 300}


def test_a_functional_operator_and_its_out_form_are_one_call(gap):
    gap.op("aten::igamma", 280, 130, line=5)
    fall_back(gap, "aten::igamma")
    finding = only(gap.advice(), "cpu-fallback")
    assert finding.evidence.startswith("1 call per step takes 130 µs. Of that, 30.0 µs")


@pytest.mark.parametrize("outer", ["aten::igamma_", "aten::linalg_solve"])
def test_the_operator_that_was_called_is_named_too(gap, outer):
    gap.op(outer, 280, 130, line=5)
    fall_back(gap, "aten::igamma")
    finding = only(gap.advice(), "cpu-fallback")
    assert (finding.operators, finding.saving_us) == (["aten::igamma"], 100)
    assert f"aten::igamma runs inside {outer}." in finding.evidence


def test_in_the_backward_pass(gap):
    gap.op("autograd::engine::evaluate_function: DigammaBackward0", 280, 130, thread=2)
    fall_back(gap, "aten::polygamma", thread=2)
    fall_back(gap, "aten::digamma", start=210, duration=50)
    finding = only(gap.advice(), "cpu-fallback")
    assert finding.title == "aten::polygamma and 1 other operator fall back to the CPU"
    assert (finding.operators, finding.saving_us) == (["aten::polygamma", "aten::digamma"], 150)
    assert "aten::polygamma runs in the backward pass, for DigammaBackward0" in finding.evidence
    assert "Write the forward operator" in finding.fix


@pytest.mark.parametrize(
    ("moves", "expected"),
    [(True, {"cpu-fallback": 100, "host-bound": 300}), (False, {"host-bound": 400})],
)
def test_scatter_reduce_has_a_fallback_of_its_own(gap, moves, expected):
    gap.op("aten::scatter_reduce", 300, 100)
    if moves:
        move(gap, 301, 20)
    gap.op("aten::scatter_reduce", 330, 40)
    assert savings(gap.advice()) == expected


def test_a_users_own_copy_is_no_fallback(gap):
    gap.op("mylib::postprocess", 290, 200)
    move(gap, 300, 100)
    gap.api("aclrtMemcpy", 310, 50)
    assert savings(gap.advice()) == {"host-device-copies": 100, "host-bound": 300}


def test_a_named_range_around_a_direct_call_is_no_operator(gap):
    fall_back(gap, "evaluate")
    assert "cpu-fallback" not in savings(gap.advice())


def test_a_step_without_any_kernel(tmp_path):
    timeline = Timeline(tmp_path)
    fall_back(timeline, "aten::igamma")
    assert savings(timeline.advice()) == {"cpu-fallback": 100}


def test_operator_details_alone(tmp_path):
    calls = [
        *(("aten::mm", 100, 100), ("aten::cat", 800, 900)),
        # An operator with a list of tensors fetches twice.
        *(("aten::_to_cpu", 10, 60), ("aten::to", 50, 50), ("aten::_to_cpu", 40, 40)),
    ]
    rows = [
        {"Name": name, "Call Stack": "train.py(7): main"}
        | {"Host Self Duration(us)": own, "Host Total Duration(us)": total}
        for name, own, total in calls
    ]
    write_rows(tmp_path / "operator_details.csv", rows)
    finding = only(an.load(tmp_path / "operator_details.csv").advice(), "cpu-fallback")
    assert (finding.operators, finding.lines) == (["aten::cat"], ["train.py:7"])
    assert (finding.saving_us, finding.share) == (900, 0.9)


def test_idle_time_that_only_the_step_table_knows(tmp_path):
    timeline = Timeline(tmp_path)
    fall_back(timeline, "aten::igamma", duration=600)
    split = {"Step": 1, "Computing": 200, "Communication(Not Overlapped)": 0, "Free": 800}
    capture = timeline.write()
    write_rows(capture / OUTPUT / "step_trace_time.csv", [split | {"Communication": 0}])
    profile = an.load(capture)
    assert savings(profile.advice()) == {"cpu-fallback": 600, "host-bound": 200}
    assert "aten::igamma falls back" in verdict(profile._data)


def test_a_call_whose_duration_was_lost_costs_only_itself(gap):
    fall_back(gap, "aten::igamma")
    fall_back(gap, "aten::igamma", start=450)
    gap.trace.events[-6]["dur"] = "lost"
    assert only(gap.advice(), "cpu-fallback").saving_us == 100


def test_a_database(tmp_path):
    calls = [("aten::igamma", 0, 900_000), ("aten::_to_cpu", 1000, 101_000)]
    file = tmp_path / "ascend_pytorch_profiler.db"
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("CREATE TABLE STRING_IDS (id, value)")
        database.execute("CREATE TABLE PYTORCH_API (startNs, endNs, globalTid, name, type)")
        for number, (name, *times) in enumerate(calls):
            database.execute("INSERT INTO STRING_IDS VALUES (?, ?)", (number, name))
            row = (*(str(1_750_000_000 * 10**9 + time) for time in times), 7, number, 50001)
            database.execute("INSERT INTO PYTORCH_API VALUES (?, ?, ?, ?, ?)", row)
    finding = only(an.load(file).advice(), "cpu-fallback")
    assert (finding.operators, finding.saving_us) == (["aten::igamma"], 900)


def test_without_operators_it_is_not_checked(tmp_path):
    timeline = Timeline(tmp_path, step_us=None)
    timeline.kernel("Sort", 0, 100)
    assert "No host operators" in timeline.advice().attrs["unchecked"]["cpu-fallback"]
