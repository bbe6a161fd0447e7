"""Fixes against the chip, the versions and what the run already does.

What each chip and release has is from op-plugin's manual and from the wheels.
"""

import ast
import re
from dataclasses import replace

import pytest

import asc_notebook as an
from asc_notebook.analysis.rules.fixes import catalog
from tests.support.requirements import ROOT
from tests.support.synthetic.runs import Run
from tests.support.synthetic.timelines import Timeline, only

LOADER = "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__"
BACKWARD = "autograd::engine::evaluate_function: MmBackward0"
UNSET = {"TASK_QUEUE_ENABLE": None, "CPU_AFFINITY_CONF": None, "interactive": False}
FLOATS = {"types": "FLOAT;FLOAT", "core": "AI_CORE"}
# Many tests differ only in what is known of the host, so equal timelines are read once.
LOADED = {}


@pytest.fixture
def gap(gap):
    """With a call into CANN, so that it is known which calls the run does not make."""
    gap.api("aclnnSort", 1, 5)
    return gap


def finding(timeline, rule, chip="Ascend910B3", release="2.7.1", live=False, **settings):
    versions = {"torch_npu": release} if release else {}
    content = repr((timeline.trace.events, timeline.rows, timeline.transits, timeline.files))
    if content not in LOADED:
        LOADED[content] = timeline.load()._data
    known = {"chip": chip, "versions": versions, "settings": settings, "live": live}
    data = replace(LOADED[content], info=LOADED[content].info | known)
    return only(an.Profile(data).advice(), rule)


def fix(*arguments, **options):
    return finding(*arguments, **options).fix


def named(text, *words):
    return [word for word in words if word in text]


HOST_FIXES = (
    "with TASK_QUEUE_ENABLE=2",
    "CPU_AFFINITY_CONF",
    "NPUGraph",
    "torchair",
    "as a script",
)
QUEUE, AFFINITY, GRAPH, TORCHAIR, SCRIPT = HOST_FIXES


@pytest.mark.parametrize(
    ("known", "expected"),
    [
        ({}, [QUEUE, AFFINITY, GRAPH]),
        ({"TASK_QUEUE_ENABLE": "2"}, [AFFINITY, GRAPH]),
        ({"CPU_AFFINITY_CONF": "1,npu0:0-3"}, [QUEUE, GRAPH]),
        ({"CPU_AFFINITY_CONF": "0"}, [QUEUE, AFFINITY, GRAPH]),
        ({"TASK_QUEUE_ENABLE": "0", "interactive": True}, [QUEUE, AFFINITY, GRAPH, SCRIPT]),
        ({"release": "2.1.0.post12"}, [QUEUE, AFFINITY, GRAPH]),
        ({"release": "2.1.0.post10"}, [QUEUE, AFFINITY, TORCHAIR]),
        ({"release": "2.4.0"}, [TORCHAIR]),
        ({"chip": "Ascend310P3"}, [QUEUE, TORCHAIR]),
        ({"chip": "Ascend910ProB"}, [QUEUE, AFFINITY]),
    ],
)
def test_a_host_bound_run_of_which_all_is_known(gap, known, expected):
    text = fix(gap, "host-bound", **UNSET | known)
    assert named(text, *HOST_FIXES) == expected
    assert not named(text, "It needs", "already", "does not work")


def test_what_is_unknown_becomes_a_condition(gap):
    text = fix(gap, "host-bound", chip=None, release=None)
    assert "memory. (It needs torch_npu for CANN 8.0 or later. It may be set already." in text
    assert "(It needs chip series A2, A3 or 950 and torch_npu for CANN 8.1 or later.)" in text
    assert "needs torch 2.7.1 or 2.9.0, the triton-ascend package" in text


@pytest.mark.parametrize("release", ["2.5.1rc1", "2.5.1.dev20250320", "unknown"])
def test_a_release_that_cannot_be_placed_is_unknown(gap, release):
    assert "needs torch_npu for CANN 8.1" in fix(gap, "host-bound", release=release)


