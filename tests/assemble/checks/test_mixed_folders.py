"""Real tables of different ranks or runs in one folder, and the causes that messages name."""

import shutil

import pytest

import asc_notebook as an
from tests.support.captures import ALEXNET, FORWARD, OUTPUT, edit_rows, messages

QWEN = [f"qwen3-4rank-csv/rank_{rank}_ascend_pt" for rank in range(4)]
ALEXNET_RANK_1 = ALEXNET.replace("rank0", "rank1")


@pytest.fixture
def mixed(captures, tmp_path):
    def gather(kernels_of, others_of, *names):
        for capture, name in ((kernels_of, "kernel_details.csv"), *((others_of, n) for n in names)):
            shutil.copyfile(captures / capture / OUTPUT / name, tmp_path / name)
        return tmp_path

    return gather


def round_starts(folder):
    column = "Start Time(us)"
    edit_rows(
        folder / "kernel_details.csv",
        lambda rows: [row | {column: f"{float(row[column]):.5E}"} for row in rows],
    )


@pytest.mark.parametrize("rounded", [False, True])
@pytest.mark.parametrize(
    ("own", "other", "count", "total_ms"),
    [
        (QWEN[0], QWEN[1], 15, 420),
        (QWEN[0], QWEN[2], 15, 420),
        (QWEN[0], ALEXNET, 15, 420),
        (ALEXNET, ALEXNET_RANK_1, 4, 106),
    ],
)
def test_foreign_collectives_are_left_out(mixed, own, other, count, total_ms, rounded):
    folder = mixed(own, other, "communication.json")
    if rounded:
        round_starts(folder)
    profile = an.load(folder)
    assert "taken from another run" in messages(profile, "warning")
    assert len(profile.collectives) == count
    assert round(profile.collectives.duration_ns.sum() / 1e6) == total_ms
    assert profile.collectives.transfer_ns.isna().all()


def test_a_run_without_collectives_gains_none(mixed):
    profile = an.load(mixed(FORWARD, ALEXNET, "communication.json"))
    assert "taken from another run" in messages(profile, "warning")
    assert profile.collectives.empty


@pytest.mark.parametrize("name", ["memory_record.csv", "operator_memory.csv"])
def test_memory_of_another_run_is_in_doubt(mixed, name):
    profile = an.load(mixed(QWEN[0], ALEXNET, name))
    assert "taken from another run" in messages(profile, "warning")
    assert list(profile.info["doubts"]) == ["memory"]


def test_a_step_table_of_another_rank_that_names_no_device(mixed):
    folder = mixed(QWEN[0], QWEN[2], "step_trace_time.csv")
    assert "taken from another run" in messages(an.load(folder), "warning")
    edit_rows(
        folder / "step_trace_time.csv",
        lambda rows: [{k: v for k, v in row.items() if k != "Device_id"} for row in rows],
    )
    assert "400 ms of compute, but the kernels come to 231 ms" in messages(an.load(folder))


def test_a_cut_trace_is_not_taken_for_graph_mode(copy_of):
    capture = copy_of()
    trace = capture / OUTPUT / "trace_view.json"
    trace.write_bytes(trace.read_bytes()[: trace.stat().st_size * 9 // 10])
    said = messages(an.load(capture))
    assert "no recorded launch in what is left of the trace" in said
    assert "a graph" not in said


@pytest.mark.parametrize("has_steps", [False, True])
def test_a_split_without_kernel_times_names_its_source(mixed, has_steps):
    folder = mixed(ALEXNET, ALEXNET, "communication.json", *["step_trace_time.csv"] * has_steps)
    round_starts(folder)
    said = messages(an.load(folder))
    assert ("comes from the profiler's step table" in said) is has_steps
    assert ("leaves them out" in said) is not has_steps
    assert "another run" not in said
