"""Device tasks of a type that we do not know: which of them are kernels."""

import numpy as np
import pandas as pd

from asc_notebook.algorithms import categoricals
from asc_notebook.algorithms.intervals import timed
from asc_notebook.algorithms.time_sets import TimeSet
from asc_notebook.assemble.checks.times import NEGLIGIBLE
from asc_notebook.common.messages import tr
from asc_notebook.common.units import counted, format_ns, listed
from asc_notebook.tables.capture import Capture
from asc_notebook.tables.schema import KERNELS, Category


def adopt_unfamiliar_tasks(capture: Capture) -> None:
    """The profiler's Computing lane decides, or without one, whether the name is an operator's."""
    kinds, spans = capture.unfamiliar_tasks, capture.spans
    if kinds.empty:
        return
    tasks = timed(spans.loc[kinds.index])
    tasks = tasks[~_share_a_stream_with_kernels(tasks, spans[spans.category == Category.KERNEL])]
    kinds = kinds.loc[tasks.index].fillna("no type")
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
    adopted = counted(int(computes.sum()), "device task", "device tasks")
    described = f"{adopted} {_of_kinds(kinds[computes])}"
    if computes.any() and lane.total_ns and not has_table:
        capture.problems.info(
            tr("{described} count as kernels, as in the profiler's Computing lane.").format(
                described=described
            )
        )
    elif computes.any() and not has_table:
        capture.problems.warning(
            tr(
                "{described} bear an operator's name, and count as kernels. To be sure of them, "
                "load the folder that holds kernel_details.csv or op_summary."
            ).format(described=described)
        )
    # Either table would say how much work there was, and the kernels are checked against that.
    if not (lane.total_ns or has_table or len(capture.listed_steps)):
        _doubt_unexplained(capture, tasks[~computes], kinds[~computes])


def _share_a_stream_with_kernels(tasks: pd.DataFrame, kernels: pd.DataFrame) -> np.ndarray:
    """Such a task is the frame around a kernel, or a part of one."""
    shares = np.zeros(len(tasks), dtype=bool)
    for stream, rows in tasks.groupby("thread", observed=True).indices.items():
        own = TimeSet.of(kernels[kernels.thread == stream]).during(tasks.iloc[rows])
        shares[rows] = 2 * own > tasks.duration_ns.iloc[rows].to_numpy("int64")
    return shares


def _adopt(capture: Capture, tasks: pd.DataFrame, kinds: pd.Series) -> None:
    adopted = tasks[["name", "start_ns", "duration_ns"]].assign(
        core=kinds.str.upper().where(kinds != "no type"),
        stream=tasks.thread_id,
        is_communication=False,
    )
    parts = [part for part in (capture.traced_kernels, KERNELS.conform(adopted)) if len(part)]
    capture.traced_kernels = KERNELS.conform(pd.concat(parts).sort_index())


def _doubt_unexplained(capture: Capture, tasks: pd.DataFrame, kinds: pd.Series) -> None:
    busy = TimeSet.of(capture.traced_kernels)
    either = busy | TimeSet.of(tasks)
    unexplained_ns = either.total_ns - busy.total_ns
    if unexplained_ns and unexplained_ns > NEGLIGIBLE * (either.end[-1] - either.start[0]):
        capture.doubt(
            "time",
            tr(
                "For {unexplained} the device runs no known kernel, but {events} {of_kinds} that "
                "may be work."
            ).format(
                unexplained=format_ns(unexplained_ns),
                events=counted(len(tasks), "event", "events"),
                of_kinds=_of_kinds(kinds),
            ),
            tr("They are in `events`, but count as neither kernels nor compute."),
        )


def _of_kinds(kinds: pd.Series) -> str:
    return tr("of an unfamiliar type ({value})").format(
        value=listed([kind[:40] for kind in kinds.unique()], 4)
    )
