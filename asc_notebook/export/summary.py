"""The `.json` summary."""

from typing import Any, BinaryIO

import msgspec

from asc_notebook.analysis.compare.digest import digest
from asc_notebook.tables.digest import SUMMARY_VERSION
from asc_notebook.tables.exported import SUMMARY_FORMAT
from asc_notebook.tables.profile_data import ProfileData


def summary_document(data: ProfileData) -> dict[str, Any]:
    return {"format": SUMMARY_FORMAT, "format_version": SUMMARY_VERSION, **digest(data)}


def write_summary(data: ProfileData, file: BinaryIO) -> None:
    file.write(msgspec.json.format(msgspec.json.encode(summary_document(data)), indent=1) + b"\n")
