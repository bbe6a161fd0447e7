"""`*_ascend_pt` folders, or the `ASCEND_PROFILER_OUTPUT` of one."""

import re
from pathlib import Path

from asc_notebook.common.messages import tr
from asc_notebook.read import database
from asc_notebook.read.ascend import communication, csv_tables, kernel_table, run_info
from asc_notebook.read.decode.compression import plain_name
from asc_notebook.read.format_types import TRACE, FileFormats
from asc_notebook.read.layouts import msprof, strays
from asc_notebook.read.layouts.run import Layout, Run, children
from asc_notebook.tables.recording_notes import NOTES_FILE

OUTPUT = "ASCEND_PROFILER_OUTPUT"
_FORMATS = {
    r"trace_view\.json": TRACE,
    r"ascend_\w+_profiler(?:_(?P<rank>\d{1,9}))?\.db": database.EXPORT,
    r"analysis\.db": communication.ANALYSIS,
    r"kernel_details\.csv": kernel_table.KERNELS,
    r"operator_details\.csv": csv_tables.OPS,
    r"step_trace_time\.csv": csv_tables.STEPS,
    r"memory_record\.csv": csv_tables.MEMORY,
    r"operator_memory\.csv": csv_tables.ALLOCATIONS,
    r"communication\.json": communication.DETAILS,
    r"op_statistic\.csv": csv_tables.TYPES,
    r"api_statistic\.csv": csv_tables.API,
    r"l2_cache\.csv": kernel_table.L2,
    r"profiler_info(?:_(?P<rank>\d{1,9}))?\.json": run_info.INFO,
    r"profiler_metadata\.json": run_info.METADATA,
    re.escape(NOTES_FILE): run_info.NOTES,
}
_PATTERNS = {re.compile(name, re.IGNORECASE): kind for name, kind in _FORMATS.items()}


def _find(folder: Path, formats: FileFormats) -> list[Run]:
    own = children(folder / OUTPUT) + children(folder)
    entries = [*own]
    if folder.name == OUTPUT:
        entries += [path for path in children(folder.parent) if path.suffix == ".json"]
    run, database_ranks = Run(folder, {}), set()
    for path in entries:
        for pattern, kind in _PATTERNS.items():
            if (found := pattern.fullmatch(plain_name(path.name))) and path.is_file():
                rank = found.groupdict().get("rank")
                if kind == database.EXPORT and path.parent == folder:
                    database_ranks.add(rank)
                if run.files.setdefault(kind, [path]) == [path] and rank:
                    run.rank = int(rank)
    if len(database_ranks) > 1:
        # The databases of several ranks were gathered here, and each is a run.
        return []
    has_raw_data = (folder / "FRAMEWORK").is_dir()
    if not (run.is_parsed or has_raw_data or run[run_info.INFO] or (folder / OUTPUT).is_dir()):
        return []
    cann_folders = (path for path in entries if path.name.startswith("PROF_") and path.is_dir())
    cann_runs = [found for path in cann_folders for found in msprof.LAYOUT.find(path, formats)]
    if has_raw_data or cann_runs:
        call = f"from torch_npu.profiler.profiler import analyse; analyse({str(folder)!r})"
        run.parse_command = f'python -c "{call}"'
    # A table that was left beside raw data must not stand in for it.
    is_raw = run.parse_command and not run.is_parsed
    _add_strays(run, children(folder / OUTPUT) if is_raw else own, formats)
    if cann_runs:
        _add_cann_export(run, cann_runs[-1])
    return [run]


def _add_strays(run: Run, entries: list[Path], formats: FileFormats) -> None:
    """Files that were gathered by hand may bear msprof's names, or any other."""
    by_msprof = msprof.named_files(run.root, sorted({path.parent for path in entries}), ())
    adopted = {kind: files for kind, files in by_msprof.files.items() if files and not run[kind]}
    if adopted:
        run.files |= adopted
        run.problems.extend(by_msprof.problems)
    unknown = (path for path in entries if path not in run.all_files)
    strays.complete(run, strays.survey(unknown, formats))


def _add_cann_export(run: Run, cann: Run) -> None:
    """Add what only CANN's `PROF_*` folder has, or all of it if nothing else was parsed."""
    run.devices = cann.devices
    if run.is_parsed:
        for kind in (csv_tables.HBM, run_info.DEVICE_INFO, kernel_table.L2):
            run.files[kind] = run[kind] or cann[kind]
        run.files[database.CANN_EXPORT] = cann[database.EXPORT]
    elif cann.is_parsed:
        run.files |= cann.files
        run.problems.extend(cann.problems)
        message = tr(
            "Only CANN's part of this capture was parsed, so it has no PyTorch operators. For "
            "those, run this where torch_npu is installed: {parse_command}"
        )
        run.problems.warning(message.format(parse_command=run.parse_command))


LAYOUT = Layout(_find)
