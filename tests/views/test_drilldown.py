import ipywidgets
import pandas as pd
import pytest

import asc_notebook as an
from asc_notebook.analysis.profile.calls import Calls, first_against_later
from asc_notebook.views.drilldown.markup import side_pane
from asc_notebook.views.drilldown.state import DrillState
from asc_notebook.views.profile import details
from asc_notebook.views.profile.indexes import Indexes
from tests.support.captures import ALEXNET, ALEXNET_LEVEL0, OUTPUT, read_rows
from tests.support.synthetic.layered import served
from tests.support.synthetic.profiles import HOSTILE, profile_of, three_launches


def shown(widget, kind):
    if "asc-hidden" not in widget._dom_classes:
        yield from [widget] * isinstance(widget, kind)
        for child in getattr(widget, "children", ()):
            yield from shown(child, kind)


def click(drill, text):
    next(b for b in shown(drill, ipywidgets.Button) if b.description.startswith(text)).click()


def names(drill):
    return [b.description for b in shown(drill, ipywidgets.Button) if "asc-name" in b._dom_classes]


def text(drill):
    return " ".join(widget.value for widget in shown(drill, ipywidgets.HTML))


def test_from_type_to_shape_to_call_as_the_kernel_table_has_them(captures):
    listed = pd.DataFrame(read_rows(captures / ALEXNET / OUTPUT / "kernel_details.csv"))
    listed = listed[listed.Type == "TransData"]
    profile = an.load(captures / ALEXNET)
    drill = profile.explore()
    assert len(drill.selection) == 191
    click(drill, "TransData")
    assert len(drill.selection) == len(listed) == 57
    shapes = listed["Input Shapes"].str.strip('"')
    by_shape = listed["Duration(us)"].astype(float).groupby(shapes).sum()
    assert names(drill)[:3] == by_shape.nlargest(3).index.tolist()
    click(drill, "32,3,224,224")
    click(drill, "Call 2")
    pd.testing.assert_frame_equal(drill.selection, profile.kernels.loc[drill.selection.index])
    assert drill.selection.name.tolist() == listed.Name[shapes == "32,3,224,224"].tolist()[1:]
    assert "aten::convolution_backward" in text(drill)
    assert "main.py(354): train" in text(drill)
    click(drill, "All types")
    assert len(drill.selection) == 191


def test_from_a_layer_or_a_category_to_its_types(tmp_path):
    drill = served(tmp_path, layers=12, extra_us={10: 90}).explore()
    (grouping,) = shown(drill, ipywidgets.Dropdown)
    grouping.value = "layer"
    assert names(drill)[:2] == ["layer 10", "layer 0"]
    click(drill, "Layer")
    assert [name for name in names(drill) if name[0] != "("] == [f"layer {n}" for n in range(12)]
    click(drill, "layer 10")
    assert names(drill)[:2] == ["ApplyRotaryPosEmb", "MatMulV2"]
    click(drill, "MatMulV2")
    assert drill.selection.layer.tolist() == [10] * 4 * 4
    click(drill, "› layer 10")
    assert len(drill.selection) == 10 * 4
    click(drill, "All layers")
    assert len(names(drill)) == 13
    grouping.value = "category"
    click(drill, "norm")
    assert names(drill) == ["AddRmsNorm", "RmsNorm"]


def test_only_groupings_with_data_are_offered(tmp_path):
    _, grouping = shown(an.load(three_launches(tmp_path)).explore(), ipywidgets.Dropdown)
    assert "category" in dict(grouping.options).values()
    assert "layer" not in dict(grouping.options).values()


def test_sorting_paging_filtering_and_the_host_side(captures):
    drill = an.load(captures / ALEXNET).explore()
    click(drill, "Type")
    first_page = names(drill)
    click(drill, "Next")
    assert first_page + names(drill) == sorted(first_page + names(drill))
    assert not set(first_page) & set(names(drill))
    (box,), (side, _) = shown(drill, ipywidgets.Text), shown(drill, ipywidgets.Dropdown)
    box.value = "conv2d BACKPROP ai_core"
    assert names(drill) == ["Conv2DBackpropFilter", "Conv2DBackpropInput"]
    box.value = "([ no pattern"
    assert "No call matches" in text(drill)
    assert drill.selection.empty
    box.value, side.value = "aten::conv2d", True
    assert drill.selection.device_ns.sum() / 1000 == pytest.approx(1116.44, abs=0.01)


def test_a_line_without_operators_says_so(tmp_path):
    state = DrillState(Indexes(an.load(three_launches(tmp_path))._data))
    state.show_line("In [1]", 3)
    assert "This line calls no PyTorch operator" in side_pane(state)


def test_first_calls_are_compared_within_a_shape_only():
    kernels = {
        "name": "MatMul",
        "input_shapes": ["a", "a", "a", "b"],
        "start_ns": [0, 1000, 2000, 3000],
        "duration_ns": [900, 100, 200, 5000],
        "is_communication": False,
    }
    profile = profile_of(kernels=kernels)
    assert first_against_later(Calls(profile._data, on_host=False).rows) == (900, 150)
    click(profile.explore(), "MatMul")
    assert "6.0× as long" in text(profile.explore())


@pytest.mark.parametrize(
    ("counters", "words"),
    [
        ({"aic_mac_ratio": [0.9, 0.86], "aic_mte2_ratio": 0.3}, "87% of the time multiplying"),
        ({"aiv_mte2_ratio": 0.95, "aiv_vec_ratio": 0.1}, "Memory-bound"),
        ({"aiv_vec_ratio": 0.4}, "No pipe is saturated"),
        ({"core": "AI_CPU"}, "ran on the AI CPU"),
        ({}, "aic_metrics=PipeUtilization"),
    ],
)
def test_counters_in_words(counters, words):
    kernels = {"name": "k", "duration_ns": [100_000, 300_000], "is_communication": False}
    data = profile_of(kernels=kernels | counters)._data
    assert words in details.counters(data, data.kernels)[1]


def test_level_0_takes_shapes_from_the_launching_operator(real):
    rows = Calls(real(ALEXNET_LEVEL0)._data, on_host=False).rows
    assert rows["shape"].astype(str).str.startswith("32,3,224,224").any()


def test_names_are_escaped(tmp_path):
    drill = an.load(three_launches(tmp_path, last_name=HOSTILE)).explore()
    for step in (HOSTILE, "(no shapes)", "Call 1"):
        click(drill, step)
        assert "<img" not in text(drill)
    assert "&lt;img src=x" in text(drill)
