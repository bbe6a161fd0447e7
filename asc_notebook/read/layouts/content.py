"""What a file is, by its content."""

import re
from contextlib import closing
from pathlib import Path

from asc_notebook.common.errors import CaptureError
from asc_notebook.common.messages import tr
from asc_notebook.read.decode.blocks import text_blocks
from asc_notebook.read.decode.compression import stored_blocks
from asc_notebook.read.decode.csv_layout import find_header, has_columns, key
from asc_notebook.read.decode.sqlite import MAGIC
from asc_notebook.read.format_types import Content, FileFormats
from asc_notebook.read.reading import Reading
from asc_notebook.tables.exported import SUMMARY_FORMAT

_EXPORTED_TABLE = re.compile(rb"\W*(kernel|op),name,[\w,]*start_ns,")


class OwnExportError(CaptureError):
    """The file is a result that we wrote, not a capture."""


def identify(file: Path, formats: FileFormats) -> Content | None:
    """Return the first format that is certain of the file, or else the first that would try it.

    Return None for text of another kind. Raises CaptureError if the file is unreadable.
    """
    start = first_block(file)
    if SUMMARY_FORMAT.encode() in start[:100]:
        message = tr(
            "{file} is an exported summary, which holds totals only. Open the capture or a "
            ".npuprof file for the whole profile."
        )
        raise OwnExportError(message.format(file=file))
    if _EXPORTED_TABLE.match(start):
        message = tr(
            "{file} is an exported table, which is meant for spreadsheets and pandas.read_csv. "
            "Open the capture or a .npuprof file for the profile."
        )
        raise OwnExportError(message.format(file=file))
    if not start.lstrip().startswith((b"[", b"{", MAGIC)) and (table := _table(start, formats)):
        return table
    possible = None
    for kind in formats:
        content = kind.recognise(file, start) if kind.recognise else None
        if content and content.is_certain:
            return content
        possible = possible or content
    return possible


def first_block(file: Path) -> bytes:
    """Return the start of a database as it is, and that of any other file as UTF-8."""
    with closing(stored_blocks(file, Reading())) as blocks:
        if (start := next(blocks, b"")).startswith(MAGIC):
            return start
    with closing(text_blocks(file, Reading())) as blocks:
        return next(blocks)


def _table(start: bytes, formats: FileFormats) -> Content | None:
    """The lines are searched once for all headers, since splitting them is what takes the time."""
    tables = {kind: has_columns(*kind.header) for kind in formats if kind.header}
    header = find_header(start, lambda names: any(fits(names) for fits in tables.values()))
    if header is None:
        return None
    names = set(map(key, header.names))
    kind = next(kind for kind, fits in tables.items() if fits(names))
    return Content(kind, has_columns(*kind.telling_columns)(names))
