"""A finding names the cause that its evidence shows, and offers a fix for that cause."""

import json
from pathlib import Path

import pytest

import asc_notebook as an
from asc_notebook.analysis.profile.verdict import verdict
from asc_notebook.analysis.rules.evidence import short
from tests.support.captures import ALEXNET, FORWARD
from tests.support.synthetic.timelines import Timeline, only, savings

CASES = Path(__file__).parent / "cases"
SEND_RECV = "ncclKernel_SendRecv_RING_SIMPLE_Sum_int8_t"


def edited(case, folder, **changes):
    """The case's trace, with names replaced."""
    text = (CASES / case / "trace.json").read_text()
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    (folder / "trace.json").write_text(text)
    return an.load(folder / "trace.json")


def test_an_all_to_all_is_no_pipeline():
    finding = an.load(CASES / "all-to-all").advice().iloc[0]
    assert finding.operators == ["all-to-all"]
    assert ("all-to-all" in finding.fix, "pipeline" in finding.fix) == (True, False)


@pytest.mark.parametrize(("call", "in_pipeline"), [("recv", True), ("gather", False)])
def test_the_same_kernel_under_other_calls(tmp_path, call, in_pipeline):
    profile = edited("all-to-all", tmp_path, alltoall_base=call, all_to_all=call)
    fix = only(profile.advice(), "exposed-communication").fix
    assert ("pipeline stage" in fix, "all-to-all" in fix) == (in_pipeline, False)


def test_sends_and_receives_without_their_operator_may_be_either(tmp_path):
    trace = json.loads((CASES / "all-to-all" / "trace.json").read_text())
    trace["traceEvents"] = [event for event in trace["traceEvents"] if event["cat"] == "kernel"]
    (tmp_path / "trace.json").write_text(json.dumps(trace))
    fix = only(an.load(tmp_path / "trace.json").advice(), "exposed-communication").fix
    assert "NCCL also uses for an all-to-all. In a pipeline," in fix


def test_a_gpu_kernel_that_reduces_across_devices_is_communication(tmp_path):
    profile = edited("all-to-all", tmp_path, **{SEND_RECV: "void vllm::cross_device_reduce_1stage"})
    assert savings(profile.advice())["exposed-communication"] == 6900
    assert verdict(profile._data).startswith("Communication-bound: the GPU spends 69%")


@pytest.mark.parametrize(
    ("name", "stages", "backward", "offered"),
    [
        ("allReduce", None, True, {"DDP"}),
        ("allReduce", None, False, set()),
        ("allReduce", 2, True, set()),
        ("allGather", None, True, set()),
        ("alltoallv", None, True, {"all-to-all"}),
        ("receive", 2, True, {"pipeline"}),
        ("receive", 1, True, set()),
    ],
)
def test_fixes_for_a_collective_fit_it_and_the_job(gap, name, stages, backward, offered):
    gap.collective(f"hcom_{name}__1_0_1", 200, 400)
    if backward:
        gap.op("autograd::engine::evaluate_function: MmBackward0", 20, 10, thread=2)
    layout = {"distributed_args": {"pipeline_model_parallel_size": stages}}
    fix = only(gap.load(metadata=layout).advice(), "exposed-communication").fix
    assert {word for word in ("DDP", "all-to-all", "pipeline") if word in fix} == offered


@pytest.mark.parametrize(
    "name", [FORWARD, "gpu-qwen-eager/h100.json.gz", "qwen3-4rank-csv/rank_2_ascend_pt"]
)
def test_forward_passes_and_pipelines_get_no_fix_for_ddp_training(advice_on, name):
    words = ["DDP", "FSDP", "no_sync"] + ([] if "qwen3" in name else ["loss", "GradScaler"])
    assert [word for word in words if word in " ".join(advice_on(name).fix)] == []


def test_training_is_still_told_to_read_its_loss_less_often(advice_on):
    assert "loss.detach()" in only(advice_on(ALEXNET), "synchronization").fix


