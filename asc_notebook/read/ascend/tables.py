"""Adds a run's CSV and JSON tables to what its trace or database gave."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import pandas as pd

from asc_notebook.algorithms import categoricals
from asc_notebook.common.errors import CaptureError
from asc_notebook.read import database
from asc_notebook.read.ascend import (
    communication,
    csv_tables,
    kernel_table,
    run_info,
)
from asc_notebook.read.database import analysis
from asc_notebook.read.decode.json_document import read_object
from asc_notebook.read.layouts.run import Role, Run
from asc_notebook.read.reading import Reading
from asc_notebook.tables.capture import Capture
from asc_notebook.tables.schema import COLLECTIVES, COUNTERS, Category

TableReader = Callable[[Path, Reading], pd.DataFrame]


def fill(capture: Capture, run: Run, reading: Reading) -> None:
    def read(role: Role, reader: TableReader) -> pd.DataFrame | None:
        parts = []
        for file in run[role]:
            with reading.dispensable(file):
                parts.append(reader(file, reading))
        return pd.concat(parts, ignore_index=True) if len(parts) > 1 else next(iter(parts), None)

    def unless_present(table: pd.DataFrame, role: Role, reader: TableReader) -> pd.DataFrame:
        found = read(role, reader) if table.empty else None
        return table if found is None else found

    if capture.listed_kernels is None:
        kernels = read(Role.KERNELS, kernel_table.read_kernels)
        if kernels is None and capture.traced_kernels.empty:
            kernels = read(Role.TASKS, kernel_table.read_tasks)
        if kernels is not None:
            rates = read(Role.L2, kernel_table.read_l2_rates)
            kernels = kernels if rates is None else kernel_table.with_l2_rates(kernels, rates)
            capture.listed_kernels = kernels.drop(columns="task")

    capture.type_totals = unless_present(capture.type_totals, Role.TYPES, csv_tables.read_types)
    capture.memory = unless_present(capture.memory, Role.MEMORY, csv_tables.read_samples)
    capture.allocations = unless_present(
        capture.allocations, Role.ALLOCATIONS, csv_tables.read_allocations
    )
    details = unless_present(
        COLLECTIVES.empty(), Role.COMMUNICATION, communication.read_collectives
    )
    details = unless_present(details, Role.ANALYSIS_DATABASE, analysis.read_collectives)
    capture.collectives = details if len(details) else capture.collectives
    steps = unless_present(capture.listed_steps, Role.STEPS, csv_tables.read_steps)
    capture.listed_steps = unless_present(steps, Role.ANALYSIS_DATABASE, analysis.read_steps)
    category = capture.spans.category
    if not (category == Category.OP).any():
        capture.listed_ops = unless_present(capture.listed_ops, Role.OPS, csv_tables.read_ops)
    if not (category == Category.API).any():
        capture.api_totals = unless_present(capture.api_totals, Role.API, csv_tables.read_api)
    if not categoricals.where(capture.counters.name, lambda name: name.startswith("HBM ")).any():
        means = read(Role.HBM, csv_tables.read_hbm)
        if means is not None:
            both = [table for table in (capture.counters, means) if len(table)] or [means]
            capture.counters = COUNTERS.conform(pd.concat(both, ignore_index=True))


def describe(capture: Capture, run: Run, reading: Reading) -> None:
    for file in run[Role.INFO]:
        with reading.dispensable(file):
            found = run_info.read_profiler_info(file, reading)
            capture.info |= {key: value for key, value in found.items() if value not in (None, {})}
    for file in run[Role.METADATA]:
        with reading.dispensable(file):
            capture.info["metadata"] |= read_object(file, reading)
    for file in run[Role.DEVICE_INFO]:
        if file.name.endswith(f".{capture.info['device']}"):
            with reading.dispensable(file):
                family, capture.info["hardware"] = run_info.read_device(file, reading)
                capture.info["chip"] = capture.info["chip"] or family
    for file in (*run[Role.DATABASE], *run[Role.CANN_DATABASE]):
        if not capture.info["chip"]:
            # Other files have given the figures, so a damaged database costs only the name.
            with suppress(CaptureError):
                capture.info["chip"] = database.read_chip(file, reading, capture.info["device"])
