"""The tables of a comparison of kernels."""

from collections.abc import Callable, Sequence

import pandas as pd

from asc_notebook.analysis.compare.changes import NEW, VANISHED
from asc_notebook.analysis.compare.kernel.result import KernelComparisonData
from asc_notebook.analysis.kernel.verdict import cores_name
from asc_notebook.common.messages import prose, tr, tr_in
from asc_notebook.common.typography import COMMA
from asc_notebook.common.units import UNKNOWN, format_bytes, format_share, format_us
from asc_notebook.tables.kernel import PATHS, PIPES
from asc_notebook.views.compare import tables as of_steps
from asc_notebook.views.compare.signs import signed, signed_us
from asc_notebook.views.core.overview import row_name
from asc_notebook.views.core.text_table import MOST_FOLDED, TextTable


def _count(number: float) -> str:
    return UNKNOWN if pd.isna(number) else f"{number:,.0f}"


_FIGURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "call_us": (tr("A like call"), format_us),
    "calls": (tr("Calls"), _count),
    "total_us": (tr("All calls together"), format_us),
    "duration_us": (tr("A launch"), format_us),
    "longest_core_us": (tr("Longest core"), format_us),
    "cores": (tr_in("count", "Cores"), _count),
    "clock_mhz": (tr("Clock in MHz"), _count),
    "l2_hit_rate": (tr("L2 hit rate"), format_share),
    "cycles": (tr("Cycles"), _count),
}
_TITLES = {
    "shape": tr("Kernel and input shapes"),
    "name": tr("Kernel"),
    "type": tr("Kernel type"),
    "pipe": tr("Pipe"),
    "core": tr("Core"),
    "path": tr("Path"),
    "line": tr("Line"),
}
_PER_CALL = tr("Times are of one call, without outliers.")
_NOTES = {
    **dict.fromkeys(("shape", "name", "type"), _PER_CALL),
    "pipe": tr(
        "Times are of one core, as if the work were shared evenly. The effect is what a row "
        "adds to the launch, so a pipe that hides behind another has none."
    ),
    "path": tr("A rate is one core's, while the path's pipe is busy."),
    "line": tr("These are a line's own cycles in all cores, without those of other lines."),
}


def tables(
    data: KernelComparisonData, rows: int = of_steps.ROWS, by: Sequence[str] = ()
) -> list[TextTable]:
    """The figures and the rankings. `by` replaces the usual choice of rankings."""
    usual = data.groupings[:1]
    if data.unit == "launch":
        usual += tuple(other for other in data.groupings[1:] if len(data.changes(other)))
    found = [_figures_table(data), *(_ranking(data, g, rows) for g in dict.fromkeys(by or usual))]
    if data.unit == "call":
        found.append(of_steps.counters_table(data.counters()))
    return [table for table in found if table.rows or table.note]


def _figures_table(data: KernelComparisonData) -> TextTable:
    figures = data.figures()
    rows = [
        [label, *of_steps.side_by_side(figures.loc[name], written)]
        for name, (label, written) in _FIGURES.items()
        if name in figures.index
    ]
    note = ""
    if data.sizes == "paired":
        note = tr(
            "A launch is the mean of all. The other figures and the rankings are of launch "
            "{number}, which moved most."
        ).format(number=data.current.info["launch"])
    elif data.unit == "launch" and max(data.baseline.runs, data.current.runs) > 1:
        note = tr(
            "A launch is the mean of all. The other figures and the rankings are of the median "
            "launch: {before} before, and {after} now."
        ).format(before=data.baseline.info["launch"], after=data.current.info["launch"])
    return TextTable([tr("Figure"), *of_steps.SIDES], rows, note)


def labelled(data: KernelComparisonData, by: str) -> pd.DataFrame:
    """The ranking, with its rows named as they are shown."""
    table = data.changes(by)
    names = [row_name(by, row) for row in table.to_dict("records")]
    if by == "path":
        names = [PATHS[name].label for name in names]
    elif by == "pipe" and len(table):
        names = [PIPES.get(name, name) for name in names]
        if table.effect_us.isna().any():
            names = [
                name if pd.isna(kind) else f"{name}{COMMA}{cores_name(kind)}"
                for name, kind in zip(names, table.cores, strict=True)
            ]
    return table.assign(name=names)


def _ranking(data: KernelComparisonData, by: str, most: int) -> TextTable:
    table = labelled(data, by)
    if table.empty:
        return TextTable([_TITLES[by]], [], table.attrs["note"])
    # A row that moved against the whole is as notable as one that moved with it.
    sizes = table.assign(effect=table.effect_us.abs(), size=table.change_us.abs())
    sizes = sizes.sort_values(["effect", "size"], ascending=False)
    shown = table.loc[sizes.index[: most + MOST_FOLDED]]
    names = map(of_steps.with_status, shown["name"], shown.status)
    columns = {_TITLES[by]: list(names), **_cells(data, by, shown)}
    usual = tr("Times are the mean of all calls.") if data.has_all_calls else _NOTES.get(by)
    note = prose(usual, table.attrs["note"])
    return TextTable.of(columns, note).folded(most, len(table), (), shown.index)


def _cells(data: KernelComparisonData, by: str, shown: pd.DataFrame) -> dict[str, Sequence[str]]:
    figures = {"path": ("bytes", format_bytes), "line": ("cycles", _count)}
    figure, written = figures.get(by, ("us", format_us))
    before, after = shown[f"baseline_{figure}"], shown[f"current_{figure}"]
    columns = {
        tr("Baseline"): before.map(written).mask(shown.status == NEW, "–"),
        tr("Current"): after.map(written).mask(shown.status == VANISHED, "–"),
        tr("Change"): [signed(n, written) if pd.notna(n) else "" for n in after - before],
    }
    if by == "pipe":
        columns[tr("Effect")] = shown.effect_us.map(signed_us, na_action="ignore")
    if by == "path":
        rates = zip(shown.baseline_gb_per_s, shown.current_gb_per_s, strict=True)
        columns["GB/s"] = [" → ".join(dict.fromkeys(map(_count, pair))) for pair in rates]
    # Shares of a change that is only noise would run into the thousands.
    is_large = abs(data.judgement.change) >= data.min_effect
    if is_large and data.sizes != "paired" and shown.share.count() > 1:
        shares = shown.share.map(lambda share: f"{round(share * 100):,}%", na_action="ignore")
        columns[tr_in("of the change", "Share")] = shares
    if data.unit == "call":
        columns[tr("Calls")] = list(
            map(of_steps.calls_cell, shown.baseline_calls, shown.current_calls)
        )
    return columns
