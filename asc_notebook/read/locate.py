"""From the path that a user gives to the one run to read."""

import re
from contextlib import suppress
from pathlib import Path

from asc_notebook.common.errors import (
    CaptureError,
    RawCaptureError,
    continued,
    several_ranks,
    unreadable,
)
from asc_notebook.common.messages import printable, prose, tr
from asc_notebook.common.units import counted, listed
from asc_notebook.read import database
from asc_notebook.read.ascend import communication, run_info
from asc_notebook.read.format_types import TRACE, Content
from asc_notebook.read.formats import FILE_FORMATS, LAYOUTS
from asc_notebook.read.layouts import strays, torch_npu
from asc_notebook.read.layouts.run import Run, children
from asc_notebook.read.memory_snapshot import is_snapshot, refuse_snapshot
from asc_notebook.read.reading import no_such_device
from asc_notebook.tables.recording_notes import NOTES_FILE

# These three keep a mistaken path, such as a home folder, from being searched for minutes.
_DEEPEST = 6
_MOST_FOLDERS = 20_000
_MOST_PICKLES = 200
_PICKLE = re.compile(r"\.(pkl|pickle)(\.\w+)?$", re.IGNORECASE)
_CAPTURE_FOLDER = re.compile(r"_ascend_(pt|ms)$|^PROF_")
# msprof-analyze's output holds tables of all ranks, which have the columns of one rank's.
_NOT_SEARCHED = ("cluster_analysis_output", "lost+found")


def find_runs(path: Path) -> list[Run]:
    """Return the runs in a file, or in and below a folder. Unreadable ones have a `fault`."""
    if path.is_file():
        return [run_of_file(path)]
    runs: list[Run] = []
    seen: set[Path] = set()
    pending = [(path, 0)]
    for folder, depth in pending:
        if folder.resolve() in seen or len(seen) > _MOST_FOLDERS:
            continue
        seen.add(folder.resolve())
        try:
            found, inner = _look_into(folder)
        except PermissionError as error:
            if folder == path:
                raise
            found, inner = [Run(folder, {}, fault=str(unreadable(folder, error)))], []
        runs += found
        pending += [(child, depth + 1) for child in inner if depth < _DEEPEST]
    above = {parent for run in runs for parent in run.root.parents}
    for run in runs:
        if run.root in above and not run.has_main_file:
            run.is_incidental = True
    holding = above | {run.root for run in runs}
    fault = tr("{folder} holds no capture. Its recording or copy did not finish.")
    runs += [
        Run(folder, {}, fault=fault.format(folder=folder))
        for folder, _ in pending[1:]
        if _CAPTURE_FOLDER.search(folder.name) and folder not in holding and not folder.is_symlink()
    ]
    if not runs:
        raise _no_capture(path, [folder for folder, _ in pending[:_MOST_FOLDERS]])
    return runs


def _no_capture(path: Path, folders: list[Path]) -> CaptureError:
    """Return the error for folders without a run. It lists the files that open by their names."""
    saved, pickles, snapshots = [], [], []
    for folder in folders:
        with suppress(OSError):
            entries = children(folder)
            saved += [file for file in entries if file.suffix == ".npuprof" and file.is_file()]
            pickles += [file for file in entries if _PICKLE.search(file.name)]
    for file in pickles[:_MOST_PICKLES]:
        with suppress(CaptureError, OSError):
            snapshots += [file] if is_snapshot(file) else []
    of_saved = tr("It has saved profiles, which open by their own paths: {files}.")
    of_snapshots = tr(
        "It has allocator snapshots: {files}. Give the path of one to load_snapshot "
        "(asc-notebook summary)."
    )
    held = [
        message.format(files=listed([file.relative_to(path) for file in files], 8))
        for message, files in ((of_saved, saved), (of_snapshots, snapshots))
        if files
    ]
    if held:
        fault = tr("{path} holds no capture of the profiler.")
        return CaptureError(prose(fault.format(path=path), *held))
    message = tr(
        "{path} holds no capture: no *_ascend_pt folder, PROF_* folder, trace or table of the "
        "profiler. Give the folder that the profiler wrote to, or one of its files."
    )
    return CaptureError(message.format(path=path))


