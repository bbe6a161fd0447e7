"""Files to raw tables."""

from pathlib import Path

from asc_notebook.common.errors import CaptureError, RefusalError, WrongDeviceError
from asc_notebook.common.limits import Limits
from asc_notebook.common.messages import printable, tr
from asc_notebook.common.progress import progress_bar
from asc_notebook.read.layouts.run import Run
from asc_notebook.read.locate import choose_run, find_runs, with_older_run
from asc_notebook.read.reading import Reading
from asc_notebook.read.runs import read_run
from asc_notebook.tables.capture import Capture


def read_capture(path: Path, *, rank: int | None, device: int | None, limits: Limits) -> Capture:
    try:
        if not (path.is_file() or path.is_dir()):
            fault = (
                tr("is not a regular file or a folder") if path.exists() else tr("does not exist")
            )
            raise CaptureError(
                tr("{path} {fault}. Check the path; the current folder is {cwd}.").format(
                    path=path, fault=fault, cwd=Path.cwd()
                )
            )
        return _read_one_of(find_runs(path), path, rank, device, limits)
    except OSError as error:
        file = error.filename or path
        raise CaptureError(
            tr("{file} cannot be read: {strerror}.").format(
                file=file, strerror=error.strerror or error
            )
        ) from None


def _read_one_of(
    runs: list[Run], path: Path, rank: int | None, device: int | None, limits: Limits
) -> Capture:
    while True:
        run = choose_run(runs, path, rank, device)
        size = sum(file.stat().st_size for file in run.all_files)
        try:
            with progress_bar(f"Reading {printable(run.root.name)}", size) as bar:
                capture = read_run(run, Reading(limits, device, advance=bar.update))
        except WrongDeviceError:
            # Some runs tell their device only when they are read.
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