def test_a_run_that_replays_a_graph_gets_neither_that_nor_the_queue_that_refuses_it(gap):
    gap.api("aclmdlRIExecuteAsync", 591, 5)
    assert named(fix(gap, "host-bound", release="2.5.1"), QUEUE, GRAPH) == []


@pytest.mark.parametrize(
    ("release", "triton", "expected"),
    [
        ("2.7.1.post4", True, "Compile the model with torch.compile."),
        (
            "2.9.0",
            False,
            "Compile the model with torch.compile. (It needs the triton-ascend package.)",
        ),
        ("2.5.1", True, None),
        ("2.8.0", False, None),
    ],
)
def test_training_is_compiled_only_where_triton_runs(gap, release, triton, expected):
    gap.op(BACKWARD, 20, 10, thread=2)
    text = fix(gap, "host-bound", release=release, triton_ascend=triton)
    assert text.endswith(expected) if expected else "torch.compile" not in text
    assert named(text, GRAPH, TORCHAIR) == []


def test_a_compiled_run_is_not_told_to_compile(gap):
    gap.op(BACKWARD, 20, 10, thread=2)
    gap.op("Torch-Compiled Region: 0/0", 40, 10)
    assert named(fix(gap, "host-bound"), "torch.compile", "graph_breaks") == ["graph_breaks"]


@pytest.mark.parametrize(
    ("release", "expected"),
    [
        ("2.5.1", 'DataLoader, with pin_memory_device="npu". (It may be set'),
        ("2.6.0.post5", 'DataLoader, with pin_memory_device="npu". (It may be set'),
        ("2.7.1", "pin_memory=True on the DataLoader. (It may be set"),
        (None, 'with pin_memory_device="npu" before torch 2.7. (It may be set'),
    ],
)
def test_pinning_needs_the_device_before_torch_2_7(gap, release, expected):
    gap.op(LOADER, 300, 100)
    text = fix(gap, "data-loader", release=release)
    assert (expected in text, text.count("pin_memory=True")) == (True, 1)


def test_a_loader_that_pins_is_not_told_to(gap):
    gap.op(LOADER, 300, 100)
    gap.op("aten::pin_memory", 310, 10)
    assert "pin_memory" not in fix(gap, "data-loader")


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("", ["expandable_segments"]),
        ("expandable_segments:True", []),
        ("max_split_size_mb:64", ["expandable_segments", "in place of"]),
    ],
)
def test_expandable_segments(gap, value, expected):
    gap.environment(PYTORCH_NPU_ALLOC_CONF=value)
    gap.api("aclrtMalloc", 300, 100)
    assert named(fix(gap, "allocation"), "expandable_segments", "in place of") == expected


@pytest.mark.parametrize(
    ("known", "expected"),
    [
        ({"jit_compile": True, "allow_internal_format": False}, ["jit_compile"]),
        ({"jit_compile": False, "allow_internal_format": True}, ["internal_format"]),
        ({}, ["jit_compile", "internal_format", "may be"]),
        ({"chip": "Ascend950PR_9599"}, []),
    ],
)
def test_compilation(gap, known, expected):
    gap.api("aclopCompileAndExecute", 300, 100)
    text = fix(gap, "compilation", **known)
    assert named(text, "jit_compile", "internal_format", "may be") == expected


@pytest.mark.parametrize(
    ("known", "expected"),
    [
        ({}, []),
        ({"chip": "Ascend910_9382"}, []),
        ({"allow_internal_format": True}, ["allow_internal_format"]),
        ({"chip": "Ascend310P3"}, ["npu_format_cast"]),
    ],
)
def test_internal_formats_are_off_by_default_on_an_a2_or_a3(gap, known, expected):
    gap.kernel("TransData", 200, 100)
    text = fix(gap, "layout-conversion", **known)
    assert named(text, "allow_internal_format", "npu_format_cast") == expected


