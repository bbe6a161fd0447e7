"""Gives each span a track on which it nests properly, or on a device overlaps nothing."""

from collections.abc import Iterator
from heapq import heappop, heappush
from typing import Any

import numpy as np
import pandas as pd

from asc_notebook.algorithms.intervals import bounds, timed
from asc_notebook.tables.profile_data import ProfileData
from asc_notebook.tables.schema import EVENTS, Category

_NESTING = (*Category.HOST, Category.DEVICE_RANGE, Category.OTHER)
_TRACKS_SEARCHED = 32


def spans_to_draw(data: ProfileData) -> pd.DataFrame:
    """The events, and the kernels that have none, as in a capture without a trace. Outer first."""
    kernels = timed(data.kernels[~data.kernels.index.isin(data.events.kernel.dropna())])
    streams = ("Stream " + kernels.stream.astype("string")).fillna("Stream").astype(object)
    unlisted = kernels[["name", "start_ns", "duration_ns"]].assign(
        category=Category.KERNEL,
        process=np.where(kernels.is_communication, "Communication", "Ascend Hardware"),
        thread=streams.mask(kernels.is_communication, "Communication"),
        kernel=kernels.index,
    )
    parts = [part for part in (data.events, EVENTS.conform(unlisted)) if len(part)] or [data.events]
    spans = EVENTS.conform(pd.concat(parts, ignore_index=True))
    start, end = bounds(spans)
    return spans.iloc[np.lexsort((-end, start))].reset_index(drop=True)


class Tracks:
    def __init__(self, spans: pd.DataFrame) -> None:
        start, end = bounds(spans)
        nests = spans.category.isin(_NESTING).to_numpy()
        self.of_span = np.zeros(len(spans), dtype="int64")
        # Process, thread, the thread's number, and which of its tracks this is.
        self._tracks: list[tuple[str, str, int, int]] = []
        lanes = spans.groupby(["process", "thread"], observed=True, sort=False).indices
        for number, ((process, thread), rows) in enumerate(lanes.items()):
            levels = _levels(start[rows].tolist(), end[rows].tolist(), nests[rows].tolist())
            self.of_span[rows] = len(self._tracks) + np.array(levels)
            self._tracks += [(process, thread, number, level) for level in range(max(levels) + 1)]
        on_host = set(spans.process[spans.category.isin(Category.HOST)].unique())
        processes = sorted(
            dict.fromkeys(t[0] for t in self._tracks),
            key=lambda p: (p != "Python", p not in on_host),
        )
        self._pids = {process: pid for pid, process in enumerate(processes, start=1)}
        # Perfetto takes a thread with a process's id for that process's main thread.
        first_tid = len(processes) + 1
        self.ids = [(self._pids[t[0]], tid) for tid, t in enumerate(self._tracks, start=first_tid)]

    def origins(self) -> dict[str, tuple[str, str, int]]:
        return {str(tid): track[:3] for (_, tid), track in zip(self.ids, self._tracks, strict=True)}

    def labels(self) -> Iterator[dict[str, Any]]:
        for process, pid in self._pids.items():
            yield {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": process}}
            yield {"ph": "M", "name": "process_sort_index", "pid": pid, "args": {"sort_index": pid}}
        for (pid, tid), (_, thread, _, level) in zip(self.ids, self._tracks, strict=True):
            name = f"{thread} ({level + 1})" if level else thread
            yield {"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": name}}


def _levels(starts: list[int], ends: list[int], nests: list[bool]) -> list[int]:
    """The first track that each span fits. That depends on every span before it, hence a loop."""
    open_ends: list[list[int]] = []
    levels: list[int] = []
    # Each track past the first few by when it is free, since thousands of spans may overlap.
    further: list[tuple[int, int]] = []
    for start, end, may_nest in zip(starts, ends, nests, strict=True):
        for level, stack in enumerate(open_ends):  # noqa: B007
            while stack and stack[-1] <= start:
                stack.pop()
            if not stack or (may_nest and end <= stack[-1]):
                break
        else:
            if len(open_ends) == _TRACKS_SEARCHED:
                is_free = further and further[0][0] <= start
                level = heappop(further)[1] if is_free else _TRACKS_SEARCHED + len(further)
                heappush(further, (end, level))
                levels.append(level)
                continue
            level, stack = len(open_ends), []
            open_ends.append(stack)
        stack.append(end)
        levels.append(level)
    return levels
