"""A comparison's words and tables, the same in every medium."""

from collections.abc import Callable

import msgspec
import pandas as pd

from asc_notebook.analysis.compare.changes import ALL_KERNELS, KEPT, REMAINDER
from asc_notebook.analysis.compare.comparison import ComparisonData
from asc_notebook.analysis.compare.significance import CONFIDENCE, Estimate
from asc_notebook.common.messages import clipped, tr
from asc_notebook.common.units import UNKNOWN, counted, format_bytes, format_share, format_us
from asc_notebook.tables.digest import Digest
from asc_notebook.tables.profile_data import device_label
from asc_notebook.views.core.overview import TextTable, row_name

ROWS, _PLACE_ROWS, _COUNTER_ROWS = 8, 4, 8
_TITLES = {
    "op": "Operator",
    "type": "Kernel type",
    "line": "Line",
    "module": "Module",
    "shape": "Input shapes",
}
# A share above this is plainly more than the whole change.
_WHOLE = 1.1
_SIDES = ["Baseline", "Current", "Change"]
_DOUBTS = {
    "one step": tr("With one step on a side, the noise is unknown; record more steps."),
    "noise": tr("That is too close to the noise to tell; record more steps."),
    "stalls": tr(
        "The quickest calls and steps barely moved, so look for stalls or other work on the "
        "machine."
    ),
}


def _bandwidth(gb_per_s: float) -> str:
    return UNKNOWN if pd.isna(gb_per_s) else f"{gb_per_s:,.1f} GB/s"


_FIGURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "step_us": ("Step", format_us),
    "compute_us": ("Compute", format_us),
    "exposed_communication_us": ("Exposed communication", format_us),
    "idle_us": ("Device idle", format_us),
    "utilization": ("Utilization", format_share),
    "peak_allocated_bytes": ("Peak allocated", format_bytes),
    "memory_read_gb_per_s": ("Memory reads", _bandwidth),
    "memory_write_gb_per_s": ("Memory writes", _bandwidth),
}


def signed(value: float, written: Callable[[float], str] = "{:.1%}".format) -> str:
    if pd.isna(value):
        return UNKNOWN
    text = written(abs(value))
    return text if text == written(0) else f"{'+' if value > 0 else '-'}{text}"


def heading(data: ComparisonData) -> str:
    def side(digest: Digest) -> str:
        label = device_label(msgspec.structs.asdict(digest.info))
        return f"{label}, {counted(len(digest.step_us), 'step', 'steps')}"

    sides = tr("Baseline: {side} · Current: {side2}").format(
        side=side(data.baseline), side2=side(data.current)
    )
    return f"{' → '.join(_labels(data))} · {sides}" if any(data.names) else sides


def _labels(data: ComparisonData) -> list[str]:
    return [clipped(label, 120) for label in data.labels]


def sentence(data: ComparisonData) -> str:
    judgement = data.judgement
    if doubts := data.doubts("time"):
        return tr("Inconclusive: the steps cannot be compared. {doubts}").format(doubts=doubts[0])
    step = data.figures().loc["step_us"]
    before, after = format_us(step.baseline), format_us(step.current)
    if data.work_differences:
        return _other_work(data, before, after)
    text = tr("{verdict}: a step went from {before} to {after}, {signed}").format(
        verdict=judgement.verdict.capitalize(),
        before=before,
        after=after,
        signed=signed(judgement.change),
    )
    # Where the verdict rests on something else, the mean's interval would seem to contradict it.
    if pd.notna(judgement.p_value) and judgement.basis == "mean":
        text += f" {_certainty(Estimate(*judgement[1:5]))}"
    return " ".join(filter(None, [f"{text}.", _caveat(data), _leader(data)]))


def _other_work(data: ComparisonData, before: str, after: str) -> str:
    first, second = _labels(data)
    subjects = " and ".join(difference.subject for difference in data.work_differences)
    change = data.judgement.change
    lead = (
        tr("Slower, with different work")
        if data.judgement.verdict == "slower"
        else "Different work"
    )
    text = tr(
        "{lead}: the {subjects} differ, so this is no {value} of the same work. A step takes "
        "{before} in {first} and {after} in {second} ({signed})."
    ).format(
        lead=lead,
        subjects=subjects,
        value="speed-up" if change < 0 else "slowdown",
        before=before,
        first=first,
        after=after,
        second=second,
        signed=signed(change),
    )
    return (
        text if data.changes("shape").empty else tr('{text} See top(by="shape").').format(text=text)
    )


def _certainty(estimate: Estimate) -> str:
    odds = "p < 0.001" if estimate.p_value < 0.001 else f"p = {estimate.p_value:.3f}"
    return tr("({confidence:.0%} interval {signed} to {signed2}, {odds})").format(
        confidence=CONFIDENCE, signed=signed(estimate.low), signed2=signed(estimate.high), odds=odds
    )


def _leader(data: ComparisonData) -> str:
    table = data.changes()
    leader = table[table["name"] != REMAINDER][:1]
    if leader.empty or not leader.share.iloc[0] > 0 or abs(data.judgement.change) < data.min_effect:
        return ""
    name, change_us = leader["name"].iloc[0], leader.change_us.iloc[0]
    offset = tr(", which others partly offset") if leader.share.iloc[0] > _WHOLE else ""
    return tr("The largest part is {name}, {signed}{offset}.").format(
        name=clipped(name, 80), signed=signed(change_us, format_us), offset=offset
    )


