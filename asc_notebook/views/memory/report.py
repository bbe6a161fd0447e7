"""The peak, the leaks and the remains of a cell or a capture."""

from functools import partial
from typing import Any

import pandas as pd

from asc_notebook.analysis.memory import lifetimes
from asc_notebook.common.messages import tr
from asc_notebook.common.units import counted, format_bytes, format_share, format_us, listed
from asc_notebook.tables.memory.use import MemoryUse, place_text
from asc_notebook.tables.profile_data import device_label
from asc_notebook.views.core.overview import ShownFinding, TextTable
from asc_notebook.views.core.report import report_bundle
from asc_notebook.views.core.view import View
from asc_notebook.views.core.wording import (
    line_text,
    notices_of,
    tensor_text,
    text,
    without_blank_columns,
)
from asc_notebook.views.memory.curve import memory_figure
from asc_notebook.views.memory.holders import holders_text

_MOST_ROWS = 6


def memory_bundle(memory: MemoryUse) -> dict[str, Any]:
    heading, notices = device_label(memory.info), notices_of(memory.problems)
    if memory.peak_bytes is None:
        return report_bundle(heading, _verdict(memory), notices)
    repeats = len(memory.repeat_ends_ns)
    if repeats > 1:
        heading += f" · {counted(repeats, 'repeat', 'repeats')}"
    elif not memory.knows_holders:
        heading += f" · {memory.curve.component.iloc[0]} allocator"
    parts: list[TextTable | View] = [_leaks(memory)] if len(memory.leaks) else []
    parts += [_curve(memory), *_alive(memory)]
    if len(memory.holders):
        parts.append(holders_text(memory.holders, "Left behind", _MOST_ROWS))
    elif not memory.knows_holders and len(memory.blocks):
        parts.append(_lifetimes(memory))
    return report_bundle(heading, _verdict(memory), notices, parts, _fixes(memory))


def _verdict(memory: MemoryUse) -> str:
    if memory.doubt:
        return tr("No verdict: {doubt}").format(doubt=memory.doubt)
    if memory.peak_bytes is None:
        return tr("No memory was recorded.")
    if memory.exhaustion:
        alive = lifetimes.at_peak(memory, "line")
        verdict = tr("{exhaustion}, with {size} allocated.").format(
            exhaustion=memory.exhaustion, size=format_bytes(alive.size_bytes.sum())
        )
        if len(alive):
            size, name = format_bytes(alive.size_bytes[0]), alive["name"][0]
            verdict += tr(" The largest part, {size}, is from {name}.").format(size=size, name=name)
        return verdict
    if len(leaks := memory.leaks):
        rates = leaks.groupby("holder").bytes_per_repeat.sum().sort_values(ascending=False)
        worst = leaks[leaks.holder == rates.index[0]].iloc[0]
        verdict = tr("Leak: {holder} grows by {size} per repeat").format(
            holder=worst.holder, size=format_bytes(rates.iloc[0])
        )
        verdict += (
            tr(", through the {through}").format(through=worst.through)
            if pd.notna(worst.through)
            else ""
        )
        if place := place_text(worst.file, worst.line):
            is_all = worst.bytes_per_repeat == rates.iloc[0]
            verdict += f", {'' if is_all else 'above all '}from {place}"
        others = [*rates.index[1:]]
        return (
            tr("{verdict}. Also growing: {others}.").format(
                verdict=verdict, others=listed(others, 3)
            )
            if others
            else f"{verdict}."
        )
    peak, repeats = memory.peak_bytes or 0, len(memory.repeat_ends_ns)
    rise = max(0, peak - (memory.baseline_bytes or 0))
    verdict = tr("The peak is {size}, {size2} above the start.").format(
        size=format_bytes(peak), size2=format_bytes(rise)
    )
    if memory.growing_graphs:
        holders = listed([*memory.growing_graphs], 3)
        return tr(
            "No tensor memory leaks, but the autograd graph of {holders} grows. {verdict}"
        ).format(holders=holders, verdict=verdict)
    return (
        tr("No leak in {repeats:,} repeats. {verdict}").format(repeats=repeats, verdict=verdict)
        if repeats > 1
        else verdict
    )


