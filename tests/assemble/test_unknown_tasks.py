"""Device work of an unknown type, of an unknown accelerator, or from before the capture."""

import pytest

import asc_notebook as an
from tests.support.captures import OUTPUT, edit_trace, messages
from tests.support.synthetic.gpu_traces import busy_steps, kernel, kernels_of, opened, span
from tests.support.synthetic.traces import AscendTrace

LANES = 900


def ascend_step(computing=None):
    """Four tasks of 200 ns have the type `Other`, beside a wait and an ordinary kernel of 50."""
    trace = AscendTrace()
    trace.op("ProfilerStep#1", 0, 1000)
    op = trace.op("aten::mul", 10, 10)
    for start in (50, 260, 470, 680):
        trace.link(op, trace.kernel("aclnnMul_MulAiCore_Mul", start, 200, task_type="Other"))
    trace.link(op, trace.kernel("aclnnSum", 900, 50))
    trace.kernel("EVENT_WAIT", 50, 200, stream=3, task_type="Other")
    if computing:
        trace.label("process_name", LANES, 0, name="Overlap Analysis")
        for start in computing:
            trace.span("Computing", LANES, 2, start, 200)
        trace.span("Computing", LANES, 2, 900, 50)
    return trace


@pytest.mark.parametrize(
    ("computing", "count", "severity"),
    [([50, 260, 470, 680], 4, "info"), ([50, 260], 2, "info"), (None, 4, "warning")],
)
def test_tasks_of_an_unfamiliar_type(tmp_path, computing, count, severity):
    profile = an.load(ascend_step(computing).write(tmp_path))
    assert profile.steps.compute_ns.tolist() == [200 * count + 50]
    assert profile.kernels.op.notna().tolist() == [True] * (count + 1)
    assert f"{count} device tasks of an unfamiliar type (Other)" in messages(profile, severity)
    assert "doubts" not in profile.info


def test_a_nameless_task_that_nothing_explains_is_not_idle_time(tmp_path):
    trace = AscendTrace()
    trace.kernel("aclnnSum", 0, 50)
    trace.kernel("FUSION_SQE", 50, 900, task_type="FUSION_SQE")
    assert "900 ns" in an.load(trace.write(tmp_path)).info["doubts"]["time"]


def test_a_real_trace_whose_types_are_all_unfamiliar(copy_of):
    capture = copy_of()

    def retyped(events):
        for event in events:
            if "Task Type" in (event.get("args") or {}):
                event["args"]["Task Type"] = "Other"
        return events

    edit_trace(capture, retyped)
    profile = an.load(capture / OUTPUT / "trace_view.json")
    assert len(profile.kernels) == 191
    assert profile.summary().compute_us == pytest.approx(8873.756, abs=0.1)


@pytest.mark.parametrize(
    "names",
    [
        {"cuda_runtime": "xpu_runtime"},
        {"cuda_runtime": "privateuse1_runtime"},
        {"cuda_runtime": "mlu_runtime", "kernel": "mlu_kernel"},
    ],
    ids=str,
)
def test_an_unknown_accelerator_is_read_like_a_gpu_and_named(tmp_path, names):
    events = [event | {"cat": names.get(event["cat"], event["cat"])} for event in busy_steps()]
    profile = opened(tmp_path, events)
    assert profile.steps.compute_ns.tolist() == [800_000] * 3
    assert profile.kernels.op.notna().all()
    assert names["cuda_runtime"] in messages(profile, "warning")


@pytest.mark.parametrize("category", ["mtia_ccp_events", "toy_device_op"])
def test_device_events_of_an_unknown_kind_never_pass_for_a_cpu_profile(tmp_path, category):
    events = [event for event in busy_steps() if event["cat"] != "cuda_runtime"]
    for event in kernels_of(events):
        event["cat"] = category
    profile = opened(tmp_path, events)
    assert profile.info["backend"] != "cpu"
    assert category in profile.info["doubts"]["time"]
    assert "Only host events" not in messages(profile)


def host_only():
    return [event for event in busy_steps() if event["cat"] in ("cpu_op", "user_annotation")]


def test_memory_on_an_accelerator_whose_events_were_not_recorded(tmp_path):
    allocation = span("cpu_instant_event", "[memory]", 12, 0, **{"Device Type": 13, "Bytes": 64})
    profile = opened(tmp_path, [*host_only(), allocation | {"ph": "i"}])
    assert "accelerator (MPS)" in messages(profile, "warning")


def test_unknown_spans_of_the_host_are_no_accelerator(tmp_path):
    others = [span("cpu_kernel", "fused", 5, 5), span("overhead", "Buffer Request", 5, 5, pid=-1)]
    profile = opened(tmp_path, host_only() + others)
    assert profile.info["backend"] == "cpu"
    assert not messages(profile, "warning")


@pytest.mark.parametrize("steps", [1, 3])
def test_kernels_launched_before_the_capture_are_in_no_step(tmp_path, steps):
    events = busy_steps(steps)
    for event in kernels_of(events):
        event["ts"] += 600
    profile = opened(tmp_path, [*events, kernel(10, 300, 7), kernel(310, 300, 8)])
    exported = an.load(profile.export(tmp_path / "exported.trace.json"))
    for copy in (profile, exported):
        assert copy.kernels.step.isna().tolist() == [True] * 2 + [False] * 4 * steps
        assert copy.steps.compute_ns.tolist() == [800_000] * steps
        assert "2 kernels (600 µs) launched before the capture" in messages(copy)
        assert "a graph" not in messages(copy)
        assert not messages(copy, "warning")


@pytest.mark.parametrize(
    ("name", "launched", "total_us"), [("h100", 1029, 31_760.058), ("mi300", 1053, 29_743.178)]
)
def test_the_backlog_of_a_real_capture(real, name, launched, total_us):
    kernels = real(f"gpu-qwen-eager/{name}.json.gz").kernels.dropna(subset="step")
    assert (len(kernels), kernels.duration_ns.sum() / 1000) == (launched, total_us)


@pytest.mark.parametrize("steps", [1, 3])
def test_steps_that_begin_with_a_graph_keep_its_kernels(tmp_path, steps):
    trace = AscendTrace()
    for step in range(steps):
        trace.op(f"ProfilerStep#{step}", 1000 * step, 1000)
        for start in (100, 200, 300):
            trace.kernel("replayed", 1000 * step + start, 100)
        op = trace.op("aten::argmax", 1000 * step + 500, 10)
        trace.link(op, trace.kernel("ArgMax", 1000 * step + 600, 50))
    assert an.load(trace.write(tmp_path)).steps.compute_ns.tolist() == [350] * steps


def test_a_backlog_without_numbered_launches(tmp_path):
    trace = AscendTrace()
    trace.kernel("earlier", 10, 500)
    for step in range(2):
        trace.op(f"ProfilerStep#{step}", 1000 * step, 1000)
        op = trace.op("aten::mm", 1000 * step + 50, 10)
        trace.link(op, trace.kernel("MatMul", 1000 * step + 600, 300))
    assert an.load(trace.write(tmp_path)).steps.compute_ns.tolist() == [300, 300]


def test_a_capture_without_steps_is_one_step_with_its_backlog(tmp_path):
    events = [event for event in busy_steps(1) if event["cat"] != "user_annotation"]
    profile = opened(tmp_path, [*events, kernel(1, 5, 7)])
    assert profile.steps[["duration_ns", "compute_ns"]].values.tolist() == [[854_000, 805_000]]
