"""The vendor's smaller CSV tables: steps, memory, and totals that stand in for a trace."""

from collections import Counter
from pathlib import Path

import pandas as pd

from asc_notebook.algorithms import categoricals
from asc_notebook.common.messages import tr
from asc_notebook.read.ascend import tasks
from asc_notebook.read.decode.csv_table import CsvTable
from asc_notebook.read.decode.numbers import whole_number
from asc_notebook.read.reading import Reading
from asc_notebook.read.trace_tables import argument_list, stack_text
from asc_notebook.tables.profile_data import TYPE_TOTALS
from asc_notebook.tables.schema import (
    ALLOCATIONS,
    API_TOTALS,
    COUNTERS,
    GRAPH_ENGINE_PREFIX,
    MEMORY,
    OPS,
    STEPS,
)

HEADER = (("Computing",), ("Free",), ("Communication(Not Overlapped)",))
SAMPLES_HEADER = (
    ("Component",),
    ("Timestamp(us)",),
    ("Total Reserved(MB)", "Total Reserved(KB)"),
)
ALLOCATIONS_HEADER = (("Name",), ("Size(KB)",))
OPS_HEADER = (("Name",), (tr("Host Self Duration(us)"),), (tr("Host Total Duration(us)"),))
API_HEADER = (("API Name",), ("Time(us)",), ("Count",))
TYPES_HEADER = (("OP Type",), ("Core Type",), ("Count",), ("Total Time(us)",))
HBM_HEADER = (("Metric",), ("Read(MB/s)",), ("Write(MB/s)",))


def keep_one_device(
    table: CsvTable,
    reading: Reading,
    *,
    decisive: bool = False,
    allocators: pd.Series | None = None,
) -> None:
    """Drop the rows of other devices. Only a decisive table refuses a device that it lacks."""
    codes, labels = pd.factorize(table.text("Device_id", "Device Type", "Device"))
    ids = [whole_number(label.upper().removeprefix("NPU:").removesuffix(".0")) for label in labels]
    devices = pd.Series(pd.array(ids, "Int64").take(codes, allow_fill=True))
    if decisive or reading.device is None:
        counts = devices.value_counts().items()
        reading.choose_device(Counter({int(device): count for device, count in counts}), table.file)
    table.keep(~reading.is_foreign(devices, allocators).to_numpy(bool))


def read_steps(file: Path, reading: Reading) -> pd.DataFrame:
    table = CsvTable(file, reading, *HEADER)
    had_rows = len(table.text("Computing")) > 0
    keep_one_device(table, reading)
    if had_rows and not len(table.text("Computing")):
        reading.problems.warning(
            tr(
                "The step table has no row for device {device}, and was left out. It was taken "
                "from another run or rank; keep each one's files in their own folder."
            ).format(device=reading.device),
            file,
        )
    columns = {
        "step": table.identifier("Step"),
        "compute_ns": table.duration_ns("Computing"),
        "communication_ns": table.duration_ns("Communication"),
        "exposed_communication_ns": table.duration_ns("Communication(Not Overlapped)"),
        "idle_ns": table.duration_ns("Free"),
    }
    return with_spans(pd.DataFrame(columns))


def with_spans(split: pd.DataFrame) -> pd.DataFrame:
    span = split.compute_ns + split.exposed_communication_ns + split.idle_ns
    steps = split.assign(step=split.step.fillna(0), device_span_ns=span, duration_ns=span)
    return STEPS.conform(steps.drop_duplicates("step", ignore_index=True))


def read_samples(file: Path, reading: Reading) -> pd.DataFrame:
    table = _rows_of_device(file, reading, SAMPLES_HEADER)
    columns = {
        "time_ns": table.timestamp_ns("Timestamp(us)"),
        "component": table.text("Component").str.upper(),
        "allocated_bytes": table.size_bytes("Total Allocated"),
        "reserved_bytes": table.size_bytes("Total Reserved"),
    }
    return MEMORY.conform(pd.DataFrame(columns, copy=False))


