"""Every way in which a capture arrives."""

import gzip
import json
import os
import shutil
import sqlite3
from contextlib import closing
from decimal import Decimal

import pandas as pd
import pytest

import asc_notebook as an
from asc_notebook.read.ascend.hardware_counters import hardware_counter
from tests.support.captures import ALEXNET, FORWARD, OUTPUT, messages, read_rows, write_rows
from tests.support.synthetic.traces import DEVICE, AscendTrace

PROF = f"{FORWARD}/PROF_000001_20260601142437347_00059186NEKMCJOO"
EXPORT = "mindstudio_profiler_output"
QWEN = "qwen3-4rank-csv/rank_{}_ascend_pt".format
DATABASES = {
    "alexnet-db-level1/rank0_ascend_pt": "111011.531",
    "alexnet-db-level1/rank1_ascend_pt": "107505.824",
    "alexnet-db-level0/rank0_ascend_pt": "98724.486",
}
KERNELS = {
    **{name: (191, total) for name, total in DATABASES.items()},
    QWEN(0): (2463, "651464.360"),
    QWEN(2): (2587, "678097.920"),
    PROF: (35, "174.320"),
    "msprof-cann852": (1, "7.840"),
}


def totals(profile):
    return len(profile.kernels), profile.kernels.duration_ns.sum()


@pytest.mark.parametrize("name", KERNELS)
def test_kernel_count_and_total(real, name):
    count, total_us = KERNELS[name]
    assert totals(real(name)) == (count, Decimal(total_us) * 1000)


def test_the_2023_layout_has_a_step_for_each_iteration(real):
    by_step = real("msprof-2023").kernels.groupby("step").duration_ns
    assert by_step.size().to_dict() == {1: 140, 2: 140}
    assert by_step.sum().tolist() == pytest.approx([48_485_030, 16_034_800], abs=5)


def test_both_forms_of_one_run_give_the_same_kernels(real):
    tables = [real(name).kernels.drop(columns=["step", "op"]) for name in (FORWARD, PROF)]
    pd.testing.assert_frame_equal(*tables)


@pytest.mark.parametrize("name", DATABASES)
def test_databases_link_every_kernel_and_match_their_own_step_times(copy_of, real, name):
    capture = copy_of(name)
    with closing(sqlite3.connect(capture / OUTPUT / "analysis.db")) as analysis:
        query = "SELECT step, computing, communication_not_overlapped, free FROM StepTraceTime"
        ((step, *split_us),) = analysis.execute(query)
    (capture / OUTPUT / "analysis.db").unlink()
    profile = an.load(capture)
    columns = ["step", "compute_ns", "exposed_communication_ns", "idle_ns"]
    assert profile.steps[columns].values.tolist() == [
        [int(step), *(round(us * 1000) for us in split_us)]
    ]
    assert profile.kernels.op[~profile.kernels.is_communication].notna().sum() == 187
    for column in ("input_shapes", "input_types"):
        found = [
            p.ops[column][p.ops.name == "aten::conv2d"].tolist() for p in (profile, real(ALEXNET))
        ]
        assert found[0] == found[1]
    # The text capture is of the same program, and is linked by the vendor's flows.
    for by in ("op", "module", "line"):
        counts = [p.top(by).set_index("name")["count"].to_dict() for p in (profile, real(ALEXNET))]
        assert counts[0] == counts[1]


def test_a_database_brings_everything_along_under_the_same_names(real):
    database, text = real("alexnet-db-level1/rank0_ascend_pt"), real(ALEXNET)
    assert database.problems.empty
    assert (database.info["chip"], database.summary().peak_allocated_bytes) == (
        "Ascend910B",
        1_245_688_832,
    )
    # Two runs of one program agree closely, so a wrong unit would show.
    for column in ("aic_ns", "aic_mac_ns", "aic_mac_ratio", "aiv_mte2_ns", "aic_total_cycles"):
        assert database.kernels[column].sum() == pytest.approx(text.kernels[column].sum(), rel=0.05)
    assert database.summary().memory_read_gb_per_s == pytest.approx(
        text.summary().memory_read_gb_per_s, rel=0.2
    )
    assert database.counters.value[database.counters.name == "AI Core Freq"].max() == 1800
    for profile in (database, text):
        hit_rates = profile.counters[profile.counters.name == "LLC 0 Read/Hit Rate"]
        assert 50 < hit_rates.value.max() <= 100
    assert set(database.counters.name) <= set(text.counters.name)
    for column in ("size_bytes", "transit_bytes"):
        assert database.collectives[column].tolist() == text.collectives[column].tolist()
    assert database.top("api").set_index("name")["count"]["aclopCompileAndExecute"] == 19
    assert database.kernels.input_shapes[2] == "32,1,224,224,8;121,4,16,8;64"


