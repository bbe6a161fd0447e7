import json

import pytest

import asc_notebook as an
from tests.support.captures import ALEXNET_LEVEL0, FORWARD, OUTPUT, edit_rows, edit_trace, messages
from tests.support.synthetic.traces import CANN, EPOCH_US, HOST, AscendTrace


def test_close_kernels_and_long_flow_ids_stay_apart(tmp_path):
    trace = AscendTrace()
    for index, name in enumerate(("aten::add", "aten::mul", "aten::neg")):
        op = trace.op(name, 1000 * index, 500)
        kernel = trace.kernel(f"k{index}", 9001 + 30 * index, 20)
        trace.link(op, kernel, flow_id=2**63 + 2**53 + index)
    profile = an.load(trace.write(tmp_path))
    assert profile.origin_ns == EPOCH_US * 1000
    assert profile.kernels.start_ns.tolist() == [9001, 9031, 9061]
    assert profile.ops.name[profile.kernels.op].tolist() == ["aten::add", "aten::mul", "aten::neg"]
    assert profile.steps[["compute_ns", "idle_ns"]].values.tolist() == [[60, 20]]


def test_kernels_that_start_together_share_a_flow_id_yet_keep_their_operators(tmp_path):
    trace = AscendTrace()
    trace.link(trace.op("aten::add", 0, 500), trace.kernel("k", 9000, 20, stream=2), flow_id=7)
    trace.link(trace.op("aten::mul", 600, 500), trace.kernel("k", 9000, 50, stream=3), flow_id=7)
    ops = an.load(trace.write(tmp_path)).ops
    assert dict(zip(ops.name, ops.device_ns, strict=True)) == {"aten::add": 20, "aten::mul": 50}


def test_a_launch_that_bypasses_the_task_queue_is_linked(tmp_path):
    trace = AscendTrace()
    trace.op("npu::graph", 0, 500)
    trace.span("Enqueue", HOST, 1, 600, 5, cat="enqueue")
    launch = trace.span("Node@launch", CANN, 1, 100, 50)
    trace.link(launch, trace.kernel("k", 900, 20), category="HostToDevice")
    assert an.load(trace.write(tmp_path)).ops.device_ns.tolist() == [20]


def test_numeric_times_are_read_as_text(tmp_path):
    file = tmp_path / "trace.json"
    span = '{"ph":"X","cat":"cpu_op","name":"a","pid":1,"tid":1,"ts":%s,"dur":0.001}'
    spans = ",".join(span % ts for ts in ("1736408883000000.001", "1736408883000000.00251"))
    file.write_text('{"traceEvents":[' + spans + "]}")
    assert an.load(file).events.start_ns.tolist() == [1, 3]


def test_no_rank_and_no_step_markers(copy_of):
    capture = copy_of(FORWARD)
    edit_trace(capture, lambda events: [e for e in events if "ProfilerStep" not in e["name"]])
    edit_rows(
        capture / OUTPUT / "kernel_details.csv",
        lambda rows: [{k: v for k, v in row.items() if k != "Step Id"} for row in rows],
    )
    assert len(an.load(capture).steps) == 5
    profile = an.load(capture, step_at=False)
    assert profile.info["rank"] is None
    assert profile.steps[["step", "compute_ns"]].values.tolist() == [[0, 174_320]]
    assert len(profile.select(step=0).kernels) == 35
    assert len(profile.select(step=0).ops) == 190 - 5


def test_no_step_is_dropped(real):
    assert real(FORWARD).steps.step.tolist() == [3, 4, 5, 6, 7]
    assert real("cuda-2021-resnet50/resnet50_num_workers_0").steps.step.tolist() == [*range(5, 11)]
    assert real(ALEXNET_LEVEL0).summary().steps == real("cuda-2023-alexnet").summary().steps == 1


@pytest.mark.parametrize("name", ['say "hi"', '"', 'a", "b', '{"k": "v"}'])
def test_a_quote_in_a_name_is_repaired(tmp_path, name):
    import torch

    with torch.profiler.profile() as profiler, torch.profiler.record_function(name):
        torch.ones(2).neg()
    file = tmp_path / "trace.json"
    profiler.export_chrome_trace(str(file))
    with pytest.raises(json.JSONDecodeError):
        json.loads(file.read_text())
    profile = an.load(file)
    assert profile.ops.name[profile.ops.parent.dropna().iloc[0]] == name
    assert "aten::neg" in set(profile.ops.name)
    assert "Repaired 1 event" in messages(profile, "warning")


def test_each_missing_option_is_named(real):
    bare, level0 = real("cuda-2023-alexnet"), real(ALEXNET_LEVEL0)
    for option in ("record_shapes=True", "with_stack=True", "profile_memory=True"):
        assert option in messages(bare)
    for by, option in (
        ("shape", "record_shapes"),
        ("line", "with_stack"),
        ("module", "with_modules"),
    ):
        assert option in bare.top(by).name[0]
    assert "Level1" in messages(level0)
    assert "Level1" in "".join(level0.top("core").name)
    assert "Level1" in level0.top("api").attrs["note"]
    assert "trans_TransData_0" in set(level0.top("type").name)


def test_unusable_paths(tmp_path):
    with pytest.raises(an.CaptureError, match="missing does not exist"):
        an.load(tmp_path / "missing")
    with pytest.raises(an.CaptureError, match="holds no capture"):
        an.load(tmp_path)
