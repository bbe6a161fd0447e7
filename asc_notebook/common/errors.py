"""The errors that users can catch."""

from pathlib import Path

from asc_notebook.common.messages import printable


class CaptureError(Exception):
    """A capture cannot be used. The message names the file, the cause and the next step."""

    def __str__(self) -> str:
        return printable(super().__str__())


class RefusalError(CaptureError):
    """Stops the whole load, where other faults in one file of a capture cost only that file."""


class WrongDeviceError(RefusalError):
    """The run holds other devices than the one asked for."""


class RawCaptureError(CaptureError):
    """The capture holds only the profiler's raw data, which the vendor's tools must parse."""

    def __init__(self, message: str, folder: Path | None = None) -> None:
        super().__init__(message)
        self.folder = folder


class RecordingError(RuntimeError):
    """The profiler cannot start, or gave no result. The message names the cause and the fix."""
