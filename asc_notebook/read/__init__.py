"""Turns a capture's files into raw tables. `formats` lists what can be read."""

from pathlib import Path

from asc_notebook.common.errors import CaptureError, RefusalError, WrongDeviceError, unreadable
from asc_notebook.common.limits import Limits
from asc_notebook.common.messages import printable, prose, tr
from asc_notebook.common.progress import progress_bar
from asc_notebook.read.layouts.run import Run
from asc_notebook.read.locate import choose_run, find_runs, with_older_run
from asc_notebook.read.reading import Reading
from asc_notebook.read.runs import read_run
from asc_notebook.tables.capture import Capture


def read_capture(path: Path, *, rank: int | None, device: int | None, limits: Limits) -> Capture:
    """Read the newest run at `path` that has that rank and device. Raises CaptureError."""
    try:
        if path.is_file() or path.is_dir():
            return _read_one_of(find_runs(path), path, rank, device, limits)
        fault = tr("{path} does not exist.")
        if path.exists():
            fault = tr("{path} is not a regular file or a folder.")
        remedy = tr("Check the path; the current folder is {folder}.").format(folder=Path.cwd())
        raise CaptureError(prose(fault.format(path=path), remedy))
    except OSError as error:
        raise unreadable(error.filename or path, error) from None


def _read_one_of(
    runs: list[Run], path: Path, rank: int | None, device: int | None, limits: Limits
) -> Capture:
    while True:
        run = choose_run(runs, path, rank, device)
        size = sum(file.stat().st_size for file in run.all_files)
        title = tr("Reading {name}").format(name=printable(run.root.name))
        try:
            with progress_bar(title, size) as bar:
                capture = read_run(run, Reading(limits, device, advance=bar.update))
        except WrongDeviceError:
            # Some runs tell their device only when they are read, so the next one is tried.
            runs = [r for r in runs if r is not run and (r.rank == run.rank or r.fault)]
            if all(other.fault for other in runs):
                raise
        except RefusalError:
            raise
        except CaptureError as error:
            raise CaptureError(with_older_run(str(error), run, runs)) from None
        else:
            capture.info["source"] = printable(run.root)
            return capture