def read_allocations(file: Path, reading: Reading) -> pd.DataFrame:
    table = _rows_of_device(file, reading, ALLOCATIONS_HEADER)
    start = table.timestamp_ns("Allocation Time(us)")
    end = table.timestamp_ns("Release Time(us)")
    if not table.find("Release Time(us)"):
        end = start + table.duration_ns("Duration(us)")
    columns = {
        "name": table.text("Name"),
        # A block from before the capture is listed with a negative size.
        "size_bytes": table.size_bytes("Size").abs(),
        "start_ns": start,
        "end_ns": end,
    }
    blocks = ALLOCATIONS.conform(pd.DataFrame(columns, copy=False))
    return blocks.assign(allocated_bytes=table.size_bytes(tr("Allocation Total Allocated")))


def _rows_of_device(file: Path, reading: Reading, header: tuple[tuple[str, ...], ...]) -> CsvTable:
    table = CsvTable(file, reading, *header)
    table.keep(~categoricals.where(table.text("Device Type"), lambda label: label.upper() == "CPU"))
    is_of_graph_engine = table.text("Name").str.startswith(GRAPH_ENGINE_PREFIX, na=False)
    allocators = table.text("Component") if table.find("Component") else is_of_graph_engine
    keep_one_device(table, reading, allocators=allocators)
    return table


def read_ops(file: Path, reading: Reading) -> pd.DataFrame:
    table = CsvTable(file, reading, *OPS_HEADER)
    columns = {
        "name": table.text("Name").fillna("(unnamed)"),
        "duration_ns": table.duration_ns(tr("Host Total Duration(us)")),
        "self_ns": table.duration_ns(tr("Host Self Duration(us)")),
        "device_ns": table.duration_ns(tr("Device Total Duration(us)")),
        "self_device_ns": table.duration_ns(tr("Device Self Duration(us)")),
        "stack": categoricals.rewrite(table.text("Call Stack"), stack_text),
        "input_shapes": categoricals.rewrite(table.text("Input Shapes"), argument_list),
    }
    return OPS.conform(pd.DataFrame(columns))


def read_api(file: Path, reading: Reading) -> pd.DataFrame:
    table = CsvTable(file, reading, *API_HEADER)
    columns = {
        "name": table.text("API Name"),
        "count": table.integer("Count"),
        "total_ns": table.duration_ns("Time(us)"),
        "min_ns": table.duration_ns("Min(us)"),
        "max_ns": table.duration_ns("Max(us)"),
    }
    return API_TOTALS.conform(pd.DataFrame(columns))


def read_types(file: Path, reading: Reading) -> pd.DataFrame:
    table = CsvTable(file, reading, *TYPES_HEADER)
    keep_one_device(table, reading)
    columns = {
        "name": table.text("OP Type").fillna("(unnamed)"),
        "core": categoricals.rewrite(table.text("Core Type"), tasks.core_name),
        "count": table.integer("Count"),
        "total_ns": table.duration_ns("Total Time(us)"),
        "min_ns": table.duration_ns("Min Time(us)"),
        "max_ns": table.duration_ns("Max Time(us)"),
    }
    return TYPE_TOTALS.conform(pd.DataFrame(columns))


def read_hbm(file: Path, reading: Reading) -> pd.DataFrame:
    """Each HBM stack's mean bandwidth over the capture, as samples without a time."""
    table = CsvTable(file, reading, *HBM_HEADER)
    keep_one_device(table, reading)
    table.keep(categoricals.where(table.text("Metric"), str.isdigit))
    stacks = table.text("Metric")
    rows = [
        pd.DataFrame({"name": "HBM " + stacks + f"/{way}", "value": table.number(f"{way}(MB/s)")})
        for way in ("Read", "Write")
    ]
    return COUNTERS.conform(pd.concat(rows, ignore_index=True).assign(unit="MB/s"))
