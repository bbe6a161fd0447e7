"""Files that no layout knows by name. Each is identified by content and used, or else reported."""

import filecmp
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from asc_notebook.common.errors import CaptureError, is_of_own_export, own_export, unreadable
from asc_notebook.common.messages import printable, tr
from asc_notebook.common.units import listed
from asc_notebook.read.archives import ARCHIVE_SUFFIXES
from asc_notebook.read.decode.blocks import text_blocks
from asc_notebook.read.decode.compression import plain_name, stored_blocks
from asc_notebook.read.decode.csv_layout import find_header, has_columns, key
from asc_notebook.read.decode.sqlite import MAGIC
from asc_notebook.read.format_types import TRACE, Content, FileFormat, FileFormats
from asc_notebook.read.layouts.run import Run
from asc_notebook.read.reading import Reading
from asc_notebook.tables.exported import KERNEL_FORMAT, SUMMARY_FORMAT

_EXPORTED_TABLE = re.compile(rb"\W*(kernel|op),name,[\w,]*start_ns,")
# Looking into every picture of a data set would take minutes.
_MAY_BE_DATA = re.compile(r"\.(csv|tsv|txt|json|db|sqlite3?|xlsx?)(\.\w+)?$|^[^.]*$", re.I)
_NAMED_AS_CAPTURE = re.compile(
    r"kernel_details|op_summary|(op|api)_statistic|operator_(details|memory)|memory_record"
    r"|step_trace_time|ascend_\w+_profiler|^msprof.*\.(db|json)|trace.*\.json",
    re.IGNORECASE,
)
# `archives` points out the packed files. The others are our own exports, or part of a database.
_PACKED = (*ARCHIVE_SUFFIXES, ".7z", ".rar", ".zst", ".lz4")
_PASSED_OVER = (*_PACKED, ".npuprof", ".html", "-wal", "-shm")


def identify(file: Path, formats: FileFormats) -> Content | None:
    """Return the first format that is certain of the file, or else the first that would try it.

    Return None for text of another kind. Raises CaptureError if the file is unreadable.
    """
    start = _first_block(file)
    if SUMMARY_FORMAT.encode() in start[:100]:
        message = tr(
            "{file} is an exported summary, which holds totals only. Open the capture or a "
            ".npuprof file for the whole profile."
        )
        raise own_export(message.format(file=file))
    if KERNEL_FORMAT.encode() in start[:100]:
        message = tr(
            "{file} is the exported summary of one kernel, which `compare` takes as a baseline. "
            "For the card, give `load_kernel` the folder that `msprof op` wrote."
        )
        raise own_export(message.format(file=file))
    if _EXPORTED_TABLE.match(start):
        message = tr(
            "{file} is an exported table, which is meant for spreadsheets and pandas.read_csv. "
            "Open the capture or a .npuprof file for the profile."
        )
        raise own_export(message.format(file=file))
    if not start.lstrip().startswith((b"[", b"{", MAGIC)) and (table := _table(start, formats)):
        return table
    possible = None
    for kind in formats:
        content = kind.recognise(file, start) if kind.recognise else None
        if content and content.is_certain:
            return content
        possible = possible or content
    return possible


def _first_block(file: Path) -> bytes:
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


class StrayFiles(NamedTuple):
    # The files that were identified, with the fullest format first.
    found: dict[Path, Content]
    # Why each file that looks like capture data cannot be used.
    faults: dict[Path, str]

    def by_format(self) -> dict[FileFormat, list[Path]]:
        """Return by format the files that are not a whole run, in the order of `found`."""
        files: defaultdict[FileFormat, list[Path]] = defaultdict(list)
        for file, content in self.found.items():
            if not content.is_whole_run:
                files[content.kind].append(file)
        return files


def survey(entries: Iterable[Path], formats: FileFormats) -> StrayFiles:
    """Identify by their content those of the entries that may be capture data."""
    found, faults = {}, {}
    for file in entries:
        name = file.name.lower()
        if _MAY_BE_DATA.search(name) and not name.endswith(_PASSED_OVER) and file.is_file():
            try:
                if (content := identify(file, formats)) and content.is_certain:
                    found[file] = content
                elif fault := _why_unusable(file, content):
                    faults[file] = fault.format(file=file)
            except CaptureError as error:
                if not is_of_own_export(error):
                    faults[file] = str(error)
            except OSError as error:
                faults[file] = str(unreadable(file, error))
    # A broken file tells nothing of itself, but its name or its neighbours may.
    has_trace = any(content.kind == TRACE for content in found.values())
    for file in list(faults):
        may_be_trace = has_trace and ".json" in file.name.lower()
        if not (may_be_trace or _NAMED_AS_CAPTURE.search(file.name)):
            del faults[file]
    order = sorted(formats, key=lambda kind: not kind.stands_alone)
    return StrayFiles(dict(sorted(found.items(), key=lambda f: order.index(f[1].kind))), faults)


def _why_unusable(file: Path, content: Content | None) -> str | None:
    """Return a message with `{file}`, or None for a sound file of some other kind."""
    if content is None:
        return tr("{file} has no header row of the profiler's tables. Export it again.")
    if content.kind == TRACE:
        start = _first_block(file).strip()
        is_json = start.startswith((b"[", b"{"))
        if not is_json or (b'"schemaVersion"' in start[:100] and not start.endswith(b"}")):
            return tr("{file} is cut short or corrupt. Export or copy it again.")
    return None


def complete(run: Run, strays: StrayFiles, *, may_adopt: bool = True) -> None:
    """Give the run the files that it lacks, where there is one candidate, and name all others."""
    for kind, files in strays.by_format().items():
        candidates = distinct(files)
        if not run[kind] and may_adopt and len(candidates) == 1:
            run.files[kind] = candidates
            if run.rank is None:
                run.rank = strays.found[candidates[0]].rank
            message = tr("By its content, this is the capture's {noun}.")
            run.problems.info(message.format(noun=kind.noun), candidates[0])
        if unread := [file for file in files if file not in run[kind]]:
            _report_unread(run, kind, unread)
    for file, fault in strays.faults.items():
        cause = printable(fault).replace(printable(file), file.name)
        run.problems.warning(tr("Left out: {cause}").format(cause=cause), file)
    for file, content in strays.found.items():
        if content.is_whole_run:
            run.problems.info(tr("This trace is a run of its own; give its path to open it."), file)


def _report_unread(run: Run, kind: FileFormat, unread: list[Path]) -> None:
    used, report = run[kind], run.problems.warning
    if not used:
        message = tr(
            "Not read: {names}. Each could be the capture's {noun}. Give the path of one, or keep "
            "each capture's files in a folder of their own."
        )
    elif len(distinct([*used, *unread])) == len(used):
        message, report = tr("Not read: {names}, the same {noun} as {used}."), run.problems.info
    else:
        message = tr(
            "Not read: {names}. The capture's {noun} was taken from {used}; give the path of "
            "another to open that."
        )
    names = listed([file.name for file in unread])
    report(message.format(names=names, noun=kind.noun, used=used and used[0].name))


def distinct(files: list[Path]) -> list[Path]:
    """Return the files without their copies, and without the compressed form of one."""
    kept: list[Path] = []
    for file in sorted(files, key=lambda file: len(file.name)):
        plain = file.with_name(plain_name(file.name))
        if not any(plain == other or filecmp.cmp(file, other, shallow=False) for other in kept):
            kept.append(file)
    return kept
