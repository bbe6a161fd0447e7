"""Where on the host each device task was launched, from the flows of an Ascend timeline."""

import numpy as np
import pandas as pd

from asc_notebook.read.decode.trace.columns import Trace
from asc_notebook.read.trace_tables import thread_ids
from asc_notebook.tables.capture import LAUNCHES
from asc_notebook.tables.schema import Category

_TASKS = (*Category.DEVICE_WORK, Category.DEVICE_TASK, Category.DEVICE_RANGE)


def read_launches(trace: Trace, spans: pd.DataFrame) -> pd.DataFrame:
    """Prefer torch_npu's own links only where the task queue was on.

    With the queue on, CANN is called from another thread, and only torch_npu knows for which
    operator. With it off, as in a notebook, torch_npu ignores threads and can credit the wrong
    operator, while the CANN call lies inside the right one. Graph mode bypasses the queue, so each
    kind of link also serves where the other is missing.
    """
    tasks = _tasks(trace, spans)
    preferred = ["async_npu", "HostToDevice"][:: 1 if has_queue(spans) else -1]
    launches = pd.concat([_follow(category, trace, tasks) for category in preferred])
    launches = launches.drop_duplicates("span", ignore_index=True)
    return LAUNCHES.conform(launches.assign(end_ns=launches.start_ns))


def has_queue(spans: pd.DataFrame) -> bool:
    return bool(spans.category.isin([Category.ENQUEUE, Category.DEQUEUE]).any())


def _places(trace: Trace) -> np.ndarray:
    """One number for each lane's process and thread, whatever its category."""
    seen: dict[tuple[str, str], int] = {}
    return np.array([seen.setdefault(lane[:2], len(seen)) for lane in trace.lanes], dtype="int64")


def _tasks(trace: Trace, spans: pd.DataFrame) -> pd.DataFrame:
    span = np.flatnonzero(spans.category.isin(_TASKS))
    # Of two tasks that start together on one stream, the flow means the one that does the work.
    span = span[np.argsort(spans.category.cat.codes.to_numpy()[span], kind="stable")]
    place = _places(trace)[trace.spans.lane.to_numpy()[span]]
    tasks = pd.DataFrame({"span": span, "place": place, "time_ns": spans.start_ns.to_numpy()[span]})
    return tasks.drop_duplicates(["place", "time_ns"])


def _follow(category: str, trace: Trace, tasks: pd.DataFrame) -> pd.DataFrame:
    in_category = np.array([lane.cat == category for lane in trace.lanes], dtype=bool)
    flows = trace.flows[in_category[trace.flows.lane.to_numpy()]]
    starts, ends = flows[flows.is_start], flows[~flows.is_start]
    # One start can have several ends. Kernels that start together share an id, in file order.
    starts = starts.assign(turn=starts.groupby("id").cumcount())
    last_turn = ends.id.map(starts.groupby("id").turn.max()).fillna(0).astype("int64")
    ends = ends.assign(
        turn=np.minimum(ends.groupby("id").cumcount(), last_turn),
        place=_places(trace)[ends.lane.to_numpy()],
    )
    linked = ends.merge(tasks, on=["place", "time_ns"])[["id", "turn", "span"]]
    linked = linked.merge(starts, on=["id", "turn"])
    thread = thread_ids(trace)[linked.lane.to_numpy()]
    return pd.DataFrame({"span": linked.span, "thread_id": thread, "start_ns": linked.time_ns})
