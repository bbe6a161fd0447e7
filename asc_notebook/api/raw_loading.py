"""Reads a capture, first parsing it if it holds only raw data."""

from pathlib import Path

from asc_notebook.common.errors import CaptureError, RawCaptureError, RecordingError, RefusalError
from asc_notebook.common.limits import Limits
from asc_notebook.common.paths import printable
from asc_notebook.read import read_capture
from asc_notebook.record.ascend.raw_capture import can_parse, parsed_copy
from asc_notebook.record.ascend.vendor_errors import sentences
from asc_notebook.tables.capture import Capture
from asc_notebook.tables.problems import Problems


def read_any_capture(
    path: Path, *, rank: int | None, device: int | None, limits: Limits
) -> Capture:
    try:
        return read_capture(path, rank=rank, device=device, limits=limits)
    except RawCaptureError as error:
        if error.folder is None or not can_parse(error.folder):
            raise
        folder, advice = error.folder, str(error)

    def unparsed(*reasons: str) -> CaptureError:
        return RawCaptureError(sentences(advice, "\nParsing it here failed.", *reasons), folder)

    try:
        with parsed_copy(folder) as (copy, said):
            try:
                capture = read_capture(copy, rank=None, device=device, limits=limits)
            except RefusalError as error:
                raise RefusalError(str(error).replace(printable(copy), str(folder))) from None
            except CaptureError:
                raise unparsed(said) from None
    except (RecordingError, OSError) as error:
        raise unparsed(str(error)) from None
    capture.info["source"] = printable(folder)
    capture.problems = Problems(
        row._replace(message=row.message.replace(printable(copy), str(folder)))
        for row in capture.problems
    )
    if said:
        capture.problems.warning(f"Part of the raw data may not have been parsed. {said}")
    capture.problems.info(
        f"{folder.name} holds raw data only, so a temporary copy was parsed. Save this profile to "
        "open it faster."
    )
    return capture
