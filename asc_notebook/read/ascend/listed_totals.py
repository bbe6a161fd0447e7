"""Tables without timestamps. They serve where a capture has no trace."""

from pathlib import Path

import pandas as pd

from asc_notebook.algorithms import categoricals
from asc_notebook.common.messages import tr
from asc_notebook.read.ascend import tasks
from asc_notebook.read.ascend.devices import keep_one_device
from asc_notebook.read.decode.csv_table import CsvTable
from asc_notebook.read.reading import Reading
from asc_notebook.read.trace_tables import argument_list, stack_text
from asc_notebook.tables.profile_data import TYPE_TOTALS
from asc_notebook.tables.schema import API_TOTALS, COUNTERS, OPS

OPS_HEADER = (("Name",), (tr("Host Self Duration(us)"),), (tr("Host Total Duration(us)"),))
API_HEADER = (("API Name",), ("Time(us)",), ("Count",))
TYPES_HEADER = (("OP Type",), ("Core Type",), ("Count",), ("Total Time(us)",))
HBM_HEADER = (("Metric",), ("Read(MB/s)",), ("Write(MB/s)",))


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
