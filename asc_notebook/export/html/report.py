"""A profile as an HTML report: the notebook's card, with the detail that a file has room for."""

from collections.abc import Collection
from typing import Any, BinaryIO

import pandas as pd

from asc_notebook.analysis.profile.calls import Calls
from asc_notebook.analysis.roofline.pipes import is_pipe_ratio
from asc_notebook.common.messages import tr
from asc_notebook.common.units import counted
from asc_notebook.export.html.page import write_page
from asc_notebook.tables.profile_data import ProfileData
from asc_notebook.views.core import columns
from asc_notebook.views.core.overview import Notice
from asc_notebook.views.core.plain_text import overview_text
from asc_notebook.views.core.view import View, bounded
from asc_notebook.views.profile.advice import advised_overview
from asc_notebook.views.profile.card import TABS, card_payload
from asc_notebook.views.profile.indexes import Indexes

# A report cannot ask Python for more, so it carries this many times an output's bars and frames.
_DETAIL = 20
# Limits of the drill-down that a report carries.
_MOST_TYPES, _SHAPES_PER_TYPE, _CALLS_PER_SHAPE, _MOST_CALLS = 1000, 50, 50, 40_000
_LONGEST_TEXT = 300


def write_report(data: ProfileData, file: BinaryIO, without: Collection[str] = ()) -> None:
    """`without` has the ids of tabs to leave out, as in `card.TABS`."""
    indexes, content = Indexes(data), bounded(advised_overview(data))
    if data.info.get("redacted"):
        text = tr("Home folders, user and host names and source text were left out of this report.")
        content.notices.append(Notice("info", text))
    tabs = TABS | {"operators": (tr("Operators"), _calls_view)}
    wanted = {name: tab for name, tab in tabs.items() if name not in without}
    write_page(card_payload(indexes, content, wanted, _DETAIL), overview_text(content), file)


def _calls_view(indexes: Indexes) -> View:
    """The drill-down, worked out in advance: types, their shapes, and their longest calls."""
    sides = [_side(calls, indexes.zero_ns) for calls in indexes.sides]
    if not sides:
        return View("", tr("No operator or kernel was recorded."))
    return View("", "", _describe=lambda _: {"kind": "calls", "sides": sides})


def _side(calls: Calls, zero_ns: int) -> dict[str, Any]:
    rows = calls.rows
    all_types, all_shapes = _totals(rows, ["type"]), _totals(rows, ["type", "shape"])
    types = all_types[:_MOST_TYPES]
    shapes = all_shapes.merge(types[["type"]].reset_index(names="parent"), on="type")
    shapes = shapes.groupby("parent").head(_SHAPES_PER_TYPE).reset_index(drop=True)
    kept = shapes[["type", "shape"]].reset_index(names="parent")
    longest = rows.reset_index(names="label").merge(kept, on=["type", "shape"])
    longest = longest.sort_values("time_ns", ascending=False, kind="stable").set_index("label")
    # Every shape gets its longest call before any gets a second.
    turn = longest.groupby("parent").cumcount()
    turn = turn[turn < _CALLS_PER_SHAPE].sort_values(kind="stable")
    longest = longest.loc[turn.index[:_MOST_CALLS]]
    left_out = [
        counted(more, "type", "types") if (more := len(all_types) - len(types)) else "",
        counted(more, "shape", "shapes") if (more := len(all_shapes) - len(shapes)) else "",
        counted(more, "call", "calls") if (more := len(rows) - len(longest)) else "",
    ]
    tables = {
        "types": types.rename(columns={"type": "name"}),
        "shapes": shapes.drop(columns="type").rename(columns={"shape": "name"}),
        "calls": _single_calls(calls, longest, zero_ns),
    }
    note = tr("Left out, though counted in the totals: {counts}, the shortest of each.")
    return {
        "name": tr("Host operators (self time)") if calls.on_host else tr("Kernels"),
        "note": note.format(counts=", ".join(filter(None, left_out))) if any(left_out) else "",
        "zero_ns": zero_ns,
        "tables": {key: columns.saved(_clipped(table)) for key, table in tables.items()},
    }


def _totals(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    groups = rows.groupby(keys, observed=True).time_ns
    totals = groups.agg(count="size", total="sum", mean="mean", longest="max").reset_index()
    totals["share"] = totals.total / totals.total.sum()
    return totals.sort_values("total", ascending=False, kind="stable", ignore_index=True)


def _single_calls(calls: Calls, rows: pd.DataFrame, zero_ns: int) -> pd.DataFrame:
    source = calls.source.loc[rows.index]
    table = rows[["parent"]].assign(
        name=source["name"],
        step=source.step.astype("float64"),
        start=rows.start_ns - zero_ns,
        duration=rows.duration_ns,
        time=rows.time_ns,
        caller=calls.callers(rows).fillna(""),
        unit="" if calls.on_host else _unit(source),
    )
    return table.sort_values("time", ascending=False, kind="stable")


def _unit(kernels: pd.DataFrame) -> pd.Series:
    """The core, with the busiest of its pipes: `AI_CORE, mte2 91%`."""
    core = kernels.core.fillna("").astype(object)
    ratios = kernels[[name for name in kernels if is_pipe_ratio(name)]].fillna(0)
    if ratios.empty:
        return core
    pipe, share = ratios.idxmax(axis=1).str.split("_").str[1], ratios.max(axis=1)
    busiest = core + ", " + pipe.astype(object) + share.map(" {:.0%}".format).astype(object)
    return busiest.where(share > 0, core)


def _clipped(table: pd.DataFrame) -> pd.DataFrame:
    texts = [name for name in table if not pd.api.types.is_numeric_dtype(table[name])]
    return table.assign(**{name: table[name].astype(str).str[:_LONGEST_TEXT] for name in texts})
