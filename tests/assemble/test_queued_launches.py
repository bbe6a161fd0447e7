"""torch_npu's task queue launches a kernel some time after its operator has returned."""

import asc_notebook as an
from tests.support.captures import messages
from tests.support.synthetic.traces import CANN, AscendTrace


def test_the_tail_of_an_unrecorded_step_is_neither_graph_mode_nor_an_evaluation(tmp_path):
    trace = AscendTrace()
    launch = trace.span("Node@launch", CANN, 2, 1000, 500)
    trace.link(launch, trace.kernel("Earlier", 2000, 3000), category="HostToDevice")
    trace.op("ProfilerStep#2", 10_000, 20_000)
    trace.link(trace.op("aten::mm", 11_000, 2000), trace.kernel("MatMul", 14_000, 9000))
    profile = an.load(trace.write(tmp_path))
    assert profile.steps.compute_ns.tolist() == [9000]
    assert "still busy with 1 kernel (3.00 µs)" in messages(profile, "info")
    assert "a graph" not in messages(profile)
    assert "outside all steps" not in messages(profile)
