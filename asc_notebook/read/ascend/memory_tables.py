"""`memory_record.csv` and `operator_memory.csv`."""

from pathlib import Path

import pandas as pd

from asc_notebook.algorithms import categoricals
from asc_notebook.common.messages import tr
from asc_notebook.read.ascend.devices import keep_one_device
from asc_notebook.read.decode.csv_table import CsvTable
from asc_notebook.read.reading import Reading
from asc_notebook.tables.schema import ALLOCATIONS, GRAPH_ENGINE_PREFIX, MEMORY

SAMPLES_HEADER = (
    ("Component",),
    ("Timestamp(us)",),
    ("Total Reserved(MB)", "Total Reserved(KB)"),
)
ALLOCATIONS_HEADER = (("Name",), ("Size(KB)",))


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