def test_a_database_is_not_written_beside(copy_of):
    capture = copy_of("alexnet-db-level1")
    before = sorted(capture.rglob("*"))
    for rank in (0, 1):
        an.load(capture, rank=rank)
    assert sorted(capture.rglob("*")) == before


def test_rows_still_in_a_databases_log_are_read(copy_of):
    capture = copy_of("alexnet-db-level0")
    with closing(sqlite3.connect(next(capture.rglob("ascend*.db")))) as writer:
        writer.executescript("PRAGMA journal_mode = WAL; UPDATE NPU_INFO SET name = 'Renamed'")
        assert an.load(capture).info["chip"] == "Renamed"


@pytest.mark.parametrize("rank", range(4))
def test_tables_without_a_trace(captures, real, rank):
    profile, output = real(QWEN(rank)), captures / QWEN(rank) / OUTPUT
    (row,) = read_rows(output / "step_trace_time.csv")
    figures = profile.summary()[["compute_us", "exposed_communication_us", "idle_us"]].tolist()
    theirs = [float(row[key]) for key in ("Computing", "Communication(Not Overlapped)", "Free")]
    assert figures == pytest.approx(theirs, rel=1e-6)
    assert profile.info["rank"] == rank
    from_database = an.load(output / "analysis.db").collectives
    for column in ("name", "group", "transfer_ns"):
        assert profile.collectives[column].tolist() == from_database[column].tolist()
    assert profile.collectives.transit_bytes.sum() == from_database.transit_bytes.sum()


def test_a_transit_time_of_zero_gives_way_to_that_of_the_links(real):
    # 622 MB crossed the link in 32.65 of this call's 34.62 ms.
    call = real(QWEN(0)).collectives.set_index("name").loc["hcom_allReduce__170_1_1"]
    assert [call.transfer_ns, call.waiting_ns] == pytest.approx([32.65e6, 1.97e6], abs=1e4)


def test_cann_calls_and_operators_come_from_their_tables_where_there_is_no_trace(captures, copy_of):
    capture = copy_of(FORWARD)
    (capture / OUTPUT / "trace_view.json").unlink()
    profile = an.load(capture)
    assert profile.top("api").set_index("name").total_us["aclnnAddmm"] == 259.56
    assert profile.ops.groupby("name").device_ns.sum()["aten::gelu"] == 37_820
    assert "no trace (trace_view.json)" in messages(profile)
    assert not messages(an.load(capture / OUTPUT / "operator_details.csv"), "error")


def test_l2_hit_rates_reach_their_kernels(captures, real):
    for name in (ALEXNET, "alexnet-text-level0/rank0_ascend_pt"):
        rows = read_rows(captures / name / OUTPUT / "l2_cache.csv")
        recorded = [float(row["Victim Rate"]) for row in rows if row["Op Name"] == "Conv2D1"]
        kernels = real(name).kernels
        assert kernels.l2_victim_ratio[kernels.name == "Conv2D1"].tolist() == recorded


def test_counters_of_older_chips_get_todays_names():
    for old, new in (("mac_time(us)", "aic_mac_time(us)"), ("vec_ratio", "aiv_vec_ratio")):
        assert hardware_counter(old) == hardware_counter(new)
    assert hardware_counter("Input Data Types") is hardware_counter("Task Wait Time(us)") is None


def test_trimmed_captures_open(real):
    assert "aic_l0a_read_gb_per_s" in real("trimmed-2023").kernels
    assert len(real("trimmed-msprof-db").kernels) == 11


@pytest.mark.parametrize(
    ("pattern", "kernels"),
    [
        ("forward-cann91/**/trace_view.json", 35),
        ("forward-cann91/**/kernel_details.csv", 35),
        ("forward-cann91/**/op_summary*.csv", 35),
        ("forward-cann91/**/task_time*.csv", 35),
        ("forward-cann91/**/msprof_*.json", 35),
        ("alexnet-text-level0/**/trace_view.json", 191),
        ("alexnet-db-level0/**/ascend_pytorch*.db", 191),
    ],
)
def test_a_lone_file_is_known_by_its_content(captures, tmp_path, pattern, kernels):
    (file,) = captures.glob(pattern)
    renamed = tmp_path / "what? 100% #1"
    renamed.write_bytes(file.read_bytes())
    assert len(an.load(renamed).kernels) == kernels
    if file.suffix != ".db":
        renamed.write_bytes(gzip.compress(file.read_bytes()))
        assert len(an.load(renamed).kernels) == kernels


def test_the_output_folder_alone(captures):
    profile = an.load(captures / ALEXNET / OUTPUT)
    assert (len(profile.kernels), profile.info["options"]["level"]) == (191, 1)


