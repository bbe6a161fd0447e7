"""A comparison's tables, the same in every medium."""

from collections.abc import Callable, Sequence

import pandas as pd

from asc_notebook.analysis.compare.breakdown import OUTSIDE
from asc_notebook.analysis.compare.changes import ALL_KERNELS, KEPT, NEW, REMAINDER, VANISHED
from asc_notebook.analysis.compare.comparison import ComparisonData
from asc_notebook.analysis.profile.operation_names import is_operator
from asc_notebook.analysis.roofline.flops import format_tflops
from asc_notebook.common.messages import prose, tr, tr_in
from asc_notebook.common.units import UNKNOWN, format_bytes, format_share, format_us
from asc_notebook.views.compare import jobs
from asc_notebook.views.compare.comparison import differs_within_kind
from asc_notebook.views.compare.layers import with_like_layers_joined
from asc_notebook.views.compare.signs import signed, signed_us
from asc_notebook.views.core.overview import GROUP_TITLES, row_name
from asc_notebook.views.core.row_words import shown_name
from asc_notebook.views.core.text_table import MOST_FOLDED, TextTable, more_label

ROWS, _PLACE_ROWS, _COUNTER_ROWS = 8, 4, 8
_TITLES = GROUP_TITLES | {
    "shape": tr("Input shapes"),
    "category": tr("Category"),
    "layer": tr("Layer"),
    "phase": tr("Phase"),
    "parallelism": tr("Part of the step"),
}
# A remainder of this share of the step needs explaining.
_NOTABLE = 0.05
SIDES = [tr("Baseline"), tr("Current"), tr("Change")]
_STATUSES = {KEPT: "{name}", NEW: tr("{name} (new)"), VANISHED: tr("{name} (vanished)")}


def _bandwidth(gb_per_s: float) -> str:
    return UNKNOWN if pd.isna(gb_per_s) else f"{gb_per_s:,.1f} GB/s"


def _rate(tflop_per_s: float) -> str:
    return UNKNOWN if pd.isna(tflop_per_s) else format_tflops(tflop_per_s)


_FIGURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "step_us": (tr("Step"), format_us),
    "compute_us": (tr("Compute"), format_us),
    "exposed_communication_us": (tr("Exposed communication"), format_us),
    "waiting_us": (tr("Waiting in collectives"), format_us),
    "transfer_us": (tr("Transfer"), format_us),
    "idle_us": (tr("Device idle"), format_us),
    "utilization": (tr("Utilization"), format_share),
    "tflop_per_s": (tr("Rate"), _rate),
    "mfu": (tr("MFU"), format_share),
    "peak_allocated_bytes": (tr("Peak allocated"), format_bytes),
    "memory_read_gb_per_s": (tr("Memory reads"), _bandwidth),
    "memory_write_gb_per_s": (tr("Memory writes"), _bandwidth),
}


def tables(data: ComparisonData, rows: int = ROWS, by: Sequence[str] = ()) -> list[TextTable]:
    """The figures, the rankings and the counters. `by` replaces the usual choice of rankings."""
    if by:
        rankings = [_changes_table(data, grouping, rows) for grouping in dict.fromkeys(by)]
    else:
        structure = ("category", "layer") * data.shows_categories
        others = (*structure, *("shape",) * differs_within_kind(data), "line", "module")
        few = rows if rows != ROWS else _PLACE_ROWS
        first = dict.fromkeys([*jobs.usual_groupings(data), data.shown_grouping])
        rankings = [_changes_table(data, grouping, rows) for grouping in first] + [
            _changes_table(data, other, rows if other in structure else few)
            for other in others
            if other != data.shown_grouping and not data.changes(other).empty
        ]
    found = [_figures_table(data), *rankings, counters_table(data.counters())]
    return [table for table in found if table.rows or table.note]


