import json

import asc_notebook as an
from tests.support.synthetic.traces import DEVICE, AscendTrace


def test_step_split_on_paper(tmp_path):
    trace = AscendTrace()
    trace.op("ProfilerStep#7", 0, 1000)
    trace.op("ProfilerStep#8", 1000, 700)
    first, second = trace.op("aten::a", 10, 10), trace.op("aten::b", 1010, 10)
    trace.link(first, trace.kernel("k1", 100, 300))
    trace.link(first, trace.kernel("k2", 200, 300, stream=3))
    trace.link(first, trace.collective("hcom_allReduce__1_0_1", 450, 350))
    # Launched in step 7, though it runs while the host is in step 8.
    trace.link(first, trace.kernel("k3", 1100, 100))
    trace.kernel("EVENT_WAIT", 800, 300, task_type="EVENT_WAIT")
    trace.link(second, trace.kernel("k4", 1500, 900))
    steps = an.load(trace.write(tmp_path)).steps.set_index("step")
    assert steps.drop(columns=["start_ns", "device_start_ns", "kind", "tokens"]).loc[
        7
    ].to_dict() == {
        "duration_ns": 1000,
        "device_span_ns": 1400,
        "compute_ns": 400 + 100,
        "communication_ns": 350,
        "exposed_communication_ns": 300,
        "idle_ns": 300 + 300,
    }
    assert steps.loc[8, ["duration_ns", "device_span_ns", "idle_ns"]].tolist() == [700, 900, 0]


def test_self_and_device_times_on_paper(tmp_path):
    trace = AscendTrace()
    trace.op("aten::linear", 0, 100)
    trace.op("aten::t", 10, 20)
    trace.op("aten::addmm", 40, 50)
    launch = trace.op("aclnnAddmm", 50, 30)
    trace.op("aten::elsewhere", 20, 40, thread=2)
    trace.link(launch, trace.kernel("MatMul", 200, 70))
    trace.link(launch, trace.kernel("MEMCPY_ASYNC", 300, 5, task_type="SDMA_SQE"))
    profile = an.load(trace.write(tmp_path))
    ops = profile.ops.set_index("name")
    assert ops[["self_ns", "device_ns", "self_device_ns"]].T.to_dict("list") == {
        "aten::linear": [30, 75, 0],
        "aten::t": [20, 0, 0],
        "aten::elsewhere": [40, 0, 0],
        "aten::addmm": [20, 75, 0],
        "aclnnAddmm": [30, 75, 75],
    }
    assert profile.top("op")[["name", "total_us"]].values.tolist() == [["aten::addmm", 0.07]]


def test_a_collective_and_its_helper_kernel_count_once(tmp_path):
    trace = AscendTrace()
    op = trace.op("c10d::allreduce_", 0, 10)
    trace.link(op, trace.collective("hcom_allReduce__1_0_1", 100, 500))
    trace.link(op, trace.kernel("allreduceAicpuKernel", 110, 480, task_type="AI_CPU"))
    profile = an.load(trace.write(tmp_path))
    assert profile.kernels.name.tolist() == ["hcom_allReduce__1_0_1"]
    assert profile.ops.device_ns.tolist() == [500]
    assert profile.steps.compute_ns.tolist() == [0]


def three_steps():
    trace = AscendTrace()
    ops = []
    for index in range(3):
        trace.op(f"ProfilerStep#{index + 3}", 1000 * index, 1000)
        ops.append(trace.op("aten::a", 1000 * index + 10, 10))
    return trace, ops


def test_the_hosts_steps_win_over_graph_modes_iterations(tmp_path):
    trace, ops = three_steps()
    for index, op in enumerate(ops):
        trace.link(op, trace.kernel("k", 1000 * index + 101, 50))
        trace.span(f"Iteration {index + 1}", DEVICE, 999, 1000 * index + 100, 60)
    steps = an.load(trace.write(tmp_path)).steps
    assert steps[["step", "duration_ns", "compute_ns"]].values.tolist() == [
        [step, 1000, 50] for step in (3, 4, 5)
    ]


def test_unlinked_kernels_after_the_last_step_still_count(tmp_path):
    trace, _ = three_steps()
    for start in (100, 1100, 2100, 5000):
        trace.kernel("k", start, 50)
    assert an.load(trace.write(tmp_path)).steps.compute_ns.tolist() == [50, 50, 100]


def test_a_missing_step_is_not_the_idle_time_of_the_one_before(tmp_path):
    trace, ops = three_steps()
    for op, start in ((ops[0], 101), (ops[0], 301), (ops[2], 2101)):
        trace.link(op, trace.kernel("k", start, 50))
    steps = an.load(trace.write(tmp_path)).steps.drop(columns="kind").fillna(-1)
    assert steps[["device_start_ns", "idle_ns"]].values.tolist() == [
        [101, 150],
        [-1, -1],
        [2101, 0],
    ]


def test_the_empty_step_that_torch_leaves_last_is_not_averaged(tmp_path):
    spans = [("ProfilerStep#0", 0, 100), ("aten::a", 1, 50), ("ProfilerStep#1", 100, 2)]
    events = [
        {"ph": "X", "cat": "cpu_op", "name": name, "pid": 1, "tid": 1, "ts": start, "dur": length}
        for name, start, length in spans
    ]
    (tmp_path / "trace.json").write_text(json.dumps({"traceEvents": events}))
    assert an.load(tmp_path).summary()[["steps", "step_us"]].tolist() == [2, 100]
