"""Which host operator ran while the device had nothing to do."""

import numpy as np
import pandas as pd

from asc_notebook.algorithms.forest import Integers, sum_into
from asc_notebook.algorithms.intervals import bounds, timed
from asc_notebook.analysis.profile.operation_names import is_step
from asc_notebook.tables.profile_data import ProfileData


def idle_by_operator(data: ProfileData, steps: pd.DataFrame) -> tuple[Integers, int]:
    """The idle time of these steps within each operator, and that outside them all.

    Each instant counts once, for the operator that started last on any thread. Without a device
    the whole step is idle, and on one thread this is each operator's self time.
    """
    ops = data.ops
    kernels = timed(data.kernels[["start_ns", "duration_ns"]])
    if len(data.kernels) and kernels.empty:
        return np.zeros(len(ops), "int64"), int(steps.idle_ns.sum())
    is_timed = ops.start_ns.notna() & ops.duration_ns.notna()
    chosen = np.flatnonzero(is_timed & ~is_step(ops.name))
    timed_ops = ops[["start_ns", "duration_ns"]].iloc[chosen]
    spans = [bounds(table) for table in (timed_ops, kernels, timed(steps))]
    edges = np.unique(np.concatenate([times for span in spans for times in span]))
    op, kernel, step = (
        _last_covering(edges.searchsorted(start), edges.searchsorted(end), len(edges))[:-1]
        for start, end in spans
    )
    idle_ns = np.diff(edges) * ((step >= 0) & (kernel < 0))
    within = np.zeros(len(ops), "int64")
    within[chosen] = sum_into(op, idle_ns, len(chosen))
    return within, int(idle_ns[op < 0].sum())


def _last_covering(first: Integers, after: Integers, size: int) -> Integers:
    """For each position, the last of the ranges that covers it, or -1.

    A range is two overlapping blocks of a power of two, and blocks are halved down to one position.
    """
    found = np.full(size, -1)
    level = np.frexp(np.maximum(after - first, 0))[1] - 1
    for power in range(level.max(initial=-1), -1, -1):
        width, ranges = 1 << power, np.flatnonzero(level == power)
        found[width:] = np.maximum(found[width:], found[:-width])
        np.maximum.at(found, first[ranges], ranges)
        np.maximum.at(found, after[ranges] - width, ranges)
    return found