def shown_changes(data: ComparisonData, by: str) -> pd.DataFrame:
    """The ranking as it is shown, with one row for the layers that changed alike."""
    table = data.changes(by)
    return with_like_layers_joined(table) if by == "layer" else table


def largest(table: pd.DataFrame, most: int, unit: str = "us") -> pd.DataFrame:
    """The rows that changed most either way, in their order, then one for all the others."""
    if len(table) <= most + 1:
        return table
    shown = table.index.isin(table[f"change_{unit}"].abs().nlargest(most).index)
    figures = [f"{name}_{unit}" for name in ("baseline", "current", "change")]
    rest = table.loc[~shown, [*figures, "share"]].sum(min_count=1)
    last = {**rest, "name": more_label((~shown).sum()), "status": KEPT}
    return pd.DataFrame([*table[shown].to_dict("records"), last])


def _figures_table(data: ComparisonData) -> TextTable:
    rows = []
    figures = data.figures()
    # A CPU's rate says little, and lower bounds cannot be held against each other.
    if not _has_kernels(data) or "flops_are_lower_bound" in figures.index:
        figures = figures.drop(["tflop_per_s", "mfu"], errors="ignore")
    for name, row in figures.iterrows():
        if name in ("tflop_per_s", "mfu") and pd.isna(row.difference):
            continue
        if name in _FIGURES and (row.baseline > 0 or row.current > 0):
            label, written = _FIGURES[name]
            if name == "idle_us" and data.current.info.backend == "cpu" and data.current.ranks:
                label = tr("Idle")
            rows.append([label, *side_by_side(row, written)])
    title = tr("Per {kind} step").format(kind=data.kind) if data.judged else tr("Per step")
    return TextTable([title, *SIDES], rows, jobs.whose_figures(data))


def side_by_side(row: pd.Series, written: Callable[[float], str]) -> list[str]:
    change = signed(row.difference, written)
    if written is format_share:
        change = signed(row.difference * 100, lambda n: tr("{points:.1f} points").format(points=n))
    elif pd.notna(row.get("change")):
        change += f" ({signed(row.change)})"
    return [written(row.baseline), written(row.current), change]


def _changes_table(data: ComparisonData, by: str, most: int) -> TextTable:
    if by == "rank":
        return jobs.ranks_table(data, most)
    table = shown_changes(data, by)
    # A row that takes no time on either side explains nothing.
    table = table[(table.baseline_us != 0) | (table.current_us != 0)].reset_index(drop=True)
    note = table.attrs.get("note", "")
    if by == "op" and _has_kernels(data):
        note = tr("A row has its kernels' time, and the time that the device waited for it.")
    elif by in ("op", "line") and (table["name"] == OUTSIDE).any():
        note = _of_outside_row(data, by, table["name"])
    if by == "parallelism" and len(table):
        note = tr(
            "A row of communication has its exposed time. Waiting and transfer also count what "
            "compute hides."
        )
        if data.grouping == by:
            note = prose(note, data.changes("type" if _has_kernels(data) else "op").attrs["note"])
    rest = table.loc[table["name"] == REMAINDER, ["baseline_us", "current_us"]]
    if by == "category" and (rest.abs() > _NOTABLE * table[rest.columns].sum()).any(axis=None):
        note = tr(
            "{remainder} is earlier work that the step waits for, less its own kernels that "
            "overlap or run on after it."
        ).format(remainder=shown_name(REMAINDER))
    # The last row of the table as it first shows may be the sum of the folded rows.
    first = _changes_text(data, by, largest(table, most), note)
    if len(first.rows) == len(table):
        return first
    sizes = table.change_us.abs().sort_values(ascending=False, kind="stable")
    ranked = table.loc[sizes.index[: most + MOST_FOLDED]]
    whole = _changes_text(data, by, ranked, note)
    return whole.folded(most, len(table), first.rows[-1][1:], ranked.index)


