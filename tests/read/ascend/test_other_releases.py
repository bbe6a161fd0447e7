"""Chips and releases of which no capture is at hand. Names and units are the vendor's source's."""

import sqlite3
from contextlib import closing

import pandas as pd
import pytest

import asc_notebook as an
from tests.support.captures import (
    ALEXNET,
    OUTPUT,
    edit_rows,
    messages,
    read_rows,
    write_rows,
)
from tests.support.synthetic.timelines import Timeline, only, savings
from tests.support.synthetic.traces import AscendTrace, timestamp

SQUARE = {"shapes": "1000,1000;1000,1000", "output": "1000,1000", "core": "AI_CORE"}
SQUARE |= {"types": "FLOAT16;FLOAT16", "output_types": "FLOAT16"}


@pytest.fixture
def timeline(tmp_path):
    return Timeline(tmp_path, step_us=None)


@pytest.mark.parametrize(
    ("first", "apart"),
    [(5_000_000_000_123, 101_000), (1_663_640_017_380_831_123, 101_000), (5_000_000_000, 101)],
    ids=["ns since boot", "ns since 1970", "whole µs"],
)
def test_a_start_without_a_unit(tmp_path, first, apart):
    row = {"Op Name": "conv", "Task Duration(us)": "100.0", "Task Wait Time(us)": "1.0"}
    write_rows(
        tmp_path / "op_summary_0_1.csv",
        [row | {"Task Start Time": first + at * apart} for at in range(4)],
    )
    profile = an.load(tmp_path / "op_summary_0_1.csv")
    assert profile.origin_ns + profile.kernels.start_ns[0] == first * 101_000 // apart
    assert profile.summary()[["step_us", "compute_us"]].tolist() == [403, 400]
    assert not messages(profile, "warning")


def test_pipe_ratios_of_the_310b(timeline):
    timeline.kernel("MatMulV2", 0, 100, mac_exe_ratio=0.2, mte2_exe_ratio=0.95, **SQUARE)
    assert timeline.load().kernels.aic_mte2_ratio.tolist() == [0.95]
    assert savings(timeline.advice()) == {"memory-bound": 80}


def test_cache_counters_and_types_of_the_950(timeline):
    counts = {"hit": 100, "miss": 900, "victim": 7}
    counters = {f"aic_read_local_l2_{name}": count for name, count in counts.items()}
    tensors = SQUARE | {"types": "DT_FLOAT4_E2M1;DT_FLOAT4_E2M1"}
    timeline.kernel("QuantBatchMatmulV3", 0, 100, **counters, **tensors)
    profile = timeline.load()
    assert profile.kernels.aic_read_local_l2_victim.tolist() == [7]
    assert savings(profile.advice()) == {"low-cache-hit": 90}
    # Two inputs at half a byte, and an output at two.
    assert profile.roofline().moved_bytes.tolist() == [3e6]


@pytest.mark.parametrize("collective", ["AllGatherMatmulAicpu_903_0_1", "AllGatherMatmulAicpu"])
def test_the_communicating_half_of_a_fused_operator_counts_once(timeline, collective):
    timeline.kernel("AllGatherMatmulAicpu", 0, 1000, core="AI_CPU")
    timeline.kernel("AllGatherMatmul", 1, 999, core="MIX_AIC")
    timeline.collective(collective, 20, 700)
    profile = timeline.load()
    assert profile.kernels.name.tolist() == ["AllGatherMatmul", collective]
    assert profile.kernels.is_communication.tolist() == [False, True]
    assert savings(profile.advice()) == {}


@pytest.mark.parametrize(
    ("kind", "saving_us"),
    [
        ("MoeDistributeDispatchV2", 5250),
        ("MoeDistributeCombine", 5250),
        ("aiv_all_reduce_bfloat16_t", 5250),
        # Its quickest call, of 50 µs, may be all arithmetic.
        ("MatmulAllReduce", 4950),
    ],
)
def test_a_kernel_that_waits_for_other_ranks_is_not_an_inefficient_one(timeline, kind, saving_us):
    idle_pipes = {"aiv_vec_ratio": 0.1, "aiv_mte2_ratio": 0.3, "shapes": "12,2048", "blocks": 3}
    timeline.hardware()
    for start in range(0, 250, 50):
        timeline.kernel(kind, start, 50, **idle_pipes)
    timeline.kernel(kind, 250, 5000, **idle_pipes)
    profile = timeline.load()
    assert savings(profile.advice()) == {"exposed-communication": saving_us}
    evidence = only(profile.advice(), "exposed-communication").evidence
    assert "5.00 ms, and the quickest like it 50.0 µs" in evidence
    assert profile.roofline().bound.isna().all()


