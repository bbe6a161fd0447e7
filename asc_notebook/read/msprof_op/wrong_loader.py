"""Names the right function where output of `msprof op` is given to the wrong one, and back."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from asc_notebook.common.errors import CaptureError, KernelCaptureError, is_of_own_export
from asc_notebook.common.limits import Limits
from asc_notebook.common.messages import prose, tr
from asc_notebook.read.exported.summary import is_exported_json
from asc_notebook.read.layouts.run import Run
from asc_notebook.read.locate import find_runs
from asc_notebook.read.msprof_op.layout import KernelRun, find_kernel_runs


def holds_kernel_profile(path: Path) -> bool:
    """Whether a file or folder has output of `msprof op`. An archive is not looked into."""
    return bool(_kernel_runs(path))


@contextmanager
def naming_load_kernel(path: Path) -> Iterator[None]:
    """Turn a failure to open `path` as a capture into KernelCaptureError, if that is its cause."""
    try:
        yield
    except CaptureError as error:
        is_unexplained = type(error) is CaptureError and not is_of_own_export(error)
        kernel_runs = _kernel_runs(path) if is_unexplained else []
        if not kernel_runs:
            raise
        if _has_capture(path, kernel_runs):
            message = tr("{path} also holds output of msprof op, which load_kernel() opens.")
            raise CaptureError(prose(str(error), message.format(path=path))) from None
        message = tr(
            "{path} holds output of msprof op, which profiles one kernel. Open it with "
            "load_kernel (asc-notebook summary)."
        )
        raise KernelCaptureError(message.format(path=path)) from None


def not_of_msprof_op(path: Path) -> CaptureError:
    """Return the error of `load_kernel` for a path that holds nothing for it."""
    message = tr(
        "{path} holds no output of msprof op: no OpBasicInfo or table of counters, no "
        "visualize_data.bin and no simulator folder. Give an OPPROF_* folder or one of its files. "
        "Other captures and saved profiles open with load()."
    )
    if not all(run.fault for run in _captures(path)):
        message = tr(
            "{path} is a capture of a whole program, not output of msprof op. Open it with "
            "load(), or on the command line without --kernel and --launch."
        )
    if is_exported_json(path):
        message = tr(
            "{path} is an exported summary. compare() takes it as a side; to look into the kernel "
            "again, open its OPPROF_* folder."
        )
    return CaptureError(message.format(path=path))


def _kernel_runs(path: Path) -> list[KernelRun]:
    with suppress(CaptureError, OSError):
        return find_kernel_runs(path, Limits())
    return []


def _captures(path: Path) -> list[Run]:
    with suppress(CaptureError, OSError):
        return find_runs(path)
    return []


def _has_capture(path: Path, kernel_runs: list[KernelRun]) -> bool:
    """Whether there is any other capture than the traces that `msprof op` itself writes."""
    if path.is_file():
        return False
    folders = {launch.folder for run in kernel_runs for launch in run.launches}
    files = (file for run in _captures(path) for file in run.all_files or [run.root])
    return not all(
        folders.intersection(file.parents)
        and (file.name.startswith("trace.json") or holds_kernel_profile(file))
        for file in files
    )
