"""The vendor's smaller CSV tables: steps, memory, and totals that stand in for a trace."""

from pathlib import Path

import pandas as pd

from asc_notebook.algorithms import categoricals
from asc_notebook.common.messages import tr
from asc_notebook.read.ascend import tasks
from asc_notebook.read.decode.csv_table import CsvTable
from asc_notebook.read.decode.numbers import whole_number
from asc_notebook.read.format_types import FileFormat, Fills
from asc_notebook.read.reading import Reading
from asc_notebook.read.trace_tables import argument_list, stack_text
from asc_notebook.tables import schema
from asc_notebook.tables.capture import Capture
from asc_notebook.tables.profile_data import TYPE_TOTALS
from asc_notebook.tables.schema import GRAPH_ENGINE_PREFIX, Category


def keep_one_device(
    table: CsvTable, *, decisive: bool = False, allocators: pd.Series | None = None
) -> None:
    """Drop the rows of other devices. A decisive table raises if it lacks the chosen one."""
    codes, labels = pd.factorize(table.text("Device_id", "Device Type", "Device"))
    ids = [whole_number(label.upper().removeprefix("NPU:").removesuffix(".0")) for label in labels]
    devices = pd.Series(pd.array(ids, "Int64").take(codes, allow_fill=True))
    if decisive or table.reading.device is None:
        table.reading.choose_device(devices.value_counts(), table.file)
    table.keep(~table.reading.is_foreign(devices, allocators).to_numpy(bool))


def _read_types(file: Path, reading: Reading) -> pd.DataFrame:
    table = CsvTable(file, reading, *TYPES.header)
    keep_one_device(table)
    return TYPE_TOTALS.of(
        name=table.text("OP Type").fillna("(unnamed)"),
        core=categoricals.rewrite(table.text("Core Type"), tasks.core_name),
        count=table.integer("Count"),
        total_ns=table.duration_ns("Total Time(us)"),
        min_ns=table.duration_ns("Min Time(us)"),
        max_ns=table.duration_ns("Max Time(us)"),
    )


def _read_ops(file: Path, reading: Reading) -> pd.DataFrame:
    table = CsvTable(file, reading, *OPS.header)
    return schema.OPS.of(
        name=table.text("Name").fillna("(unnamed)"),
        duration_ns=table.duration_ns("Host Total Duration(us)"),
        self_ns=table.duration_ns("Host Self Duration(us)"),
        device_ns=table.duration_ns("Device Total Duration(us)"),
        self_device_ns=table.duration_ns("Device Self Duration(us)"),
        stack=categoricals.rewrite(table.text("Call Stack"), stack_text),
        input_shapes=categoricals.rewrite(table.text("Input Shapes"), argument_list),
    )


def _read_steps(file: Path, reading: Reading) -> pd.DataFrame:
    table = CsvTable(file, reading, *STEPS.header)
    had_rows = len(table) > 0
    keep_one_device(table)
    if had_rows and not len(table):
        message = tr(
            "The step table has no row for device {device}, and was left out. It was taken from "
            "another run or rank; keep each one's files in their own folder."
        )
        reading.problems.warning(message.format(device=reading.device), file)
    columns = {
        "step": table.identifier("Step"),
        "compute_ns": table.duration_ns("Computing"),
        "communication_ns": table.duration_ns("Communication"),
        "exposed_communication_ns": table.duration_ns("Communication(Not Overlapped)"),
        "idle_ns": table.duration_ns("Free"),
    }
    return steps_table(pd.DataFrame(columns))


def steps_table(split: pd.DataFrame) -> pd.DataFrame:
    """Complete the vendor's split of each step. A step is as long as its parts together."""
    span = split.compute_ns + split.exposed_communication_ns + split.idle_ns
    steps = split.assign(step=split.step.fillna(0), device_span_ns=span, duration_ns=span)
    return schema.STEPS.conform(steps.drop_duplicates("step", ignore_index=True))


def _read_memory(file: Path, reading: Reading) -> pd.DataFrame:
    table = _device_memory_rows(file, reading, MEMORY)
    return schema.MEMORY.of(
        time_ns=table.timestamp_ns("Timestamp(us)"),
        component=table.text("Component").str.upper(),
        allocated_bytes=table.size_bytes("Total Allocated"),
        reserved_bytes=table.size_bytes("Total Reserved"),
    )


