"""Decides which device tasks of an unfamiliar type are kernels."""

import numpy as np
import pandas as pd

from asc_notebook.algorithms import categoricals
from asc_notebook.algorithms.intervals import TimeSet, timed
from asc_notebook.assemble.checks.times import NEGLIGIBLE
from asc_notebook.common.messages import tr
from asc_notebook.common.units import counted, format_ns, listed
from asc_notebook.tables.capture import Capture
from asc_notebook.tables.schema import KERNELS, Category


def adopt_unfamiliar_tasks(capture: Capture) -> None:
    """Add those that compute to the capture's kernels.

    The profiler's Computing lane decides. Without that lane, a task counts if it is named like an
    operator.
    """
    kinds, spans = capture.unfamiliar_tasks, capture.spans
    if kinds.empty:
        return
    tasks = timed(spans.loc[kinds.index])
    tasks = tasks[~_share_a_stream_with_kernels(tasks, spans[spans.category == Category.KERNEL])]
    kinds = kinds.loc[tasks.index].fillna("")
    lane = TimeSet.of(spans[(spans.category == Category.OVERLAP) & (spans.name == "Computing")])
    busy = TimeSet.of(capture.traced_kernels)
    is_named = ~categoricals.where(tasks.name, str.isupper) & (tasks.name.astype(object) != kinds)
    has_table = capture.listed_kernels is not None and len(capture.listed_kernels) > 0
    if lane.total_ns:
        # A task without an operator's name may be a wait beside another stream's kernel.
        explained = np.where(is_named, lane.during(tasks), (lane - busy).during(tasks))
        computes = explained > 0.9 * tasks.duration_ns.to_numpy("int64")
    else:
        computes = is_named.to_numpy() & (capture.info["backend"] == "npu") & (not has_table)
    if computes.any():
        _adopt(capture, tasks[computes], kinds[computes])
    if computes.any() and not has_table:
        count = counted(int(computes.sum()), "device task", "device tasks")
        if lane.total_ns:
            message = tr(
                "{tasks} of an unfamiliar type ({types}) count as kernels, as in the profiler's "
                "Computing lane."
            )
        else:
            message = tr(
                "{tasks} of an unfamiliar type ({types}) bear an operator's name, and count as "
                "kernels. To be sure of them, load the folder that holds kernel_details.csv or "
                "op_summary."
            )
        report = capture.problems.info if lane.total_ns else capture.problems.warning
        report(message.format(tasks=count, types=_listed_kinds(kinds[computes])))
    # Either table would say how much work there was, and the kernels are checked against that.
    if not (lane.total_ns or has_table or len(capture.listed_steps)):
        _doubt_unexplained(capture, tasks[~computes], kinds[~computes])


def _share_a_stream_with_kernels(tasks: pd.DataFrame, kernels: pd.DataFrame) -> np.ndarray:
    """Which tasks mostly overlap kernels on their own stream, and so wrap one or are its part."""
    shares = np.zeros(len(tasks), dtype=bool)
    for stream, rows in tasks.groupby("thread", observed=True).indices.items():
        own = TimeSet.of(kernels[kernels.thread == stream]).during(tasks.iloc[rows])
        shares[rows] = 2 * own > tasks.duration_ns.iloc[rows].to_numpy("int64")
    return shares


def _adopt(capture: Capture, tasks: pd.DataFrame, kinds: pd.Series) -> None:
    adopted = tasks[["name", "start_ns", "duration_ns"]].assign(
        core=kinds.str.upper().where(kinds != ""),
        stream=tasks.thread_id,
        is_communication=False,
    )
    parts = [part for part in (capture.traced_kernels, KERNELS.conform(adopted)) if len(part)]
    capture.traced_kernels = KERNELS.conform(pd.concat(parts).sort_index())


def _doubt_unexplained(capture: Capture, tasks: pd.DataFrame, kinds: pd.Series) -> None:
    """Doubt the times if these tasks fill a notable share of what would count as idle time."""
    busy = TimeSet.of(capture.traced_kernels)
    either = busy | TimeSet.of(tasks)
    unexplained_ns = either.total_ns - busy.total_ns
    if unexplained_ns and unexplained_ns > NEGLIGIBLE * (either.end[-1] - either.start[0]):
        message = tr(
            "For {time} the device runs no known kernel, but {events} of an unfamiliar type "
            "({types}) that may be work."
        )
        time, events = format_ns(unexplained_ns), counted(len(tasks), "event", "events")
        remedy = tr("They are in `events`, but count as neither kernels nor compute.")
        reason = message.format(time=time, events=events, types=_listed_kinds(kinds))
        capture.doubt("time", reason, remedy)


def _listed_kinds(kinds: pd.Series) -> str:
    return listed([kind[:40] or tr("no type") for kind in kinds.unique()], 4)
