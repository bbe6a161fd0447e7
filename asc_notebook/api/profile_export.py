"""Sends a profile to the writer that its path's suffix names."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from asc_notebook.export.chrome_trace import write_trace
from asc_notebook.export.flame_svg import write_flame
from asc_notebook.export.notebook import write_notebook
from asc_notebook.export.report import write_report
from asc_notebook.export.spreadsheet import write_calls
from asc_notebook.export.summary import write_summary
from asc_notebook.export.targets import check_target, suffix_of
from asc_notebook.store.atomic import replacing
from asc_notebook.tables.data import ProfileData

if TYPE_CHECKING:
    from asc_notebook.api.result import Profile

_WRITERS: dict[str, Callable[[ProfileData, BinaryIO], None]] = {
    ".html": write_report,
    ".json": write_summary,
    ".csv": write_calls,
    ".svg": write_flame,
    ".trace.json": write_trace,
}
_NOTEBOOK = ".ipynb"
PROFILE_SUFFIXES = (*_WRITERS, _NOTEBOOK)


def export_profile(profile: "Profile", path: str | os.PathLike[str], original: ProfileData) -> Path:
    """`original` is the profile before any redaction, which still knows its source."""
    target = Path(path).expanduser()
    suffix = suffix_of(target, PROFILE_SUFFIXES)
    check_target(target, [original.opened_from, original.info["source"]])
    if suffix == _NOTEBOOK:
        write_notebook(profile._data, target, profile)
    else:
        with replacing(target) as file:
            _WRITERS[suffix](profile._data, file)
    return target