def _of_outside_row(data: ComparisonData, by: str, names: pd.Series) -> str:
    """Say why this row is less than all the time outside operators."""
    if by == "op":
        if is_operator(names[~names.str.startswith("(")]).all():
            return ""
        return tr(
            "A named range, such as an optimizer's step, has a row for its own time, which "
            "{row} leaves out."
        ).format(row=shown_name(OUTSIDE))
    for side in (data.baseline.breakdown, data.current.breakdown):
        of_ops, of_lines = (
            sum(cost.host_us for cost in costs if cost.name == OUTSIDE)
            for costs in (side.op, side.line)
        )
        if of_lines < of_ops:
            return tr(
                "A line also has its time outside operators, so {row} is here only what no line "
                "was recorded for."
            ).format(row=shown_name(OUTSIDE))
    return ""


def _has_kernels(data: ComparisonData) -> bool:
    return bool(data.baseline.breakdown.type or data.current.breakdown.type)


def _changes_text(data: ComparisonData, by: str, shown: pd.DataFrame, note: str) -> TextTable:
    # Shares of a change that is only noise would run into the thousands.
    has_shares = data.judgement.verdict in ("slower", "faster")
    columns = {
        _TITLES[by]: [
            with_status(row_name(by, row), row["status"]) for row in shown.to_dict("records")
        ],
        tr("Baseline"): shown.baseline_us.map(format_us).mask(shown.status == NEW, "–"),
        tr("Current"): shown.current_us.map(format_us).mask(shown.status == VANISHED, "–"),
        tr("Change"): shown.change_us.map(signed_us),
    }
    if has_shares:
        columns[tr_in("of the change", "Share")] = [
            f"{round(share * 100):,}%" for share in shown.share
        ]
    if _has_kernels(data) and by in ("op", "line", "module", "shape"):
        columns[tr("In kernels")] = shown.device_change_us.map(signed_us, na_action="ignore")
    if "waiting_change_us" in shown:
        columns[tr("In waiting")] = shown.waiting_change_us.map(signed_us, na_action="ignore")
        columns[tr("In transfer")] = shown.transfer_change_us.map(signed_us, na_action="ignore")
    if by in ("op", "type", "shape"):
        columns[tr("Calls")] = list(map(calls_cell, shown.baseline_calls, shown.current_calls))
    elif by == "category" and shown.baseline_calls.notna().any():
        columns[tr("Kernels")] = list(map(calls_cell, shown.baseline_calls, shown.current_calls))
    return TextTable.of(columns, note)


def with_status(name: str, status: str) -> str:
    return _STATUSES[status].format(name=name)


def calls_cell(before: float, after: float) -> str:
    if not (before > 0 or after > 0):
        return ""
    counts = dict.fromkeys(f"{count:,.1f}".removesuffix(".0") for count in (before, after))
    return " → ".join(counts)


def counters_table(table: pd.DataFrame) -> TextTable:
    """The counters that changed most: over all kernels, and for the type whose time did."""
    table = table[(table.baseline > 0) | (table.current > 0)].reset_index(drop=True)
    table = table.loc[table.difference.abs().sort_values(ascending=False, kind="stable").index]
    first: list[int] = []
    for kernels in table.sort_index().kernels.unique()[:2]:
        most = _COUNTER_ROWS if kernels == ALL_KERNELS else _PLACE_ROWS
        first += table.index[table.kernels == kernels][:most].tolist()
    rows = []
    for _, row in table.loc[[*first, *table.index.drop(first)[:MOST_FOLDED]]].iterrows():
        written = format_share if row.counter.endswith("_ratio") else _bandwidth
        rows.append([row.counter, shown_name(row.kernels), *side_by_side(row, written)])
    note = tr("The comparison's counters table has the others.") if len(table) > len(first) else ""
    columns = [tr("Hardware counter"), tr("Kernels"), *SIDES]
    return TextTable(columns, rows, note).folded(len(first), len(table))
