"""Who holds memory now."""

from collections import Counter
from typing import Any

import pandas as pd

from asc_notebook.common.messages import tr
from asc_notebook.common.units import counted, format_bytes, format_share
from asc_notebook.tables.memory.use import AllocatorState, place_text
from asc_notebook.tables.profile_data import device_label
from asc_notebook.tables.source_text import short_place
from asc_notebook.views.core.overview import TextTable
from asc_notebook.views.core.report import report_bundle
from asc_notebook.views.core.wording import notices_of, tensor_text, text, without_blank_columns

_MOST_ROWS, _LONG = 12, 80


def state_bundle(
    info: dict[str, Any], allocator: AllocatorState, holders: pd.DataFrame, problems: pd.DataFrame
) -> dict[str, Any]:
    total = holders.size_bytes.sum()
    verdict = tr("No tensor is alive.")
    if len(holders):
        largest = holders.iloc[0]
        verdict = tr(
            "Live tensors take {size}. The largest holder is {holder}, with {size2}."
        ).format(
            size=format_bytes(total), holder=largest.holder, size2=format_bytes(largest.size_bytes)
        )
    heading = f"{device_label(info)} · {counted(holders.storages.sum(), 'storage', 'storages')}"
    parts = [_allocator_table(allocator, total)] if allocator.allocated is not None else []
    parts += [holders_text(holders, "")] if len(holders) else []
    return report_bundle(heading, verdict, notices_of(problems), parts)


def _allocator_table(allocator: AllocatorState, in_tensors: int) -> TextTable:
    allocated, reserved, peak = (size or 0 for size in allocator[:3])
    fragmentation = allocator.fragmentation
    row = [*map(format_bytes, (allocated, reserved, peak))]
    row.append("n/a" if fragmentation is None else format_share(fragmentation))
    note = tr(
        "Fragmentation is the part of the reserved memory that is free inside segments in use."
    )
    if allocated > in_tensors:
        rest = format_bytes(allocated - in_tensors)
        note += tr(" Padding, workspace and tensors of C++ code take {rest}.").format(rest=rest)
    return TextTable(
        ["", "Allocated", "Reserved", "Peak", "Fragmentation"], [["Allocator", *row]], note
    )


def holders_text(holders: pd.DataFrame, title: str, most: int = _MOST_ROWS) -> TextTable:
    statements = holders[:most].free.map(text)
    # That which clears the last traceback would swamp the table.
    long = Counter(line for free in statements for line in free.split("\n") if len(line) > _LONG)
    footnote = next((line for line, uses in long.most_common(1) if uses > 1), None)
    rows = [
        [
            row.holder + _graph_part(row.graph_bytes, row.size_bytes),
            format_bytes(row.size_bytes),
            f"{row.storages:,}",
            tensor_text(row.shape, row.dtype),
            short_place(place_text(row.file, row.line)),
            "  ⏎  ".join("(*)" if line == footnote else line for line in free.split("\n")),
        ]
        for row, free in zip(holders[:most].itertuples(), statements, strict=True)
    ]
    if len(rest := holders[most:]):
        sums = format_bytes(rest.size_bytes.sum()), f"{rest.storages.sum():,}"
        rows.append([f"({len(rest):,} more)", *sums, "", "", ""])
    notes = []
    if holders[:most].also_held_by.notna().any():
        notes.append(tr("A storage counts for one holder; freeing it names its other holders too."))
    if any("⏎" in row[-1] for row in rows):
        notes.append(tr("⏎ starts a new line."))
    if footnote:
        notes.append(tr("(*) stands for: {footnote}").format(footnote=footnote))
    columns = ["Holder", "Size", "Storages", "Largest", "From", tr("To free it, type")]
    return without_blank_columns(TextTable(columns, rows, " ".join(notes), title))


def _graph_part(graph_bytes: int, size_bytes: int) -> str:
    if 2 * graph_bytes < size_bytes:
        return ""
    return tr(" (through its autograd graph)")
