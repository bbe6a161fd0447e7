"""An allocator snapshot: its curve, its live blocks by stack and its segments."""

from functools import partial
from typing import Any

import pandas as pd

from asc_notebook.analysis.memory.snapshots import live_by_stack
from asc_notebook.common.messages import tr
from asc_notebook.common.units import counted, format_bytes, format_share
from asc_notebook.tables.memory.snapshot import SnapshotData
from asc_notebook.tables.memory.use import place_text
from asc_notebook.tables.source_text import without_folder
from asc_notebook.views.core.overview import Notice, TextTable
from asc_notebook.views.core.report import report_bundle
from asc_notebook.views.core.view import View
from asc_notebook.views.core.wording import notices_of, text
from asc_notebook.views.memory.curve import memory_figure

_MOST_ROWS = 8


def snapshot_bundle(data: SnapshotData) -> dict[str, Any]:
    heading, notices = (
        tr("Allocator snapshot · {name}").format(name=data.file.name),
        notices_of(data.problems),
    )
    if not data.devices:
        return report_bundle(
            heading, tr("The allocator holds nothing and has no history."), notices
        )
    by_device = data.segments.groupby("device").allocated_bytes.sum()
    device = by_device.idxmax() if len(by_device) else data.devices[0]
    notices += [
        Notice(
            "info",
            tr(
                "Device {other} has {size} allocated; `load_snapshot(path, device={other})` shows "
                "it."
            ).format(other=other, size=format_bytes(by_device.get(other, 0))),
        )
        for other in data.devices
        if other != device
    ]
    segments, blocks, events = (
        table[table.device == device] for table in (data.segments, data.blocks, data.events)
    )
    notices += [
        Notice(
            "error",
            tr("Out of memory at event {order:,}, asking for {size}.").format(
                order=row.order, size=format_bytes(row.size_bytes)
            ),
        )
        for row in events[events.action == "oom"][-3:].itertuples()
    ]
    verdict = tr(
        "{size} is allocated of {size2} reserved, in {segments}. The largest free block is {size3}."
    ).format(
        size=format_bytes(segments.allocated_bytes.sum()),
        size2=format_bytes(segments.reserved_bytes.sum()),
        segments=counted(len(segments), "segment", "segments"),
        size3=format_bytes(max(segments.largest_free_bytes, default=0)),
    )
    tables = [table for table in (_stacks(blocks), _segments(segments)) if table.rows]
    return report_bundle(
        f"{heading} · device {device}", verdict, notices, [_curve(events), *tables]
    )


def _curve(events: pd.DataFrame) -> View:
    if events.empty:
        return View(
            "History", tr("There is none: call `_record_memory_history()` before the work.")
        )
    peak = events.iloc[events.requested_bytes.argmax()]
    figure = partial(
        memory_figure,
        events.order,
        {"Requested": events.requested_bytes, "Reserved": events.reserved_bytes},
        x_label="Event",
        peak=(peak.order, peak.requested_bytes),
    )
    note = tr(
        "Requests peak at {requested}, at event {order:,} of {count:,}. They leave out the "
        "allocator's padding."
    ).format(requested=format_bytes(peak.requested_bytes), order=peak.order, count=len(events))
    return View("History", note, figure)


def _stacks(blocks: pd.DataFrame) -> TextTable:
    table = live_by_stack(blocks)
    rows = [
        [
            without_folder(place_text(row.file, row.line)) or tr("(no stack recorded)"),
            format_bytes(row.size_bytes),
            f"{row.blocks:,}",
            " ← ".join(without_folder(frame) for frame in text(row.stack).splitlines()[:2]),
        ]
        for row in table[:_MOST_ROWS].itertuples()
    ]
    note = (
        tr("All {count:,} stacks are in `by_stack()`.").format(count=len(table))
        if len(table) > len(rows)
        else ""
    )
    return TextTable(
        ["Line", "Size", "Blocks", "Innermost frames"], rows, note, tr("Live blocks by stack")
    )


def _segments(segments: pd.DataFrame) -> TextTable:
    scattered = segments.free_bytes - segments.largest_free_bytes
    order = segments.assign(scattered=scattered).sort_values(
        ["scattered", "free_bytes"], ascending=False
    )
    rows = [
        [
            f"{row.address:#x} {text(row.type)}{', expandable' if row.is_expandable else ''}",
            *map(format_bytes, (row.reserved_bytes, row.free_bytes, row.largest_free_bytes)),
            format_share(row.fragmentation),
        ]
        for row in order[:_MOST_ROWS].itertuples()
    ]
    note = tr(
        "Fragmentation is the part of a segment's free memory outside its largest free block."
    )
    if len(segments) > len(rows):
        note += tr(" All {count:,} are in `segments`.").format(count=len(segments))
    columns = ["Segment", "Reserved", "Free", "Largest free", "Fragmentation"]
    return TextTable(
        columns, rows, note, tr("Segments, by free memory outside their largest free block")
    )
