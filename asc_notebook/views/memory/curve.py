"""The memory curve of a profile, a cell or a snapshot, stacked by what fills it."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from asc_notebook.analysis.memory.lifetimes import unexplained
from asc_notebook.analysis.memory.stack import MemoryStack
from asc_notebook.common.messages import tr
from asc_notebook.tables.memory.use import MemoryUse
from asc_notebook.tables.profile_data import ProfileData, memory_title
from asc_notebook.tables.schema import TENSOR_COMPONENTS
from asc_notebook.views.core import columns, palette
from asc_notebook.views.core.view import Figure, Panel, View
from asc_notebook.views.memory import layers
from asc_notebook.views.memory.stack_tables import ALLOCATED, RESERVED, window_tables
from asc_notebook.views.profile.indexes import Indexes
from asc_notebook.views.timeline.panel import time_panel
from asc_notebook.views.timeline.window_tables import step_table

# A profile's curve shares its output with the other tabs, so it gets less room than a report's.
_IN_CARD, _IN_REPORT = (400, 1000), (600, 4000)
_STRIP_BINS, _MOST_REPEATS = 400, 1000


class MemoryIndexes(Indexes):
    """Gives a curve that is no profile's a time axis of its own. `data` is empty."""

    def __init__(self, memory: MemoryUse, link: str | None = None) -> None:
        self.use, self.link, self.data = memory, link, ProfileData(memory.info)

    @cached_property
    def stack(self) -> MemoryStack:
        return MemoryStack(self.use)

    @cached_property
    def work(self) -> tuple[int, int]:
        """It starts where the timeline of a capture does, so both give the peak the same time."""
        last = int(self.stack.allocated.time[-1]) + _counts_events(self.use)
        return self.use.zero_ns, max(last, self.use.zero_ns + 1, *self.use.repeat_ends_ns)


def curve_view(source: MemoryUse | Indexes, title: str, note: str) -> View:
    """The Jupyter kernel adds detail to the curve only if it is given linked indexes."""
    indexes = MemoryIndexes(source) if isinstance(source, MemoryUse) else source

    def build() -> Figure:
        from asc_notebook.views.memory.curve_figure import stack_figure

        ends = periods(indexes, *indexes.work)
        boundaries = ends["right" if indexes.stack.memory.repeat_ends_ns else "left"]
        is_ordinal = _counts_events(indexes.stack.memory)
        return stack_figure(indexes.stack, indexes.work, boundaries, counts_events=is_ordinal)

    return View(title, note, build, partial(_panel, indexes))


def periods(indexes: Indexes, start: int, end: int) -> dict[str, Any]:
    """What the ruler shows of a window: a profile's steps, or a cell's repeats."""
    if not isinstance(indexes, MemoryIndexes):
        return step_table(indexes, start, end)
    ends = indexes.use.repeat_ends_ns
    edges = np.array([indexes.zero_ns, *(ends if len(ends) > 1 else ())])
    shown = np.flatnonzero((edges[:-1] <= end) & (edges[1:] >= start))
    shown = shown[:: len(shown) // _MOST_REPEATS + 1]
    edges -= indexes.zero_ns
    return {"step": shown + 1, "left": edges[shown], "right": edges[shown + 1]}


def _counts_events(memory: MemoryUse) -> bool:
    return memory.info.get("axis") == "event"


def _panel(indexes: Indexes, detail: float) -> Panel:
    is_alone, stack = isinstance(indexes, MemoryIndexes), indexes.stack
    panel = _own_axis(indexes) if is_alone else time_panel(indexes, {}, False, detail)
    bins, most_blocks = (int(most * detail) for most in (_IN_REPORT if is_alone else _IN_CARD))
    tables = window_tables(stack, indexes.zero_ns, _whole(indexes), bins, most_blocks)
    track = _track(stack)
    return panel | {
        "groups": [{"name": track["name"], "open": True, "lanes": [], "tracks": [track]}],
        "tables": panel["tables"] | {name: columns.saved(table) for name, table in tables.items()},
        "stack": _legend(stack, indexes.zero_ns) | {"is_alone": is_alone},
    }


def _whole(indexes: Indexes) -> tuple[int, int]:
    """The work, and any sample outside it, which may be the peak."""
    time, (start, end) = indexes.stack.allocated.time, indexes.work
    return min(start, int(time[0])), max(end, int(time[-1]))


def _own_axis(indexes: Indexes) -> Panel:
    (start, end), samples = indexes.work, indexes.stack.allocated
    # The overview strip has the highest sample of each part of the work.
    edges = np.linspace(start, end, _STRIP_BINS, endpoint=False).astype("int64")
    firsts = (samples.time.searchsorted(edges, "right") - 1).clip(min=0)
    heights = np.maximum.reduceat(samples.value, firsts) / (samples.peak or 1)
    tables = {
        "steps": periods(indexes, start, end),
        "activity": {palette.COMPUTE: (100 * heights).round()},
    }
    return {
        "kind": "time",
        "link": indexes.link,
        "zero_ns": start,
        "work": [0, end - start],
        "bounds": [edge - start for edge in _whole(indexes)],
        "spans": 0,
        "tables": {name: columns.saved(table) for name, table in tables.items()},
    }


def _track(stack: MemoryStack) -> dict[str, Any]:
    memory, name = stack.memory, memory_title(stack.memory.info)
    component = memory.curve.component.iloc[0]
    if not _counts_events(memory) and component not in TENSOR_COMPONENTS:
        name = tr("Memory ({component})").format(component=component)
    curves = [{"id": ALLOCATED, "name": layers.measure_of(memory), "color": palette.COMPUTE}]
    if len(stack.reserved.time):
        curves.append({"id": RESERVED, "name": tr("Reserved"), "color": palette.MERGED})
    peak = max(stack.allocated.peak, stack.reserved.peak, memory.peak_bytes or 0)
    # The label of the peak needs room above it.
    return {"name": name, "unit": "bytes", "peak": 1.06 * peak, "curves": curves}


def _legend(stack: MemoryStack, zero_ns: int) -> dict[str, Any]:
    memory = stack.memory
    groupings = [
        {
            "by": by,
            "name": layers.GROUPING_NAMES[by],
            "note": _inference(memory, by),
            "layers": [layer._asdict() for layer in layers.block_layers(by, found)],
        }
        for by, found in stack.groupings.items()
    ]
    rests = layers.rest_layers(unexplained(memory, np.zeros(0, "int64")))
    marks = [
        {"x": mark.time_ns - zero_ns, "y": mark.size_bytes, "text": mark.text}
        | {"name": mark.name, "color": mark.color}
        for mark in layers.marks_of(memory)
    ]
    return {
        "groupings": groupings,
        "rests": [rest._asdict() | {"is_below": layers.is_below(rest)} for rest in rests],
        "marks": marks,
        "counts_events": _counts_events(memory),
    }


def _inference(memory: MemoryUse, by: str) -> str:
    """Only the probe of a cell sees what a tensor is for."""
    if by != "kind" or memory.knows_holders:
        return ""
    if _counts_events(memory):
        return tr("Kinds are inferred from the stack that allocated.")
    return tr("Kinds are inferred from the phase that allocated.")
