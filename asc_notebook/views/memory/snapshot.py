"""An allocator snapshot: why it ran out, its curve, its live blocks and its segments."""

from typing import Any

import pandas as pd

from asc_notebook.analysis.memory.segment_layout import final_state, layout_of
from asc_notebook.analysis.memory.snapshot_study import SnapshotStudy
from asc_notebook.analysis.memory.snapshots import live_by_stack
from asc_notebook.common.messages import prose, tr, tr_count, tr_in
from asc_notebook.common.units import counted, format_bytes, format_share
from asc_notebook.tables.memory.use import place_text
from asc_notebook.tables.source_text import without_folder
from asc_notebook.views.core.overview import Notice, Overview
from asc_notebook.views.core.plain_text import finding_text, without_controls
from asc_notebook.views.core.text_table import MOST_FOLDED, TextTable, bounded_table
from asc_notebook.views.core.view import View, bounded, parts_text, report_bundle
from asc_notebook.views.core.wording import notices_of, text
from asc_notebook.views.memory.curve import MemoryIndexes, curve_view
from asc_notebook.views.memory.post_mortem import post_mortem, request_sentence
from asc_notebook.views.memory.report import alive_tables
from asc_notebook.views.memory.segments import segments_view

_MOST_ROWS = 8
_Parts = list[TextTable | View]


def snapshot_bundle(study: SnapshotStudy, indexes: MemoryIndexes | None = None) -> dict[str, Any]:
    """The report on one device, with a notice for each other one."""
    top, parts = _report(study, indexes)
    return report_bundle(top.heading, top.verdict, top.notices, parts, top.findings)


def snapshot_text(study: SnapshotStudy) -> str:
    top, parts = _report(study, None)
    parts = [bounded_table(part) if isinstance(part, TextTable) else part for part in parts]
    return parts_text(bounded(top), parts)


def advice_text(study: SnapshotStudy, show_all: bool) -> str:
    """The cause and the remedy of the last failure, or of all."""
    if not study.failure:
        if study.has_history:
            return tr("No request failed in the recorded history, so there is nothing to remedy.")
        return tr(
            "The snapshot has no history, so it records no failure. Call "
            "`_record_memory_history()` before the work."
        )
    texts = []
    for failure in study.failures if show_all else [study.failure]:
        cause, findings, _ = post_mortem(failure)
        device = tr("Device {device}:").format(device=failure.device)
        verdict = without_controls(prose(device, request_sentence(failure), cause))
        texts.append("\n".join([verdict, *map(finding_text, findings)]))
    if more := len(study.failures) - len(texts):
        note = tr_count(
            "{count:,} other request failed; --all prints it.",
            "{count:,} other requests failed; --all prints them.",
            more,
        )
        texts.append(note.format(count=more))
    return "\n\n".join(texts)


def _report(study: SnapshotStudy, indexes: MemoryIndexes | None) -> tuple[Overview, _Parts]:
    data, device, failure = study.data, study.device, study.failure
    heading = tr("Allocator snapshot · {name}").format(name=data.file.name)
    if not data.devices:
        verdict = tr("The allocator holds nothing and has no history.")
        return Overview(heading, verdict, notices_of(data.problems)), []
    heading += " · " + tr("device {device}").format(device=device)
    segments, blocks = (table[table.device == device] for table in (data.segments, data.blocks))
    cause, findings, parts = post_mortem(failure)
    parts.append(_curve(study, indexes))
    parts += alive_tables(study.shown_memory) if study.has_history else []
    if failure:
        verdict = prose(request_sentence(failure), cause)
    else:
        verdict = _final_sentence(segments)
        layout = layout_of(*final_state(data, device))
        parts += [segments_view(layout, tr("Segments and holes"))] if len(segments) else []
    # After a failure, the state at the end is of less interest than that at the failure.
    tables = [_stacks(blocks)] if failure else [_stacks(blocks), _segments(segments)]
    parts += [table for table in tables if table.rows]
    return Overview(heading, verdict, _notices(study), findings=findings), parts


def _final_sentence(segments: pd.DataFrame) -> str:
    return tr(
        "{allocated} is allocated of {reserved} reserved, in {segments}. The largest free block is "
        "{largest}."
    ).format(
        allocated=format_bytes(segments.allocated_bytes.sum()),
        reserved=format_bytes(segments.reserved_bytes.sum()),
        segments=counted(len(segments), "segment", "segments"),
        largest=format_bytes(max(segments.largest_free_bytes, default=0)),
    )


def _notices(study: SnapshotStudy) -> list[Notice]:
    remarks, segments = [], study.data.segments
    if (count := len(study.failures)) > 1:
        message = tr(
            "{count:,} requests failed, and this is the last on device {device}. `out_of_memory` "
            "has them all."
        )
        remarks.append(message.format(count=count, device=study.device))
    if study.failure:
        final = _final_sentence(segments[segments.device == study.device])
        remarks.append(tr("When the snapshot was taken: {state}").format(state=final))
    sizes = segments.groupby("device").allocated_bytes.sum()
    message = tr(
        "Device {device} has {size} allocated; `load_snapshot(path, device={device})` shows it."
    )
    # Taking a snapshot is itself an event, on every device.
    events = study.data.events
    used = {*sizes.index, *events.device[events.action != "snapshot"].unique()}
    remarks += [
        message.format(device=other, size=format_bytes(sizes.get(other, 0)))
        for other in sorted(used - {study.device})
    ]
    return [*notices_of(study.memory.problems), *(Notice("info", remark) for remark in remarks)]


def _curve(study: SnapshotStudy, indexes: MemoryIndexes | None) -> View:
    title, memory = tr("History"), study.memory
    if not study.has_history:
        return View(title, tr("There is none: call `_record_memory_history()` before the work."))
    note = tr(
        "Requests peak at {size}, at event {order:,} of {count:,}. They leave out the allocator's "
        "padding."
    ).format(
        size=format_bytes(memory.peak_bytes or 0), order=memory.peak_ns, count=len(memory.curve)
    )
    return curve_view(indexes or study.shown_memory, title, note)


def _stacks(blocks: pd.DataFrame) -> TextTable:
    table = live_by_stack(blocks)
    shown = table[: _MOST_ROWS + MOST_FOLDED]
    places = map(place_text, shown.file, shown.line)
    innermost = (text(stack).splitlines()[:2] for stack in shown["stack"])
    columns = {
        tr("Line"): (without_folder(place) or tr("(no stack recorded)") for place in places),
        tr("Size"): map(format_bytes, shown.size_bytes),
        tr_in("memory", "Blocks"): (f"{count:,}" for count in shown["blocks"]),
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
