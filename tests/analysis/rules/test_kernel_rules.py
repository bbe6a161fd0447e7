"""The rules on kernels and collectives, on timelines whose answers are worked out on paper."""

import pytest

from tests.support.synthetic.timelines import Timeline, only, savings

HALVES = {"types": "FLOAT16;FLOAT16", "output_types": "FLOAT16", "core": "AI_CORE"}
SQUARE = {"shapes": "1000,1000;1000,1000", "output": "1000,1000", **HALVES}


@pytest.fixture
def timeline(tmp_path):
    return Timeline(tmp_path, step_us=None)


def in_a_row(timeline, *kernels):
    """Each is a type and a duration, and may add columns."""
    start = 0
    for kind, duration, *columns in kernels:
        timeline.kernel(kind, start, duration, **next(iter(columns), {}))
        start += duration
    return timeline


def pipes(mac, mte2):
    return {**SQUARE, "aic_mac_ratio": mac, "aic_mte2_ratio": mte2}


def cache(hits, misses):
    return {"aiv_r0_read_cache_hit": hits, "aiv_r0_read_cache_miss_allocate": misses}


@pytest.mark.parametrize(
    ("rule", "fires", "saving_us", "quiet"),
    [
        ("ai-cpu", ("Sort", 100, {"core": "AI_CPU"}), 100, ("Sort", 19, {"core": "AI_CPU"})),
        ("layout-conversion", ("TransData", 100), 100, ("TransData", 5)),
        ("layout-conversion", ("Cast", 100), 100, ("Broadcast", 100)),
        (
            "precision",
            ("MatMulV2", 100, {"types": "FLOAT;FLOAT"}),
            75,
            ("MatMulV2", 100, {"types": "FLOAT16;FLOAT16;FLOAT"}),
        ),
        (
            "precision",
            ("Conv2DBackpropInput", 100, {"types": "INT32;FLOAT;FLOAT"}),
            75,
            ("Relu", 100, {"types": "FLOAT"}),
        ),
        ("memory-bound", ("MatMul", 100, pipes(0.2, 0.9)), 80, ("MatMul", 100, pipes(0.85, 0.9))),
        ("slow-kernel", ("MatMul", 100, pipes(0.1, 0.3)), 70, ("MatMul", 100, pipes(0.7, 0.3))),
        ("low-cache-hit", ("Add", 100, cache(10, 90)), 90, ("Add", 100, cache(90, 10))),
        ("block-count", ("Add", 100, {"blocks": 50}), 37.5, ("Add", 100, {"blocks": 80})),
        (
            "block-count",
            ("MatMul", 100, {"blocks": 5, "core": "AI_CORE"}),
            75,
            ("MatMul", 100, {"blocks": 20, "core": "AI_CORE"}),
        ),
    ],
)
def test_a_rule_fires_on_one_kernel_and_not_on_its_twin(tmp_path, rule, fires, saving_us, quiet):
    found = {}
    for name, kernel in (("fires", fires), ("quiet", quiet)):
        timeline = in_a_row(Timeline(tmp_path / name, None), ("Sort", 900), kernel)
        if rule == "block-count":
            timeline.hardware(cube=20, vector=40)
        found[name] = timeline.advice()
    assert savings(found["fires"]) == {rule: saving_us}
    finding = only(found["fires"], rule)
    assert fires[0] in finding.evidence
    assert (finding.start_ns, finding.end_ns) == (900_000, 1_000_000)
    assert savings(found["quiet"]) == {}
    assert rule not in found["quiet"].attrs["unchecked"]


@pytest.mark.parametrize(("shapes", "expected"), [("64", {"slow-kernel": 400}), ("640", {})])
def test_a_call_is_slow_only_among_calls_of_its_own_shapes(timeline, shapes, expected):
    in_a_row(timeline, *[("Sort", 100, {"shapes": "64"})] * 5, ("Sort", 500, {"shapes": shapes}))
    assert savings(timeline.advice()) == expected


def test_a_kernel_far_from_its_roofline(timeline):
    # 2 GFLOP take 10 µs at 200 TFLOP/s, and 6 MB take 6 µs at 1000 GB/s.
    profile = in_a_row(timeline, ("MatMul", 100, SQUARE)).load()
    assert savings(profile.advice(peak_tflops=200, peak_gb_per_s=1000)) == {"slow-kernel": 90}
    assert savings(profile.advice(peak_tflops=25, peak_gb_per_s=1000)) == {}
    assert savings(profile.advice(peak_tflops=200, peak_gb_per_s=75)) == {"memory-bound": 90}
    assert savings(profile.advice()) == {}