def _caveat(data: ComparisonData) -> str:
    judgement = data.judgement
    if judgement.verdict == "same":
        return tr("A change counts from {min_effect:g}%.").format(min_effect=data.min_effect * 100)
    if judgement.doubt == "machine" and data.undisturbed:
        return tr(
            "Even trivial operators moved by {signed}, so the machine's speed may have changed; "
            "record both sides again."
        ).format(signed=signed(data.undisturbed.of_controls or 0))
    if judgement.doubt is None and (typical := judgement.typical):
        return tr(
            "Outliers make that mean uncertain, so the verdict rests on the steps without the "
            "slowest and quickest: {signed} {certainty}."
        ).format(signed=signed(typical.change), certainty=_certainty(typical))
    if judgement.doubt is None and judgement.quickest_change is not None:
        return tr(
            "One side was disturbed, which makes that mean uncertain, so the verdict rests on each "
            "call at its quickest: {signed}."
        ).format(signed=signed(judgement.quickest_change))
    return _DOUBTS.get(judgement.doubt or "", "")


def tables(data: ComparisonData, rows: int = ROWS) -> list[TextTable]:
    others = ("shape",) * bool(data.work_differences) + ("line", "module")
    places = [by for by in others if not data.changes(by).empty]
    found = [
        _figures_table(data),
        _changes_table(data, data.grouping, rows),
        *(_changes_table(data, by, rows if rows != ROWS else _PLACE_ROWS) for by in places),
        _counters_table(data),
    ]
    return [table for table in found if table.rows or table.note]


def largest(table: pd.DataFrame, most: int) -> pd.DataFrame:
    """The rows that changed most either way, in their order, then one for all the others."""
    if len(table) <= most + 1:
        return table
    shown = table.index.isin(table.change_us.abs().nlargest(most).index)
    rest = table.loc[~shown, ["baseline_us", "current_us", "change_us", "share"]].sum(min_count=1)
    last = {**rest, "name": f"({(~shown).sum():,} more)", "status": KEPT}
    return pd.DataFrame([*table[shown].to_dict("records"), last])


def _figures_table(data: ComparisonData) -> TextTable:
    rows = []
    for name, row in data.figures().iterrows():
        if name in _FIGURES and (row.baseline > 0 or row.current > 0):
            label, written = _FIGURES[name]
            rows.append([label, *_side_by_side(row, written)])
    return TextTable(["Per step", *_SIDES], rows)


def _side_by_side(row: pd.Series, written: Callable[[float], str]) -> list[str]:
    change = signed(row.difference, written)
    if written is format_share:
        change = signed(row.difference, lambda share: f"{share * 100:.1f} points")
    elif pd.notna(row.get("change")):
        change += f" ({signed(row.change)})"
    return [written(row.baseline), written(row.current), change]


def _changes_table(data: ComparisonData, by: str, most: int) -> TextTable:
    table = data.changes(by)
    # A row that takes no time on either side explains nothing.
    shown = largest(table[(table.baseline_us != 0) | (table.current_us != 0)], most)
    # Shares of a change that is only noise would run into the thousands.
    has_shares = data.judgement.verdict in ("slower", "faster")
    has_kernels = bool(data.baseline.breakdown.type or data.current.breakdown.type)
    columns = {
        _TITLES[by]: [_row_name(by, row) for row in shown.to_dict("records")],
        "Baseline": shown.baseline_us.map(format_us).mask(shown.status == "new", "–"),
        "Current": shown.current_us.map(format_us).mask(shown.status == "vanished", "–"),
        "Change": [signed(us, format_us) for us in shown.change_us],
    }
    note = table.attrs.get("note", "")
    if has_shares:
        columns["Share"] = [f"{round(share * 100):,}%" for share in shown.share]
    if has_kernels and by != "type":
        columns["In kernels"] = [
            "" if pd.isna(us) else signed(us, format_us) for us in shown.device_change_us
        ]
        if by == "op":
            note = tr("A row has its kernels' time, and the time that the device waited for it.")
    if by in ("op", "type", "shape"):
        columns["Calls"] = list(map(_calls, shown.baseline_calls, shown.current_calls))
    return TextTable(
        list(columns), [list(row) for row in zip(*columns.values(), strict=True)], note
    )


def _row_name(by: str, row: dict[str, str]) -> str:
    name = row_name(by, row)
    return name if row["status"] == KEPT else f"{name} ({row['status']})"


def _calls(before: float, after: float) -> str:
    if not (before > 0 or after > 0):
        return ""
    counts = dict.fromkeys(f"{count:,.1f}".removesuffix(".0") for count in (before, after))
    return " → ".join(counts)


def _counters_table(data: ComparisonData) -> TextTable:
    """Over all kernels, and for the type whose time changed most."""
    table, rows = data.counters(), []
    table = table[(table.baseline > 0) | (table.current > 0)]
    for kernels in table.kernels.unique()[:2]:
        group = table[table.kernels == kernels]
        most = _COUNTER_ROWS if kernels == ALL_KERNELS else _PLACE_ROWS
        order = group.difference.abs().sort_values(ascending=False, kind="stable").index[:most]
        for _, row in group.loc[order].iterrows():
            written = format_share if row.counter.endswith("_ratio") else _bandwidth
            rows.append([row.counter, kernels, *_side_by_side(row, written)])
    note = tr("The comparison's counters table has the others.") if len(table) > len(rows) else ""
    return TextTable(["Hardware counter", "Kernels", *_SIDES], rows, note)
