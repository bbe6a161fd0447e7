"""Finds the archives in a folder, which a search for captures passes over."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from asc_notebook.common.messages import tr
from asc_notebook.read.decode.compression import MAGIC_BYTES, unpacking_hint

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
# Keeps a mistaken path such as a home folder from being searched for minutes.
_MOST_ENTRIES = 5000
_CAPTURE_NAME = re.compile(r"\.(json|csv|db|npuprof)\.\w+$|_ascend_(pt|ms)|^PROF_|^rank[-_]?\d")


def packed_in(folder: Path, only_captures: bool) -> Iterator[tuple[Path, str]]:
    """Each archive that has not been unpacked beside itself, with what to do about it."""
    for file in islice(_entries(folder), _MOST_ENTRIES):
        if only_captures and not _CAPTURE_NAME.search(file.name):
            continue
        hint = unpacking_hint(file, start := start_of(file, MAGIC_BYTES))
        if start and not hint and file.name.lower().endswith(ARCHIVE_SUFFIXES):
            hint = tr(
                "{file} is an archive, which opens only by its own path or once it is unpacked."
            ).format(file=file)
        unpacked = re.sub(r"(\.tar)?\.\w+$", "", file.name)
        if hint and (unpacked == file.name or not (file.parent / unpacked).exists()):
            yield file, hint


def start_of(file: Path, size: int) -> bytes:
    """Empty for whatever is not a readable file."""
    try:
        if not file.is_file():
            return b""
        with file.open("rb") as content:
            return content.read(size)
    except OSError:
        return b""


def _entries(folder: Path) -> Iterator[Path]:
    """The nearest first."""
    pending = [folder]
    for inner in pending:
        try:
            with os.scandir(inner) as listing:
                entries = sorted(islice(listing, _MOST_ENTRIES), key=lambda entry: entry.name)
        except OSError:
            continue
        for entry in entries:
            if not entry.name.startswith("."):
                yield Path(entry.path)
                if entry.is_dir(follow_symlinks=False):
                    pending.append(Path(entry.path))
