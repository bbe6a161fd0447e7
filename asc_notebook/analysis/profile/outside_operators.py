"""The host's time outside operators, as pauses that can be ranked beside them."""

import numpy as np
import pandas as pd

from asc_notebook.algorithms import categoricals, forest
from asc_notebook.algorithms.intervals import TimeSet, bounds, timed
from asc_notebook.analysis.profile.line_costs import pauses_in_ranges
from asc_notebook.analysis.profile.operation_names import is_step
from asc_notebook.common.messages import clipped, tr
from asc_notebook.tables.profile_data import ProfileData
from asc_notebook.tables.schema import Category, as_text
from asc_notebook.tables.source_text import code_of, short_place

_LONGEST_CODE = 80


def pauses(data: ProfileData) -> pd.DataFrame:
    """`name, place, start_ns, duration_ns, step, parent` of each pause.

    Those that were recorded with a line have its `file:line` as their `place`, and as their
    `parent` the range, if any, that counts them in its self time. The others are the rest of each
    step in which no thread is in an operator or a range. Labels are below -1, so that none is an
    operator's, or stands for none.
    """
    lines = timed(data.events[data.events.category == Category.LINE])
    start, end = bounds(lines)
    rest = _without_operators(data) - TimeSet(start, end)
    steps = timed(data.steps).sort_values("start_ns")
    # A pause belongs to one step, so it is cut where the next begins.
    firsts = bounds(steps)[0]
    cuts = np.unique(firsts[rest.within(firsts - 1, firsts + 1) == 2])
    start = np.append(start, np.sort(np.append(rest.start, cuts)))
    end = np.append(end, np.sort(np.append(rest.end, cuts)))
    index = pd.RangeIndex(-2, -2 - len(start), -1)
    line = np.append(np.arange(len(lines)), np.full(len(start) - len(lines), -1))
    place = forest.take(as_text(lines["name"]), line, index)
    unplaced = tr("Other time outside operators") if len(lines) else tr("Time outside operators")
    wording = tr("Python at {place}")
    name = categoricals.rewrite(place, lambda place: python_at(data, place, wording))
    ranges = np.full(len(lines), -1)
    if len(lines):
        ranges = pauses_in_ranges(data).op.reindex(lines.index, fill_value=-1).to_numpy("int64")
    step = np.searchsorted(firsts, start, side="right") - 1
    parent = forest.follow(data.ops.index.to_numpy("int64"), forest.follow(ranges, line))
    columns = {
        "name": as_text(name).fillna(unplaced),
        "place": place,
        "start_ns": start,
        "duration_ns": end - start,
        "step": forest.take(steps.step.astype("Int64"), step, index),
        "parent": forest.as_labels(parent),
    }
    return pd.DataFrame(columns, index)


def _without_operators(data: ProfileData) -> TimeSet:
    """A step that is known only from its kernels may go on after the host's record has ended."""
    ops = data.ops[["start_ns", "duration_ns"]]
    start, end = bounds(timed(ops))
    # An operator whose times were lost may have run in any gap.
    if not len(start) or len(start) < len(ops):
        return TimeSet(start[:0], end[:0])
    recorded = TimeSet(start.min(keepdims=True), end.max(keepdims=True))
    is_call = ~is_step(data.ops["name"])
    return (TimeSet.of(data.steps) & recorded) - TimeSet(start[is_call], end[is_call])


def python_at(data: ProfileData, place: str, wording: str = "Python at {place}") -> str:
    """A pause's name. The default wording is for selecting by, so it is never translated."""
    code = clipped(code_of(data.sources, place) or "", _LONGEST_CODE)
    name = wording.format(place=short_place(place))
    return f"{name}  {code}" if code else name


def neighbours(data: ProfileData, start: int, end: int) -> tuple[int | None, int | None]:
    """The labels of the operators that end last before a pause, and that start first after it."""
    ops = timed(data.ops.loc[~is_step(data.ops["name"]), ["start_ns", "duration_ns"]])
    finish = ops.start_ns + ops.duration_ns
    before, after = finish[finish <= start], ops.start_ns[ops.start_ns >= end]
    return before.idxmax() if len(before) else None, after.idxmin() if len(after) else None
