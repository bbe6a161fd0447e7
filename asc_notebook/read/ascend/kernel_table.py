"""`kernel_details.csv` and msprof's `op_summary`, with the hit rates of `l2_cache.csv`."""

from pathlib import Path

import numpy as np
import pandas as pd

from asc_notebook.algorithms import categoricals
from asc_notebook.common.messages import tr
from asc_notebook.common.units import counted, listed
from asc_notebook.read.ascend import tasks
from asc_notebook.read.ascend.csv_tables import keep_one_device
from asc_notebook.read.ascend.hardware_counters import hardware_counter
from asc_notebook.read.decode.csv_layout import key
from asc_notebook.read.decode.csv_table import CsvTable
from asc_notebook.read.reading import Reading
from asc_notebook.tables.schema import KERNELS, as_text

NAME = ("Name", "Op Name")
_START_WITHOUT_UNIT = tr("Task Start Time")
START = ("Start Time(us)", tr("Task Start Time(us)"), _START_WITHOUT_UNIT)
DURATION = ("Duration(us)", "Task Duration(us)")
HEADER = (NAME, DURATION, START)
TASKS_HEADER = (("task_start(us)",), ("task_time(us)",), ("kernel_name",), ("kernel_type",))
L2_HEADER = (("Op Name",), ("Hit Rate",))
# Microseconds since 1970 reach the first in the year 5138. The second lies between 1 and 1,000.
_BEYOND_MICROSECONDS, _NEARER_TO_NS = 1e17, 30
_TENSOR_COLUMNS = {
    "input_shapes": "Input Shapes",
    "input_types": tr("Input Data Types"),
    "input_formats": "Input Formats",
    "output_shapes": "Output Shapes",
    "output_types": tr("Output Data Types"),
    "output_formats": "Output Formats",
}


def read_kernels(file: Path, reading: Reading) -> pd.DataFrame:
    """The columns of `kernels`, and `task` for joining other tables."""
    table = CsvTable(file, reading, *HEADER)
    keep_one_device(table, reading, decisive=True)
    name = table.text(*NAME).fillna("(unnamed)")
    core = as_text(
        categoricals.rewrite(table.text("Accelerator Core", "Task Type"), tasks.core_name)
    )
    is_collective = (core == tasks.COMMUNICATION_CORE).fillna(False) | name.str.startswith("hcom_")
    blocks = table.integer("Block Num", "Block Dim")
    columns = {
        "name": name,
        "type": table.text("Type", "OP Type"),
        "core": core,
        "stream": table.identifier("Stream ID"),
        "step": table.identifier("Step Id", "Infer ID", "Iteration ID"),
        "start_ns": table.timestamp_ns(*START, written_in_ns=_starts_are_ns(table)),
        "duration_ns": table.duration_ns(*DURATION),
        "is_communication": is_collective,
        **{column: table.text(header, strip='"') for column, header in _TENSOR_COLUMNS.items()},
        "block_count": blocks.mask(blocks.isin([0])),
        "shape_mode": table.text("OP State"),
        "hf32": tasks.yes_or_no(table.text("HF32 Eligible")),
        "task": table.identifier("Task ID"),
    }
    for header in table.headers:
        counter = hardware_counter(header)
        if counter and key(header) not in map(key, (*START, *DURATION)):
            values = table.number(header) * counter.scale
            columns[counter.name] = np.round(values, 9)
    return KERNELS.conform(pd.DataFrame(columns, copy=False))


def _starts_are_ns(table: CsvTable) -> bool:
    """The column without a unit holds whole nanoseconds until 2022, and later microseconds."""
    if table.find(*START[:-1]):
        return False
    written = table.text(_START_WITHOUT_UNIT).dropna()
    if written.empty or not written.str.isdecimal().all():
        return False
    start, duration_us = pd.Series(table.number(_START_WITHOUT_UNIT)), table.number(*DURATION)
    if start.median() > _BEYOND_MICROSECONDS:
        return True
    # A task starts after the one before it and its own wait, which says how far apart they are.
    apart_us = pd.Series(duration_us).shift() + table.number(tr("Task Wait Time(us)"))
    return bool((start.diff() / apart_us).median() > _NEARER_TO_NS)


def read_tasks(file: Path, reading: Reading) -> pd.DataFrame:
    """The kernels among msprof's `task_time` rows, which lack types, shapes and collectives."""
    table = CsvTable(file, reading, *TASKS_HEADER)
    keep_one_device(table, reading, decisive=True)
    name, kind = table.text("kernel_name"), table.text("kernel_type")
    is_known = categoricals.where(kind, tasks.computes)
    is_operator_name = categoricals.where(name, lambda text: not text.isupper())
    is_guessed = ~is_known & tasks.may_compute(name, kind) & is_operator_name
    if is_guessed.any():
        reading.problems.warning(
            tr(
                "The kernels include {tasks} with an operator's name and an unfamiliar type "
                "({value})."
            ).format(
                tasks=counted(int(is_guessed.sum()), "device task", "device tasks"),
                value=listed([*kind[is_guessed].unique()]),
            ),
            file,
        )
    table.keep(is_known | is_guessed)
    columns = {
        "name": table.text("kernel_name").fillna("(unnamed)"),
        "core": categoricals.rewrite(table.text("kernel_type"), tasks.core_name),
        "stream": table.identifier("stream_id"),
        "start_ns": table.timestamp_ns("task_start(us)"),
        "duration_ns": table.duration_ns("task_time(us)"),
        "is_communication": False,
        "task": table.identifier("task_id"),
    }
    return KERNELS.conform(pd.DataFrame(columns))


def read_l2_rates(file: Path, reading: Reading) -> pd.DataFrame:
    table = CsvTable(file, reading, *L2_HEADER)
    keep_one_device(table, reading)
    return pd.DataFrame(
        {
            "name": table.text("Op Name"),
            "stream": table.identifier("Stream Id"),
            "task": table.identifier("Task Id"),
            "l2_hit_ratio": table.number("Hit Rate"),
            "l2_victim_ratio": table.number("Victim Rate"),
        }
    )


def with_l2_rates(kernels: pd.DataFrame, rates: pd.DataFrame) -> pd.DataFrame:
    """Task ids wrap around and Level0 omits them, so equal keys are matched in order."""
    keys = ["name", "stream", "task"] if kernels.task.notna().any() else ["name"]
    ordered = kernels.sort_values("start_ns", kind="stable")[keys]
    if keys == ["name"]:
        # Without ids, order decides, and only where no row of that name is missing.
        complete = rates.name.value_counts().eq(ordered.name.value_counts()).fillna(False)
        rates = rates[rates.name.isin(complete.index[complete.to_numpy(bool)])]

    def numbered(frame: pd.DataFrame) -> pd.DataFrame:
        return frame.assign(turn=frame.groupby(keys, dropna=False).cumcount())

    found = numbered(ordered).merge(numbered(rates), on=[*keys, "turn"], how="left")
    return kernels.join(found.set_axis(ordered.index)[["l2_hit_ratio", "l2_victim_ratio"]])
