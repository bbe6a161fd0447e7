"""The operator tree, and the device work that each operator launched."""

import numpy as np
import pandas as pd

from asc_notebook.algorithms.forest import Integers, as_labels, subtree_sums, sum_into
from asc_notebook.algorithms.intervals import bounds
from asc_notebook.algorithms.nesting import Nesting
from asc_notebook.tables.capture import Capture
from asc_notebook.tables.schema import Category


class Operators:
    """Row i is the i-th operator to start; an enclosing operator precedes what it encloses."""

    def __init__(self, capture: Capture) -> None:
        spans = capture.spans
        chosen = np.flatnonzero(spans.category.isin(Category.OPERATORS))
        start, end = bounds(spans[["start_ns", "duration_ns"]].iloc[chosen])
        order = np.lexsort((-end, start))
        # For each operator, `span` is its row in the spans, and `parent` its enclosing operator.
        self.span, self.start, self.end = chosen[order], start[order], end[order]
        self.thread = spans.thread_id.to_numpy("int64")[self.span]
        self.nesting = Nesting(self.thread, self.start, self.end)
        self.parent = self.nesting.parent
        self.frame = spans[["name", "start_ns", "duration_ns"]].iloc[self.span]
        self.frame = self.frame.join(capture.op_details).reset_index(drop=True)

        # For each launch: the span of the device task, the time, and the launching operator or -1.
        launches = capture.launches
        self.launched_span = launches.span.to_numpy("int64")
        self.launch_time = launches.start_ns.to_numpy("int64")
        self.launcher = self.nesting.innermost(
            launches.thread_id.to_numpy("int64"),
            self.launch_time,
            launches.end_ns.to_numpy("int64"),
        )

    def __len__(self) -> int:
        return len(self.span)

    def host_times(self) -> dict[str, object]:
        """The columns `self_ns` and `parent` of `ops`."""
        in_children = sum_into(self.parent, self.end - self.start, len(self))
        return {
            "self_ns": (self.frame.duration_ns - in_children).clip(lower=0),
            "parent": as_labels(self.parent),
        }

    def device_times(self, spans: pd.DataFrame, kernels: pd.DataFrame) -> dict[str, Integers]:
        """The device times of `ops`. If no launch is linked they are unknown, and left out."""
        if not (self.launcher >= 0).any():
            return {}
        is_copy = (spans.category == Category.COPY).to_numpy()[self.launched_span]
        copy_ns = spans.duration_ns.iloc[self.launched_span[is_copy]].fillna(0).to_numpy("int64")
        own = sum_into(self.launcher[is_copy], copy_ns, len(self))
        launcher = kernels.op.fillna(-1).to_numpy("int64")
        own += sum_into(launcher, kernels.duration_ns.fillna(0).to_numpy("int64"), len(self))
        return {"self_device_ns": own, "device_ns": subtree_sums(self.parent, own)}
