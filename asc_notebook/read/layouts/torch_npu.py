"""`*_ascend_pt` folders, or the `ASCEND_PROFILER_OUTPUT` of one."""

import re
from pathlib import Path

from asc_notebook.common.messages import tr
from asc_notebook.read.decode.compression import plain_name
from asc_notebook.read.layouts import msprof, strays
from asc_notebook.read.layouts.run import Role, Run, children
from asc_notebook.tables.recording_notes import NOTES_FILE

OUTPUT = "ASCEND_PROFILER_OUTPUT"
_ROLES = {
    r"trace_view\.json": Role.TRACE,
    r"ascend_\w+_profiler(?:_(?P<rank>\d{1,9}))?\.db": Role.DATABASE,
    r"analysis\.db": Role.ANALYSIS_DATABASE,
    r"kernel_details\.csv": Role.KERNELS,
    r"operator_details\.csv": Role.OPS,
    r"step_trace_time\.csv": Role.STEPS,
    r"memory_record\.csv": Role.MEMORY,
    r"operator_memory\.csv": Role.ALLOCATIONS,
    r"communication\.json": Role.COMMUNICATION,
    r"op_statistic\.csv": Role.TYPES,
    r"api_statistic\.csv": Role.API,
    r"l2_cache\.csv": Role.L2,
    r"profiler_info(?:_(?P<rank>\d{1,9}))?\.json": Role.INFO,
    r"profiler_metadata\.json": Role.METADATA,
    re.escape(NOTES_FILE): Role.NOTES,
}
_ROLES_BY_PATTERN = {re.compile(name, re.IGNORECASE): role for name, role in _ROLES.items()}


def find(folder: Path) -> list[Run]:
    own = children(folder / OUTPUT) + children(folder)
    entries = [*own]
    if folder.name == OUTPUT:
        entries += [path for path in children(folder.parent) if path.suffix == ".json"]
    run, database_ranks = Run(folder, {}), set()
    for path in entries:
        for pattern, role in _ROLES_BY_PATTERN.items():
            if (found := pattern.fullmatch(plain_name(path.name))) and path.is_file():
                rank = found.groupdict().get("rank")
                if role == Role.DATABASE and path.parent == folder:
                    database_ranks.add(rank)
                if run.files.setdefault(role, [path]) == [path] and rank:
                    run.rank = int(rank)
    if len(database_ranks) > 1:
        # The databases of several ranks were gathered here, and each is a run.
        return []
    has_raw_data = (folder / "FRAMEWORK").is_dir()
    if not (run.is_parsed or has_raw_data or run[Role.INFO] or (folder / OUTPUT).is_dir()):
        return []
    cann_runs = [found for path in entries if _is_cann(path) for found in msprof.find(path)]
    if has_raw_data or cann_runs:
        call = tr("from torch_npu.profiler.profiler import analyse; analyse({folder!r})").format(
            folder=str(folder)
        )
        run.parse_command = f'python -c "{call}"'
    # A table that was left beside raw data must not stand in for it.
    is_raw = run.parse_command and not run.is_parsed
    _add_strays(run, children(folder / OUTPUT) if is_raw else own)
    if cann_runs:
        _add_cann_export(run, cann_runs[-1])
    return [run]


def _add_strays(run: Run, entries: list[Path]) -> None:
    """Files that were gathered by hand may bear msprof's names, or any other."""
    by_msprof = msprof.named_files(run.root, sorted({path.parent for path in entries}), ())
    if adopted := {
        role: files for role, files in by_msprof.files.items() if files and not run[role]
    }:
        run.files |= adopted
        run.problems.extend(by_msprof.problems)
    strays.complete(run, strays.survey(path for path in entries if path not in run.all_files))


def _is_cann(path: Path) -> bool:
    return path.name.startswith("PROF_") and path.is_dir()


def _add_cann_export(run: Run, cann: Run) -> None:
    run.devices = cann.devices
    if run.is_parsed:
        run.files |= {
            role: run[role] or cann[role] for role in (Role.HBM, Role.DEVICE_INFO, Role.L2)
        }
        run.files[Role.CANN_DATABASE] = cann[Role.DATABASE]
    elif cann.is_parsed:
        run.files |= cann.files
        run.problems.extend(cann.problems)
        run.problems.warning(
            tr(
                "Only CANN's part of this capture was parsed, so it has no PyTorch operators. For "
                "those, run this where torch_npu is installed: {parse_command}"
            ).format(parse_command=run.parse_command)
        )
