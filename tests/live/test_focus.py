"""What each focus, and each word in the filter, selects."""

import pandas as pd
import pytest

import asc_notebook as an
from asc_notebook.analysis.profile.calls import Calls
from asc_notebook.views.drilldown.markup import side_pane
from asc_notebook.views.drilldown.state import DrillState
from asc_notebook.views.graph.flame import frame_table
from tests.support.captures import ALEXNET, OUTPUT, read_rows
from tests.support.link import Browser
from tests.support.synthetic.profiles import paused, profile_of, three_launches, two_call_paths

US, MS = 1000, 1_000_000


def ranked(browser, start, end):
    *_, host = browser.ask("stretch", start=start, end=end)["rankings"]
    return [(row["name"], row["calls"], row["time"]) for row in host["rows"]]


def frame_named(profile, on_host, name, width_us):
    table = pd.DataFrame(frame_table(profile._indexes(), on_host, 1))
    return table.id[(table["name"] == name) & (table.width == width_us * US)].item()


def test_nothing_widens_the_table_again(tmp_path):
    browser = Browser(profile := an.load(three_launches(tmp_path)))
    browser.ask("focus", on="stretch", start=0, end=350 * US, type="MatMul", on_host=False)
    assert len(profile.explore().selection) == 1
    assert browser.ask("focus", on="nothing") == {}
    assert len(profile.explore().selection) == 3


def test_a_frame_has_the_calls_of_its_own_path_and_a_name_has_all(tmp_path):
    browser = Browser(profile := an.load(two_call_paths(tmp_path)))
    browser.ask(
        "focus", on="frame", on_host=True, frame=frame_named(profile, True, "aten::mm", 120)
    )
    drill = profile.explore()
    assert drill.selection.name.tolist() == ["aten::mm", "aclnnMm"] * 2
    assert drill.selection.self_ns.sum() == 120 * US
    assert drill.state.scope.label == "aten::mm · 120 µs · 2 calls"
    drill._side.value = False
    assert drill.selection.duration_ns.tolist() == [10 * US, 20 * US]

    browser.ask(
        "focus", on="frame", on_host=False, frame=frame_named(profile, False, "MatMul", 300)
    )
    assert drill.selection.duration_ns.tolist() == [300 * US]
    drill._side.value = True
    assert drill.selection.name.tolist() == ["aclnnMm"]

    browser.ask("focus", on="name", on_host=False, name="MatMul")
    assert len(drill.selection) == 3


@pytest.mark.parametrize("on_host", [False, True])
def test_the_calls_of_every_frame_add_up_to_it(real, on_host):
    indexes = real(ALEXNET)._indexes()
    flame, calls = indexes.flame(on_host), indexes.calls(on_host)
    time_ns = calls.rows.time_ns.reindex(calls.source.index, fill_value=0).to_numpy()
    sums = [time_ns[flame.holds(frame)].sum() for frame in flame.frames.index]
    assert len(sums) > 100
    assert sums == flame.frames.total_ns.tolist()


def test_the_filter_finds_kernels_by_module_and_by_shape(real, captures):
    calls = Calls(real(ALEXNET)._data, on_host=False)
    assert len(calls.matching(calls.rows, "conv2d_0")) == 10
    listed = read_rows(captures / ALEXNET / OUTPUT / "kernel_details.csv")
    names = [row["Name"] for row in listed if "32,3,224,224" in row["Input Shapes"]]
    assert len(names) == 2

    def found(typed):
        return calls.source.name[calls.matching(calls.rows, typed).index].tolist()

    assert found("32×3×224×224 FLOAT NCHW,") == names
    # A MemSet has no shapes, and is listed under those of the operator that launched it.
    for typed in ("32×3×224×224", "32x3x224x224", "32,3,224,224"):
        assert [name for name in found(typed) if "MemSet" not in name] == names


@pytest.mark.parametrize(
    ("typed", "found"),
    [
        ("32×10", [0, 1]),
        ("32X10 float", [0]),
        ("32×10 FLOAT16, 10 FLOAT16", [1]),
        ("32×", [0, 1, 2, 3]),
        ("128x64", [3]),
        ("([ \\ 前", []),
        ("×", []),
    ],
)
def test_sizes_and_data_types_are_whole(typed, found):
    kernels = {
        "name": ["a", "b", "c", "gemm_128x64"],
        "input_shapes": ["32,10", "32,10;10", "32,1000", "132,10"],
        "input_types": ["FLOAT", "FLOAT16;FLOAT16", "FLOAT", None],
        "is_communication": False,
    }
    calls = Calls(profile_of(kernels=kernels)._data, on_host=False)
    assert calls.matching(calls.rows, typed).index.tolist() == found


def test_a_stretch_ranks_pauses_by_line_and_takes_them_from_their_range():
    browser = Browser(paused())
    assert ranked(browser, 0, 400 * MS) == [
        ("Python at train.py:2  time.sleep(0.3)", "1", "300 ms"),
        ("Python at train.py:4  decode()", "1", "40.0 ms"),
        ("Optimizer.step", "1", "30.0 ms"),
        ("Other time outside operators", "2", "15.0 ms"),
        ("aten::mm", "1", "10.0 ms"),
        ("loading", "1", "5.00 ms"),
    ]
    assert ranked(browser, 5 * MS, 110 * MS) == [
        ("Python at train.py:2  time.sleep(0.3)", "1", "100 ms"),
        ("aten::mm", "1", "5.00 ms"),
    ]


def test_a_pause_leads_to_its_line_or_else_to_its_stretch():
    browser = Browser(profile := paused())
    step = {"on": "stretch", "start": 0, "end": 400 * MS, "on_host": True}
    browser.ask("focus", **step, type="Python at train.py:2  time.sleep(0.3)")
    place = browser.ask("span", span=browser.ask("selection")["span"])["details"]["place"]
    assert (place["file"], place["line"]) == ("train.py", 2)
    assert profile.explore().selection.empty
    browser.ask("focus", **step, type="Other time outside operators")
    assert browser.ask("selection")["stretch"] == [390 * MS, 400 * MS]


def test_the_table_of_a_stretch_goes_down_to_a_pause():
    state = DrillState(paused()._indexes())
    state.show_stretch(0, 400 * MS, None, "Step 1")
    assert "3 operator calls, 45.0 ms; 355 ms outside operators" in side_pane(state)
    state.text = "sleep"
    for _ in range(3):
        assert state.table().total_ns.tolist() == [300 * MS]
        state.choose(state.table().iloc[0])
        assert "train.py:2 <b>time.sleep(0.3)" in side_pane(state)
        assert "aten::mm at train.py:1" in side_pane(state)
    assert state.table().step.tolist() == [1]


def test_no_gap_is_claimed_where_an_operator_lost_its_times():
    ops = {"name": "aten::mm", "start_ns": [0, None, 90], "duration_ns": 10, "self_ns": 10}
    steps = {"step": [0], "start_ns": 0, "duration_ns": 100}
    assert Calls(profile_of("cpu", ops=ops, steps=steps)._data, on_host=True).pauses.empty


def test_a_gap_is_cut_where_a_step_begins():
    ops = {"name": "aten::mm", "start_ns": [0, 190], "duration_ns": 10, "self_ns": 10}
    steps = {"step": [7, 8], "start_ns": [0, 70], "duration_ns": [70, 130]}
    pauses = Calls(profile_of("cpu", ops=ops, steps=steps)._data, on_host=True).pauses
    assert (pauses.step.tolist(), pauses.duration_ns.tolist()) == ([7, 8], [60, 120])
