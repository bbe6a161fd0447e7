"""Redaction with what only this machine knows: its user's name and home, and its own name."""

import getpass
import os
import platform
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from asc_notebook.analysis.redaction.identities import names_by_key, with_short_forms
from asc_notebook.analysis.redaction.redactor import Redactor, redacted
from asc_notebook.export.html.redacted_payload import with_texts
from asc_notebook.tables.profile_data import ProfileData


def _local_identity() -> tuple[str, list[str]]:
    """The home folder, and the names."""
    names = [*with_short_forms([platform.node()])]
    # A container's user may have no name.
    with suppress(KeyError, OSError):
        names.append(getpass.getuser())
    return os.path.expanduser("~").rstrip("/\\"), names  # noqa: PTH111


def shareable(data: ProfileData, redact: bool) -> ProfileData:
    return redacted(data, *_local_identity()) if redact else data


def redacted_content(content: Any, paths: Iterable[str | Path | None], known: object) -> Any:
    """Redact a nest of dicts, lists and texts that a result has drawn.

    `paths` lead to its captures, and `known` is any nest that names hosts and users by key.
    """
    texts: list[str] = []
    with_texts(content, lambda text: texts.append(text) or text)  # type: ignore[func-returns-value]
    home, names = _local_identity()
    redactor = Redactor(home, [*names, *names_by_key([known, content])], texts, paths)
    return with_texts(content, cache(redactor.text))