@pytest.mark.parametrize(
    ("samples", "expected"),
    [
        ([(0, 1800), (600, 900)], {"throttling": 250}),
        ([(0, 800), (100, 1800), (1100, 800)], {}),
        ([(0, 1800), (600, 1750)], {}),
    ],
)
def test_throttling_counts_only_the_clock_under_kernels(timeline, samples, expected):
    timeline.kernel("Sort", 100, 1000)
    for time, mhz in samples:
        timeline.clock(time, mhz)
    assert savings(timeline.advice()) == expected


def operators(timeline, names, repeats=1):
    for number, name in enumerate(names.split() * repeats):
        start = number * 50
        timeline.kernel("Kernel", start, 50, timeline.op(f"aten::{name}", start, 10, line=4))
    return timeline.advice()


@pytest.mark.parametrize(
    ("names", "saving_us", "fix"),
    [
        ("conv2d batch_norm relu_", 100, "fuse_conv_bn_eval"),
        ("to pow mean add rsqrt mul to mul", 350, "npu_rms_norm"),
        ("linear silu linear mul linear", 100, "npu_swiglu"),
        ("mul neg cat mul add", 200, "npu_rotary_mul"),
        ("matmul div add softmax dropout matmul", 200, "npu_fusion_attention"),
    ],
)
def test_patterns_with_a_fused_operator(timeline, names, saving_us, fix):
    finding = only(operators(timeline, names), "fusion")
    assert (finding.saving_us, finding.lines) == (saving_us, ["train.py:4"])
    assert fix in finding.fix


def test_a_pattern_is_found_in_kernels_without_operators(timeline):
    kinds = ("Conv2D", "TransData", "BNTrainingReduce", "BNTrainingUpdate", "Relu")
    finding = only(in_a_row(timeline, *((kind, 50) for kind in kinds)).advice(), "fusion")
    assert finding.title.startswith("Conv+BN+ReLU")
    assert finding.saving_us == 150


@pytest.mark.parametrize(
    ("names", "repeats", "expected"),
    [("mm mul add tanh", 6, {"fusion": 600}), ("mm mul add tanh", 5, {}), ("conv2d relu", 9, {})],
)
def test_elementwise_chains_must_repeat(timeline, names, repeats, expected):
    assert savings(operators(timeline, names, repeats)) == expected


@pytest.mark.parametrize(
    ("optimizer", "call", "expected"),
    [
        ("AdamW", "aten::mul_", {"fusion": 200}),
        ("NpuFusedAdamW", "aten::mul_", {}),
        ("AdamW", "aten::_fused_adamw_", {}),
    ],
)
def test_optimizers(timeline, optimizer, call, expected):
    timeline.op(f"Optimizer.step#{optimizer}.step", 0, 190)
    for start in range(0, 200, 50):
        timeline.kernel("Mul", start, 50, timeline.op(call, start, 10))
    advice = timeline.advice()
    assert savings(advice) == expected
    assert all("fused=True to torch.optim.AdamW" in fix for fix in advice.fix)


@pytest.mark.parametrize(
    ("name", "transit", "title", "fix"),
    [
        ("hcom_allReduce__1_0_1", 50, "wait for other ranks", "A faster link will not help"),
        ("hcom_allReduce__1_0_1", 450, "Data transfer", "Overlap it"),
        ("hcom_receive__1_0_1", 50, "wait for other ranks", "pipeline stage"),
        ("hcom_allReduce__1_0_1", None, "not hidden", "If all ranks arrive together"),
    ],
)
def test_exposed_communication_tells_waiting_from_transfer(timeline, name, transit, title, fix):
    timeline.kernel("Sort", 0, 600)
    timeline.collective(name, 500, 500, transit)
    finding = only(timeline.advice(), "exposed-communication")
    assert finding.saving_us == 400
    assert title in finding.title
    assert fix in finding.fix
    assert ("profiler_level=Level1" in finding.evidence) == (transit is None)


def test_hidden_communication_is_no_finding(timeline):
    timeline.kernel("Sort", 0, 1000)
    timeline.collective("hcom_allReduce__1_0_1", 100, 500, 50)
    assert savings(timeline.advice()) == {}


@pytest.mark.parametrize(("megabytes", "saving_us"), [(0.004, 250), (40, None)])
def test_small_packets(timeline, megabytes, saving_us):
    timeline.kernel("Sort", 0, 350)
    for number in range(6):
        timeline.collective(f"hcom_allReduce__1_{number}_1", number * 100, 100, 10, megabytes)
    assert savings(timeline.advice()).get("small-packets") == saving_us


def test_merging_small_packets_does_not_save_the_wait_for_a_late_rank(timeline):
    timeline.kernel("Sort", 0, 100)
    for number in range(1, 7):
        duration_us = 1000 if number == 6 else 100
        timeline.collective(f"hcom_allReduce__1_{number}_1", number * 100, duration_us, 10, 0.004)
    finding = only(timeline.advice(), "small-packets")
    assert finding.saving_us == 5 * 100 + 2 * 100
    assert "leaves out 800 µs per step" in finding.evidence
