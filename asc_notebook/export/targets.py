"""Checks where an export is about to go."""

import re
from collections.abc import Iterable
from pathlib import Path

from asc_notebook.store.atomic import check_writable

_CAPTURE_FOLDERS = {"ASCEND_PROFILER_OUTPUT", "mindstudio_profiler_output", "timeline", "summary"}
_CAPTURE_FILE = re.compile(
    r"trace_view\.json|.*\.pt\.trace\.json|profiler_(info(_\d+)?|metadata)\.json|asc_notebook\..*json"
    r"|(msprof|op_summary|task_time)_[\d_]*(slice_[\d_]+)?\.(json|csv)|communication(_matrix)?\.json"
    r"|(kernel_details|operator_details|operator_memory|memory_record|step_trace_time)\.csv"
)
# Profilers write no pages, pictures or notebooks.
_CAPTURE_SUFFIXES = (".json", ".csv")


def suffix_of(path: Path, known: Iterable[str]) -> str:
    """The longest of the known suffixes that the name ends in."""
    suffixes = list(known)
    for suffix in sorted(suffixes, key=len, reverse=True):
        if path.name.lower().endswith(suffix):
            return suffix
    hint = " A .npuprof file comes from save() or --save." if path.suffix == ".npuprof" else ""
    raise ValueError(f"{path} has no suffix that can be exported: {', '.join(suffixes)}.{hint}")


def check_target(path: Path, sources: Iterable[str | Path | None]) -> None:
    """Refuse an unwritable path, and one whose file is part of this or any other capture."""
    check_writable(path)
    if not path.exists():
        return
    real = path.resolve()
    is_source = any(
        source and Path(source).exists() and real.samefile(source) for source in sources
    )
    in_capture = real.parent.name in _CAPTURE_FOLDERS and real.suffix in _CAPTURE_SUFFIXES
    if real.parent.name in ("timeline", "summary"):
        in_capture = in_capture and real.parent.parent.name.startswith("device_")
    if is_source or in_capture or _CAPTURE_FILE.fullmatch(real.name):
        raise FileExistsError(
            f"{path} is part of a capture, and stays as it is. Choose another name."
        )
