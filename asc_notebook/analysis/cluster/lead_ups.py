"""What one rank spends its time on: in all, and on its way to each collective."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from asc_notebook.algorithms.forest import Integers
from asc_notebook.algorithms.intervals import EARLIEST, TimeSet, bounds, overlaps, timed
from asc_notebook.analysis.profile.workload import COMPILING_RANGE, LOADER
from asc_notebook.analysis.rules.case import Case
from asc_notebook.analysis.rules.host.activity import host_activity
from asc_notebook.analysis.rules.host.pauses import collections
from asc_notebook.analysis.structure.process_groups import groups_of
from asc_notebook.tables.cluster import LateCause
from asc_notebook.tables.schema import TEXT, Category, as_text

_ACTIVITY = ["cause", "name", "line"]
# These bound the tables, whatever the size of the trace. The second is a share of a step.
_MOST_ACTIVITIES, _LEAST_SHARE = 200, 0.001
_CAUSE_OF_CATEGORY = {"moe": LateCause.EXPERTS, "communication": LateCause.COLLECTIVE}


class Activities:
    """The measured steps, cut into pieces that do not overlap and that each have one activity."""

    def __init__(self, case: Case) -> None:
        self._case = case
        # Without kernels, a device that computes cannot be told from one that idles.
        pieces = pd.concat(_pieces(case) if len(timed(case.tasks)) else [_rows(case.tasks[:0])])
        pieces = pieces.sort_values("start_ns", kind="stable", ignore_index=True)
        self._bounds = bounds(pieces)
        self._codes = pieces.groupby(_ACTIVITY, dropna=False, sort=False).ngroup().to_numpy()
        self._labels = pieces[_ACTIVITY].iloc[np.unique(self._codes, return_index=True)[1]]

    def totals(self) -> pd.DataFrame:
        start, end = self._bounds
        step_ns = np.bincount(self._codes, end - start) / self._case.step_count
        return self._labels.assign(step_ns=step_ns).nlargest(_MOST_ACTIVITIES, "step_ns")

    def lead_ups(self) -> pd.DataFrame:
        """What the rank did before each collective, since the ranks in it were last together."""
        calls = timed(self._case.collectives).sort_values("start_ns", kind="stable")
        arrival, together = bounds(calls)[0], _last_together(self._case, calls)
        call, piece, start, end = overlaps(together, arrival, *self._bounds)
        times = pd.Series(end - start).groupby([arrival[call], self._codes[piece]]).sum()
        arrivals, codes = (times.index.get_level_values(level) for level in (0, 1))
        rows = self._labels.iloc[codes].assign(start_ns=arrivals, duration_ns=times.to_numpy())
        least_ns = _LEAST_SHARE * self._case.step_ns
        # Small activities lose their name and line, but still count towards their cause.
        is_large = rows.duration_ns >= least_ns
        rows = rows.assign(name=rows["name"].where(is_large), line=rows.line.where(is_large))
        rows = rows.groupby(["start_ns", *_ACTIVITY], dropna=False, as_index=False).sum()
        return rows[rows.duration_ns >= least_ns]


def _last_together(case: Case, calls: pd.DataFrame) -> Integers:
    """For each call, the end of the latest one before it that had all of its ranks."""
    members = {group.id: set(group.members) for group in groups_of(case.data.info)}
    groups, end = calls.group.fillna(""), bounds(calls)[1]
    together = np.full(len(calls), EARLIEST)
    for group in groups.unique():
        own = members.get(group)
        wider = [other for other, ranks in members.items() if own and own <= ranks]
        is_own, joins = (groups.isin(ids).to_numpy(bool) for ids in ([group], [group, *wider]))
        ends = np.maximum.accumulate(np.where(joins, end, EARLIEST))
        together[is_own] = np.append(EARLIEST, ends)[:-1][is_own]
    return together


def _pieces(case: Case) -> Iterator[pd.DataFrame]:
    """Each kind of activity takes its time from what those before it left."""
    left = case.idle.window
    for rows in _known_activities(case):
        yield _within(rows, left)
        left -= TimeSet.of(rows)
    if len(case.ops):
        rows = host_activity(case, left)
        yield _within(_rows(rows, LateCause.HOST, rows["name"], case.lines(rows.op)), left)
    else:
        rows = pd.DataFrame({"start_ns": left.start, "duration_ns": left.end - left.start})
        yield _rows(rows, LateCause.HOST)


def _known_activities(case: Case) -> Iterator[pd.DataFrame]:
    tasks, events = case.tasks, case.data.events
    category = case.of_op("category", tasks.op) if case.data.on_cpu else tasks.category
    cause = category.map(_CAUSE_OF_CATEGORY).fillna(LateCause.KERNELS)
    yield _rows(tasks, cause, case.labels(tasks), case.lines(tasks.op))
    yield _rows(case.collectives, LateCause.COLLECTIVE)
    yield _rows(collections(case), LateCause.COLLECTION)
    for cause, pattern in ((LateCause.COMPILATION, COMPILING_RANGE), (LateCause.LOADER, LOADER)):
        op = case.outermost(case.named(pattern))
        calls = case.calls(op[case.on_working_thread(case.op_thread[op])])
        yield _rows(calls, cause, line=case.lines(calls.op))
    pauses = events[events.category == Category.LINE]
    yield _rows(pauses, LateCause.PYTHON, line=as_text(pauses["name"]))


def _rows(
    spans: pd.DataFrame,
    cause: str | pd.Series | None = None,
    name: pd.Series | None = None,
    line: pd.Series | None = None,
) -> pd.DataFrame:
    rows = timed(spans[["start_ns", "duration_ns"]].assign(cause=cause, name=name, line=line))
    return rows.astype(
        {"start_ns": "int64", "duration_ns": "int64"} | dict.fromkeys(_ACTIVITY, TEXT)
    )


def _within(rows: pd.DataFrame, times: TimeSet) -> pd.DataFrame:
    """Cut the rows to these times. Of two that run at once, the earlier one keeps the time."""
    rows = rows.sort_values("start_ns", kind="stable")
    start, end = bounds(rows)
    start = np.maximum(start, np.maximum.accumulate(np.append(EARLIEST, end))[:-1])
    row, _, start, end = overlaps(start, end, times.start, times.end)
    return rows.iloc[row].assign(start_ns=start, duration_ns=end - start)
