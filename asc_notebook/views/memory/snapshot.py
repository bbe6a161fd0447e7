"""An allocator snapshot: its curve, its live blocks by stack and its segments."""

from functools import partial
from typing import Any

import pandas as pd

from asc_notebook.analysis.memory.snapshots import live_by_stack
from asc_notebook.common.messages import prose, tr
from asc_notebook.common.units import counted, format_bytes, format_share
from asc_notebook.tables.memory.snapshot import SnapshotData
from asc_notebook.tables.memory.use import place_text
from asc_notebook.tables.source_text import without_folder
from asc_notebook.views.core.overview import Notice
from asc_notebook.views.core.text_table import MOST_FOLDED, TextTable
from asc_notebook.views.core.view import View, report_bundle
from asc_notebook.views.core.wording import notices_of, text
from asc_notebook.views.memory.curve import memory_figure

_MOST_ROWS = 8


def snapshot_bundle(data: SnapshotData) -> dict[str, Any]:
    """The report on the device that has the most allocated, with a notice for each other one."""
    heading = tr("Allocator snapshot · {name}").format(name=data.file.name)
    notices = notices_of(data.problems)
    if not data.devices:
        verdict = tr("The allocator holds nothing and has no history.")
        return report_bundle(heading, verdict, notices)
    by_device = data.segments.groupby("device").allocated_bytes.sum()
    device = by_device.idxmax() if len(by_device) else data.devices[0]
    heading += " · " + tr("device {device}").format(device=device)
    for other in data.devices:
        if other != device:
            message = tr(
                "Device {device} has {size} allocated; `load_snapshot(path, device={device})` "
                "shows it."
            )
            size = format_bytes(by_device.get(other, 0))
            notices.append(Notice("info", message.format(device=other, size=size)))
    segments, blocks, events = (
        table[table.device == device] for table in (data.segments, data.blocks, data.events)
    )
    for event in events[events.action == "oom"][-3:].itertuples():
        message = tr("Out of memory at event {order:,}, asking for {size}.")
        size = format_bytes(event.size_bytes)
        notices.append(Notice("error", message.format(order=event.order, size=size)))
    verdict = tr(
        "{allocated} is allocated of {reserved} reserved, in {segments}. The largest free block is "
        "{largest}."
    ).format(
        allocated=format_bytes(segments.allocated_bytes.sum()),
        reserved=format_bytes(segments.reserved_bytes.sum()),
        segments=counted(len(segments), "segment", "segments"),
        largest=format_bytes(max(segments.largest_free_bytes, default=0)),
    )
    tables = [table for table in (_stacks(blocks), _segments(segments)) if table.rows]
    return report_bundle(heading, verdict, notices, [_curve(events), *tables])


def _curve(events: pd.DataFrame) -> View:
    title = tr("History")
    if events.empty:
        return View(title, tr("There is none: call `_record_memory_history()` before the work."))
    peak = events.iloc[events.requested_bytes.argmax()]
    curve = events[["order", "requested_bytes", "reserved_bytes"]]
    figure = partial(memory_figure, curve, tr("Requested"), peak.requested_bytes, tr("Event"))
    note = tr(
        "Requests peak at {size}, at event {order:,} of {count:,}. They leave out the allocator's "
        "padding."
    ).format(size=format_bytes(peak.requested_bytes), order=peak.order, count=len(events))
    return View(title, note, figure)


def _stacks(blocks: pd.DataFrame) -> TextTable:
    table = live_by_stack(blocks)
    shown = table[: _MOST_ROWS + MOST_FOLDED]
    places = map(place_text, shown.file, shown.line)
    innermost = (text(stack).splitlines()[:2] for stack in shown["stack"])
    columns = {
        tr("Line"): (without_folder(place) or tr("(no stack recorded)") for place in places),
        tr("Size"): map(format_bytes, shown.size_bytes),
        tr("Blocks"): (f"{count:,}" for count in shown["blocks"]),
        tr("Innermost frames"): (" ← ".join(map(without_folder, frames)) for frames in innermost),
    }
    note = tr("All {count:,} stacks are in `by_stack()`.") if len(table) > _MOST_ROWS else ""
    stacks = TextTable.of(columns, note.format(count=len(table)), tr("Live blocks by stack"))
    return stacks.folded(_MOST_ROWS, len(table))


def _segments(segments: pd.DataFrame) -> TextTable:
    table = segments.assign(scattered=segments.free_bytes - segments.largest_free_bytes)
    table = table.sort_values(["scattered", "free_bytes"], ascending=False)
    shown = table[: _MOST_ROWS + MOST_FOLDED]
    columns = {
        tr("Segment"): map(_segment_label, shown.itertuples()),
        tr("Reserved"): map(format_bytes, shown.reserved_bytes),
        tr("Free"): map(format_bytes, shown.free_bytes),
        tr("Largest free"): map(format_bytes, shown.largest_free_bytes),
        tr("Fragmentation"): map(format_share, shown.fragmentation),
    }
    note = tr(
        "Fragmentation is the part of a segment's free memory outside its largest free block."
    )
    if len(segments) > _MOST_ROWS:
        note = prose(note, tr("All {count:,} are in `segments`.").format(count=len(segments)))
    title = tr("Segments, by free memory outside their largest free block")
    return TextTable.of(columns, note, title).folded(_MOST_ROWS, len(table))


def _segment_label(row: Any) -> str:
    label = f"{row.address:#x} {text(row.type)}"
    return tr("{segment}, expandable").format(segment=label) if row.is_expandable else label
