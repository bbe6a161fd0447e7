"""What a file is, by its content."""

import re
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from asc_notebook.common.errors import CaptureError
from asc_notebook.common.messages import tr
from asc_notebook.read.ascend import csv_tables, kernel_table
from asc_notebook.read.database import analysis
from asc_notebook.read.decode.blocks import text_blocks
from asc_notebook.read.decode.compression import stored_blocks
from asc_notebook.read.decode.csv_layout import find_header, key
from asc_notebook.read.decode.csv_table import has_columns
from asc_notebook.read.decode.sqlite import MAGIC, open_database
from asc_notebook.read.layouts.run import Role
from asc_notebook.read.reading import Reading
from asc_notebook.tables.exported import SUMMARY_FORMAT

_TABLES = {
    Role.KERNELS: has_columns(*kernel_table.HEADER),
    Role.TASKS: has_columns(*kernel_table.TASKS_HEADER),
    Role.MEMORY: has_columns(*csv_tables.SAMPLES_HEADER),
    Role.ALLOCATIONS: has_columns(*csv_tables.ALLOCATIONS_HEADER),
    Role.STEPS: has_columns(*csv_tables.HEADER),
    Role.OPS: has_columns(*csv_tables.OPS_HEADER),
    Role.TYPES: has_columns(*csv_tables.TYPES_HEADER),
    Role.API: has_columns(*csv_tables.API_HEADER),
    Role.HBM: has_columns(*csv_tables.HBM_HEADER),
    Role.L2: has_columns(*kernel_table.L2_HEADER),
}
# Other tables have these headers too, as npu_module_mem.csv has the first, but not this column.
_TELLING_COLUMNS = {
    Role.MEMORY: has_columns(("Total Allocated(MB)", "Total Allocated(KB)")),
    Role.ALLOCATIONS: has_columns(("Allocation Time(us)",)),
}
_EXPORT_TABLES = {"TASK", "PYTORCH_API", "CANN_API", "MSTX_EVENTS"}
_RANK = re.compile(rb'"distributedInfo"\s*:\s*\{[^{}]*?"rank"\s*:\s*(\d{1,9})')
_RANK_OF_DATABASE = re.compile(r"_profiler_(\d{1,9})\.db$", re.IGNORECASE)
_EVENT_LIST = re.compile(rb'"traceEvents"\s*:')
_BARE_EVENTS = re.compile(rb'\s*\[\s*\{[^\]]*?"ph"\s*:')
_EXPORTED_TABLE = re.compile(rb"\W*(kernel|op),name,[\w,]*start_ns,")


class OwnExportError(CaptureError):
    """The file is a result that we wrote, not a capture."""


class Content(NamedTuple):
    role: Role
    # A file that the user names is tried on less evidence than one that a search comes upon.
    is_certain: bool = True
    rank: int | None = None
    # A trace of torch.profiler, or our export, has no tables that belong to it.
    is_whole_run: bool = False


def identify(file: Path) -> Content | None:
    """None for text of another kind. Raises CaptureError if the file is unreadable."""
    with closing(stored_blocks(file, Reading())) as blocks:
        is_database = next(blocks, b"").startswith(MAGIC)
    if is_database:
        return _database(file)
    start = start_of(file)
    if SUMMARY_FORMAT.encode() in start[:100]:
        raise OwnExportError(
            tr(
                "{file} is an exported summary, which holds totals only. Open the capture or a "
                ".npuprof file for the whole profile."
            ).format(file=file)
        )
    if _EXPORTED_TABLE.match(start):
        raise OwnExportError(
            tr(
                "{file} is an exported table, which is meant for spreadsheets and pandas.read_csv. "
                "Open the capture or a .npuprof file for the profile."
            ).format(file=file)
        )
    is_json = start.lstrip()[:1] in (b"[", b"{")
    if not is_json and (table := _table(start)):
        return table
    return _json(file, start) if is_json or ".json" in file.name.lower() else None


def start_of(file: Path) -> bytes:
    with closing(text_blocks(file, Reading())) as blocks:
        return next(blocks)


def _database(file: Path) -> Content:
    with open_database(file, Reading()) as database:
        tables = database.tables
    if tables & analysis.TABLES and "STRING_IDS" not in tables:
        return Content(Role.ANALYSIS_DATABASE)
    rank = _RANK_OF_DATABASE.search(file.name)
    is_export = "STRING_IDS" in tables and bool(tables & _EXPORT_TABLES)
    return Content(Role.DATABASE, is_export, int(rank[1]) if rank else None)


def _json(file: Path, start: bytes) -> Content:
    if _BARE_EVENTS.match(start):
        return Content(Role.TRACE)
    is_trace = bool(_EVENT_LIST.search(start))
    if b'"Communication Time Info"' in start and not is_trace:
        return Content(Role.COMMUNICATION)
    rank = _RANK.search(start)
    is_trace = is_trace or ".pt.trace." in file.name
    return Content(Role.TRACE, is_trace, int(rank[1]) if rank else None, is_whole_run=True)


def _table(start: bytes) -> Content | None:
    header = find_header(start, lambda names: any(fits(names) for fits in _TABLES.values()))
    if header is None:
        return None
    names = set(map(key, header.names))
    role = next(role for role, fits in _TABLES.items() if fits(names))
    return Content(role, role not in _TELLING_COLUMNS or _TELLING_COLUMNS[role](names))
