"""The traces that `export` writes."""

from typing import Any

import msgspec
import numpy as np
import pandas as pd

from asc_notebook.algorithms import categoricals
from asc_notebook.algorithms.intervals import bounds, timed
from asc_notebook.common.errors import CaptureError
from asc_notebook.common.messages import tr
from asc_notebook.common.retelling import with_doubts_retold
from asc_notebook.read import trace_tables
from asc_notebook.read.decode.trace.columns import Trace
from asc_notebook.read.format_types import TraceFormat
from asc_notebook.read.kineto.trace import is_nccl
from asc_notebook.read.reading import Reading
from asc_notebook.read.trace_tables import LaneMeaning, read_counters
from asc_notebook.tables.capture import STEP_RANGES, Capture
from asc_notebook.tables.exported import TRACE_KEY, TRACE_VERSION, TraceNotes, check_info
from asc_notebook.tables.memory.absence import MEMORY_FILES, NOT_EXPORTED, with_cause
from asc_notebook.tables.profile_data import new_info
from asc_notebook.tables.schema import COLLECTIVES, STEPS, TEXT, Category


def _recognises(trace: Trace) -> bool:
    return TRACE_KEY in (trace.header or {})


def _read(trace: Trace, reading: Reading) -> Capture:
    header = trace.header or {}
    notes = _notes(trace, reading)
    tracks = [notes.tracks.get(lane.tid, (lane.pid, lane.tid, -1)) for lane in trace.lanes]
    meanings = [
        LaneMeaning(lane.cat if lane.cat in Category.ALL else Category.OTHER, process, thread)
        for lane, (process, thread, _) in zip(trace.lanes, tracks, strict=True)
    ]
    spans = trace_tables.spans_table(trace, meanings)
    thread_ids = np.array([thread_id for _, _, thread_id in tracks], "int64")
    spans["thread_id"] = thread_ids[trace.spans.lane.to_numpy()]
    info, kernels = new_info(**notes.info), _kernels(trace, spans)
    try:
        steps = _steps(notes, header.get("baseTimeNanoseconds", 0))
        kernels["step"] = _spread(notes.kernel_steps, 0, "Int64", len(kernels))
        kernels["replayed"] = _spread(notes.kernel_graphs, 0, "boolean", len(kernels))
        kernels["model_id"] = _spread(notes.kernel_graphs, 1, "Int64", len(kernels))
        collectives = kernels[["name", "start_ns", "duration_ns"]].assign(
            group=_spread(notes.kernel_groups, 0, TEXT, len(kernels)),
            parallelism=_spread(notes.kernel_groups, 1, TEXT, len(kernels)),
        )
    except (ValueError, TypeError, OverflowError) as error:
        raise _damaged(trace, error) from None
    message = tr(
        "An exported trace holds spans, launches and samples. For counters, lines and memory "
        "blocks as well, open the capture or a .npuprof file."
    )
    reading.problems.info(message, trace.file)
    # In an export, a task's correlation id is the position of the operator that launched it.
    launched = trace.task_args[trace.task_args.correlation.between(0, len(spans) - 1)]
    capture = Capture(
        info=with_cause(info, MEMORY_FILES, NOT_EXPORTED),
        problems=reading.problems,
        spans=spans,
        op_details=trace_tables.op_details(trace),
        launches=trace_tables.launches_table(spans, launched.span, launched.correlation),
        traced_kernels=kernels,
        collectives=COLLECTIVES.conform(collectives[kernels.is_communication]),
        step_ranges=_host_ranges(steps, info, spans),
        settled_steps=steps,
        counters=read_counters(trace, set()),
    )
    if len(kernels) < (exported := sum(count for _, count in notes.kernel_steps)):
        reason = tr("The trace holds {count:,} of the {exported:,} kernels that were exported.")
        reason = reason.format(count=len(kernels), exported=exported)
        capture.doubt("time", reason, tr("Export or copy it again."))
    return capture


def _notes(trace: Trace, reading: Reading) -> TraceNotes:
    recorded = (trace.header or {})[TRACE_KEY]
    version = recorded.get("format_version") if isinstance(recorded, dict) else None
    if isinstance(version, int) and version > TRACE_VERSION:
        message = tr("{file} was exported by a newer asc_notebook. Upgrade to open it.")
        raise CaptureError(message.format(file=trace.file))
    try:
        notes = msgspec.convert(recorded, TraceNotes)
        check_info(notes.info, trace.file, reading.limits)
        notes.info = with_doubts_retold(notes.info)
    except msgspec.ValidationError as error:
        raise _damaged(trace, error) from None
    return notes


def _damaged(trace: Trace, cause: object) -> CaptureError:
    message = tr("{file} has a damaged header ({cause}). Export it again.")
    return CaptureError(message.format(file=trace.file, cause=cause))


def _steps(notes: TraceNotes, origin_ns: int) -> pd.DataFrame:
    columns = {
        name: pd.array(values, object if name == "kind" else "Int64")
        for name, values in notes.steps.items()
    }
    steps = STEPS.conform(pd.DataFrame(columns))
    return steps.assign(**{name: steps[name] + origin_ns for name in steps if "start" in name})


def _spread(runs: list[Any], field: int, dtype: object, kernel_count: int) -> object:
    """Return each kernel's value. A trace that was cut short has fewer kernels than its notes."""
    ends = np.cumsum([run[-1] for run in runs])
    values = pd.array([*(run[field] for run in runs), None], dtype)
    return values[np.searchsorted(ends, np.arange(kernel_count), "right")]


def _host_ranges(steps: pd.DataFrame, info: dict[str, Any], spans: pd.DataFrame) -> pd.DataFrame:
    """Only a live profile needs these. Others mark their steps among the operators, if at all."""
    ranges = STEP_RANGES.conform(timed(steps if info["live"] else steps[:0]))
    if "part" in info and len(ranges) and len(spans):
        # The step of a part is as long as its work together, which ends later than that.
        ranges.loc[ranges.index[-1], "duration_ns"] = bounds(spans)[1].max() - ranges.start_ns.max()
    return ranges


def _kernels(trace: Trace, spans: pd.DataFrame) -> pd.DataFrame:
    kernels = spans[spans.category == Category.KERNEL]
    args = trace.task_args.set_index("span").loc[kernels.index]
    types = categoricals.from_codes(args.op_type.to_numpy(), (name or None for name in trace.names))
    core = categoricals.from_codes(args.kind.to_numpy(), (k.task_type for k in trace.task_kinds))
    collective = (core == "COMMUNICATION") | (kernels.process == "Communication")
    collective |= categoricals.where(kernels.name, is_nccl)
    return trace_tables.kernels_table(kernels, type=types, core=core, is_communication=collective)


FORMAT = TraceFormat(_recognises, _read)