@pytest.mark.parametrize(
    ("known", "expected"),
    [
        ({}, ["torch.bfloat16", "allow_hf32"]),
        ({"chip": "Ascend310P3"}, ["torch.float16"]),
        ({"chip": "Ascend310B1"}, ["torch.float16", "allow_hf32"]),
        ({"chip": "Ascend910B", "live": True}, ["torch.float16"]),
        ({"chip": "Ascend910B"}, ["torch.bfloat16", "allow_hf32"]),
        ({"matmul_allow_hf32": True}, ["torch.bfloat16"]),
        ({"chip": None}, ["torch.bfloat16", "torch.float16", "allow_hf32", "(It needs"]),
    ],
)
def test_types_that_the_chip_has(gap, known, expected):
    gap.kernel("MatMulV2", 200, 100, **FLOATS)
    text = fix(gap, "precision", **known)
    assert named(text, "torch.bfloat16", "torch.float16", "allow_hf32", "(It needs") == expected


@pytest.mark.parametrize(("hf32", "saving_us"), [("YES", 50), ("NO", 75)])
def test_hf32_is_already_half_as_fast_as_16_bits(gap, hf32, saving_us):
    gap.kernel("MatMulV2", 200, 100, hf32=hf32, **FLOATS)
    found = finding(gap, "precision")
    assert (found.saving_us, "allow_hf32" in found.fix) == (saving_us, hf32 == "NO")
    assert f"up to {saving_us}%" in found.evidence


def test_a_run_in_mixed_precision_is_not_told_to_use_it(gap):
    gap.kernel("MatMulV2", 200, 100, **FLOATS)
    gap.kernel("MatMulV2", 300, 200, types="DT_BF16;DT_BF16")
    text = fix(gap, "precision", chip=None)
    # Its bfloat16 kernel shows that the chip has HF32 as well.
    assert named(text, "autocast", "allow_hf32", "chip") == ["allow_hf32"]


def in_a_row(folder, calls, around=None):
    timeline = Timeline(folder, step_us=None)
    if around:
        timeline.op(around, 0, 50 * len(calls))
    for number, name in enumerate(calls):
        timeline.kernel("Kernel", number * 50, 50, timeline.op(f"aten::{name}", number * 50 + 1, 9))
    return timeline


@pytest.mark.parametrize(
    ("calls", "chip", "expected"),
    [
        ("linear silu linear mul", "Ascend910B3", ["npu_swiglu"]),
        ("linear silu linear mul", "Ascend310P3", []),
        ("linear silu linear mul", "Ascend910A", []),
        ("matmul div softmax matmul", "Ascend910_9382", ["npu_fusion_attention"]),
        ("matmul div softmax matmul", "Ascend310P3", ["npu_prompt_flash_attention"]),
        ("matmul div softmax matmul", "Ascend910A", []),
        ("pow mean add rsqrt mul", "Ascend910A", ["npu_rms_norm"]),
        ("pow mean add rsqrt mul", "Ascend310B4", []),
    ],
)
def test_fused_operators_that_the_chip_has(tmp_path, calls, chip, expected):
    text = fix(in_a_row(tmp_path, calls.split()), "fusion", chip=chip)
    assert text
    assert re.findall(r"torch_npu\.(npu_\w+)", text) == expected


@pytest.mark.parametrize(
    ("optimizer", "call", "known", "expected"),
    [
        ("AdamW", "mul_", {}, ["fused=True", "Never do so with a GradScaler"]),
        ("Adam", "mul_", {}, ["fused=True", "Never do so with a GradScaler", "weight_decay=0"]),
        ("AdamW", "mul_", {"release": "2.4.0"}, ["foreach"]),
        ("AdamW", "mul_", {"chip": "Ascend910A"}, []),
        ("SGD", "mul_", {}, ["foreach"]),
        ("SGD", "_foreach_mul_", {}, []),
        ("Lamb", "mul_", {}, []),
    ],
)
def test_optimizers(tmp_path, optimizer, call, known, expected):
    timeline = in_a_row(tmp_path, [call] * 4, f"Optimizer.step#{optimizer}.step")
    words = ("fused=True", "Never do so with a GradScaler", "weight_decay=0", "foreach", "NpuFused")
    assert named(fix(timeline, "fusion", **known), *words) == expected