def test_impossible_counters_give_no_advice(timeline):
    counters = {"aic_mac_ratio": 0.001, "aic_mte2_ratio": 0.002, **SQUARE}
    timeline.kernel("MatMulV2", 0, 100, **counters, **{"aicore_time(us)": 7000})
    profile = timeline.load()
    assert "The counters of 1 kernel give a core far more time" in messages(profile)
    assert profile.kernels.aic_mte2_ratio.tolist() == [0.002]
    assert savings(profile.advice()) == {}
    assert an.compare(profile, profile).counters.empty

    timeline.rows[0]["aicore_time(us)"] = 99
    assert savings(timeline.advice()) == {"slow-kernel": 99.8}


def test_only_the_impossible_counters_of_real_captures_are_doubted(real):
    assert "give a core far more time" in messages(real("trimmed-2023"))
    assert "give a core far more time" not in messages(real(ALEXNET))


def test_an_allocator_that_counts_among_the_visible_devices(real, copy_of):
    """Older torch_npu writes the allocator's number, and CANN's for the other components."""
    capture = copy_of(ALEXNET)

    def renumbered(rows):
        own = (row for row in rows if row.get("Component", "PTA") == "PTA")
        for row in own:
            row["Device Type"] = "NPU:5"
        return rows

    for name in ("memory_record.csv", "operator_memory.csv"):
        edit_rows(capture / OUTPUT / name, renumbered)
    profile = an.load(capture)
    assert len(profile.allocations) == len(read_rows(capture / OUTPUT / "operator_memory.csv"))
    pd.testing.assert_frame_equal(profile.memory, real(ALEXNET).memory)


def test_the_same_in_a_database(copy_of):
    capture = copy_of("alexnet-db-level1/rank0_ascend_pt")
    with closing(sqlite3.connect(next(capture.rglob("ascend_pytorch*.db")))) as database, database:
        columns = {row[1] for row in database.execute("PRAGMA table_info(OP_MEMORY)")}
        (device,) = columns & {"deviceId", "device_id"}
        blocks = database.execute(f"UPDATE OP_MEMORY SET {device} = 5").rowcount
    assert len(an.load(capture).allocations) == blocks > 0


def test_an_allocator_that_serves_two_devices_keeps_them_apart(copy_of):
    file = copy_of(ALEXNET) / OUTPUT / "operator_memory.csv"
    edit_rows(file, lambda rows: [*rows, rows[0] | {"Device Type": "NPU:5"}])
    assert len(an.load(file.parent.parent).allocations) == len(read_rows(file)) - 1


def test_mindspore(tmp_path):
    trace, launch = AscendTrace(), "Kernel::KernelLaunch::Default/MatMul-op0"
    trace.label("process_name", 1, 0, name="MindSpore")
    trace.span("ProfilerStep#1", 1, 9, 0, 990_000, cat="")
    op = trace.span(launch, 1, 9, 10_000, 20_000, cat="")
    trace.link(op, trace.kernel("aclnnMatmul_MatMulV2", 40_000, 100_000))
    capture = trace.write(tmp_path)
    kernel = {"Name": f"{launch}/aclnnMatmul_MatMulV2", "Type": "MatMulV2"}
    kernel |= {"Start Time(us)": timestamp(40_000), "Duration(us)": 100}
    write_rows(capture / OUTPUT / "kernel_details.csv", [kernel])
    # It writes the rank where the device belongs.
    sample = {"Component": "MindSpore", "Timestamp(us)": timestamp(0), "Device Type": "NPU:9"}
    sample |= {"Total Allocated(MB)": 300, "Total Reserved(MB)": 1024}
    write_rows(capture / OUTPUT / "memory_record.csv", [sample])
    profile = an.load(capture)
    assert profile.top(by="op")[["name", "total_us"]].to_numpy().tolist() == [[launch, 100]]
    assert profile.summary()[["step_us", "peak_allocated_bytes"]].tolist() == [990, 300 * 2**20]
    assert "task queue" not in messages(profile)
