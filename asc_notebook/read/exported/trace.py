"""The traces that `export` writes."""

import msgspec
import numpy as np
import pandas as pd

from asc_notebook.algorithms import categoricals
from asc_notebook.algorithms.intervals import bounds, timed
from asc_notebook.common.errors import CaptureError
from asc_notebook.common.messages import tr
from asc_notebook.read import trace_tables
from asc_notebook.read.ascend.sampled import read_counters
from asc_notebook.read.decode.trace.columns import Trace
from asc_notebook.read.kineto.trace import is_nccl
from asc_notebook.read.reading import Reading
from asc_notebook.read.trace_tables import LaneMeaning
from asc_notebook.tables.capture import LAUNCHES, STEP_RANGES, Capture
from asc_notebook.tables.exported import TRACE_KEY, TRACE_VERSION, TraceNotes, check_info
from asc_notebook.tables.profile_data import new_info
from asc_notebook.tables.schema import KERNELS, STEPS, Category


def recognises(trace: Trace) -> bool:
    return TRACE_KEY in (trace.header or {})


def read(trace: Trace, reading: Reading) -> Capture:
    header = trace.header or {}
    notes = _notes(trace, reading)
    tracks = [notes.tracks.get(lane.tid, (lane.pid, lane.tid, -1)) for lane in trace.lanes]
    meanings = [
        LaneMeaning(lane.cat if lane.cat in Category.ALL else Category.OTHER, process, thread)
        for lane, (process, thread, _) in zip(trace.lanes, tracks, strict=True)
    ]
    spans = trace_tables.spans_table(trace, meanings)
    spans["thread_id"] = np.array([track[2] for track in tracks], "int64")[
        trace.spans.lane.to_numpy()
    ]
    info, kernels = new_info(**notes.info), _kernels(trace, spans)
    try:
        steps = _steps(notes, header.get("baseTimeNanoseconds", 0))
        kernels["step"] = _kernel_steps(notes, len(kernels))
    except (ValueError, TypeError, OverflowError) as error:
        raise _damaged(trace, error) from None
    reading.problems.info(
        tr(
            "An exported trace holds spans, launches and samples. For counters, lines and memory "
            "blocks as well, open the capture or a .npuprof file."
        ),
        trace.file,
    )
    capture = Capture(
        info=info,
        problems=reading.problems,
        spans=spans,
        op_details=trace_tables.op_details(trace),
        launches=_launches(trace, spans),
        traced_kernels=kernels,
        # Other profiles mark their steps among the operators, or not at all.
        step_ranges=STEP_RANGES.conform(timed(steps if info["live"] else steps[:0])),
        settled_steps=steps,
        counters=read_counters(trace, set()),
    )
    if len(kernels) < (exported := sum(count for _, count in notes.kernel_steps)):
        capture.doubt(
            "time",
            tr("The trace holds {count:,} of the {exported:,} kernels that were exported.").format(
                count=len(kernels), exported=exported
            ),
            tr("Export or copy it again."),
        )
    return capture


def _notes(trace: Trace, reading: Reading) -> TraceNotes:
    recorded = (trace.header or {})[TRACE_KEY]
    version = recorded.get("format_version") if isinstance(recorded, dict) else None
    if isinstance(version, int) and version > TRACE_VERSION:
        raise CaptureError(
            tr("{file} was exported by a newer asc_notebook. Upgrade to open it.").format(
                file=trace.file
            )
        )
    try:
        notes = msgspec.convert(recorded, TraceNotes)
        check_info(notes.info, trace.file, reading.limits)
    except msgspec.ValidationError as error:
        raise _damaged(trace, error) from None
    return notes


def _damaged(trace: Trace, cause: object) -> CaptureError:
    return CaptureError(
        tr("{file} has a damaged header ({cause}). Export it again.").format(
            file=trace.file, cause=cause
        )
    )


def _steps(notes: TraceNotes, origin_ns: int) -> pd.DataFrame:
    columns = {name: pd.array(values, "Int64") for name, values in notes.steps.items()}
    steps = STEPS.conform(pd.DataFrame(columns))
    return steps.assign(**{name: steps[name] + origin_ns for name in steps if "start" in name})


def _kernel_steps(notes: TraceNotes, kernel_count: int) -> pd.arrays.IntegerArray:
    """A trace that was cut short has fewer kernels."""
    ends = np.cumsum([count for _, count in notes.kernel_steps])
    steps = pd.array([*(step for step, _ in notes.kernel_steps), None], "Int64")
    return steps[np.searchsorted(ends, np.arange(kernel_count), "right")]


def _launches(trace: Trace, spans: pd.DataFrame) -> pd.DataFrame:
    args = trace.task_args[trace.task_args.correlation.between(0, len(spans) - 1)]
    ops = spans.iloc[args.correlation.to_numpy()]
    start, end = bounds(ops)
    columns = {"span": args.span.to_numpy(), "thread_id": ops.thread_id.to_numpy()}
    return LAUNCHES.conform(pd.DataFrame({**columns, "start_ns": start, "end_ns": end}))


def _kernels(trace: Trace, spans: pd.DataFrame) -> pd.DataFrame:
    kernels = spans[spans.category == Category.KERNEL]
    args = trace.task_args.set_index("span").loc[kernels.index]
    stream = categoricals.rewrite(kernels.thread, lambda thread: thread.removeprefix("Stream "))
    core = categoricals.from_codes(args.kind.to_numpy(), (kind[0] for kind in trace.task_kinds))
    return KERNELS.conform(
        kernels[["name", "start_ns", "duration_ns"]].assign(
            type=categoricals.from_codes(
                args.op_type.to_numpy(), (name or None for name in trace.names)
            ),
            core=core,
            stream=pd.to_numeric(stream.astype(object), errors="coerce"),
            is_communication=(core == "COMMUNICATION")
            | (kernels.process == "Communication")
            | categoricals.where(kernels.name, is_nccl),
        )
    )
