from dataclasses import replace

import pandas as pd
import pytest
import torch

import asc_notebook as an
from asc_notebook.analysis.profile.verdict import verdict
from tests.support.captures import ALEXNET, ALEXNET_LEVEL0, FORWARD, OUTPUT, RESNET
from tests.support.synthetic.timelines import Timeline


@pytest.mark.parametrize("by", ["type", "name", "core", "shape", "op", "module", "line"])
@pytest.mark.parametrize(
    ("name", "total_us"), [(ALEXNET, 114_865.613), (ALEXNET_LEVEL0, 94_344.34), (RESNET, 591_532)]
)
def test_every_grouping_adds_up_to_the_kernel_time(real, name, total_us, by):
    table = real(name).top(by)
    assert list(table) == ["name", "count", "total_us", "mean_us", "min_us", "max_us", "share"]
    assert table.total_us.sum() == pytest.approx(total_us, abs=1e-6)
    assert table.share.sum() == pytest.approx(1)
    assert table.total_us.is_monotonic_decreasing


def test_api_calls_agree_with_the_vendor(captures, real):
    vendor = pd.read_csv(captures / FORWARD / OUTPUT / "api_statistic.csv").set_index("API Name")
    ours = real(FORWARD).top("api").set_index("name")
    assert ours["count"].to_dict() == vendor["Count"].to_dict()
    assert ours.total_us.to_dict() == pytest.approx(vendor["Time(us)"].to_dict(), abs=0.01)


def test_n_keeps_shares_of_the_whole(real):
    assert real(FORWARD).top(n=1).share.tolist() == pytest.approx([0.78304], abs=1e-5)
    with pytest.raises(ValueError, match="by must be one of type, name"):
        real(FORWARD).top("kind")


def test_selecting_a_step_keeps_labels_and_origin(real):
    whole = real(FORWARD)
    part = whole.select(step=5)
    assert part.origin_ns == whole.origin_ns
    assert part.summary()[["steps", "compute_us", "idle_us"]].tolist() == [1, 34.4, 2113.74]
    assert part.kernels.index.tolist() == list(range(14, 21))
    assert len(part.ops) == 190 // 5
    pd.testing.assert_frame_equal(part.kernels, whole.kernels.loc[part.kernels.index])
    assert part.kernels.op.isin(part.ops.index).all()
    assert set(part.top("op").name) == {"aten::addmm", "aten::gelu"}
    assert whole.select(step=[3, 7]).steps.step.tolist() == [3, 7]


def test_selecting_a_window_splits_the_step_anew(real):
    whole = real(FORWARD)
    first, second = whole.kernels.iloc[0], whole.kernels.iloc[1]
    part = whole.select(start_ns=first.start_ns + 700, end_ns=second.start_ns + 1000)
    assert part.kernels.index.tolist() == [0, 1]
    # The first kernel lasts 6.7 µs, and the second starts 176.3 µs after it.
    assert part.steps[["compute_ns", "idle_ns"]].values.tolist() == [[6000 + 1000, 169_600]]


def test_bad_selections(real):
    with pytest.raises(ValueError, match=r"no step 9\. The steps are: 3, 4, 5, 6, 7"):
        real(FORWARD).select(step=9)
    with pytest.raises(ValueError, match="is after"):
        real(FORWARD).select(start_ns=2, end_ns=1)
    with pytest.raises(TypeError, match=r"such as 3 or range"):
        real(FORWARD).select(step=slice(3, 5))
    nothing = real(FORWARD).select(end_ns=0)
    assert nothing.top().empty
    assert nothing.summary().steps == 0
    assert "nothing to draw" in nothing.timeline().note


def test_verdicts(real):
    # 101,963 µs of exposed communication in a step of 155,986 µs.
    assert verdict(real(ALEXNET)._data).startswith(
        "Communication-bound: the NPU spends 65% of a 156 ms step"
    )
    assert verdict(real(FORWARD)._data).startswith("Host-bound: the NPU is idle for 98%")


def test_the_cpu_verdict_is_led_by_an_operator_and_not_by_a_range():
    with an.profile(device="cpu", lines=False) as run:
        for _ in range(2):
            with torch.profiler.record_function("waiting"):
                pass
            torch.ones(2, 2) @ torch.ones(2, 2)
            an.step()
    ops = run.profile.ops
    own_ns = ops.name.map({"aten::mm": 6_000_000, "waiting": 15_000_000}).fillna(0).astype("Int64")
    steps = run.profile.steps.assign(duration_ns=10_000_000)
    data = replace(run.profile._data, ops=ops.assign(self_ns=own_ns), steps=steps)
    assert verdict(data) == (
        "On the CPU, operators fill 60% of a 10.0 ms step; aten::mm leads with 6.00 ms."
    )


def test_a_kernel_after_the_last_step_does_not_lead_the_verdict(tmp_path):
    timeline = Timeline(tmp_path)
    timeline.kernel("MatMul", 10, 900, timeline.op("aten::mm", 1, 5))
    timeline.kernel("Sort", 2000, 5000, timeline.op("aten::sort", 1990, 5))
    profile = timeline.load()
    assert profile.top()["name"][0] == "Sort"
    assert "MatMul leads with 100% of compute time" in verdict(profile._data)


def test_a_verdict_has_a_sentence_for_each_large_use(tmp_path):
    timeline = Timeline(tmp_path)
    timeline.kernel("MatMul", 0, 800)
    assert verdict(timeline.load()._data) == (
        "Compute-bound: the NPU computes for 80% of a 1.00 ms step. The NPU is idle for 20%. "
        "MatMul leads with 100% of compute time."
    )
