"""The spans that a timeline shows, and the stretch of time that holds the profiled work."""

import numpy as np
import pandas as pd

from asc_notebook.algorithms import categoricals
from asc_notebook.algorithms.intervals import bounds, timed
from asc_notebook.analysis.timeline.scopes import scope_spans
from asc_notebook.tables import schema
from asc_notebook.tables.profile_data import ProfileData
from asc_notebook.tables.schema import STEP_RANGE, TEXT, Category

COMMUNICATION = "Communication"


def drawn_spans(data: ProfileData) -> pd.DataFrame:
    """The events and the modules, less the ranges of steps, which are drawn as marks."""
    events = timed(data.events)
    is_step = categoricals.where(events.name, lambda name: name.startswith(STEP_RANGE))
    events = events[~is_step] if is_step.any() else events
    parts = [events, scope_spans(data)]
    if events.kernel.isna().all():
        parts.append(_as_events(timed(data.kernels)))
    return categoricals.concat([part for part in parts if len(part)] or [events])


def _as_events(kernels: pd.DataFrame) -> pd.DataFrame:
    """The kernel table says when and where each kernel ran, so it can stand in for a trace."""
    stream = ("Stream " + kernels.stream.astype(TEXT)).fillna("Kernels")
    columns = {
        "name": kernels.name,
        "category": Category.KERNEL,
        "process": np.where(kernels.is_communication, COMMUNICATION, "Device"),
        "thread": stream.mask(kernels.is_communication & kernels.stream.isna(), "Collectives"),
        "start_ns": kernels.start_ns,
        "duration_ns": kernels.duration_ns,
        "kernel": kernels.index,
        "launched_by": kernels.op,
    }
    return schema.EVENTS.conform(pd.DataFrame(columns).reset_index(drop=True))


def extent(*tables: pd.DataFrame) -> tuple[int, int] | None:
    """From the first start to the last end of the rows that have times."""
    edges = [bounds(timed(table[["start_ns", "duration_ns"]])) for table in tables]
    edges = [(start, end) for start, end in edges if len(start)]
    if not edges:
        return None
    first = min(int(start.min()) for start, _ in edges)
    return first, max(first + 1, *(int(end.max()) for _, end in edges))


def work_window(data: ProfileData) -> tuple[int, int]:
    """Runtime calls and samples begin and end with the profiler, well outside the work."""
    is_step = data.ops.name.str.startswith(STEP_RANGE).fillna(False).to_numpy(bool)
    operators = data.ops.loc[~is_step, ["start_ns", "duration_ns"]]
    samples = pd.DataFrame({"start_ns": data.memory.time_ns, "duration_ns": 0})
    lines = data.events[data.events.category == Category.LINE]
    work = extent(operators, data.kernels, lines)
    return work or extent(data.events) or extent(samples) or (0, 1)
