"""`step_trace_time.csv`: the vendor's own split of each step."""

from pathlib import Path

import pandas as pd

from asc_notebook.common.messages import tr
from asc_notebook.read.ascend.devices import keep_one_device
from asc_notebook.read.decode.csv_table import CsvTable
from asc_notebook.read.reading import Reading
from asc_notebook.tables.schema import STEPS

HEADER = (("Computing",), ("Free",), ("Communication(Not Overlapped)",))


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
