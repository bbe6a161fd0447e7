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

# A writer takes the data, the path to write, and the Profile that wraps the data.
_Writer = Callable[[ProfileData, Path, object], None]


def _one_file(write: Callable[[ProfileData, BinaryIO], None]) -> _Writer:
    """Make a writer that replaces its target only once `write` has succeeded."""

    def export(data: ProfileData, target: Path, profile: object) -> None:
        with replacing(target) as file:
            write(data, file)

    return export


_WRITERS: dict[str, _Writer] = {
    ".html": _one_file(write_report),
    ".json": _one_file(write_summary),
    ".csv": _one_file(write_calls),
    ".svg": _one_file(write_flame),
    ".trace.json": _one_file(write_trace),
    ".ipynb": write_notebook,
}
PROFILE_SUFFIXES = tuple(_WRITERS)


def export_profile(data: ProfileData, target: Path, profile: object) -> None:
    """`profile` wraps `data`. An exported notebook shows what its methods return."""
    _WRITERS[suffix_of(target, PROFILE_SUFFIXES)](data, target, profile)