def test_slices_of_the_newest_export(copy_of):
    capture = copy_of(PROF)
    export = capture / EXPORT
    (table,), (trace,) = export.glob("op_summary*"), export.glob("msprof*")
    rows, events = read_rows(table), json.loads(trace.read_bytes())
    table.unlink()
    for index in range(12):
        write_rows(export / f"op_summary_slice_{index}_202606021000{index:02}.csv", rows[index::12])
    for index in range(14):
        write_rows(export / f"op_summary_slice_{index}_20260601100000.csv", rows[:1])
    for index in range(3):
        (export / f"msprof_slice_{index}_20260602100000.json").write_text(
            json.dumps(events[index::3])
        )
    profile = an.load(capture)
    assert totals(profile) == (35, 174_320)
    assert len(profile.events) == sum(event["ph"] == "X" for event in events)
    assert "newest export" in messages(profile)
    (export / "op_summary_slice_4_20260602100004.csv").unlink()
    profile = an.load(capture)
    assert "Slices 4 of this file are missing" in messages(profile, "warning")
    assert totals(profile) == (35, 174_320)


def test_several_devices_in_one_export(copy_of):
    capture = copy_of(PROF)
    (table,), (trace,) = (capture / EXPORT).glob("op_summary*"), (capture / EXPORT).glob("msprof*")
    rows = read_rows(table)
    write_rows(table, rows + [row | {"Device_id": "3"} for row in rows[:2]])
    events = json.loads(trace.read_bytes())
    hardware = next(e["pid"] for e in events if e.get("args", {}).get("name") == "Ascend Hardware")
    starts = {row["Task Start Time(us)"].strip() for row in rows[:2]}
    copies = [e for e in events if e["pid"] == hardware and (e["ph"] == "M" or e["ts"] in starts)]
    copies = json.loads(
        json.dumps([e | {"pid": hardware + 3} for e in copies]).replace("NPU 0", "NPU 3")
    )
    trace.write_text(json.dumps(events + copies))
    first, other = an.load(capture), an.load(capture, device=3)
    assert (first.info["device"], len(first.kernels)) == (0, 35)
    assert "devices 0, 3" in messages(first, "warning")
    assert (other.info["device"], len(other.kernels), other.events.kernel.count()) == (3, 2, 2)
    with pytest.raises(an.CaptureError, match=r"nothing for device 5\. It holds: 0, 3"):
        an.load(capture, device=5)


def test_several_devices_in_the_2023_layout(copy_of):
    (run,) = copy_of("msprof-2023").iterdir()
    shutil.copytree(run / "device_0", run / "device_1", ignore=shutil.ignore_patterns("*_2.json"))
    facts = {"DeviceInfo": [{"ai_core_num": 32, "aiv_num": 0, "aic_frequency": "1000"}]}
    (run / "device_1" / "info.json.1").write_text(json.dumps(facts))
    assert "devices 0, 1" in messages(an.load(run), "warning")
    second = an.load(run, device=1)
    assert (second.info["device"], len(second.kernels)) == (1, 140)
    assert second.info["hardware"] == {"cube_cores": 32, "clock_mhz": 1000}


def test_a_device_is_found_among_runs_that_do_not_name_theirs(tmp_path):
    for device in (0, 1):
        (folder := tmp_path / f"PROF_{device}" / EXPORT).mkdir(parents=True)
        row = {
            "Device_id": device,
            "Op Name": "k",
            "Task Start Time(us)": 1,
            "Task Duration(us)": 2,
        }
        write_rows(folder / "op_summary_20260101000000.csv", [row])
    assert [an.load(tmp_path, device=device).info["device"] for device in (0, 1)] == [0, 1]


def test_the_newest_run_is_opened_and_named(tmp_path):
    for name, modified in (("host_9_20260102030405678", 1), ("host_10_20250102030405678", 2)):
        trace = AscendTrace()
        trace.kernel(name, 0, 10, pid=DEVICE)
        run = trace.write(tmp_path).rename(tmp_path / f"{name}_ascend_pt")
        os.utime(run, (modified, modified))
    profile = an.load(tmp_path)
    assert profile.kernels.name.tolist() == ["host_9_20260102030405678"]
    assert "2 runs. This is the newest, host_9_" in messages(profile, "warning")


def test_several_ranks_ask_for_one(captures):
    with pytest.raises(an.CaptureError, match=r"ranks 0, 1, 2, 3.*rank=N"):
        an.load(captures / "qwen3-4rank-csv")
    with pytest.raises(an.CaptureError, match="no rank 7"):
        an.load(captures / "qwen3-4rank-csv", rank=7)
    assert len(an.load(captures / "qwen3-4rank-csv", rank=2).kernels) == 2587


def test_a_rank_may_come_from_pandas(captures, tmp_path):
    profile = an.load(captures / "qwen3-4rank-csv", rank=pd.Series([0, 2]).max())
    assert an.load(profile.save(tmp_path / "a.npuprof")).info["rank"] == 2


def test_runs_in_subfolders_are_named_with_them(real):
    text = messages(real("cuda-2021-resnet50"))
    assert "resnet50_num_workers_0/worker0" in text
    assert "resnet50_num_workers_4/worker0" in text
