"""Every format gives the figures that `paper_job` works out, as far as it records them."""

import pytest

from tests.support.captures import messages
from tests.support.synthetic.job import KIB, MIB, US
from tests.support.synthetic.paper_job import START_NS
from tests.support.synthetic.traces import EPOCH_US

LEVEL_1 = ["text", "text without the queue", "database", "database without the queue"]
TORCH_NPU = [*LEVEL_1, "text at level 0"]
MSPROF = ["msprof", "msprof's database"]
CUDA = ["cuda", "cuda of 2021"]
WITH_STEPS = [*TORCH_NPU, "tables", "msprof of 2023", *CUDA]
WITH_DEVICE = [*WITH_STEPS, *MSPROF]
# These have the types, shapes and counters of kernels.
DESCRIBED = [*LEVEL_1, "tables", *MSPROF, "msprof of 2023"]
SPLIT = ["compute_ns", "communication_ns", "exposed_communication_ns", "idle_ns"]


def forms(*names):
    return pytest.mark.parametrize("form", names)


def microseconds(table):
    return (table // US).to_numpy().tolist()


@forms(*WITH_DEVICE, "cpu")
def test_a_sound_capture_draws_no_warning(loaded, form):
    assert messages(loaded(form), "warning") == messages(loaded(form), "error") == ""


@forms(*WITH_DEVICE)
def test_each_kernel_and_collective_counts_once(loaded, form):
    kernels = loaded(form).kernels
    starts = [150, 350, 420, 620, 870]
    assert microseconds(kernels.start_ns) == [step + t for step in (1000, 2000) for t in starts]
    assert kernels.duration_ns.tolist() == [t * US for t in (200, 50, 300, 250, 30)] * 2
    assert kernels.is_communication.tolist() == [False, False, False, True, False] * 2
    assert kernels.stream[~kernels.is_communication].tolist() == [2] * 8


@forms(*TORCH_NPU, "tables", *MSPROF, "cuda")
def test_times_are_exact_to_the_nanosecond(loaded, form):
    profile = loaded(form)
    assert profile.origin_ns + profile.kernels.start_ns[0] == EPOCH_US * US + START_NS + 150 * US


@forms(*WITH_STEPS)
def test_the_split_of_each_step(loaded, form):
    profile = loaded(form)
    assert profile.steps.step.tolist() == [7, 8]
    assert profile.kernels.step.tolist() == [7] * 5 + [8] * 5
    assert microseconds(profile.steps[SPLIT]) == [[580, 250, 150, 270], [580, 250, 150, 20]]


@forms(*TORCH_NPU, "msprof of 2023", *CUDA, "cpu")
def test_steps_last_as_long_as_their_marks(loaded, form):
    steps = loaded(form).steps
    assert microseconds(steps[["start_ns", "duration_ns"]]) == [[1000, 1000], [2000, 1000]]


@forms(*MSPROF)
def test_without_marks_the_capture_is_one_step(loaded, form):
    assert microseconds(loaded(form).steps[SPLIT]) == [[1160, 500, 300, 290]]


@forms(*DESCRIBED)
def test_what_each_kernel_is(loaded, form):
    profile = loaded(form)
    by_type = {"MatMul": 1000, "hcom_allReduce_": 500, "Relu": 100, "Add": 60}
    assert profile.top("type").set_index("name").total_us.to_dict() == by_type
    cores = ["AI_CORE", "AI_VECTOR_CORE", "AI_CORE", "COMMUNICATION", "AI_VECTOR_CORE"]
    assert profile.kernels.core.tolist() == cores * 2
    product, relu = profile.kernels.loc[0], profile.kernels.loc[1]
    assert (product.input_shapes, product.output_shapes) == ("1024,512;512,1024", "1024,1024")
    assert (product.block_count, relu.block_count) == (20, 40)


@forms(*LEVEL_1, "tables", *MSPROF)
def test_how_each_kernel_ran(loaded, form):
    kernels = loaded(form).kernels
    assert kernels.loc[0, ["input_types", "input_formats"]].tolist() == ["FLOAT;FLOAT", "ND;ND"]
    assert kernels.loc[0, ["output_types", "output_formats"]].tolist() == ["FLOAT", "ND"]
    assert kernels.shape_mode[0] == "dynamic"
    assert kernels.hf32[:2].tolist() == [True, False]


@forms(*DESCRIBED)
def test_hardware_counters_have_one_name_and_unit(loaded, form):
    product, relu, _, reduction, _ = loaded(form).kernels[:5].itertuples()
    assert (product.aic_ns, product.aic_mac_ns, product.aic_mac_ratio) == (200_000, 150_000, 0.75)
    assert (relu.aiv_vec_ns, relu.aiv_vec_ratio) == (12_500, 0.25)
    assert not reduction.aic_mac_ratio >= 0


@forms("text", "text at level 0", "tables")
def test_l2_hit_rates_reach_their_kernels(loaded, form):
    kernels = loaded(form).kernels
    assert kernels.l2_hit_ratio.fillna(-1).tolist() == [0.875, 0.625, 0.875, -1, 0.625] * 2
    assert kernels.l2_victim_ratio.dropna().tolist() == [0.125] * 8


@forms(*TORCH_NPU, "tables", *CUDA)
def test_operators_are_credited_with_what_they_launched(loaded, form):
    device_us = loaded(form).ops.groupby("name").device_ns.sum() / US
    paper = {"aten::copy_": 40, "aten::mm": 1000, "aten::relu": 100, "aten::add_": 60}
    paper |= {"c10d::allreduce_": 500, "MmBackward0": 600, "Optimizer.step#SGD.step": 60}
    assert device_us[list(paper)].to_dict() == paper


@forms(*TORCH_NPU, "tables", *CUDA, "cpu")
def test_host_times_and_shapes_of_operators(loaded, form):
    ops = loaded(form).ops
    products, update = ops[ops.name == "aten::mm"], ops[ops.name == "Optimizer.step#SGD.step"]
    assert microseconds(products.duration_ns) == [50] * 4
    assert set(products.input_shapes) == {"1024,512;512,1024", "512,1024;1024,1024"}
    assert microseconds(update[["duration_ns", "self_ns"]]) == [[52, 2]] * 2


@forms(*TORCH_NPU, *CUDA, "cpu")
def test_phases_and_types_of_operators(loaded, form):
    ops = loaded(form).ops.sort_values("start_ns")
    ops = ops[ops.name.isin(["aten::mm", "aten::add_"])]
    assert ops.phase.tolist() == ["forward", "backward", "optimizer"] * 2
    assert ops.input_types.tolist() == ["float;float"] * 6


@forms(*TORCH_NPU, "cuda")
def test_a_backward_kernel_belongs_to_the_line_and_module_of_its_forward_call(loaded, form):
    by_line = loaded(form).top("line").set_index("name").total_us
    paper = {11: 1000, 12: 100, 14: 500, 15: 60}
    assert by_line.to_dict() == {f"/job/train.py:{line}": time for line, time in paper.items()}
    by_module = loaded(form).top("module").set_index("name").total_us
    assert (by_module["Linear_0"], by_module["ReLU_0"]) == (1000, 100)


@forms(*TORCH_NPU, *MSPROF, *CUDA)
def test_copies_are_not_kernels(loaded, form):
    events = loaded(form).events
    copies = events[events.category == "memcpy"]
    assert microseconds(copies[["start_ns", "duration_ns"]]) == [[1060, 20], [2060, 20]]


@forms(*TORCH_NPU, *MSPROF)
def test_the_vendors_overlap_lanes_are_kept(loaded, form):
    events = loaded(form).events
    lanes = events[events.category == "overlap"].groupby("thread", observed=True).duration_ns.sum()
    paper = {"Computing": 1160, "Communication": 500, "Communication(Not Overlapped)": 300}
    assert (lanes / US).to_dict() == paper | {"Free": 290}


@forms(*LEVEL_1, "tables", *MSPROF)
def test_calls_into_cann(loaded, form):
    calls = loaded(form).top("api").set_index("name")
    figures = calls.loc[["aclnnMatMul", "aclrtMemcpyAsync", "launch"], ["count", "total_us"]]
    assert figures.to_numpy().tolist() == [[4, 40], [2, 20], [10, 40]]


@forms(*TORCH_NPU, *MSPROF, *CUDA)
def test_the_size_of_a_collective(loaded, form):
    assert loaded(form).collectives.size_bytes.tolist() == [2_000_000] * 2


@forms(*LEVEL_1, "tables")
def test_transfer_and_waiting(loaded, form):
    collectives = loaded(form).collectives
    columns = ["kernel", "group", "step", "transit_bytes", "transfer_ns", "waiting_ns"]
    assert collectives[columns].to_numpy().tolist() == [
        [3, "4242", 7, 2_000_000, 100_000, 150_000],
        [8, "4242", 8, 2_000_000, 100_000, 150_000],
    ]


@pytest.mark.parametrize(
    ("form", "component"),
    [
        *((form, "PTA") for form in ("text", "tables", "database")),
        *((form, "GE") for form in MSPROF),
        ("cuda", "CUDA"),
    ],
)
def test_the_memory_curve(loaded, form, component):
    memory = loaded(form).memory
    curve = memory[memory.component == component]
    first, second = [12, 14, 15, 11, 9, 8, 7.5], [11.5, 13.5, 14.5, 10.5, 8.5, 8.75, 7.75]
    assert (curve.allocated_bytes / MIB).tolist() == first + second
    assert microseconds(curve.time_ns[:3]) == [1105, 1205, 1305]
    assert set(curve.reserved_bytes) == {32 * MIB}


@forms("cpu", "cuda of 2021")
def test_without_trustworthy_totals_the_curve_counts_from_zero(loaded, form):
    assert (loaded(form).memory.allocated_bytes[:7] / MIB).tolist() == [4, 6, 7, 3, 1, 0, 0]


@forms("text", "tables", "database", *MSPROF, *CUDA, "cpu")
def test_the_life_of_each_block(loaded, form):
    blocks = loaded(form).allocations.sort_values("start_ns")
    whole = blocks.dropna(subset=["start_ns", "end_ns"])
    assert (whole.size_bytes / MIB).tolist() == [4, 2, 1] * 2
    assert microseconds(whole.end_ns - whole.start_ns) == [235, 140, 235] * 2
    assert whole["name"].tolist() == ["aten::mm", "aten::relu", "aten::mm"] * 2
    assert blocks.size_bytes[blocks.end_ns.isna()].tolist() == [256 * KIB]


@forms("text", "tables", "database", *CUDA, "cpu")
def test_a_block_from_before_the_capture(loaded, form):
    blocks = loaded(form).allocations
    older = blocks[blocks.start_ns.isna()]
    assert (older.size_bytes.tolist(), microseconds(older.end_ns)) == ([512 * KIB], [1600])


@forms("text", "tables", "database", "msprof's database")
def test_the_memory_of_the_whole_process(loaded, form):
    memory = loaded(form).memory
    assert memory.reserved_bytes[memory.component == "APP"].tolist() == [48 * MIB] * 2


@forms("text", "database", *MSPROF)
def test_sampled_counters_have_one_name_and_unit(loaded, form):
    counters = loaded(form).counters
    for name, unit, values in (
        ("AI Core Freq", "MHz", [1500, 1500]),
        ("HBM 0/Read", "MB/s", [1000, 3000]),
        ("HBM 0/Write", "MB/s", [500, 1500]),
        ("LLC 0 Read/Throughput", "MB/s", [250, 750]),
        ("APP/HBM", "KB", [48 * 1024] * 2),
        ("Device/HBM", "KB", [96 * 1024] * 2),
        ("Acc 4/read_bandwidth", None, [1, 3]),
        ("Mata Bw Level", None, [1, 3]),
    ):
        series = counters[counters.name == name]
        assert (name, series.value.tolist()) == (name, values)
        assert microseconds(series.time_ns) == [1500, 2500]
        assert set(series.unit.dropna()) == ({unit} if unit else set())


@forms("text", "database", *MSPROF)
def test_the_hit_rate_of_the_last_level_cache_is_a_percentage(loaded, form):
    counters = loaded(form).counters
    series = counters[counters.name == "LLC 0 Read/Hit Rate"]
    assert series[["value", "unit"]].to_numpy().tolist() == [[75, "%"]] * 2


@pytest.mark.parametrize(
    ("form", "facts"),
    [
        ("text", ["npu", 0, 0, None]),
        ("database", ["npu", 0, 0, "Ascend910B4"]),
        ("msprof", ["npu", None, 0, "Ascend910B"]),
        ("msprof's database", ["npu", None, 0, "Ascend910B4"]),
        ("msprof of 2023", ["npu", None, 0, "Ascend910B"]),
        ("cuda", ["cuda", 0, 0, "Paper GPU"]),
        ("cuda of 2021", ["cuda", 0, 0, "Paper GPU"]),
        ("cpu", ["cpu", 0, None, None]),
    ],
)
def test_what_was_measured(loaded, form, facts):
    assert [loaded(form).info[key] for key in ("backend", "rank", "device", "chip")] == facts


@forms("text", "tables", "database")
def test_how_torch_npu_was_set_up(loaded, form):
    info = loaded(form).info
    switches = dict.fromkeys(["shapes", "memory", "lines", "modules", "l2_cache"], True)
    assert info["options"] == {**switches, "level": 1, "metrics": "PipeUtilization"}
    assert info["versions"] == {"torch_npu": "2.7.1", "cann": "8.3.RC1"}
    assert info["metadata"]["ENV_VARIABLES"] == {
        "PYTORCH_NPU_ALLOC_CONF": "expandable_segments:True"
    }


@forms(*MSPROF, "msprof of 2023")
def test_the_cores_and_the_clock(loaded, form):
    assert loaded(form).info["hardware"] == {
        "cube_cores": 20,
        "vector_cores": 40,
        "clock_mhz": 1500,
    }
