"""Sends a profile to the writer that its path's suffix names."""

from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from asc_notebook.export.chrome_trace import write_trace
from asc_notebook.export.flame_svg import write_flame
from asc_notebook.export.html.report import write_report
from asc_notebook.export.notebook import write_notebook
from asc_notebook.export.spreadsheet import write_calls
from asc_notebook.export.summary import write_summary
from asc_notebook.export.targets import copy_mark, suffix_of
from asc_notebook.store.atomic import replacing
from asc_notebook.tables.profile_data import ProfileData

_WRITERS: dict[str, Callable[[ProfileData, BinaryIO], None]] = {
    ".html": write_report,
    ".json": write_summary,
    ".csv": write_calls,
    ".svg": write_flame,
}
_TRACE, _NOTEBOOK = ".trace.json", ".ipynb"
PROFILE_SUFFIXES = (*_WRITERS, _TRACE, _NOTEBOOK)


def export_profile(data: ProfileData, target: Path, profile: object) -> None:
    """`profile` wraps `data`. An exported notebook shows what its methods return."""
    suffix = suffix_of(target, PROFILE_SUFFIXES)
    if suffix == _NOTEBOOK:
        write_notebook(data, target, profile)
        return
    with replacing(target) as file:
        if suffix == _TRACE:
            write_trace(data, file, copy_mark(data, suffix))
        else:
            _WRITERS[suffix](data, file)
