"""The list of formats. Finding, identifying, choosing and reading a capture all work from it.

To add a format, write a module that defines its entry, and list the entry here. It is one of:

Layout: a way of arranging files in folders. The first that recognises a folder claims it.
TraceFormat: a producer of Chrome traces. The first that recognises a trace reads it.
FileFormat: any other file. A run's files are read in the list's order, so the fullest comes first.
"""

from asc_notebook.read import database
from asc_notebook.read.ascend import communication, csv_tables, kernel_table, run_info, timeline
from asc_notebook.read.exported import trace as exported_trace
from asc_notebook.read.format_types import TRACE, FileFormat, TraceFormat
from asc_notebook.read.kineto import trace as kineto_trace
from asc_notebook.read.layouts import msprof, torch_npu
from asc_notebook.read.layouts.run import Layout

FORMATS = (
    torch_npu.LAYOUT,
    msprof.LAYOUT,
    TRACE,
    exported_trace.FORMAT,
    timeline.FORMAT,
    kineto_trace.FORMAT,
    database.EXPORT,
    *kernel_table.FORMATS,
    *csv_tables.FORMATS,
    communication.DETAILS,
    communication.ANALYSIS,
    *run_info.FORMATS,
    database.CANN_EXPORT,
)

LAYOUTS = [entry for entry in FORMATS if isinstance(entry, Layout)]
TRACE_FORMATS = [entry for entry in FORMATS if isinstance(entry, TraceFormat)]
FILE_FORMATS = [entry for entry in FORMATS if isinstance(entry, FileFormat)]
