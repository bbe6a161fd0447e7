"""Who holds memory now."""

from collections import Counter
from typing import Any

import pandas as pd

from asc_notebook.common.messages import prose, tr
from asc_notebook.common.units import UNKNOWN, counted, format_bytes, format_share
from asc_notebook.tables.memory.failure import Failure
from asc_notebook.tables.memory.use import AllocatorState, place_text
from asc_notebook.tables.profile_data import device_label
from asc_notebook.tables.source_text import short_place
from asc_notebook.views.core.row_words import shown_name
from asc_notebook.views.core.text_table import MOST_FOLDED, TextTable
from asc_notebook.views.core.view import report_bundle
from asc_notebook.views.core.wording import notices_of, tensor_text, text
from asc_notebook.views.memory.post_mortem import post_mortem, request_sentence

_MOST_ROWS, _LONGEST_STATEMENT = 12, 80


def state_bundle(
    info: dict[str, Any],
    allocator: AllocatorState,
    holders: pd.DataFrame,
    problems: pd.DataFrame,
    failure: Failure | None = None,
) -> dict[str, Any]:
    total = holders.size_bytes.sum()
    verdict = tr("No tensor is alive.")
    if len(holders):
        largest = holders.iloc[0]
        size, part = format_bytes(total), format_bytes(largest.size_bytes)
        verdict = tr("Live tensors take {size}. The largest holder is {holder}, with {part}.")
        verdict = verdict.format(size=size, holder=shown_name(largest.holder), part=part)
    heading = device_label(info) + " · " + counted(holders.storages.sum(), "storage", "storages")
    parts = [_allocator_table(allocator, total)] if allocator.allocated is not None else []
    parts += [holders_text(holders)] if len(holders) else []
    cause, findings, why = post_mortem(failure)
    if failure and cause:
        verdict = prose(verdict, tr("The last error:"), request_sentence(failure), cause)
    return report_bundle(heading, verdict, notices_of(problems), [*parts, *why], findings)


def _allocator_table(allocator: AllocatorState, in_tensors: int) -> TextTable:
    allocated, fragmentation = allocator.allocated or 0, allocator.fragmentation
    columns = {
        "": [tr("Allocator")],
        tr("Allocated"): [format_bytes(allocated)],
        tr("Reserved"): [format_bytes(allocator.reserved or 0)],
        tr("Peak"): [format_bytes(allocator.peak or 0)],
        tr("Fragmentation"): [UNKNOWN if fragmentation is None else format_share(fragmentation)],
    }
    note = tr(
        "Fragmentation is the part of the reserved memory that is free inside segments in use."
    )
    if allocated > in_tensors:
        rest = tr("Padding, workspace and tensors of C++ code take {size}.")
        note = prose(note, rest.format(size=format_bytes(allocated - in_tensors)))
    return TextTable.of(columns, note)


def holders_text(holders: pd.DataFrame, title: str = "", most: int = _MOST_ROWS) -> TextTable:
    """The largest holders and how to free them, with one row for the sum of the others."""
    shown = holders[: most + MOST_FOLDED]
    statements = [text(free).split("\n") for free in shown.free]
    # The statement that clears the last traceback is too long to repeat in several rows.
    long = Counter(line for lines in statements for line in lines if len(line) > _LONGEST_STATEMENT)
    footnote = next((line for line, uses in long.most_common(1) if uses > 1), None)
    shortened = (["(*)" if line == footnote else line for line in lines] for lines in statements)
    columns = {
        tr("Holder"): map(_holder_label, shown.itertuples()),
        tr("Size"): map(format_bytes, shown.size_bytes),
        tr("Storages"): (f"{count:,}" for count in shown.storages),
        tr("Largest"): map(tensor_text, shown["shape"], shown["dtype"]),
        tr("From"): map(short_place, map(place_text, shown.file, shown.line)),
        tr("To free it, type"): map("  ⏎  ".join, shortened),
    }
    notes = []
    if shown.also_held_by.notna().any():
        notes.append(tr("A storage counts for one holder; freeing it names its other holders too."))
    if any(len(lines) > 1 for lines in statements):
        notes.append(tr("⏎ starts a new line."))
    if footnote:
        notes.append(tr("(*) stands for: {statement}").format(statement=footnote))
    table, rest = TextTable.of(columns, prose(*notes), title), holders[most:]
    sums = format_bytes(rest.size_bytes.sum()), f"{rest.storages.sum():,}"
    return table.without_blank_columns().folded(most, len(holders), sums)


def _holder_label(row: Any) -> str:
    if 2 * row.graph_bytes < row.size_bytes:
        return shown_name(row.holder)
    return tr("{holder} (through its autograd graph)").format(holder=shown_name(row.holder))
