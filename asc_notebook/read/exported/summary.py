"""Reads the exported `.json` file of a profile, a cluster or a kernel."""

import re
from pathlib import Path

import msgspec

from asc_notebook.common.errors import CaptureError
from asc_notebook.common.messages import tr
from asc_notebook.common.retelling import with_doubts_retold
from asc_notebook.read.decode.blocks import text_blocks
from asc_notebook.read.decode.json_document import read_object
from asc_notebook.read.exported.cluster import cluster_side
from asc_notebook.read.exported.kernel import kernel_side
from asc_notebook.read.reading import Reading
from asc_notebook.tables.cluster import ClusterData
from asc_notebook.tables.digest import SUMMARY_VERSION, Digest
from asc_notebook.tables.exported import (
    CLUSTER_FORMAT,
    KERNEL_FORMAT,
    KERNEL_VERSION,
    SUMMARY_FORMAT,
)
from asc_notebook.tables.job_digest import JobDigest
from asc_notebook.tables.kernel import KernelData

_OUR_FORMAT = re.compile(rb'"format"\s*:\s*"asc_notebook \w+"')
# Only the tables of many ranks are this large. The bound keeps a large trace from being read twice.
_LARGEST_BYTES = 32 * 2**20


def is_exported_json(path: Path) -> bool:
    """Whether we exported the file. Its `format` may stand anywhere, since formatters sort keys."""
    try:
        if not path.is_file():
            return False
        # Of a large file, only the first block is searched.
        text, most = b"", 0 if path.stat().st_size > _LARGEST_BYTES else _LARGEST_BYTES
        for block in text_blocks(path, Reading()):
            text += block
            if len(text) > most:
                break
    except (CaptureError, OSError):
        return False
    # An archive may hold a summary beside its capture, and has zeros in its header.
    return b"\0" not in text[:512] and bool(_OUR_FORMAT.search(text))


def read_summary(file: Path) -> Digest | JobDigest | ClusterData | KernelData:
    """Return the figures of an exported profile, cluster or kernel. Raises CaptureError."""
    document = with_doubts_retold(read_object(file, Reading()))
    version = document.get("format_version")
    if (kind := document.get("format")) not in (SUMMARY_FORMAT, CLUSTER_FORMAT, KERNEL_FORMAT):
        message = tr(
            "{file} is not the summary of a profile, a cluster or a kernel; its format is "
            "{kind!r}. Export one of those as .json, or give the capture itself."
        )
        raise CaptureError(message.format(file=file, kind=kind))
    if not isinstance(version, int | float) or not version >= 1:
        message = tr("{file} has the format_version {version!r}. Export it again.")
        raise CaptureError(message.format(file=file, version=version))
    if version > (newest := KERNEL_VERSION if kind == KERNEL_FORMAT else SUMMARY_VERSION):
        message = tr(
            "{file} is a summary of format version {version}, and this release reads up to "
            "{newest}. Upgrade asc_notebook."
        )
        raise CaptureError(message.format(file=file, version=version, newest=newest))
    try:
        if kind == KERNEL_FORMAT:
            return kernel_side(document)
        if kind == CLUSTER_FORMAT:
            return cluster_side(document)
        return msgspec.convert(document, Digest, strict=False)
    except msgspec.ValidationError as error:
        message = tr("{file} is a damaged summary: {error}. Export it again.")
        raise CaptureError(message.format(file=file, error=error)) from None
