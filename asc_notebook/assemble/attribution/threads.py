"""Tells a server's work from its waiting, in steps that other threads gave."""

import pandas as pd

from asc_notebook.algorithms.intervals import TimeSet, bounds, timed
from asc_notebook.assemble.attribution.journal import AlignedJournal, line_events, pauses_in
from asc_notebook.common.messages import tr
from asc_notebook.common.units import format_share
from asc_notebook.tables.capture import Capture
from asc_notebook.tables.schema import Category

_NOTABLE_WAITING = 0.25
# Handing work from one thread to another takes some milliseconds on a busy machine.
_LEAST_WAITING_NS = 20_000_000


def without_idle_ends(steps: pd.DataFrame, spans: pd.DataFrame) -> pd.DataFrame:
    """The time before the first request and after the last is part of no step."""
    ops = timed(spans.loc[spans.category.isin(Category.OPERATORS), ["start_ns", "duration_ns"]])
    if ops.empty:
        return steps
    (first, last), (start, end) = bounds(ops), bounds(steps)
    start, end = start.clip(first.min(), end), end.clip(start, last.max())
    return steps.assign(start_ns=start, duration_ns=(end - start).clip(0))


def report_waiting(capture: Capture, journal: AlignedJournal) -> None:
    """A server that lacks requests would pass for one whose host is too slow."""
    start, end = bounds(capture.step_ranges)
    steps, whole_ns = pd.DataFrame({"start_ns": start, "end_ns": end}), int((end - start).sum())
    lines = line_events(journal, capture.spans, steps)
    waiting = pauses_in(steps, capture.spans) - TimeSet.of(lines)
    if waiting.total_ns > max(_NOTABLE_WAITING * whole_ns, _LEAST_WAITING_NS):
        message = tr(
            "For {share} of the steps, their threads ran neither an operator nor a line of yours, "
            "as when a server waits for requests. That counts as idle time, so keep a server busy "
            "while you record it."
        )
        capture.problems.warning(message.format(share=format_share(waiting.total_ns / whole_ns)))
