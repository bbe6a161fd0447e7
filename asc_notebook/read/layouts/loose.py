"""Files that are in no profiler's layout, known by their content."""

from pathlib import Path

from asc_notebook.common.errors import CaptureError
from asc_notebook.common.messages import tr
from asc_notebook.read.layouts import strays
from asc_notebook.read.layouts.content import Content, identify
from asc_notebook.read.layouts.run import Role, Run, children
from asc_notebook.tables.recording_notes import NOTES_FILE


def find(folder: Path) -> list[Run]:
    survey = strays.survey(children(folder))
    runs = whole_runs(survey)
    runs += [Run(file, {}, fault=fault) for file, fault in survey.faults.items()]
    parts = strays.StrayFiles({f: c for f, c in survey.found.items() if not c.is_whole_run})
    if not (by_role := parts.by_role()):
        return runs
    role, files = next(iter(by_role.items()))
    if len(strays.distinct(files)) == 1 and (len(by_role) > 1 or role != Role.TRACE):
        notes = [path for path in [folder / NOTES_FILE] if path.is_file() and not runs]
        found = [Run(folder, {Role.NOTES: notes})]
        strays.complete(found[0], parts)
    else:
        # Nothing tells which of the other files belong to which of these.
        found = [_run(file, parts.found.pop(file)) for file in files]
        for run in found:
            strays.complete(run, parts, may_adopt=False)
        found[0].unclaimed = list(parts.found)
    for run in found:
        run.is_incidental = role != Role.TRACE
    return runs + [run for run in found if run.is_parsed]


def whole_runs(survey: strays.StrayFiles) -> list[Run]:
    return [_run(file, content) for file, content in survey.found.items() if content.is_whole_run]


def run_of_file(file: Path) -> Run:
    content = identify(file)
    if content is None:
        raise CaptureError(
            tr(
                "{file} is not a capture: it is neither a trace, a database nor a table of "
                "kernels, operators, steps or memory. A table of kernels needs a name, a start "
                "time and a duration. Give the capture's folder, or its trace_view.json, "
                "kernel_details.csv or op_summary file."
            ).format(file=file)
        )
    if content.role == Role.L2:
        raise CaptureError(
            tr(
                "{file} holds cache hit rates without times, which only add to a kernel table. "
                "Give the folder that holds both."
            ).format(file=file)
        )
    run = _run(file, content)
    if content.role == Role.DATABASE and (beside := file.with_name("analysis.db")).is_file():
        run.files[Role.ANALYSIS_DATABASE] = [beside]
    return run


def _run(file: Path, content: Content) -> Run:
    run = Run(file, {content.role: [file]}, rank=content.rank)
    # vLLM records its front end beside its workers, and often last.
    run.is_incidental = ".async_llm." in file.name
    if content.role == Role.TRACE and (notes := file.with_name(NOTES_FILE)).is_file():
        run.files[Role.NOTES] = [notes]
    return run
