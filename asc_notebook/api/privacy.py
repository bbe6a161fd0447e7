"""Redaction with what only this machine knows: its user's name and home, and its own name."""

import getpass
import os
import platform
from contextlib import suppress

from asc_notebook.analysis.redaction import redacted
from asc_notebook.tables.data import ProfileData


def local_identity() -> tuple[str, list[str]]:
    """The home folder, and the names."""
    host = platform.node()
    names = [host, host.partition(".")[0]]
    # A container's user may have no name.
    with suppress(KeyError, OSError):
        names.append(getpass.getuser())
    return os.path.expanduser("~").rstrip("/\\"), names  # noqa: PTH111


def shareable(data: ProfileData, redact: bool) -> ProfileData:
    return redacted(data, *local_identity()) if redact else data
