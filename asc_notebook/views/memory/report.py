"""The peak, the leaks and the remains of a cell or a capture."""

from functools import partial
from typing import Any

import pandas as pd

from asc_notebook.analysis.memory import lifetimes
from asc_notebook.common.messages import prose, tr, tr_count, tr_in
from asc_notebook.common.typography import COMMA
from asc_notebook.common.units import counted, format_bytes, format_share, format_us, listed
from asc_notebook.tables.memory.use import GRAPH, TRACEBACK, Exhaustion, MemoryUse, place_text
from asc_notebook.tables.profile_data import device_label, memory_title
from asc_notebook.views.core.overview import ShownFinding
from asc_notebook.views.core.row_words import memory_name, shown_name
from asc_notebook.views.core.text_table import MOST_FOLDED, TextTable
from asc_notebook.views.core.view import View, report_bundle
from asc_notebook.views.core.wording import line_text, notices_of, tensor_text, text
from asc_notebook.views.memory.advice import first_advice
from asc_notebook.views.memory.curve import MemoryIndexes, curve_view
from asc_notebook.views.memory.holders import holders_text
from asc_notebook.views.memory.post_mortem import post_mortem

_MOST_ROWS, _MOST_LEAKS = 6, 12
# The verdict on a leak, by what its holder keeps the tensors through.
_LEAK = {
    "": tr("Leak: {holder} grows by {size} per repeat."),
    GRAPH: tr("Leak: {holder} grows by {size} per repeat, through the autograd graph."),
    TRACEBACK: tr("Leak: {holder} grows by {size} per repeat, through the traceback."),
}
_THROUGH = {GRAPH: tr_in("memory", "autograd graph"), TRACEBACK: TRACEBACK}


def memory_bundle(memory: MemoryUse, indexes: MemoryIndexes | None = None) -> dict[str, Any]:
    """With linked `indexes`, the Jupyter kernel adds detail to the curve."""
    heading, notices = device_label(memory.info), notices_of(memory.problems)
    if memory.peak_bytes is None:
        notices = [notice for notice in notices if notice.text != memory.absence]
        return report_bundle(heading, _verdict(memory), notices)
    repeats = len(memory.repeat_ends_ns)
    if repeats > 1:
        heading += " · " + counted(repeats, "repeat", "repeats")
    elif not memory.knows_holders:
        heading += " · " + tr("{name} allocator").format(name=memory.curve.component.iloc[0])
    parts: list[TextTable | View] = [_leaks(memory)] if len(memory.leaks) else []
    parts += [_curve(memory, indexes), *alive_tables(memory)]
    if len(memory.holders):
        parts.append(holders_text(memory.holders, tr("Left behind"), _MOST_ROWS))
    elif not memory.knows_holders and len(memory.blocks):
        parts.append(_lifetimes(memory))
    cause, blamed, why = post_mortem(memory.failure)
    verdict = prose(_verdict(memory), cause)
    findings = [*blamed, *_fixes(memory), *first_advice(memory)]
    return report_bundle(heading, verdict, notices, [*why, *parts], findings)


def _verdict(memory: MemoryUse) -> str:
    if memory.doubt:
        return tr("No verdict: {doubt}").format(doubt=memory.doubt)
    if memory.peak_bytes is None:
        return memory.absence or tr("No memory was recorded.")
    if memory.exhaustion:
        return _exhaustion_verdict(memory.exhaustion, lifetimes.at_peak(memory, "line"))
    if len(memory.leaks):
        return _leak_verdict(memory.leaks)
    growth, repeats = "", len(memory.repeat_ends_ns)
    if memory.growing_graphs:
        growth = tr("No tensor memory leaks, but the autograd graph of {holders} grows.")
    elif repeats > 1:
        growth = tr("No leak in {repeats:,} repeats.")
    growth = growth.format(holders=listed(memory.growing_graphs, 3), repeats=repeats)
    rise = format_bytes(max(0, memory.peak_bytes - (memory.baseline_bytes or 0)))
    peak = tr("The peak is {peak}, {rise} above the start.")
    return prose(growth, peak.format(peak=format_bytes(memory.peak_bytes), rise=rise))


def _exhaustion_verdict(exhaustion: Exhaustion, alive: pd.DataFrame) -> str:
    _, operator, site, request = exhaustion
    if operator and request:
        message = tr("Out of memory in {operator}, asking for {request}, with {size} allocated.")
    elif operator:
        message = tr("Out of memory in {operator}, with {size} allocated.")
    elif request:
        message = tr("Out of memory, asking for {request}, with {size} allocated.")
    else:
        message = tr("Out of memory, with {size} allocated.")
    if place := place_text(site.file, site.line):
        operator = tr("{operator} at {place}").format(operator=operator, place=place)
    size = format_bytes(alive.size_bytes.sum())
    verdict = message.format(operator=operator, request=request, size=size)
    if alive.empty:
        return verdict
    part = tr("The largest part, {size}, is from {name}.")
    return prose(
        verdict, part.format(size=format_bytes(alive.size_bytes[0]), name=shown_name(alive.name[0]))
    )


