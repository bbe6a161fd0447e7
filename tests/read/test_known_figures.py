"""Real captures against the figures that their own files and README give."""

import gzip
import json
from decimal import Decimal

import pandas as pd
import pytest

import asc_notebook as an
from asc_notebook.tables.schema import TABLES
from tests.support.captures import ALEXNET, ALEXNET_LEVEL0, FORWARD, OUTPUT, RESNET, read_rows

RANK1 = "alexnet-text-level1/rank1_ascend_pt"
KERNELS = {
    ALEXNET: (191, "114865.613"),
    RANK1: (191, "109253.559"),
    ALEXNET_LEVEL0: (191, "94344.340"),
    FORWARD: (35, "174.320"),
    RESNET: (8772, "591532"),
    "cuda-2021-resnet50/resnet50_num_workers_4": (8868, "594868"),
    "cuda-2023-alexnet": (79, "10692"),
}


def recorded_spans(folder):
    file = next(path for path in folder.rglob("*trace*.json*"))
    data = file.read_bytes()
    trace = json.loads(gzip.decompress(data) if file.suffix == ".gz" else data)
    events = trace["traceEvents"] if isinstance(trace, dict) else trace
    return [event for event in events if event["ph"] == "X"]


@pytest.mark.parametrize("name", KERNELS)
def test_kernel_count_and_total(real, name):
    count, total_us = KERNELS[name]
    kernels = real(name).kernels
    assert (len(kernels), kernels.duration_ns.sum()) == (count, Decimal(total_us) * 1000)


@pytest.mark.parametrize("name", KERNELS)
def test_every_span_is_kept_to_the_nanosecond(captures, real, name):
    profile = real(name)
    loaded = zip(profile.events.name, profile.events.start_ns + profile.origin_ns, strict=True)
    recorded = [(e["name"], int(Decimal(e["ts"]) * 1000)) for e in recorded_spans(captures / name)]
    assert sorted(loaded) == sorted(recorded)


@pytest.mark.parametrize("name", KERNELS)
def test_every_kernel_has_its_operator_and_its_span(real, name):
    profile = real(name)
    assert profile.kernels.op.isin(profile.ops.index).all()
    assert sorted(profile.events.kernel.dropna()) == list(profile.kernels.index)


@pytest.mark.parametrize("name", KERNELS)
def test_tables_have_the_declared_columns(real, name):
    for table in TABLES:
        frame = getattr(real(name), table.name)
        assert list(frame.columns[: len(table.columns)]) == table.column_names
    assert real(name).events.start_ns.dtype == real(name).kernels.duration_ns.dtype == "int64"


@pytest.mark.parametrize("name", [ALEXNET, RANK1, ALEXNET_LEVEL0, FORWARD])
def test_step_split_is_computed_and_agrees_with_the_vendor(copy_of, name):
    capture = copy_of(name)
    expected = read_rows(capture / OUTPUT / "step_trace_time.csv")
    (capture / OUTPUT / "step_trace_time.csv").unlink()
    steps = an.load(capture).steps
    assert steps.step.tolist() == [int(row["Step"]) for row in expected]
    for ours, theirs in (
        ("compute_ns", "Computing"),
        ("communication_ns", "Communication"),
        ("exposed_communication_ns", "Communication(Not Overlapped)"),
        ("idle_ns", "Free"),
    ):
        wanted = [float(row[theirs]) * 1000 for row in expected]
        assert steps[ours].tolist() == pytest.approx(wanted, rel=1e-5)


@pytest.mark.parametrize("name", [ALEXNET, RANK1, FORWARD])
def test_totals_by_type_agree_with_the_vendor(captures, real, name):
    vendor = pd.read_csv(captures / name / OUTPUT / "op_statistic.csv").groupby("OP Type")
    ours = real(name).top().set_index("name")
    ours = ours[~ours.index.str.startswith("hcom_")]
    assert ours["count"].to_dict() == vendor["Count"].sum().to_dict()
    assert ours.total_us.to_dict() == pytest.approx(
        vendor["Total Time(us)"].sum().to_dict(), abs=0.01
    )


@pytest.mark.parametrize("name", [ALEXNET, ALEXNET_LEVEL0, FORWARD])
def test_device_time_of_every_operator_agrees_with_the_vendor(captures, real, name):
    vendor = pd.read_csv(captures / name / OUTPUT / "operator_details.csv").groupby("Name")
    vendor = vendor["Device Total Duration(us)"].sum()
    # The vendor counts each all-reduce twice, and so too high in everything around it.
    vendor = vendor[vendor.index.str.match(r"aten::|aclnn|npu::|Conv2D")]
    ours = real(name).ops.groupby("name").device_ns.sum() / 1000
    assert ours[vendor.index].to_dict() == pytest.approx(vendor.to_dict(), abs=0.03)


def test_alexnet(real):
    profile = real(ALEXNET)
    assert (len(profile.events), len(profile.ops)) == (4384, 860)
    assert profile.problems.empty
    assert profile.steps[["step", "duration_ns"]].values.tolist() == [[50, 155_985_800]]
    assert profile.summary().peak_allocated_bytes == 1_245_688_832
    assert (profile.info["backend"], profile.info["rank"], profile.info["device"]) == ("npu", 0, 0)
    device_us = profile.ops.groupby("name")[["device_ns", "self_device_ns"]].sum() / 1000
    known = {"aten::conv2d": 1116.44, "aten::convolution_backward": 2017.58, "aten::mm": 547.41}
    known |= {"aten::addmm": 518.73, "c10d::allreduce_": 105_991.88}
    assert device_us.device_ns[list(known)].to_dict() == pytest.approx(known, abs=0.01)
    assert device_us.self_device_ns["HcclAllreduce"] == pytest.approx(105_991.88, abs=0.01)


def test_alexnet_collectives(real):
    profile = real(ALEXNET)
    first, _, third, _ = profile.collectives.itertuples()
    assert profile.kernels.name[first.kernel] == "hcom_allReduce__586_0_1"
    assert (first.size_bytes, third.size_bytes) == (4_097_000 * 4, 37_752_832 * 4)
    # Elapse Time and Transit Time in communication.json.
    assert (first.transfer_ns, first.waiting_ns) == (239_185, 79_089_520 - 239_185)


def test_cores_come_from_the_table_since_the_trace_mislabels_them(captures, real):
    rows = read_rows(captures / ALEXNET / OUTPUT / "kernel_details.csv")
    vector = sum(row["Accelerator Core"] == "AI_VECTOR_CORE" for row in rows)
    assert (real(ALEXNET).kernels.core == "AI_VECTOR_CORE").sum() == vector == 149


def test_cuda_links_agree_with_the_ids_that_kineto_recorded(captures, real):
    spans = recorded_spans(captures / RESNET)
    launchers = {e["args"]["External id"]: e for e in spans if e["cat"] == "Operator"}
    expected = [
        (e["ts"], launchers[e["args"]["external id"]]["name"])
        for e in spans
        if e["cat"] == "Kernel"
    ]
    profile = real(RESNET)
    starts = (profile.kernels.start_ns + profile.origin_ns) // 1000
    assert sorted(zip(starts, profile.ops.name[profile.kernels.op], strict=True)) == sorted(
        expected
    )


def test_reading_writes_nothing(copy_of):
    capture = copy_of()
    before = {path: path.stat().st_mtime_ns for path in capture.parent.rglob("*")}
    an.load(capture)
    assert {path: path.stat().st_mtime_ns for path in capture.parent.rglob("*")} == before