def _look_into(folder: Path) -> tuple[list[Run], list[Path]]:
    """Return the runs that the folder itself holds, and the folders in it that may hold more."""
    entries = children(folder)
    inner = [child for child in entries if child.is_dir() and child.name not in _NOT_SEARCHED]
    claimed = next(filter(None, (layout.find(folder, FILE_FORMATS) for layout in LAYOUTS)), None)
    if not claimed:
        return _loose_runs(folder), inner
    run = claimed[0]
    is_flat = all(file.parent == folder for file in run.all_files)
    is_original = run.parse_command or run[run_info.INFO] or (folder / torch_npu.OUTPUT).is_dir()
    if is_original or not is_flat:
        return claimed, []
    # A table that was copied here must not hide the captures around it.
    others = strays.survey((entry for entry in entries if entry not in run.all_files), FILE_FORMATS)
    return claimed + _whole_runs(others), inner


def _loose_runs(folder: Path) -> list[Run]:
    """Return the runs that the files of a folder in no layout make up, broken ones included."""
    survey = strays.survey(children(folder), FILE_FORMATS)
    runs = _whole_runs(survey)
    runs += [Run(file, {}, fault=fault) for file, fault in survey.faults.items()]
    parts = strays.StrayFiles({f: c for f, c in survey.found.items() if not c.is_whole_run}, {})
    if not (by_format := parts.by_format()):
        return runs
    fullest, files = next(iter(by_format.items()))
    if len(strays.distinct(files)) == 1 and (len(by_format) > 1 or fullest != TRACE):
        notes = [path for path in [folder / NOTES_FILE] if path.is_file() and not runs]
        found = [Run(folder, {run_info.NOTES: notes})]
        strays.complete(found[0], parts)
    else:
        # Each file of the fullest format is a run, and nothing tells whose the other files are.
        found = [_run_of(file, parts.found.pop(file)) for file in files]
        for run in found:
            strays.complete(run, parts, may_adopt=False)
        found[0].unclaimed = sorted(parts.found)
    for run in found:
        run.is_incidental = fullest != TRACE
    return runs + [run for run in found if run.is_parsed]


def _whole_runs(survey: strays.StrayFiles) -> list[Run]:
    return [
        _run_of(file, content) for file, content in survey.found.items() if content.is_whole_run
    ]


def run_of_file(file: Path) -> Run:
    """Return the run of a file that the user names. Raises CaptureError if it is no capture."""
    refuse_snapshot(file)
    content = strays.identify(file, FILE_FORMATS)
    if content is None:
        message = tr(
            "{file} is not a capture: it is neither a trace, a database nor a table of kernels, "
            "operators, steps or memory. A table of kernels needs a name, a start time and a "
            "duration. Give the capture's folder, or its trace_view.json, kernel_details.csv or "
            "op_summary file."
        )
        raise CaptureError(message.format(file=file))
    if content.kind.refusal_if_alone:
        raise CaptureError(content.kind.refusal_if_alone.format(file=file))
    run = _run_of(file, content)
    if content.kind == database.EXPORT and (beside := file.with_name("analysis.db")).is_file():
        run.files[communication.ANALYSIS] = [beside]
    return run


def _run_of(file: Path, content: Content) -> Run:
    run = Run(file, {content.kind: [file]}, rank=content.rank)
    # vLLM records its front end beside its workers, and often last, so it would pass as the newest.
    run.is_incidental = ".async_llm." in file.name
    if content.kind == TRACE and (notes := file.with_name(NOTES_FILE)).is_file():
        run.files[run_info.NOTES] = [notes]
    return run


def choose_run(runs: list[Run], path: Path, rank: int | None, device: int | None) -> Run:
    """Return the newest sound run of that rank and device. Its `problems` name the others."""
    broken = sorted((run for run in runs if run.fault), key=lambda run: -run.recorded_at)
    sound = [run for run in runs if not run.fault]
    if not sound:
        raise CaptureError(broken[0].fault)
    try:
        run = _newest(sound, path, rank, device)
    except CaptureError as error:
        raise continued(error, *(other.fault for other in broken[:3])) from None
    for other in broken:
        name = _name_within(path, other)
        cause = printable(other.fault).replace(printable(other.root), name)
        if other.recorded_at >= run.recorded_at:
            message = tr("This is an older run, as a newer one cannot be read.")
            run.problems.warning(prose(message, cause))
        else:
            run.problems.info(tr("Left out: {cause}").format(cause=cause))
    _require_parsed(run, runs)
    return run