def test_a_blocking_copy_on_rocm():
    first = an.load(CASES / "hip-blocking-copy").advice().iloc[0]
    # The copy lasts 50 ms, and a kernel runs for 5 µs of that.
    assert (first.rule, first.saving_us) == ("host-device-copies", pytest.approx(49_995, abs=10))
    assert "DataLoader" not in first.fix


@pytest.mark.parametrize(
    ("call", "rule"),
    [
        ("hipStreamSynchronize", "synchronization"),
        ("hipMalloc", "allocation"),
        ("hipModuleLoadData", "compilation"),
        ("hipMemcpyAsync", "host-bound"),
    ],
)
def test_other_calls_on_rocm(tmp_path, call, rule):
    changes = {"hipMemcpyWithStream": call, "aten::copy_": "aten::index"}
    assert edited("hip-blocking-copy", tmp_path, **changes).advice().rule[0] == rule


def test_the_scalar_pipe_is_named():
    finding = only(an.load(CASES / "scalar-bound").advice(), "slow-kernel")
    assert "scalar pipe 95% busy, and no other above 40%" in finding.evidence
    assert finding.saving_us == pytest.approx(240)


@pytest.mark.parametrize(
    ("pipes", "shapes", "saving_us"),
    [
        ({"aic_mac": 0, "aic_mte2": 0, "aic_scalar": 1}, "64,64;64,64", 100),
        ({"aic_mac": 0, "aic_mte2": 0, "aic_scalar": 1}, "N/A", 100),
        ({"aic_mac": 0, "aic_mte2": 0, "aic_scalar": 0.7}, "64,64;64,64", 100),
        ({"aic_mac": 0.01, "aic_mte2": 0.85, "aic_scalar": 0.95}, "64,64;64,64", 15),
        ({"aic_mac": 0.9, "aic_mte2": 0.5, "aic_scalar": 0.95}, "64,64;64,64", None),
        # This cube only waits for its vector cores.
        ({"aic_mac": 0.1, "aic_scalar": 0.98, "aiv_vec": 0.7, "aiv_mte2": 0.3}, "64,64", None),
    ],
)
def test_a_matmul_on_the_scalar_unit(tmp_path, pipes, shapes, saving_us):
    timeline = Timeline(tmp_path, step_us=None)
    ratios = {f"{pipe}_ratio": ratio for pipe, ratio in pipes.items()}
    timeline.kernel("MatMulV2", 0, 100, core="AI_CORE", shapes=shapes, **ratios)
    advice = timeline.advice()
    assert savings(advice) == ({"slow-kernel": saving_us} if saving_us else {})
    assert all("scalar pipe" in evidence for evidence in advice.evidence)


def test_sizes_and_strides_are_not_data_to_cast():
    finding = only(an.load(CASES / "viewcopy-int64").advice(), "ai-cpu")
    assert "64" not in finding.evidence + finding.fix
    assert "contiguous" in finding.fix


@pytest.mark.parametrize(
    ("shapes", "types", "blamed"),
    [
        ("4096;2;2;1", "INT64;INT64;INT64;INT64", True),
        ("64,10;4096", "FLOAT;INT64", True),
        ("64,10;;2", "FLOAT;INT64;INT64", False),
    ],
)
def test_data_in_int64_is_still_blamed(gap, shapes, types, blamed):
    gap.kernel("Gather", 200, 100, core="AI_CPU", shapes=shapes, types=types)
    assert ("Cast int64" in only(gap.advice(), "ai-cpu").fix) == blamed


def test_one_long_gap_is_not_put_down_to_slow_launches(tmp_path):
    timeline = Timeline(tmp_path, step_us=100_000)
    for start in (0, 99_000):
        timeline.kernel("Sort", start, 1000, timeline.op("aten::sort", start, 10))
    fix = only(timeline.advice(), "host-bound").fix
    assert ("warm up" in fix, "larger batch" in fix) == (True, False)


def test_shapes_are_cut_between_tensors():
    assert short(f"Add [{';'.join(['1000,2000,3000'] * 9)}]") == f"Add [{'1000,2000,3000;' * 4}…]"
    assert short(f"{'K' * 60} [1000,2000,3000]") == f"{'K' * 60} […]"
