"""Reads the files of one run into raw tables."""

from pathlib import Path

import msgspec

from asc_notebook.common.errors import CaptureError
from asc_notebook.common.messages import tr
from asc_notebook.read import database
from asc_notebook.read.ascend import tables, timeline
from asc_notebook.read.decode.json_document import read_object
from asc_notebook.read.decode.trace.columns import read_trace
from asc_notebook.read.exported import trace as exported_trace
from asc_notebook.read.kineto import execution_trace
from asc_notebook.read.kineto import trace as kineto
from asc_notebook.read.layouts.run import Role, Run
from asc_notebook.read.reading import Reading
from asc_notebook.tables.capture import Capture
from asc_notebook.tables.profile_data import new_info
from asc_notebook.tables.recording_notes import DATAFLOW_FILE, RecordingNotes


def read_run(run: Run, reading: Reading) -> Capture:
    reading.problems.extend(run.problems)
    capture = Capture(new_info("npu"), reading.problems)
    if run[Role.TRACE]:
        with reading.dispensable(run[Role.TRACE][0]):
            capture = _read_traces(capture, run[Role.TRACE], reading)
    for file in run[Role.DATABASE] if capture.spans.empty else ():
        with reading.dispensable(file):
            capture = database.read(file, reading)
    if capture.info["backend"] == "npu":
        tables.fill(capture, run, reading)
        only_device = run.devices[0] if len(run.devices) == 1 else None
        known = (reading.device, only_device, capture.info["device"])
        capture.info["device"] = next((device for device in known if device is not None), None)
    for file in run[Role.NOTES]:
        with reading.dispensable(file):
            capture.notes = _read_notes(file, reading)
        if (dataflow := file.with_name(DATAFLOW_FILE)).exists():
            with reading.dispensable(dataflow):
                capture.tensor_calls = execution_trace.read_calls(dataflow, reading)
    if _is_blank(capture) and (reading.failures or capture.notes is None):
        if reading.failures:
            raise reading.failures[0]
        raise CaptureError(
            tr("{root} holds no events and no rows. Record it again.").format(root=run.root)
        )
    tables.describe(capture, run, reading)
    if capture.info["rank"] is None:
        capture.info["rank"] = run.rank
    capture.cut_short = {
        role.name.lower() for role, files in run.files.items() if reading.cut_files & {*files}
    }
    return capture


def _read_traces(capture: Capture, files: list[Path], reading: Reading) -> Capture:
    trace = read_trace(files, reading)
    if exported_trace.recognises(trace):
        return exported_trace.read(trace, reading)
    if timeline.recognises(trace):
        timeline.fill(capture, trace, reading)
        return capture
    if kineto.recognises(trace):
        return kineto.read(trace, reading)
    if trace.spans.empty:
        raise CaptureError(
            tr(
                "{files} holds no whole trace event: it is cut short, corrupt or another kind of "
                "JSON. Export or copy the trace again."
            ).format(files=files[0])
        )
    raise CaptureError(
        tr(
            "{files} is a trace, but not one from torch_npu, msprof or torch.profiler. Perfetto "
            "can open it."
        ).format(files=files[0])
    )


def _read_notes(file: Path, reading: Reading) -> RecordingNotes:
    try:
        return msgspec.convert(read_object(file, reading), RecordingNotes)
    except msgspec.ValidationError as error:
        raise CaptureError(
            tr("{file} is damaged ({error}).").format(file=file, error=error)
        ) from None


def _is_blank(capture: Capture) -> bool:
    content = (
        *(capture.spans, capture.listed_kernels, capture.listed_steps, capture.listed_ops),
        *(capture.collectives, capture.memory, capture.allocations, capture.counters),
        *(capture.api_totals, capture.type_totals),
    )
    return all(table is None or table.empty for table in content)