def _newest(runs: list[Run], path: Path, rank: int | None, device: int | None) -> Run:
    runs = _on_device(runs, path, device)
    # The files in the folder that was asked for come before any in the folders below it.
    own = [run for run in runs if run.root == path and not run.is_incidental]
    if rank is not None or not own:
        runs = of_rank(runs, path, rank)
    ordered = sorted(runs, key=lambda r: (r not in own, r.is_incidental, -r.recorded_at))
    run = ordered[0]
    siblings = [other for other in ordered[1:] if other.root == run.root]
    others = [other for other in ordered if other.root != run.root]
    if siblings:
        devices = [number for other in (run, *siblings) for number in other.devices]
        message = tr(
            "The capture holds devices {devices}. This is device {device}; pick another with "
            "device=N."
        )
        run.problems.warning(message.format(devices=listed(devices), device=devices[0]))
    rivals = [other for other in others if other.is_incidental == run.is_incidental]
    if rivals:
        runs_held = counted(len(rivals) + 1, "run", "runs")
        held = tr("{folder} holds {runs}.").format(folder=path.name, runs=runs_held)
        chosen = tr("This is the newest, {name}; give its own path to open another: {others}.")
        if run in own:
            chosen = tr("This is the one at its top; give its own path to open another: {others}.")
        names = listed([_name_within(path, other) for other in rivals], most=3)
        chosen = chosen.format(name=_name_within(path, run), others=names)
        run.problems.warning(prose(held, chosen))
    if unread := [file for other in others if other not in rivals for file in other.all_files]:
        run.problems.info(not_read([file.relative_to(path) for file in unread]))
    return run


def not_read(files: list[Path], most: int = 8) -> str:
    """Return the message for files that were passed over, naming at most so many."""
    message = tr("Not read: {files}. Give the path of such a file to open it.")
    return message.format(files=listed(files, most))


def _name_within(path: Path, run: Run) -> str:
    return run.root.name if run.root == path else str(run.root.relative_to(path))


def _on_device(runs: list[Run], path: Path, device: int | None) -> list[Run]:
    matching = [run for run in runs if device is None or device in run.devices or not run.devices]
    if not matching:
        raise no_such_device(path, device, sorted({held for run in runs for held in run.devices}))
    return matching


def of_rank(runs: list[Run], path: Path, rank: int | None) -> list[Run]:
    ranks = sorted({run.rank for run in runs if run.rank is not None})
    if rank is None and len(ranks) > 1:
        raise several_ranks(path, listed(ranks))
    if rank is None or (rank == 0 and not ranks):
        return runs
    if rank not in ranks:
        message = tr("{path} has no rank {rank}. It holds: {ranks}.")
        if not ranks:
            message = tr("{path} has no rank {rank}. It records no rank; leave rank out.")
        raise CaptureError(message.format(path=path, rank=rank, ranks=listed(ranks)))
    return [run for run in runs if run.rank == rank]


def _require_parsed(run: Run, runs: list[Run]) -> None:
    if run.is_parsed:
        return
    if run.parse_command:
        message = tr(
            "{root} holds raw data only. On a machine with CANN, such as the one that recorded it, "
            "run: {command}"
        )
        raise RawCaptureError(message.format(root=run.root, command=run.parse_command), run.root)
    causes = [problem.message for problem in run.problems if problem.severity != "info"]
    advice = prose(*causes) or tr("The recording or the copy did not finish; make it again.")
    fault = tr("{path} holds no trace, table or raw data that can be used.").format(path=run.root)
    raise CaptureError(with_older_run(prose(fault, advice), run, runs))


def with_older_run(fault: str, run: Run, runs: list[Run]) -> str:
    """Return the fault of `run`, naming the latest of `runs` that could be opened in its place."""
    older = [
        other
        for other in runs
        if other.root != run.root
        and (other.is_parsed or other.parse_command)
        and other.is_incidental == run.is_incidental
        and run.rank in (None, other.rank)
        and other.recorded_at <= run.recorded_at
    ]
    if not older:
        return fault
    latest = max(older, key=lambda other: other.recorded_at)
    message = tr("There is an older run; give its path to open it: {path}")
    return prose(fault, message.format(path=latest.root))
