"""Files that are in no profiler's layout, known by their content."""

from pathlib import Path

from asc_notebook.common.errors import CaptureError
from asc_notebook.common.messages import tr
from asc_notebook.read import database
from asc_notebook.read.ascend import run_info
from asc_notebook.read.database import analysis
from asc_notebook.read.format_types import TRACE, Content
from asc_notebook.read.formats import FILE_FORMATS
from asc_notebook.read.layouts import strays
from asc_notebook.read.layouts.run import Run, children
from asc_notebook.tables.recording_notes import NOTES_FILE


def find(folder: Path) -> list[Run]:
    """Return the runs that the files directly in the folder make up, broken ones included."""
    survey = strays.survey(children(folder), FILE_FORMATS)
    runs = whole_runs(survey)
    runs += [Run(file, {}, fault=fault) for file, fault in survey.faults.items()]
    parts = strays.StrayFiles({f: c for f, c in survey.found.items() if not c.is_whole_run}, {})
    if not (by_format := parts.by_format()):
        return runs
    fullest, files = next(iter(by_format.items()))
    if len(strays.distinct(files)) == 1 and (len(by_format) > 1 or fullest != TRACE):
        notes = [path for path in [folder / NOTES_FILE] if path.is_file() and not runs]
        found = [Run(folder, {run_info.NOTES: notes})]
        strays.complete(found[0], parts)
    else:
        # Each file of the fullest format is a run, and nothing tells whose the other files are.
        found = [_run(file, parts.found.pop(file)) for file in files]
        for run in found:
            strays.complete(run, parts, may_adopt=False)
        found[0].unclaimed = sorted(parts.found)
    for run in found:
        run.is_incidental = fullest != TRACE
    return runs + [run for run in found if run.is_parsed]


def whole_runs(survey: strays.StrayFiles) -> list[Run]:
    return [_run(file, content) for file, content in survey.found.items() if content.is_whole_run]


def run_of_file(file: Path) -> Run:
    """Return the run of a file that the user names. Raises CaptureError if it is no capture."""
    content = strays.identify(file, FILE_FORMATS)
    if content is None:
        message = tr(
            "{file} is not a capture: it is neither a trace, a database nor a table of kernels, "
            "operators, steps or memory. A table of kernels needs a name, a start time and a "
            "duration. Give the capture's folder, or its trace_view.json, kernel_details.csv or "
            "op_summary file."
        )
        raise CaptureError(message.format(file=file))
    if content.kind.refusal_if_alone:
        raise CaptureError(content.kind.refusal_if_alone.format(file=file))
    run = _run(file, content)
    if content.kind == database.EXPORT and (beside := file.with_name("analysis.db")).is_file():
        run.files[analysis.FORMAT] = [beside]
    return run


def _run(file: Path, content: Content) -> Run:
    run = Run(file, {content.kind: [file]}, rank=content.rank)
    # vLLM records its front end beside its workers, and often last, so it would pass as the newest.
    run.is_incidental = ".async_llm." in file.name
    if content.kind == TRACE and (notes := file.with_name(NOTES_FILE)).is_file():
        run.files[run_info.NOTES] = [notes]
    return run
