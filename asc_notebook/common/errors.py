"""The errors that users can catch.

IPython shows each as its message alone. Any other error is a bug, and keeps its traceback.
"""

from functools import partial
from pathlib import Path
from typing import TypeVar

from asc_notebook.common.error_display import shown_lines
from asc_notebook.common.messages import printable, prose, tr

_Error = TypeVar("_Error", bound=Exception)


def refusal(error: _Error) -> _Error:
    """Mark one of Python's own errors as raised on purpose: `raise refusal(ValueError(text))`."""
    vars(error)["_render_traceback_"] = partial(shown_lines, error)
    return error


def is_refusal(error: Exception) -> bool:
    """Whether it was raised on purpose, as the errors below are, and so is no bug."""
    return hasattr(error, "_render_traceback_")


class CaptureError(Exception):
    """A capture cannot be used. The message names the file, the cause and the next step.

    Example:
        >>> try:
        ...     an.load("nowhere")
        ... except an.CaptureError as error:
        ...     print(error)
        nowhere does not exist...
    """

    _render_traceback_ = shown_lines
    # The path holds a job, of which no rank was picked. A subclass would change the name shown.
    _is_of_job = False
    # The file is a result that we wrote, not a capture.
    _is_of_export = False

    def __str__(self) -> str:
        return printable(super().__str__())


class RefusalError(CaptureError):
    """Stops the whole load, where other faults in one file of a capture cost only that file."""


class WrongDeviceError(RefusalError):
    """The run holds other devices than the one asked for."""


class RawCaptureError(CaptureError):
    """The capture holds only raw data, in `folder`, which the vendor's tools must parse."""

    def __init__(self, message: str, folder: Path | None = None) -> None:
        super().__init__(message)
        self.folder = folder


class KernelCaptureError(CaptureError):
    """The path holds output of `msprof op`, which `load_kernel` opens."""


class RecordingError(RuntimeError):
    """The profiler cannot start, or gave no result. The message names the cause and the fix.

    Example:
        >>> try:
        ...     an.profile().profile
        ... except an.RecordingError as error:
        ...     print(error)
        There is no profile until the `with` block has been recorded.
    """

    _render_traceback_ = shown_lines


class OptionError(ValueError):
    """An option has a value that cannot work. The message has no final full stop."""

    _render_traceback_ = shown_lines


def several_ranks(path: Path, ranks: str) -> CaptureError:
    message = tr(
        "{path} holds ranks {ranks}. Pick one with rank=N (--rank N on the command line), or "
        "compare them with load_cluster (asc-notebook cluster)."
    )
    error = CaptureError(message.format(path=path, ranks=ranks))
    error._is_of_job = True
    return error


def is_of_several_ranks(error: CaptureError) -> bool:
    return error._is_of_job


def own_export(message: str) -> CaptureError:
    error = CaptureError(message)
    error._is_of_export = True
    return error


def is_of_own_export(error: CaptureError) -> bool:
    return error._is_of_export


def continued(error: CaptureError, *sentences: str | None) -> CaptureError:
    """Return a plain CaptureError with a longer message."""
    longer = CaptureError(prose(str(error), *sentences))
    longer._is_of_job = error._is_of_job
    return longer


def unreadable(path: Path, error: OSError) -> CaptureError:
    """Return the error to raise where the system refused to read `path`."""
    message = tr("{path} cannot be read: {cause}.")
    return CaptureError(message.format(path=path, cause=error.strerror or error))
