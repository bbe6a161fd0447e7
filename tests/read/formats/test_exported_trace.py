"""The trace that we export for Perfetto, which `load` opens again."""

import json

import pytest

import asc_notebook as an
from tests.support.captures import messages
from tests.support.synthetic.job import US


@pytest.fixture(scope="module")
def exported(loaded, tmp_path_factory):
    return loaded("text").export(tmp_path_factory.mktemp("exported") / "paper.trace.json")


def load_edited(exported, folder, change):
    """`change` alters the trace's document in place."""
    trace = json.loads(exported.read_text())
    change(trace)
    (folder / exported.name).write_text(json.dumps(trace))
    return an.load(folder / exported.name)


def test_it_gives_the_paper_figures(exported):
    profile = an.load(exported)
    by_type = {"MatMul": 1000, "hcom_allReduce_": 500, "Relu": 100, "Add": 60}
    assert profile.top("type").set_index("name").total_us.to_dict() == by_type
    assert profile.kernels.step.tolist() == [7] * 5 + [8] * 5
    split = profile.steps[["compute_ns", "exposed_communication_ns", "idle_ns"]] / US
    assert split.to_numpy().tolist() == [[580, 150, 270], [580, 150, 20]]
    assert profile.ops.device_ns[profile.ops.name == "aten::mm"].sum() == 1000 * US
    assert messages(profile, "warning") == ""


def test_lost_kernels_are_counted(exported, tmp_path):
    def lose_updates(trace):
        trace["traceEvents"] = [e for e in trace["traceEvents"] if e["name"] != "aclnnAdd_Add"]

    assert "8 of the 10 kernels" in messages(load_edited(exported, tmp_path, lose_updates))


@pytest.mark.parametrize(
    ("notes", "message"),
    [
        ({"format_version": 999}, "newer asc_notebook"),
        ({"tracks": 3}, "damaged header"),
        ({"steps": {"step": [7, 8], "start_ns": [0]}}, "damaged header"),
    ],
)
def test_a_header_that_cannot_be_used(exported, tmp_path, notes, message):
    with pytest.raises(an.CaptureError, match=message):
        load_edited(exported, tmp_path, lambda trace: trace["ascNotebook"].update(notes))