def test_a_run_that_scales_its_gradients_is_not_offered_the_fused_adamw(tmp_path):
    timeline = in_a_row(tmp_path, ["mul_"] * 4, "Optimizer.step#AdamW.step")
    timeline.op("aten::_amp_foreach_non_finite_check_and_unscale_", 0, 5, thread=2)
    assert named(fix(timeline, "fusion"), "fused=True", "foreach=True") == ["foreach=True"]


@pytest.mark.parametrize(("inner", "pads"), [(1000, True), (1024, False)])
def test_round_shapes_are_not_to_be_padded(gap, inner, pads):
    shapes = {"shapes": f"512,{inner};512,{inner}", "output": "512,512"}
    gap.kernel("MatMul", 200, 100, aic_mac_ratio=0.1, aic_mte2_ratio=0.2, **shapes)
    assert ("Pad" in fix(gap, "slow-kernel")) == pads


@pytest.mark.parametrize(("types", "narrows"), [("FLOAT", True), ("FLOAT16", False)])
def test_narrow_types_are_not_to_be_narrowed(gap, types, narrows):
    misses = {"aiv_r0_read_cache_hit": 1, "aiv_r0_read_cache_miss_allocate": 9}
    gap.kernel("Add", 200, 100, types=types, **misses)
    gap.kernel("Unique", 300, 100, core="AI_CPU", types="INT64" if narrows else "INT32")
    assert ("16-bit" in fix(gap, "low-cache-hit")) == narrows
    assert ("int64" in fix(gap, "ai-cpu")) == narrows


def on_a_gpu(folder, chip, kernel="sgemm"):
    """A step of 1000 µs, with a float32 product of 400 µs."""
    profile = Run().step((f"aten::mm_{kernel}", 600, 400)).load(folder / "trace.json")
    profile.ops["name"] = profile.ops["name"].replace(f"aten::mm_{kernel}", "aten::mm")
    profile.info["chip"] = chip
    return profile.advice()


@pytest.mark.parametrize(
    ("chip", "expected"),
    [
        ("NVIDIA GeForce RTX 4090", ["bfloat16", "allow_tf32"]),
        ("Quadro RTX 4000", ["torch.float16"]),
        ("Tesla P40", ["torch.float16"]),
        (None, ["bfloat16", "torch.float16", "allow_tf32", "before Ampere"]),
    ],
)
def test_types_that_a_gpu_has(tmp_path, chip, expected):
    text = only(on_a_gpu(tmp_path, chip), "precision").fix
    assert named(text, "bfloat16", "torch.float16", "allow_tf32", "before Ampere") == expected


def test_tf32_is_already_half_as_fast_as_16_bits(tmp_path):
    found = only(on_a_gpu(tmp_path, "NVIDIA A100", "gemm_tf32"), "precision")
    assert (found.saving_us, "allow_tf32" in found.fix) == (200, False)


def test_only_the_table_recommends_what_depends_on_the_host():
    dependent = re.compile(
        r"torch_npu\.|torch\.npu\.|\bnpu_(?!smi)[a-z]|NpuFused|torchair|TASK_QUEUE_ENABLE=|AFFINITY_CONF="
        r"|allow_(hf32|tf32|internal_format) =|(with|in) torch\.compile|autocast|pin_memory="
        r"|fused=|expandable_segments:True"
    )
    folders = [ROOT / "asc_notebook" / name for name in ("analysis", "views")]
    files = {
        file.parent.name
        for folder in folders
        for file in folder.rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
        # Patterns that match the names of operators recommend nothing.
        if "|" not in node.value and dependent.search(node.value)
    }
    assert files == {"fixes"}


def test_no_fix_is_one_of_the_optimizers_that_step_on_stale_gradients():
    assert not [f for choices in catalog.FIXES.values() for f in choices if "NpuFused" in f.text]
