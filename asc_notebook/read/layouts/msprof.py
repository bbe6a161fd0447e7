"""msprof's `PROF_*` folders, in today's layout and in the per-device one of 2023."""

import re
import shlex
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from asc_notebook.common.messages import tr
from asc_notebook.common.units import listed
from asc_notebook.read.decode.compression import plain_name
from asc_notebook.read.layouts import strays
from asc_notebook.read.layouts.run import Role, Run, children

OUTPUT = "mindstudio_profiler_output"
_ROLES = {
    "msprof.json": Role.TRACE,
    "msprof.db": Role.DATABASE,
    "op_summary.csv": Role.KERNELS,
    "task_time.csv": Role.TASKS,
    "memory_record.csv": Role.MEMORY,
    "operator_memory.csv": Role.ALLOCATIONS,
    "op_statistic.csv": Role.TYPES,
    "api_statistic.csv": Role.API,
    "l2_cache.csv": Role.L2,
    "hbm.csv": Role.HBM,
    "communication.json": Role.COMMUNICATION,
    "communication_analyzer.db": Role.ANALYSIS_DATABASE,
}
_NAME = re.compile(
    r"(?P<stem>[a-z][a-z2_]*?)(?P<part>(_\d{1,9})*)(_slice_(?P<slice>\d{1,9}))?"
    r"(_(?P<time>\d{14})\d{0,6})?(?P<suffix>\.[a-z]+)"
)
_DEVICE_FOLDER = re.compile(r"device_(\d{1,4})")
# Slices are written in parallel, so a later one can bear a slightly earlier time.
_SLICE_LEAD_S = 2


class _File(NamedTuple):
    path: Path
    # Device, model and iteration in the 2023 layout.
    part: tuple[int, ...]
    slice: int | None
    time: int


def find(folder: Path) -> list[Run]:
    device_folders = {
        int(found[1]): path
        for path in (*children(folder), folder)
        if (found := _DEVICE_FOLDER.fullmatch(path.name)) and path.is_dir()
    }
    folders = [folder, folder / OUTPUT, folder / "analyze"]
    run = named_files(folder, folders, tuple(device_folders))
    if run.is_parsed or (folder / OUTPUT).is_dir():
        _add_strays(run, folders if run.is_parsed else [folder / OUTPUT])
    if run[Role.TRACE] or run[Role.KERNELS] or run[Role.DATABASE]:
        return [run]
    per_device = [_run_of_device(folder, path, device) for device, path in device_folders.items()]
    if parsed := [found for found in (*per_device, run) if found.is_parsed]:
        return parsed
    has_raw_data = any((path / "data").is_dir() for path in device_folders.values())
    if has_raw_data or (folder.name.startswith("PROF_") and children(folder)):
        run.parse_command = tr("msprof --export=on --output={quote}").format(
            quote=shlex.quote(str(folder))
        )
        return [run]
    return []


def _run_of_device(root: Path, folder: Path, device: int) -> Run:
    folders = [folder / "timeline", folder / "summary"]
    run = named_files(root, folders, (device,))
    _add_strays(run, folders)
    return run


def _parts_of_name(path: Path) -> re.Match[str] | None:
    return _NAME.fullmatch(plain_name(path.name).lower())


def _add_strays(run: Run, folders: list[Path]) -> None:
    def is_explained(path: Path) -> bool:
        """It is of an earlier export, or one of the timelines that the main one repeats."""
        name = _parts_of_name(path)
        if not name or not (name["time"] or name["part"]):
            return path in run.all_files
        is_timeline = name["suffix"] == ".json" and bool(run[Role.TRACE])
        return is_timeline or name["stem"] + name["suffix"] in _ROLES

    entries = (path for folder in folders for path in children(folder))
    strays.complete(run, strays.survey(path for path in entries if not is_explained(path)))


def named_files(root: Path, folders: list[Path], devices: tuple[int, ...]) -> Run:
    by_role: defaultdict[Role, defaultdict[tuple[int, ...], list[_File]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for path in (path for folder in folders for path in children(folder)):
        name = _parts_of_name(path)
        if name and (role := _ROLES.get(name["stem"] + name["suffix"])) and path.is_file():
            part = tuple(map(int, name["part"].split("_")[1:]))
            number = None if name["slice"] is None else int(name["slice"])
            by_role[role][part].append(_File(path, part, number, int(name["time"] or 0)))
    facts = (root / f"device_{device}" / f"info.json.{device}" for device in devices)
    run = Run(root, {Role.DEVICE_INFO: [*filter(Path.is_file, facts)]}, devices=devices)
    for role, parts in by_role.items():
        run.files[role] = [path for part in sorted(parts) for path in _newest(parts[part], run)]
    return run


def _newest(files: list[_File], run: Run) -> list[Path]:
    """Of repeated exports of one table, every slice of the last."""
    lowest = min((file.slice for file in files if file.slice is not None), default=None)
    first = max((f for f in files if f.slice in (None, lowest)), key=lambda file: file.time)
    chosen = [first]
    if first.slice is not None:
        recent = (f for f in files if f.slice is not None and f.time >= first.time - _SLICE_LEAD_S)
        slices = {file.slice or 0: file for file in sorted(recent, key=lambda file: file.time)}
        chosen = [slices[number] for number in sorted(slices)]
        if missing := sorted(set(range(min(max(slices), 10_000))) - set(slices)):
            message = tr("Slices {value} of this file are missing, and so is their data.").format(
                value=listed([*missing])
            )
            run.problems.warning(message, first.path)
    if len(chosen) < len(files):
        run.problems.info(tr("The capture was exported more than once; this is the newest export."))
    return [file.path for file in chosen]
