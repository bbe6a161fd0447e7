"""`kernel_details.csv` and msprof's `op_summary`, with the hit rates of `l2_cache.csv`."""

from dataclasses import replace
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
from asc_notebook.read.format_types import FileFormat, Fills
from asc_notebook.read.reading import Reading
from asc_notebook.tables import schema
from asc_notebook.tables.capture import Capture

_NAME = ("Name", "Op Name")
_START_WITHOUT_UNIT = "Task Start Time"
_START = ("Start Time(us)", "Task Start Time(us)", _START_WITHOUT_UNIT)
_DURATION = ("Duration(us)", "Task Duration(us)")
# Microseconds since 1970 reach this figure only in the year 5138.
_BEYOND_MICROSECONDS = 1e17
# Starts lie 1 apart for each microsecond if they are in microseconds, and 1,000 if in nanoseconds.
_NEARER_TO_NS = 30


def _read_kernels(file: Path, reading: Reading) -> pd.DataFrame:
    """Return the columns of `kernels`, and `task` for joining the L2 cache table."""
    table = CsvTable(file, reading, *KERNELS.header)
    keep_one_device(table, decisive=True)
    name = table.text(*_NAME).fillna("(unnamed)")
    core = categoricals.rewrite(table.text("Accelerator Core", "Task Type"), tasks.core_name)
    is_collective = (core == tasks.COMMUNICATION_CORE) | name.str.startswith("hcom_")
    blocks = table.integer("Block Num", "Block Dim")
    columns = {
        "name": name,
        "type": table.text("Type", "OP Type"),
        "core": core,
        "stream": table.identifier("Stream ID"),
        "step": table.identifier("Step Id", "Infer ID", "Iteration ID"),
        "start_ns": table.timestamp_ns(*_START, written_in_ns=_starts_are_ns(table)),
        "duration_ns": table.duration_ns(*_DURATION),
        "is_communication": is_collective,
        **{ours: table.text(theirs, strip='"') for ours, theirs in tasks.TENSOR_COLUMNS.items()},
        "block_count": blocks.mask(blocks.isin([0])),
        "shape_mode": table.text("OP State"),
        "hf32": tasks.yes_or_no(table.text("HF32 Eligible")),
        **tasks.graph_columns(table.integer("Model ID")),
        "task": table.identifier("Task ID"),
    }
    for header in table.headers:
        counter = hardware_counter(header)
        if counter and key(header) not in map(key, (*_START, *_DURATION)):
            columns[counter.name] = np.round(table.number(header) * counter.scale, 9)
    return schema.KERNELS.conform(pd.DataFrame(columns, copy=False))


def _starts_are_ns(table: CsvTable) -> bool:
    """The column without a unit holds whole nanoseconds until 2022, and later microseconds."""
    if table.find(*_START[:-1]):
        return False
    written = table.text(_START_WITHOUT_UNIT).dropna()
    if written.empty or not written.str.isdecimal().all():
        return False
    start, duration_us = pd.Series(table.number(_START_WITHOUT_UNIT)), table.number(*_DURATION)
    if start.median() > _BEYOND_MICROSECONDS:
        return True
    # A task starts after the one before it and its own wait, which says how far apart they are.
    apart_us = pd.Series(duration_us).shift() + table.number("Task Wait Time(us)")
    return bool((start.diff() / apart_us).median() > _NEARER_TO_NS)


def _read_tasks(file: Path, reading: Reading) -> pd.DataFrame:
    """Return the kernels among msprof's `task_time` rows, without types, shapes or collectives."""
    table = CsvTable(file, reading, *TASKS.header)
    keep_one_device(table, decisive=True)
    name, kind = table.text("kernel_name"), table.text("kernel_type")
    is_known = categoricals.where(kind, tasks.computes)
    is_operator_name = categoricals.where(name, lambda text: not text.isupper())
    is_guessed = ~is_known & tasks.may_compute(name, kind) & is_operator_name
    if is_guessed.any():
        message = tr(
            "The kernels include {tasks} with an operator's name and an unfamiliar type ({types})."
        )
        guessed = counted(int(is_guessed.sum()), "device task", "device tasks")
        types = listed([*kind[is_guessed].unique()])
        reading.problems.warning(message.format(tasks=guessed, types=types), file)
    table.keep(is_known | is_guessed)
    return schema.KERNELS.of(
        name=table.text("kernel_name").fillna("(unnamed)"),
        core=categoricals.rewrite(table.text("kernel_type"), tasks.core_name),
        stream=table.identifier("stream_id"),
        start_ns=table.timestamp_ns("task_start(us)"),
        duration_ns=table.duration_ns("task_time(us)"),
        is_communication=False,
        task=table.identifier("task_id"),
    )


def _has_kernels(capture: Capture) -> bool:
    return capture.listed_kernels is not None or len(capture.traced_kernels) > 0


def _read_l2_rates(file: Path, reading: Reading) -> pd.DataFrame:
    table = CsvTable(file, reading, *L2.header)
    keep_one_device(table)
    columns = {
        "name": table.text("Op Name"),
        "stream": table.identifier("Stream Id"),
        "task": table.identifier("Task Id"),
        "l2_hit_ratio": table.number("Hit Rate"),
        "l2_victim_ratio": table.number("Victim Rate"),
    }
    return pd.DataFrame(columns)


def _with_l2_rates(capture: Capture, files: list[Path], reading: Reading) -> Capture:
    """Task ids wrap around and Level0 omits them, so rows with equal keys are matched in order."""
    kernels = capture.listed_kernels
    if kernels is None or (rates := reading.joined(files, _read_l2_rates)) is None:
        return capture
    has_ids = "task" in kernels and kernels.task.notna().any()
    keys = ["name", "stream", "task"] if has_ids else ["name"]
    ordered = kernels.sort_values("start_ns", kind="stable")[keys]
    if not has_ids:
        # Order alone can be trusted only where no row of that name is missing.
        complete = rates.name.value_counts().eq(ordered.name.value_counts()).fillna(False)
        rates = rates[rates.name.isin(complete.index[complete.to_numpy(bool)])]

    def numbered(frame: pd.DataFrame) -> pd.DataFrame:
        return frame.assign(turn=frame.groupby(keys, dropna=False).cumcount())

    found = numbered(ordered).merge(numbered(rates), on=[*keys, "turn"], how="left")
    found = found.set_axis(ordered.index)[["l2_hit_ratio", "l2_victim_ratio"]]
    return replace(capture, listed_kernels=kernels.join(found))


KERNELS = FileFormat(
    "kernels",
    tr("kernel table"),
    Fills("listed_kernels", _read_kernels),
    header=(_NAME, _DURATION, _START),
    is_main=True,
)
TASKS = FileFormat(
    "tasks",
    tr("task table"),
    Fills("listed_kernels", _read_tasks, unless=_has_kernels),
    header=(("task_start(us)",), ("task_time(us)",), ("kernel_name",), ("kernel_type",)),
)
L2 = FileFormat(
    "l2",
    tr("L2 cache table"),
    _with_l2_rates,
    header=(("Op Name",), ("Hit Rate",)),
    refusal_if_alone=tr(
        "{file} holds cache hit rates without times, which only add to a kernel table. Give the "
        "folder that holds both."
    ),
)
FORMATS = (KERNELS, TASKS, L2)
