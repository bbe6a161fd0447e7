"""One process's capture as a set of files, each with its format."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from asc_notebook.read.format_types import FileFormat, FileFormats
from asc_notebook.tables.problems import Problems

_TIME_IN_NAME = re.compile(r"(?<![A-Za-z\d])\d{10,19}(?![A-Za-z\d])")


@dataclass(eq=False)
class Run:
    """The files of one capture, as a search found them.

    root: the folder or the single file that a user would name to open it.
    files: by format. Several files of one format are slices, in order.
    devices: those that the folders' names tell, if any.
    parse_command: the command that parses the raw data, if the folder has any.
    fault: why something that looks like a run cannot be read.
    is_incidental: its files are of a kind that is often copied out of a capture, so it is opened
        only where there is no proper one.
    unclaimed: in a folder's first run, the files there that could belong to any of its runs.
    """

    root: Path
    files: dict[FileFormat, list[Path]]
    rank: int | None = None
    devices: tuple[int, ...] = ()
    parse_command: str | None = None
    problems: Problems = field(default_factory=Problems)
    fault: str | None = None
    is_incidental: bool = False
    unclaimed: list[Path] = field(default_factory=list)

    def __getitem__(self, kind: FileFormat) -> list[Path]:
        return self.files.get(kind, [])

    @property
    def has_main_file(self) -> bool:
        return any(files for kind, files in self.files.items() if kind.is_main)

    @property
    def all_files(self) -> list[Path]:
        return [file for files in self.files.values() for file in files]

    @property
    def is_parsed(self) -> bool:
        """Whether it has figures to read, and not just raw data or a description."""
        return any(files for kind, files in self.files.items() if kind.stands_alone)

    @property
    def recorded_at(self) -> float:
        """Seconds since 1970. A time in the name is preferred, since copying changes a file's."""
        for digits in reversed(_TIME_IN_NAME.findall(self.root.name)):
            if not digits.startswith("20"):
                return float(f"{digits[:10]}.{digits[10:]}0")
            with suppress(ValueError):
                return datetime.strptime(digits[:17].ljust(17, "0"), "%Y%m%d%H%M%S%f").timestamp()
        return self.root.stat().st_mtime


class Layout(NamedTuple):
    """One way in which a profiler arranges its files, as an entry in the list of formats.

    `find` returns the runs in a folder, or none if the folder is not of this layout. It also gets
    all file formats, with which `strays` can identify the files that it does not know by name.
    """

    find: Callable[[Path, FileFormats], list[Run]]


def children(folder: Path) -> list[Path]:
    """Return a folder's entries, without the hidden ones that archivers and editors add."""
    if not folder.is_dir():
        return []
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))
