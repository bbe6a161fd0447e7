"""The words and tables of a comparison of two memory reports."""

from collections.abc import Sequence

import pandas as pd

from asc_notebook.analysis.compare.changes import NEW, REMAINDER, VANISHED
from asc_notebook.analysis.compare.memory import MemoryComparisonData
from asc_notebook.common.messages import clipped, prose, tr, tr_in
from asc_notebook.common.units import format_bytes
from asc_notebook.tables.profile_data import device_label
from asc_notebook.tables.source_text import short_place
from asc_notebook.views.compare.signs import signed
from asc_notebook.views.compare.tables import SIDES, largest, side_by_side, with_status
from asc_notebook.views.core.overview import row_name
from asc_notebook.views.core.row_words import memory_name, shown_name
from asc_notebook.views.core.text_table import MOST_FOLDED, TextTable

_VERDICTS = {
    "larger": tr("Larger"),
    "smaller": tr("Smaller"),
    "same": tr("Same"),
    "inconclusive": tr("Inconclusive"),
}
_FIGURES = {
    "peak_bytes": tr("Peak"),
    "start_bytes": tr("At the start"),
    "above_start_bytes": tr("Peak above the start"),
    "allocated_bytes": tr("Allocated in all"),
    "left_bytes": tr("Left behind"),
}
_TITLES = {"line": tr("Line"), "kind": tr("Kind"), "module": tr("Module"), "op": tr("Operator")}
# A row with a larger share than this is plainly more than the whole change.
_WHOLE = 1.1


def signed_bytes(size: float) -> str:
    return signed(size, format_bytes)


def change_text(data: MemoryComparisonData) -> str:
    """The change of the peak in bytes, and as a share unless the baseline's peak is nothing."""
    before, after = data.peaks_bytes
    size = signed_bytes(after - before)
    return f"{size} ({signed(data.judgement.change)})" if before else size


def heading(data: MemoryComparisonData) -> str:
    labels = [device_label(side.info) for side in (data.baseline, data.current)]
    sides = tr("Baseline: {baseline} · Current: {current}")
    sides = sides.format(baseline=labels[0], current=labels[1])
    names = [clipped(name or role, 120) for name, role in zip(data.names, SIDES, strict=False)]
    return f"{' → '.join(names)} · {sides}" if any(data.names) else sides


def sentence(data: MemoryComparisonData) -> str:
    verdict, (before, after) = data.judgement.verdict, map(format_bytes, data.peaks_bytes)
    opening = tr("{verdict}: the peak went from {before} to {after}, {change}.").format(
        verdict=_VERDICTS[verdict], before=before, after=after, change=change_text(data)
    )
    if verdict == "inconclusive":
        return prose(opening, data.problems.message.iloc[0])
    if verdict == "same":
        least = tr("A change counts from {percent:g}%.").format(percent=data.min_effect * 100)
        return prose(opening, least)
    line, kind = (_leader(data, by) for by in ("line", "kind"))
    if line is None or kind is None:
        return opening
    message = tr("The largest part is {name}, {change}.")
    if line.share > _WHOLE:
        message = tr("The largest part is {name}, {change}, which others partly offset.")
    name = clipped(shown_name(short_place(line["name"])), 80)
    by_kind = tr("By kind, it is {name}, {change}.")
    return prose(
        opening,
        message.format(name=name, change=signed_bytes(line.change_bytes)),
        by_kind.format(
            name=memory_name("kind", kind["name"]), change=signed_bytes(kind.change_bytes)
        ),
    )


def _leader(data: MemoryComparisonData, by: str) -> pd.Series | None:
    table = data.changes(by)
    table = table[(table["name"] != REMAINDER) & (table.share > 0)]
    return table.iloc[0] if len(table) else None


def tables(data: MemoryComparisonData, rows: int, by: Sequence[str]) -> list[TextTable]:
    figures = [
        [_FIGURES[name], *side_by_side(row, format_bytes)]
        for name, row in data.figures().dropna(subset=["baseline", "current"], how="all").iterrows()
    ]
    has_modules = all(side.blocks.module.notna().any() for side in (data.baseline, data.current))
    groupings = dict.fromkeys(by or ("line", "kind", *("module",) * has_modules))
    rankings = [_ranking(data, grouping, rows) for grouping in groupings]
    return [TextTable([tr("Memory"), *SIDES], figures), *(t for t in rankings if t.rows)]


def _ranking(data: MemoryComparisonData, by: str, most: int) -> TextTable:
    table = data.changes(by)
    first = _ranking_text(data, by, largest(table, most, "bytes"))
    if len(first.rows) == len(table):
        return first
    sizes = table.change_bytes.abs().sort_values(ascending=False, kind="stable")
    ranked = table.loc[sizes.index[: most + MOST_FOLDED]]
    whole = _ranking_text(data, by, ranked)
    return whole.folded(most, len(table), first.rows[-1][1:], ranked.index)


def _ranking_text(data: MemoryComparisonData, by: str, shown: pd.DataFrame) -> TextTable:
    names = (
        row_name(by, row) if by == "line" else memory_name(by, row["name"])
        for row in shown.to_dict("records")
    )
    columns = {
        _TITLES[by]: list(map(with_status, names, shown.status)),
        tr("Baseline"): shown.baseline_bytes.map(format_bytes).mask(shown.status == NEW, "–"),
        tr("Current"): shown.current_bytes.map(format_bytes).mask(shown.status == VANISHED, "–"),
        tr("Change"): shown.change_bytes.map(signed_bytes),
    }
    if data.judgement.verdict in ("larger", "smaller"):
        columns[tr_in("of the change", "Share")] = [
            f"{round(share * 100):,}%" for share in shown.share
        ]
    note = tr("A row is what is alive at each peak, so a line that has vanished may still run.")
    return TextTable.of(columns, note if by == "line" and (shown.status == VANISHED).any() else "")