def _read_allocations(file: Path, reading: Reading) -> pd.DataFrame:
    table = _device_memory_rows(file, reading, ALLOCATIONS)
    start = table.timestamp_ns("Allocation Time(us)")
    end = table.timestamp_ns("Release Time(us)")
    if not table.find("Release Time(us)"):
        end = start + table.duration_ns("Duration(us)")
    # A block from before the capture is listed with a negative size.
    name, size = table.text("Name"), table.size_bytes("Size").abs()
    blocks = schema.ALLOCATIONS.of(name=name, size_bytes=size, start_ns=start, end_ns=end)
    return blocks.assign(allocated_bytes=table.size_bytes("Allocation Total Allocated"))


def _device_memory_rows(file: Path, reading: Reading, kind: FileFormat) -> CsvTable:
    table = CsvTable(file, reading, *kind.header)
    table.keep(~categoricals.where(table.text("Device Type"), lambda label: label.upper() == "CPU"))
    is_of_graph_engine = table.text("Name").str.startswith(GRAPH_ENGINE_PREFIX, na=False)
    allocators = table.text("Component") if table.find("Component") else is_of_graph_engine
    keep_one_device(table, allocators=allocators)
    return table


def _read_api(file: Path, reading: Reading) -> pd.DataFrame:
    table = CsvTable(file, reading, *API.header)
    return schema.API_TOTALS.of(
        name=table.text("API Name"),
        count=table.integer("Count"),
        total_ns=table.duration_ns("Time(us)"),
        min_ns=table.duration_ns("Min(us)"),
        max_ns=table.duration_ns("Max(us)"),
    )


def _read_hbm(file: Path, reading: Reading) -> pd.DataFrame:
    """Return each HBM stack's mean bandwidth over the capture, as samples without a time."""
    table = CsvTable(file, reading, *HBM.header)
    keep_one_device(table)
    table.keep(categoricals.where(table.text("Metric"), str.isdigit))
    stacks = table.text("Metric")
    rows = [
        pd.DataFrame({"name": "HBM " + stacks + f"/{way}", "value": table.number(f"{way}(MB/s)")})
        for way in ("Read", "Write")
    ]
    return schema.COUNTERS.conform(pd.concat(rows, ignore_index=True).assign(unit="MB/s"))


def _with_hbm_means(capture: Capture, files: list[Path], reading: Reading) -> Capture:
    is_sampled = categoricals.where(capture.counters.name, lambda name: name.startswith("HBM "))
    if not is_sampled.any() and (means := reading.joined(files, _read_hbm)) is not None:
        capture.counters = schema.COUNTERS.joined([capture.counters, means])
    return capture


def _traces_ops(capture: Capture) -> bool:
    return bool((capture.spans.category == Category.OP).any())


def _traces_api(capture: Capture) -> bool:
    return bool((capture.spans.category == Category.API).any())


TYPES = FileFormat(
    "types",
    tr("table of kernel types"),
    Fills("type_totals", _read_types),
    header=(("OP Type",), ("Core Type",), ("Count",), ("Total Time(us)",)),
)
OPS = FileFormat(
    "ops",
    tr("operator table"),
    Fills("listed_ops", _read_ops, unless=_traces_ops),
    header=(("Name",), ("Host Self Duration(us)",), ("Host Total Duration(us)",)),
)
STEPS = FileFormat(
    "steps",
    tr("step table"),
    Fills("listed_steps", _read_steps),
    header=(("Computing",), ("Free",), ("Communication(Not Overlapped)",)),
)
MEMORY = FileFormat(
    "memory",
    tr("memory table"),
    Fills("memory", _read_memory),
    header=(("Component",), ("Timestamp(us)",), ("Total Reserved(MB)", "Total Reserved(KB)")),
    # npu_module_mem.csv has the same header, but not this column.
    telling_columns=(("Total Allocated(MB)", "Total Allocated(KB)"),),
)
ALLOCATIONS = FileFormat(
    "allocations",
    tr("allocation table"),
    Fills("allocations", _read_allocations),
    header=(("Name",), ("Size(KB)",)),
    telling_columns=(("Allocation Time(us)",),),
)
API = FileFormat(
    "api",
    tr("API table"),
    Fills("api_totals", _read_api, unless=_traces_api),
    header=(("API Name",), ("Time(us)",), ("Count",)),
)
HBM = FileFormat(
    "hbm", tr("HBM table"), _with_hbm_means, (("Metric",), ("Read(MB/s)",), ("Write(MB/s)",))
)
FORMATS = (TYPES, OPS, STEPS, MEMORY, ALLOCATIONS, API, HBM)