def _fixes(memory: MemoryUse) -> list[ShownFinding]:
    rates = memory.leaks.groupby("holder").bytes_per_repeat.sum()
    return [
        ShownFinding(
            line_text(memory.sources, leak.kept_file, leak.kept_line) or leak.holder,
            tr("keeps {size} per repeat").format(size=format_bytes(rates[leak.holder])),
            "",
            leak.fix,
        )
        for leak in memory.leaks.drop_duplicates("holder")[:_MOST_ROWS].itertuples()
    ]


def _leaks(memory: MemoryUse) -> TextTable:
    rows = [
        [
            line_text(memory.sources, leak.file, leak.line) or "(unknown)",
            format_bytes(leak.bytes_per_repeat),
            tensor_text(leak.shape, leak.dtype),
            leak.holder,
            text(leak.through),
        ]
        for leak in memory.leaks[: 2 * _MOST_ROWS].itertuples()
    ]
    more = len(memory.leaks) - len(rows)
    columns = ["Allocated at", "Per repeat", "Largest", "Holder", "Through"]
    note = tr("{more:,} more are in `leaks`.").format(more=more) if more else ""
    return without_blank_columns(TextTable(columns, rows, note, "Leaks"))


def _curve(memory: MemoryUse) -> View:
    totals, curve = lifetimes.totals(memory), memory.curve
    note = tr("Baseline {size} · peak {size2}").format(
        size=format_bytes(memory.baseline_bytes or 0), size2=format_bytes(memory.peak_bytes or 0)
    )
    if totals:
        note += tr(
            " · allocated {size}, of which {size2} is left · freed {size3} of the baseline"
        ).format(
            size=format_bytes(totals["allocated"]),
            size2=format_bytes(totals["left"]),
            size3=format_bytes(totals["freed"]),
        )
    highest = curve.iloc[curve.allocated_bytes.argmax()]
    figure = partial(
        memory_figure,
        curve.time_ns,
        {"Allocated": curve.allocated_bytes, "Reserved": curve.reserved_bytes},
        peak=(int(highest.time_ns), memory.peak_bytes or 0),
        boundaries=memory.repeat_ends_ns,
    )
    return View("Memory", note, figure)


def _alive(memory: MemoryUse) -> list[TextTable]:
    by_line, by_kind = (lifetimes.at_peak(memory, by) for by in ("line", "kind"))
    if by_line.empty:
        return []
    rows = [
        [
            line_text(memory.sources, row.file, row.line) or row.name,
            format_bytes(row.size_bytes),
            format_share(row.share),
            text(row.blocks),
            tensor_text(row.shape, row.dtype),
            text(row.kind),
        ]
        for row in by_line[:_MOST_ROWS].itertuples()
    ]
    if len(rest := by_line[_MOST_ROWS:]):
        sums = format_bytes(rest.size_bytes.sum()), format_share(rest.share.sum())
        rows.append([f"({len(rest):,} more)", *sums, str(rest.blocks.sum()), "", ""])
    kinds = (f"{row.name} {format_bytes(row.size_bytes)}" for row in by_kind.itertuples())
    title = tr("Alive when memory ran out") if memory.exhaustion else tr("Alive at the peak")
    columns = ["Allocated at", "Size", "Share", "Blocks", "Largest", "Its kind"]
    return [
        without_blank_columns(
            TextTable(columns, rows, tr("By kind: {kinds}.").format(kinds=", ".join(kinds)), title)
        )
    ]


def _lifetimes(memory: MemoryUse) -> TextTable:
    table = lifetimes.lifetimes(memory)
    table = table.sort_values(["left_bytes", "size_bytes"], ascending=False)
    rows = [
        [
            *(row.name, f"{row.blocks:,}", format_bytes(row.size_bytes)),
            *(format_bytes(row.left_bytes), format_us(row.median_life_us)),
            format_us(row.longest_life_us),
        ]
        for row in table[:_MOST_ROWS].itertuples()
    ]
    more = len(table) - len(rows)
    columns = ["Allocated at", "Blocks", "Allocated", "Left", "Median life", "Longest life"]
    return TextTable(
        columns,
        rows,
        tr("{more:,} more are in `lifetimes()`.").format(more=more) if more else "",
        "Lifetimes",
    )
