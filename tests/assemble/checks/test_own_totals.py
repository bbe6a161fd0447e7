"""Real captures, damaged in ways that only their own totals reveal."""

import sqlite3
from contextlib import closing

import pytest

import asc_notebook as an
from tests.support.captures import (
    ALEXNET,
    ALEXNET_LEVEL0,
    FORWARD,
    OUTPUT,
    RESNET,
    edit_rows,
    edit_trace,
    messages,
)

QWEN = "qwen3-4rank-csv/rank_0_ascend_pt"
DATABASE = "alexnet-db-level1/rank0_ascend_pt"


def doubts(profile):
    return profile.info.get("doubts", {})


def cut(file, rows):
    file.write_bytes(b"".join(file.read_bytes().splitlines(keepends=True)[: rows + 1]))


def keep_only(capture, *names):
    for file in (capture / OUTPUT).iterdir():
        if file.name not in names:
            file.unlink()


def shown(result):
    return " ".join(result._repr_mimebundle_()["text/plain"].split())


@pytest.mark.parametrize(
    "name",
    [
        *(ALEXNET, ALEXNET_LEVEL0, FORWARD, RESNET, QWEN, DATABASE),
        *("alexnet-db-level0", "msprof-2023", "msprof-cann852", "cuda-2023-alexnet"),
        *("gpu-vllm/decode.json.gz", "gpu-vllm/mixed.json.gz", "gpu-qwen-eager/mi300.json.gz"),
    ],
)
def test_sound_captures_raise_no_alarm(real, name):
    assert not doubts(real(name))
    assert not messages(real(name), "warning")


@pytest.mark.parametrize(
    ("witness", "figure"),
    [
        ("step_trace_time.csv", "651 ms"),
        ("analysis.db", "651 ms"),
        ("op_statistic.csv", "231 ms"),
        ("communication.json", "420 ms"),
    ],
)
def test_each_total_reveals_a_cut_kernel_table(copy_of, witness, figure):
    capture = copy_of(QWEN)
    keep_only(capture, "kernel_details.csv", witness)
    cut(capture / OUTPUT / "kernel_details.csv", 600)
    profile = an.load(capture)
    assert figure in doubts(profile)["time"]
    assert doubts(profile)["time"] in messages(profile, "warning")


def test_a_few_lost_rows_are_counted_but_move_no_verdict(copy_of):
    capture = copy_of(QWEN)
    keep_only(capture, "kernel_details.csv", "op_statistic.csv", "step_trace_time.csv")
    edit_rows(capture / OUTPUT / "kernel_details.csv", lambda rows: rows[3:])
    profile = an.load(capture)
    assert "2,448 kernels besides the collectives, but 2,445" in messages(profile, "warning")
    assert not doubts(profile)


def test_a_cut_witness_casts_no_doubt(copy_of):
    capture = copy_of(QWEN)
    keep_only(capture, "kernel_details.csv", "op_statistic.csv")
    cut(capture / OUTPUT / "op_statistic.csv", 3)
    assert not doubts(an.load(capture))


@pytest.mark.parametrize("factor", [0.001, 1.5])
def test_a_kernel_table_with_other_durations_than_the_trace(copy_of, factor):
    capture = copy_of(FORWARD)
    keep_only(capture, "kernel_details.csv", "trace_view.json")
    edit_rows(
        capture / OUTPUT / "kernel_details.csv",
        lambda rows: [row | {"Duration(us)": float(row["Duration(us)"]) * factor} for row in rows],
    )
    profile = an.load(capture)
    assert "take 174 µs in the trace" in messages(profile, "warning")
    assert doubts(profile)


def test_a_kernel_far_from_its_step(copy_of):
    capture = copy_of(QWEN)
    keep_only(capture, "kernel_details.csv", "step_trace_time.csv")

    def delayed(rows):
        rows[5]["Start Time(us)"] = float(rows[5]["Start Time(us)"]) + 60e6
        return rows

    edit_rows(capture / OUTPUT / "kernel_details.csv", delayed)
    assert "steps of 810 ms" in doubts(an.load(capture))["time"]


def test_the_overlap_lanes_reveal_kernels_lost_from_a_trace(copy_of):
    capture = copy_of()
    keep_only(capture, "trace_view.json")
    edit_trace(capture, lambda events: [e for e in events if "TransData" not in e["name"]])
    assert "8.87 ms of compute, but the kernels come to 7.45 ms" in doubts(an.load(capture))["time"]


def test_what_the_trace_restores_is_not_in_doubt(copy_of):
    capture = copy_of()
    cut(capture / OUTPUT / "kernel_details.csv", 50)
    assert not doubts(an.load(capture))


@pytest.mark.parametrize(
    ("table", "subject"),
    [("TASK", "time"), ("COMMUNICATION_OP", "time"), ("MEMORY_RECORD", "memory")],
)
def test_a_database_that_lost_rows(copy_of, table, subject):
    capture = copy_of(DATABASE)
    with closing(sqlite3.connect(capture / OUTPUT / "ascend_pytorch_profiler_0.db")) as database:
        database.execute(f"DELETE FROM {table} WHERE rowid > (SELECT COUNT(*) / 4 FROM {table})")
        database.commit()
    assert list(doubts(an.load(capture))) == [subject]


@pytest.mark.parametrize("rows", [20, 1500, 15_000])
def test_cut_memory_samples_give_no_verdict(copy_of, rows):
    capture = copy_of(QWEN)
    keep_only(capture, "memory_record.csv", "operator_memory.csv")
    cut(capture / OUTPUT / "memory_record.csv", rows)
    profile = an.load(capture)
    assert list(doubts(profile)) == ["memory"]
    assert ("reaches 10.0 GiB" in doubts(profile)["memory"]) is (rows < 15_000)
    text = shown(profile.memory_report())
    assert "No verdict" in text
    assert "The peak is" not in text


def test_a_cut_list_of_blocks_is_reported_and_leaves_the_peak(copy_of):
    capture = copy_of(QWEN)
    keep_only(capture, "memory_record.csv", "operator_memory.csv")
    cut(capture / OUTPUT / "operator_memory.csv", 500)
    report = an.load(capture).memory_report()
    assert "may lack some of what was alive" in messages(report, "warning")
    assert "The peak is 10.0 GiB" in shown(report)


@pytest.mark.parametrize(
    ("ranks", "stages", "sentence"),
    [
        ([2], [[3]], "Pipeline stage 1 has more work than the others. That leaves aside rank 2."),
        ([2, 3], [], "That leaves aside ranks 2, 3."),
    ],
)
def test_a_cut_rank_shifts_no_blame(copy_of, ranks, stages, sentence):
    folder = copy_of("qwen3-4rank-csv")
    # The memory tables play no part in this, and take long to read.
    for table in folder.glob(f"*/{OUTPUT}/*mem*.csv"):
        table.unlink()
    table = folder / "rank_2_ascend_pt" / OUTPUT / "kernel_details.csv"
    cut(table, 400)
    if 3 in ranks:
        rows = table.read_text().replace("\n13,4,", "\n13,5,")
        (folder / "rank_3_ascend_pt" / OUTPUT / table.name).write_text(rows)
    cluster = an.load_cluster(folder)
    advice = cluster.advice()
    assert advice.ranks[advice.rule.isin(["slow-rank", "stage-imbalance"])].tolist() == stages
    assert not set(ranks) & set(advice.ranks.explode())
    assert cluster.summary().step_us.isna().tolist() == [rank in ranks for rank in range(4)]
    assert sentence in shown(cluster)
