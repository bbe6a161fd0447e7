"""Single files, recognised by their content."""

import re
from contextlib import closing
from pathlib import Path

from asc_notebook.read.ascend import (
    kernel_table,
    listed_totals,
    memory_tables,
    step_table,
)
from asc_notebook.read.context import Reading
from asc_notebook.read.database import analysis
from asc_notebook.read.decode.blocks import text_blocks
from asc_notebook.read.decode.csv_layout import find_header
from asc_notebook.read.decode.csv_table import has_columns
from asc_notebook.read.decode.sqlite import MAGIC, open_database
from asc_notebook.read.layouts.run import Role, Run, children
from asc_notebook.tables.errors import CaptureError
from asc_notebook.tables.exported import SUMMARY_FORMAT
from asc_notebook.tables.notes import NOTES_FILE

_TABLES = {
    Role.KERNELS: kernel_table.HEADER,
    Role.TASKS: kernel_table.TASKS_HEADER,
    Role.MEMORY: memory_tables.SAMPLES_HEADER,
    Role.ALLOCATIONS: memory_tables.ALLOCATIONS_HEADER,
    Role.STEPS: step_table.HEADER,
    Role.OPS: listed_totals.OPS_HEADER,
    Role.API: listed_totals.API_HEADER,
    Role.HBM: listed_totals.HBM_HEADER,
}
_RANK = re.compile(rb'"distributedInfo"\s*:\s*\{[^{}]*?"rank"\s*:\s*(\d{1,9})')
_TRACE = re.compile(rb'"traceEvents"\s*:|^\s*\[\s*\{[^\]]*?"ph"\s*:')
_EXPORTED_TABLE = re.compile(rb"\W*(kernel|op),name,[\w,]*start_ns,")


def find(folder: Path) -> list[Run]:
    """The traces in a folder. Other JSON files are passed over."""
    runs = []
    for file in children(folder):
        if file.name.lower().endswith((".json", ".json.gz")) and file.is_file():
            try:
                start = _start(file)
            except CaptureError:
                start = b""
            if _TRACE.search(start) or ".pt.trace." in file.name:
                runs.append(_trace_run(file, start))
    return runs


def run_of_file(file: Path) -> Run:
    with file.open("rb") as content:
        if content.read(len(MAGIC)) == MAGIC:
            return _database_run(file)
    start = _start(file)
    if SUMMARY_FORMAT.encode() in start[:100]:
        raise CaptureError(
            f"{file} is an exported summary, which holds totals only. Open the capture or a "
            ".npuprof file for the whole profile."
        )
    if _EXPORTED_TABLE.match(start):
        raise CaptureError(
            f"{file} is an exported table, which is meant for spreadsheets and pandas.read_csv. "
            "Open the capture or a .npuprof file for the profile."
        )
    if start.lstrip()[:1] in (b"[", b"{") or ".json" in file.name.lower():
        if b'"Communication Time Info"' in start and not _TRACE.search(start):
            return Run(file, {Role.COMMUNICATION: [file]})
        return _trace_run(file, start)
    for role, header in _TABLES.items():
        if find_header(start, has_columns(*header)):
            return Run(file, {role: [file]})
    raise CaptureError(
        f"{file} is not a capture: it is neither a trace, a database nor a table of single calls "
        "with a name, a start time and a duration. Give the capture's folder, or its "
        "trace_view.json, kernel_details.csv or op_summary file."
    )


def _database_run(file: Path) -> Run:
    with open_database(file, Reading()) as database:
        if database.tables & analysis.TABLES and "STRING_IDS" not in database.tables:
            return Run(file, {Role.ANALYSIS_DATABASE: [file]})
    beside = [path for path in [file.with_name("analysis.db")] if path.is_file()]
    rank = re.search(r"_profiler_(\d{1,9})\.db$", file.name)
    files = {Role.DATABASE: [file], Role.ANALYSIS_DATABASE: beside}
    return Run(file, files, rank=int(rank[1]) if rank else None)


def _start(file: Path) -> bytes:
    with closing(text_blocks(file, Reading())) as blocks:
        return next(blocks)


def _trace_run(file: Path, start: bytes) -> Run:
    rank = _RANK.search(start)
    notes = [path for path in [file.with_name(NOTES_FILE)] if path.is_file()]
    return Run(file, {Role.TRACE: [file], Role.NOTES: notes}, rank=int(rank[1]) if rank else None)
