"""Decides whether an export may go where it is sent.

Writing again what a rerun wrote before is allowed. Any other file may be somebody's only copy.
"""

import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path

from asc_notebook.common.errors import CaptureError, refusal
from asc_notebook.common.messages import prose, tr
from asc_notebook.export.own_files import OWN_SUFFIXES, is_own, start_of
from asc_notebook.read.locate import run_of_file
from asc_notebook.store.atomic import check_writable
from asc_notebook.tables.profile_data import ProfileData

# Files of these formats hold a profile that `load` opens, so a second input can be mistaken for a
# target. The first format holds more than the second.
_LOADABLE = (".npuprof", ".trace.json")
# An empty file, or one that holds only `{}`, reserves a name and contains no work.
_PLACEHOLDER_BYTES = 3
_TRACE = re.compile(rb'"(traceEvents|ph)"\s*:')


def suffix_of(path: Path, known: Iterable[str]) -> str:
    """The longest of the known suffixes that the name ends in."""
    suffixes = list(known)
    for suffix in sorted(suffixes, key=len, reverse=True):
        if path.name.lower().endswith(suffix):
            return suffix
    message = tr("{path} has no suffix that can be exported: {suffixes}.")
    hint = tr("A .npuprof file comes from save() or --save.") if path.suffix == ".npuprof" else ""
    raise refusal(ValueError(prose(message.format(path=path, suffixes=", ".join(suffixes)), hint)))


def check_target(path: Path, sources: Iterable[str | Path | None], overwrite: bool = False) -> None:
    """Refuse an unwritable path, and a file that is a source or that no export wrote."""
    check_writable(path)
    if overwrite or not _holds_something(path):
        return
    if any(source and Path(source).exists() and path.samefile(source) for source in sources):
        why = tr("{path} is the source, or part of a capture that was read, and stays as it is.")
        raise _occupied(why, path)
    suffix = suffix_of(path, OWN_SUFFIXES)
    if is_own(path, suffix):
        return
    if suffix == ".ipynb":
        why = tr("{path} is a notebook with cells that no export wrote, and stays as it is.")
    elif _is_capture(path, suffix):
        why = tr("{path} is part of a capture, and stays as it is.")
    else:
        why = tr(
            "{path} was not written by asc_notebook, so it is part of a capture or other work, and "
            "stays as it is."
        )
    raise _occupied(why, path)


def check_profile_target(path: Path, data: ProfileData, overwrite: bool) -> None:
    """Also refuse an earlier profile of ours, if `data` cannot be a rerun of what wrote it."""
    check_target(path, [data.opened_from, data.info["source"]], overwrite)
    suffix = suffix_of(path, OWN_SUFFIXES)
    if overwrite or suffix not in _LOADABLE or not _holds_something(path):
        return
    start = start_of(path, suffix)
    if origin := copy_mark(data, suffix):
        if f'"copy_of":"{origin}"'.encode() not in start:
            why = tr("{path} holds a profile that was not made from {source}, and stays as it is.")
            raise _occupied(why, path, source=data.opened_from)
    elif b'"live":true' in start and not data.info["live"]:
        why = tr("{path} holds a recording, which no capture can bring back, and stays as it is.")
        raise _occupied(why, path)


def copy_mark(data: ProfileData, suffix: str) -> str | None:
    """The mark by which a copy says which of our own files `data` was loaded from.

    It is None if `data` came from anything else, or from a format that holds more than `suffix`.
    It is a checksum of the file's name, because a redacted copy carries it too.
    """
    source, formats = data.opened_from, _LOADABLE[_LOADABLE.index(suffix) :]
    if not (source and source.is_file() and any(is_own(source, known) for known in formats)):
        return None
    return hashlib.sha256(os.fsencode(source.name)).hexdigest()[:8]


def _is_capture(path: Path, suffix: str) -> bool:
    if suffix != ".csv":
        return bool(_TRACE.search(start_of(path, suffix)))
    try:
        return bool(run_of_file(path))
    except CaptureError:
        return False


def _holds_something(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > _PLACEHOLDER_BYTES


def _occupied(why: str, path: Path, **values: object) -> FileExistsError:
    ways = tr("Choose another name, or replace it with overwrite=True or --force.")
    return refusal(FileExistsError(prose(why.format(path=path, **values), ways)))
