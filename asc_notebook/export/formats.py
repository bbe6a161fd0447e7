"""The formats that a profile exports to.

A new format takes a writer, an entry here, and its first bytes in own_files.py.
"""

from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from asc_notebook.export.chrome_trace import write_trace
from asc_notebook.export.flame_svg import write_flame
from asc_notebook.export.html.report import write_report
from asc_notebook.export.notebook import write_notebook
from asc_notebook.export.spreadsheet import write_calls
from asc_notebook.export.summary import write_summary
from asc_notebook.export.targets import suffix_of
from asc_notebook.store.atomic import replacing
from asc_notebook.tables.profile_data import ProfileData

_WRITERS: dict[str, Callable[[ProfileData, BinaryIO], None]] = {
    ".html": write_report,
    ".json": write_summary,
    ".csv": write_calls,
    ".svg": write_flame,
    ".trace.json": write_trace,
}
# A notebook has no entry above, since it is two files: its profile lies beside it.
PROFILE_SUFFIXES = (*_WRITERS, ".ipynb")


def export_profile(data: ProfileData, target: Path, profile: object) -> None:
    """`profile` wraps `data`. An exported notebook shows what its methods return."""
    if write := _WRITERS.get(suffix_of(target, PROFILE_SUFFIXES)):
        with replacing(target) as file:
            write(data, file)
    else:
        write_notebook(data, target, profile)
