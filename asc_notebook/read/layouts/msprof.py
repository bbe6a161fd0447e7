"""msprof's `PROF_*` folders, in today's layout and in the per-device one of 2023."""

import re
import shlex
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from asc_notebook.common.messages import tr
from asc_notebook.common.units import listed
from asc_notebook.read import database
from asc_notebook.read.ascend import communication, csv_tables, kernel_table, run_info
from asc_notebook.read.decode.compression import plain_name
from asc_notebook.read.format_types import TRACE, FileFormat, FileFormats
from asc_notebook.read.layouts import strays
from asc_notebook.read.layouts.run import Layout, Run, children

OUTPUT = "mindstudio_profiler_output"
# A file's name is one of these, with the parts of _NAME between its stem and its suffix.
_FORMATS = {
    "msprof.json": TRACE,
    "msprof.db": database.EXPORT,
    "op_summary.csv": kernel_table.KERNELS,
    "task_time.csv": kernel_table.TASKS,
    "memory_record.csv": csv_tables.MEMORY,
    "operator_memory.csv": csv_tables.ALLOCATIONS,
    "op_statistic.csv": csv_tables.TYPES,
    "api_statistic.csv": csv_tables.API,
    "l2_cache.csv": kernel_table.L2,
    "hbm.csv": csv_tables.HBM,
    "communication.json": communication.DETAILS,
    "communication_analyzer.db": communication.ANALYSIS,
}
_NAME = re.compile(
    r"(?P<stem>[a-z][a-z2_]*?)(?P<part>(_\d{1,9})*)(_slice_(?P<slice>\d{1,9}))?"
    r"(_(?P<time>\d{14})\d{0,6})?(?P<suffix>\.[a-z]+)"
)
_DEVICE_FOLDER = re.compile(r"device_(\d{1,4})")
# Slices are written in parallel, so a later one can bear a slightly earlier time.
_SLICE_LEAD_S = 2


class _Export(NamedTuple):
    path: Path
    # Its place among the slices of a large table, if the table was split.
    slice: int | None
    # When it was exported, as the digits YYYYMMDDhhmmss, or 0.
    time: int


def _find(folder: Path, formats: FileFormats) -> list[Run]:
    device_folders = {
        int(found[1]): path
        for path in (*children(folder), folder)
        if (found := _DEVICE_FOLDER.fullmatch(path.name)) and path.is_dir()
    }
    folders = [folder, folder / OUTPUT, folder / "analyze"]
    run = named_files(folder, folders, tuple(device_folders))
    if run.is_parsed or (folder / OUTPUT).is_dir():
        _add_strays(run, folders if run.is_parsed else [folder / OUTPUT], formats)
    if run.has_main_file:
        return [run]
    per_device = []
    for device, path in device_folders.items():
        folders = [path / "timeline", path / "summary"]
        per_device.append(named_files(folder, folders, (device,)))
        _add_strays(per_device[-1], folders, formats)
    if parsed := [found for found in (*per_device, run) if found.is_parsed]:
        return parsed
    has_raw_data = any((path / "data").is_dir() for path in device_folders.values())
    if has_raw_data or (folder.name.startswith("PROF_") and children(folder)):
        run.parse_command = f"msprof --export=on --output={shlex.quote(str(folder))}"
        return [run]
    return []


def _parts_of_name(path: Path) -> re.Match[str] | None:
    return _NAME.fullmatch(plain_name(path.name).lower())


def _add_strays(run: Run, folders: list[Path], formats: FileFormats) -> None:
    def is_explained(path: Path) -> bool:
        """Whether the file is used, is of an earlier export, or repeats part of the timeline."""
        name = _parts_of_name(path)
        if not name or not (name["time"] or name["part"]):
            return path in run.all_files
        is_timeline = name["suffix"] == ".json" and bool(run[TRACE])
        return is_timeline or name["stem"] + name["suffix"] in _FORMATS

    entries = (path for folder in folders for path in children(folder) if not is_explained(path))
    strays.complete(run, strays.survey(entries, formats))


def named_files(root: Path, folders: list[Path], devices: tuple[int, ...]) -> Run:
    """Return a run of the newest export's files in these folders that have msprof's names."""
    # In the 2023 layout a table has a part for each device, model and iteration.
    exports: defaultdict[tuple[FileFormat, tuple[int, ...]], list[_Export]] = defaultdict(list)
    for path in (path for folder in folders for path in children(folder)):
        name = _parts_of_name(path)
        if name and (kind := _FORMATS.get(name["stem"] + name["suffix"])) and path.is_file():
            part = tuple(map(int, name["part"].split("_")[1:]))
            number = None if name["slice"] is None else int(name["slice"])
            exports[kind, part].append(_Export(path, number, int(name["time"] or 0)))
    facts = (root / f"device_{device}" / f"info.json.{device}" for device in devices)
    run = Run(root, {run_info.DEVICE_INFO: [*filter(Path.is_file, facts)]}, devices=devices)
    for kind, part in sorted(exports, key=lambda table: table[1]):
        run.files.setdefault(kind, []).extend(_newest(exports[kind, part], run))
    return run


def _newest(files: list[_Export], run: Run) -> list[Path]:
    """Return every slice of the last export of one table, and tell the run of missing ones."""
    lowest = min((file.slice for file in files if file.slice is not None), default=None)
    first = max((f for f in files if f.slice in (None, lowest)), key=lambda file: file.time)
    chosen = [first]
    if first.slice is not None:
        recent = (f for f in files if f.slice is not None and f.time >= first.time - _SLICE_LEAD_S)
        slices = {file.slice or 0: file for file in sorted(recent, key=lambda file: file.time)}
        chosen = [slices[number] for number in sorted(slices)]
        if missing := sorted(set(range(min(max(slices), 10_000))) - set(slices)):
            message = tr("Slices {numbers} of this file are missing, and so is their data.")
            run.problems.warning(message.format(numbers=listed(missing)), first.path)
    if len(chosen) < len(files):
        run.problems.info(tr("The capture was exported more than once; this is the newest export."))
    return [file.path for file in chosen]


LAYOUT = Layout(_find)
