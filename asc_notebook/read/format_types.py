"""What an entry in the list of formats is made of. The list itself is in `formats`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from asc_notebook.common.messages import tr
from asc_notebook.read.decode.json_document import may_be_json
from asc_notebook.read.decode.trace.columns import Trace
from asc_notebook.read.reading import Reading, TableReader
from asc_notebook.tables.capture import Capture
from asc_notebook.tables.memory.absence import NO_ROWS, with_cause

# For each column of a table, the names that it goes by.
Columns = tuple[tuple[str, ...], ...]
# A reader gets the capture so far and the run's files of its format, and returns the new capture.
Reader = Callable[[Capture, list[Path], Reading], Capture]

_RANK = re.compile(rb'"distributedInfo"\s*:\s*\{[^{}]*?"rank"\s*:\s*(\d{1,9})')
_EVENT_LIST = re.compile(rb'"traceEvents"\s*:')
_BARE_EVENTS = re.compile(rb'\s*\[\s*\{[^\]]*?"ph"\s*:')


@dataclass(frozen=True)
class FileFormat:
    """One kind of file: how it is recognised, and how it is read.

    A format with neither `header` nor `recognise` is found only by a layout, which knows its name.
    Runs are sent to other processes with their formats, so the functions must not be lambdas.

    name: an id that no other format has.
    noun: what messages call such a file.
    read: adds the files to the capture. It is None where `read_run` does that itself.
    header: the columns that make a CSV file one of this format.
    telling_columns: further columns that tell it from other tables with that header.
    recognise: for text other than CSV, and for SQLite. It gets the file and its first block.
    is_main: such a file is a capture in its own right, even in a folder above other captures.
    is_metadata: such a file only describes a capture, and is read last.
    refusal_if_alone: the error, with `{file}`, for a table that only adds to another.
    """

    name: str
    noun: str = field(default="", compare=False)
    read: Reader | None = None
    header: Columns = ()
    telling_columns: Columns = ()
    recognise: Callable[[Path, bytes], "Content | None"] | None = None
    is_main: bool = False
    is_metadata: bool = False
    refusal_if_alone: str = field(default="", compare=False)

    @property
    def stands_alone(self) -> bool:
        return not (self.is_metadata or self.refusal_if_alone)


FileFormats = Sequence[FileFormat]


class Content(NamedTuple):
    """What the start of a file says about it."""

    kind: FileFormat
    # A file that the user names is tried even if this is false. A search passes it over.
    is_certain: bool = True
    rank: int | None = None
    # No other file belongs to a trace of torch.profiler, or to one that we exported.
    is_whole_run: bool = False


class TraceFormat(NamedTuple):
    """One producer of Chrome traces. Its functions get the trace as decoded columns."""

    recognises: Callable[[Trace], bool]
    read: Callable[[Trace, Reading], Capture]


@dataclass(frozen=True)
class Fills:
    """A reader that sets one table of the Capture, if no earlier format has given it rows.

    table: the name of the Capture's field.
    read: returns the rows of one file.
    unless: if this is true of the capture so far, the files are not needed either.
    """

    table: str
    read: TableReader
    unless: Callable[[Capture], bool] | None = None

    def __call__(self, capture: Capture, files: list[Path], reading: Reading) -> Capture:
        present = getattr(capture, self.table)
        if (present is not None and len(present)) or (self.unless and self.unless(capture)):
            return capture
        rows = reading.joined(files, self.read)
        if rows is None:
            return capture
        info = with_cause(capture.info, [self.table] if rows.empty else [], NO_ROWS)
        return replace(capture, info=info, **{self.table: rows})


def _recognise_trace(file: Path, start: bytes) -> Content | None:
    """Any JSON may be a trace, since a long header can keep the events out of the first block."""
    if not may_be_json(file, start):
        return None
    if _BARE_EVENTS.match(start):
        return Content(TRACE)
    rank = _RANK.search(start)
    is_certain = bool(_EVENT_LIST.search(start)) or ".pt.trace." in file.name
    return Content(TRACE, is_certain, int(rank[1]) if rank else None, is_whole_run=True)


# The file of every TraceFormat. Only its events tell which producer wrote it.
TRACE = FileFormat("trace", tr("trace"), recognise=_recognise_trace, is_main=True)