def _leak_verdict(leaks: pd.DataFrame) -> str:
    rates = leaks.groupby("holder").bytes_per_repeat.sum().sort_values(ascending=False)
    holder, rate, others = rates.index[0], rates.iloc[0], [*map(shown_name, rates.index[1:])]
    worst = leaks[leaks.holder == holder].iloc[0]
    growth = _LEAK[text(worst.through)].format(holder=shown_name(holder), size=format_bytes(rate))
    place = place_text(worst.file, worst.line)
    origin = tr("It is allocated at {place}.")
    if worst.bytes_per_repeat != rate:
        origin = tr("The largest part is from {place}.")
    also = tr("Also growing: {holders}.").format(holders=listed(others, 3)) if others else ""
    return prose(growth, place and origin.format(place=place), also)


def _fixes(memory: MemoryUse) -> list[ShownFinding]:
    rates, fixes = memory.leaks.groupby("holder").bytes_per_repeat.sum(), []
    for leak in memory.leaks.drop_duplicates("holder")[:_MOST_ROWS].itertuples():
        place = line_text(memory.sources, leak.kept_file, leak.kept_line)
        kept = tr("keeps {size} per repeat").format(size=format_bytes(rates[leak.holder]))
        fixes.append(ShownFinding(place or shown_name(leak.holder), kept, "", leak.fix))
    return fixes


def _leaks(memory: MemoryUse) -> TextTable:
    shown = memory.leaks[: _MOST_LEAKS + MOST_FOLDED]
    places = map(partial(line_text, memory.sources), shown.file, shown.line)
    columns = {
        tr("Allocated at"): (place or tr("(unknown)") for place in places),
        tr("Per repeat"): map(format_bytes, shown.bytes_per_repeat),
        tr("Largest"): map(tensor_text, shown["shape"], shown["dtype"]),
        tr("Holder"): map(shown_name, shown.holder),
        tr("Through"): shown.through.map(_THROUGH),
    }
    note = _more_in("leaks", len(memory.leaks[_MOST_LEAKS:]))
    table = TextTable.of(columns, note, tr("Leaks")).without_blank_columns()
    return table.folded(_MOST_LEAKS, len(memory.leaks))


def _curve(memory: MemoryUse, indexes: MemoryIndexes | None = None) -> View:
    totals, peak = lifetimes.totals(memory), memory.peak_bytes or 0
    sizes = {"baseline": memory.baseline_bytes or 0, "peak": peak, **totals}
    note = tr("Baseline {baseline} · peak {peak}")
    if totals:
        note = tr(
            "Baseline {baseline} · peak {peak} · allocated {allocated}, of which {left} is left · "
            "freed {freed} of the baseline"
        )
    note = note.format_map({name: format_bytes(size) for name, size in sizes.items()})
    return curve_view(indexes or memory, memory_title(memory.info), note)


def alive_tables(memory: MemoryUse) -> list[TextTable]:
    """The table of what was alive at the peak, or no table if nothing was."""
    by_line, by_kind = (lifetimes.at_peak(memory, by) for by in ("line", "kind"))
    if by_line.empty:
        return []
    shown = by_line[: _MOST_ROWS + MOST_FOLDED]
    places = (
        line_text(memory.sources, r.file, r.line) or shown_name(r.name) for r in shown.itertuples()
    )
    columns = {
        tr("Allocated at"): places,
        tr("Size"): map(format_bytes, shown.size_bytes),
        tr("Share"): map(format_share, shown.share),
        tr_in("memory", "Blocks"): shown["blocks"],
        tr("Largest"): map(tensor_text, shown["shape"], shown["dtype"]),
        tr("Its kind"): (memory_name("kind", text(kind)) for kind in shown.kind),
    }
    kinds = COMMA.join(
        f"{memory_name('kind', row.name)} {format_bytes(row.size_bytes)}"
        for row in by_kind.itertuples()
    )
    title = tr("Alive when memory ran out") if memory.exhaustion else tr("Alive at the peak")
    table = TextTable.of(columns, tr("By kind: {kinds}.").format(kinds=kinds), title)
    rest = by_line[_MOST_ROWS:]
    size, share = format_bytes(rest.size_bytes.sum()), format_share(rest.share.sum())
    sums = size, share, str(rest.blocks.sum())
    return [table.without_blank_columns().folded(_MOST_ROWS, len(by_line), sums)]


def _lifetimes(memory: MemoryUse) -> TextTable:
    table = lifetimes.lifetimes(memory)
    table = table.sort_values(["left_bytes", "size_bytes"], ascending=False)
    shown = table[: _MOST_ROWS + MOST_FOLDED]
    columns = {
        tr("Allocated at"): map(shown_name, shown["name"]),
        tr_in("memory", "Blocks"): (f"{count:,}" for count in shown["blocks"]),
        tr("Allocated"): map(format_bytes, shown.size_bytes),
        tr("Left"): map(format_bytes, shown.left_bytes),
        tr("Median life"): map(format_us, shown.median_life_us),
        tr("Longest life"): map(format_us, shown.longest_life_us),
    }
    note = _more_in("lifetimes()", len(table[_MOST_ROWS:]))
    return TextTable.of(columns, note, tr("Lifetimes")).folded(_MOST_ROWS, len(table))


def _more_in(table: str, count: int) -> str:
    note = tr_count("{count:,} more is in `{table}`.", "{count:,} more are in `{table}`.", count)
    return note.format(count=count, table=table) if count else ""
