"""The files of a folder that no layout knows by name. Each is used, or named in `problems`."""

import filecmp
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from asc_notebook.common.errors import CaptureError
from asc_notebook.common.messages import printable, tr
from asc_notebook.common.units import listed
from asc_notebook.read.archives import ARCHIVE_SUFFIXES
from asc_notebook.read.decode.compression import plain_name
from asc_notebook.read.layouts.content import Content, OwnExportError, identify, start_of
from asc_notebook.read.layouts.run import Role, Run

NOUNS = {
    Role.TRACE: "trace",
    Role.DATABASE: "database",
    Role.KERNELS: "kernel table",
    Role.TASKS: "task table",
    Role.TYPES: tr("table of kernel types"),
    Role.OPS: "operator table",
    Role.STEPS: "step table",
    Role.MEMORY: "memory table",
    Role.ALLOCATIONS: "allocation table",
    Role.COMMUNICATION: tr("list of collectives"),
    Role.ANALYSIS_DATABASE: "analysis database",
    Role.API: "API table",
    Role.HBM: "HBM table",
    Role.L2: "L2 cache table",
}
# Looking into every picture of a data set would take minutes.
_MAY_BE_DATA = re.compile(r"\.(csv|tsv|txt|json|db|sqlite3?|xlsx?)(\.\w+)?$|^[^.]*$", re.I)
_NAMED_AS_CAPTURE = re.compile(
    r"kernel_details|op_summary|(op|api)_statistic|operator_(details|memory)|memory_record"
    r"|step_trace_time|ascend_\w+_profiler|^msprof.*\.(db|json)|trace.*\.json",
    re.IGNORECASE,
)
# `packed_files` names the archives. The others are our own exports, or part of a database.
_PASSED_OVER = (
    *ARCHIVE_SUFFIXES,
    ".7z",
    ".rar",
    ".zst",
    ".lz4",
    ".npuprof",
    ".html",
    "-wal",
    "-shm",
)


@dataclass
class StrayFiles:
    found: dict[Path, Content] = field(default_factory=dict)
    # Why each file that looks like capture data cannot be used.
    faults: dict[Path, str] = field(default_factory=dict)

    def by_role(self) -> dict[Role, list[Path]]:
        """The parts of Ascend captures, the most important kind first."""
        files: defaultdict[Role, list[Path]] = defaultdict(list)
        for file, content in self.found.items():
            if not content.is_whole_run:
                files[content.role].append(file)
        return {role: files[role] for role in NOUNS if role in files}


def survey(entries: Iterable[Path]) -> StrayFiles:
    result, faults = StrayFiles(), {}
    for file in entries:
        name = file.name.lower()
        if _MAY_BE_DATA.search(name) and not name.endswith(_PASSED_OVER) and file.is_file():
            try:
                if (content := identify(file)) and content.is_certain:
                    result.found[file] = content
                elif fault := _why_unusable(file, content):
                    faults[file] = fault
            except OwnExportError:
                continue
            except CaptureError as error:
                faults[file] = str(error)
            except OSError as error:
                faults[file] = tr("{file} cannot be read: {strerror}.").format(
                    file=file, strerror=error.strerror or error
                )
    # A broken file tells nothing of itself, but its name or its neighbours may.
    has_trace = any(content.role == Role.TRACE for content in result.found.values())
    for file, fault in faults.items():
        if _NAMED_AS_CAPTURE.search(file.name) or (has_trace and ".json" in file.name.lower()):
            result.faults[file] = fault
    return result


def _why_unusable(file: Path, content: Content | None) -> str | None:
    if content is None:
        return tr("{file} has no header row of the profiler's tables. Export it again.").format(
            file=file
        )
    if content.role == Role.TRACE:
        start = start_of(file).strip()
        is_json = start.startswith((b"[", b"{"))
        if not is_json or (b'"schemaVersion"' in start[:100] and not start.endswith(b"}")):
            return tr("{file} is cut short or corrupt. Export or copy it again.").format(file=file)
    return None


def complete(run: Run, strays: StrayFiles, *, may_adopt: bool = True) -> None:
    """Give the run the files that it lacks, where there is one candidate, and name all others."""
    for role, files in strays.by_role().items():
        noun, candidates = NOUNS[role], distinct(files)
        if not run[role] and may_adopt and len(candidates) == 1:
            run.files[role] = candidates
            if run.rank is None:
                run.rank = strays.found[candidates[0]].rank
            run.problems.info(
                tr("By its content, this is the capture's {noun}.").format(noun=noun), candidates[0]
            )
        unread = [file for file in files if file not in run[role]]
        if not unread:
            continue
        names = listed([file.name for file in unread])
        if not run[role]:
            run.problems.warning(
                tr(
                    "Not read: {names}. Each could be the capture's {noun}. Give the path of one, "
                    "or keep each capture's files in a folder of their own."
                ).format(names=names, noun=noun)
            )
        elif len(distinct([*run[role], *unread])) == len(run[role]):
            run.problems.info(
                tr("Not read: {names}, the same {noun} as {name}.").format(
                    names=names, noun=noun, name=run[role][0].name
                )
            )
        else:
            run.problems.warning(
                tr(
                    "Not read: {names}. The capture's {noun} was taken from {name}; give the path "
                    "of another to open that."
                ).format(names=names, noun=noun, name=run[role][0].name)
            )
    for file, fault in strays.faults.items():
        run.problems.warning(
            tr("Left out: {replace}").format(
                replace=printable(fault).replace(printable(file), file.name)
            ),
            file,
        )
    for file, content in strays.found.items():
        if content.is_whole_run:
            run.problems.info(tr("This trace is a run of its own; give its path to open it."), file)


def distinct(files: list[Path]) -> list[Path]:
    """Without copies, and without the compressed form of a file."""
    kept: list[Path] = []
    for file in sorted(files, key=lambda file: len(file.name)):
        plain = file.with_name(plain_name(file.name))
        if not any(plain == other or filecmp.cmp(file, other, shallow=False) for other in kept):
            kept.append(file)
    return kept
