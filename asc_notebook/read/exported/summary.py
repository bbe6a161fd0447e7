"""Reads an exported `.json` summary."""

import re
from pathlib import Path

import msgspec

from asc_notebook.common.errors import CaptureError
from asc_notebook.common.messages import tr
from asc_notebook.read.decode.blocks import text_blocks
from asc_notebook.read.decode.json_document import read_object
from asc_notebook.read.reading import Reading
from asc_notebook.tables.digest import SUMMARY_VERSION, Digest
from asc_notebook.tables.exported import SUMMARY_FORMAT

_OUR_FORMAT = re.compile(rb'"format"\s*:\s*"asc_notebook \w+"')
# No summary is nearly this large. The bound is there so that a large trace is not read twice.
_LARGEST_BYTES = 32 * 2**20


def is_exported_json(path: Path) -> bool:
    """Whether we exported the file. Its `format` may stand anywhere, since formatters sort keys."""
    try:
        if not path.is_file() or path.stat().st_size > _LARGEST_BYTES:
            return False
        text = b""
        for block in text_blocks(path, Reading()):
            text += block
            if len(text) > _LARGEST_BYTES:
                break
    except (CaptureError, OSError):
        return False
    # An archive may hold a summary beside its capture, and has zeros in its header.
    return b"\0" not in text[:512] and bool(_OUR_FORMAT.search(text))


def read_summary(file: Path) -> Digest:
    """Return the figures of an exported summary. Raises CaptureError."""
    document = read_object(file, Reading())
    version = document.get("format_version")
    if (kind := document.get("format")) != SUMMARY_FORMAT:
        message = tr(
            "{file} is not the summary of a profile; its format is {kind!r}. Export the profile as "
            ".json, or give the capture itself."
        )
        raise CaptureError(message.format(file=file, kind=kind))
    if not isinstance(version, int | float) or not version >= 1:
        message = tr("{file} has the format_version {version!r}. Export it again.")
        raise CaptureError(message.format(file=file, version=version))
    if version > SUMMARY_VERSION:
        message = tr(
            "{file} is a summary of format version {version}, and this release reads up to "
            "{newest}. Upgrade asc_notebook."
        )
        raise CaptureError(message.format(file=file, version=version, newest=SUMMARY_VERSION))
    try:
        return msgspec.convert(document, Digest, strict=False)
    except msgspec.ValidationError as error:
        message = tr("{file} is a damaged summary: {error}. Export it again.")
        raise CaptureError(message.format(file=file, error=error)) from None
