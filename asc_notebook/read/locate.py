"""From the path that a user gives to the one run to read."""

from pathlib import Path

from asc_notebook.read.layouts import loose, msprof, torch_npu
from asc_notebook.read.layouts.run import Run, children
from asc_notebook.tables.errors import CaptureError, RawCaptureError
from asc_notebook.tables.units import listed

# The first layout that recognises a folder claims it.
LAYOUTS = (torch_npu.find, msprof.find)
# Keeps a mistaken path such as a home folder from being searched for minutes.
_DEEPEST = 6
_MOST_FOLDERS = 20_000


def find_runs(path: Path) -> list[Run]:
    if path.is_file():
        return [loose.run_of_file(path)]
    runs: list[Run] = []
    seen: set[Path] = set()
    pending = [(path, 0)]
    for folder, depth in pending:
        if folder.resolve() in seen or len(seen) > _MOST_FOLDERS:
            continue
        seen.add(folder.resolve())
        try:
            claimed = next(filter(None, (find(folder) for find in LAYOUTS)), None)
            runs += claimed or loose.find(folder)
            if not claimed and depth < _DEEPEST:
                pending += [(child, depth + 1) for child in children(folder) if child.is_dir()]
        except PermissionError:
            if folder == path:
                raise
    if not runs:
        raise CaptureError(
            f"{path} holds no capture: no *_ascend_pt folder, PROF_* folder or trace file. "
            "Give the folder that the profiler wrote to, or one of its files."
        )
    return runs


def choose_run(runs: list[Run], path: Path, rank: int | None, device: int | None) -> Run:
    runs = _of_rank(_on_device(runs, path, device), path, rank)
    newest_first = sorted(runs, key=lambda run: -run.recorded_at)
    run = newest_first[0]
    siblings = [other for other in newest_first[1:] if other.root == run.root]
    others = [_within(path, other) for other in newest_first if other.root != run.root]
    if siblings:
        devices: list[object] = [number for other in (run, *siblings) for number in other.devices]
        run.problems.warning(
            f"The capture holds devices {listed(devices)}. This is device {devices[0]}; "
            "pick another with device=N."
        )
    if others:
        run.problems.warning(
            f"{path.name} holds {len(others) + 1} runs. This is the newest, {_within(path, run)}; "
            f"give its own path to open another: {listed([*others], most=3)}."
        )
    _require_parsed(run)
    return run


def _within(path: Path, run: Run) -> str:
    return run.root.name if run.root == path else str(run.root.relative_to(path))


def _on_device(runs: list[Run], path: Path, device: int | None) -> list[Run]:
    matching = [run for run in runs if device is None or device in run.devices or not run.devices]
    if not matching:
        devices = sorted({number for run in runs for number in run.devices})
        raise CaptureError(
            f"{path} has nothing for device {device}. It holds: {listed([*devices])}."
        )
    return matching


def _of_rank(runs: list[Run], path: Path, rank: int | None) -> list[Run]:
    ranks: list[object] = [*sorted({run.rank for run in runs if run.rank is not None})]
    if rank is None and len(ranks) > 1:
        raise CaptureError(
            f"{path} holds ranks {listed(ranks)}. Pick one with rank=N (--rank N on the command "
            "line), or compare them with load_cluster (asc-notebook cluster)."
        )
    if rank is None or (rank == 0 and not ranks):
        return runs
    if rank not in ranks:
        held = f"It holds: {listed(ranks)}" if ranks else "It records no rank; leave rank out"
        raise CaptureError(f"{path} has no rank {rank}. {held}.")
    return [run for run in runs if run.rank == rank]


def _require_parsed(run: Run) -> None:
    if run.is_parsed:
        return
    if run.parse_command:
        raise RawCaptureError(
            f"{run.root} holds raw data only. On a machine with CANN, such as the one that "
            f"recorded it, run: {run.parse_command}",
            run.root,
        )
    raise CaptureError(
        f"{run.root} holds no trace, table or raw data. The recording or the copy did not finish; "
        "make it again."
    )
